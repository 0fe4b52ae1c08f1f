std = "lua54"
globals = { "ws" }
read_globals = { "help" }
max_line_length = 120
self = false

files["tests/spec"] = { std = "+busted" }
files["tests/support/run_spec.lua"] = { globals = { "arg" } }
files["examples"] = { allow_defined_top = true }
