-- Small things that recipes need.
local check = require "ws.check"
local declare = require "ws.declare"
local embedded = require "ws.c.embedded"
local session = require "ws.c.session"
local system = require "ws.c.system"

declare.define {
  name = "note",
  help = "Tell the user something on standard error, unless they asked for quiet. Then a result gives only "
    .. "a warning of what it set aside.",
  args = { { "message", "any", help = "text, or a value that prints" } },
  example = 'ws.note "starting the second pass"',
  run = function(message)
    session.note(tostring(message))
    local class = require("ws.settings").change().quiet and debug.getmetatable(message)
    local set_aside = class and class.__set_aside and class.__set_aside(message)
    if set_aside then
      session.warn(set_aside)
    end
  end,
}

declare.define {
  name = "warn",
  help = "Give a warning on standard error. Quiet does not hide it.",
  args = { { "message", "string", help = "what is amiss" } },
  example = 'ws.warn "beam 3 has no candidates"',
  run = session.warn,
}

local INPUTS = {
  "inputs",
  "record",
  help = "files yet to be read that it must not replace, by position or name; masks too",
}

---@param path string
---@param opt {inputs: table?}
local function check_output(path, opt)
  local files = require "ws.files"
  if files.base_name(path):find "^%-?%.+%w+$" then -- as from --out results/ or --out -
    check.fail("%s: has no name before its ending; give one, as in results/NAME", path)
  end
  for _, input in pairs(opt.inputs or {}) do
    input = check.value("ws.check_output", { "each input", "path" }, input)
    local status = system.stat(input) or system.stat((input:gsub("^%w+:", ""))) -- as in presto:FILE
    files.refuse_input(path, { status and status.path })
  end
  system.check_writable(path)
  require("ws.record.out_files").check(path)
end

declare.define {
  name = "check_output",
  help = "Fail now, and not after hours of work, if a file could not be written. It creates nothing.",
  args = { { "path", "path", help = "the file to be written later" } },
  options = { INPUTS },
  example = 'ws.check_output "candidates.csv"',
  run = check_output,
}

declare.define {
  name = "claim_outputs",
  help = "Say that this script's results are called NAME and an ending, and check them as `ws.check_output` does. "
    .. "Under such names it then replaces only its own earlier results, and keeps other files.",
  args = { { "name", "path", help = "NAME, or a folder with a slash at its end" } },
  options = {
    { "writes", "string[]", help = "the endings to check now" },
    {
      "clears",
      "string[]",
      help = "endings, with `*` or `?`, of the script's earlier results to remove when a run has not written them",
    },
    INPUTS,
  },
  example = 'ws.claim_outputs("found", {writes = {".csv"}, clears = {"_burst*.png"}})',
  run = function(name, opt)
    require("ws.record.out_files").start(name, opt.clears)
    for _, ending in ipairs(opt.writes or {}) do
      check_output(name .. ending, opt)
    end
  end,
}

declare.define {
  name = "now_s",
  help = "Read a steady clock, for timing work. `os.clock` would add up the time of every thread.",
  args = {},
  returns = "number",
  example = 'started = ws.now_s()\nprint(ws.now_s() - started, "seconds")',
  run = system.now,
}

declare.define {
  name = "version",
  help = "Return whistler's version.",
  returns = "string",
  example = "print(ws.version())",
  run = function()
    return (require "ws.version")
  end,
}

declare.define {
  name = "devices",
  help = "List this machine's devices by `device`, `name`, `memory_bytes`, `uuid` and `exclusive` (to one process). "
    .. "With no GPU, also return why.",
  returns = "table",
  example = "ws.devices()",
  run = function()
    local list, why_no_gpu = session.list_devices()
    return require("ws.table").from_rows(list, { "device", "name", "memory_bytes", "uuid", "exclusive" }), why_no_gpu
  end,
}

declare.define {
  name = "recipe",
  help = "Return the text of a built-in recipe; without a name, a table of them by `name` and `summary`.",
  args = { { "name", "string", optional = true, help = "a command, such as `search`; or the strategy `clean`" } },
  returns = "string|table",
  example = 'print(ws.recipe "search")',
  run = function(name)
    local recipes = require("ws.table").from_rows(require("ws.shell.usage").recipes(), { "name", "summary" })
    check.value("ws.recipe", { "name", { "clean", table.unpack(recipes.name) } }, name)
    return name and (embedded[("recipes/%s.lua"):format(name)] or embedded["strategies/clean.lua"]) or recipes
  end,
}

declare.define {
  name = "define",
  help = "Add a function to `ws`, or a method such as `stream:zap`, with checked options, help and completion.",
  options = {
    { "name", "string", required = true, help = "`zap` for `ws.zap`, or `stream:zap` for a method" },
    { "help", "string", default = "", help = "what it does" },
    { "args", "record[]", help = "each `{name, type, optional =, help =}`; unchecked if left out" },
    { "options", "record[]", help = "each `{name, type, default =, required =, min =, max =, help =}`" },
    { "returns", "string", help = "a type, for completion" },
    { "example", "string", help = "a line that uses it" },
    { "run", "function", required = true, help = "takes the arguments, then the options with their defaults" },
  },
  returns = "function",
  example = [[
ws.define{
  name = "stream:around",
  help = "Keep the data near a time.",
  options = {{"time_s", "number", required = true}, {"span_s", "number", default = 1}},
  run = function(stream, opt)
    return stream:slice{from_s = opt.time_s - opt.span_s / 2, to_s = opt.time_s + opt.span_s / 2}
  end,
}
obs:around{time_s = 2}]],
  run = function(declaration)
    for _, list in ipairs { declaration.args or {}, declaration.options or {} } do
      for _, parameter in ipairs(list) do
        check.value("ws.define", { "a parameter's name", "string" }, parameter[1], true)
        check.value("ws.define", { parameter[1] .. "'s type", "string|string[]" }, parameter[2], true)
      end
    end
    declare.all() -- or a module loaded later would replace the user's function
    table.insert(declare.by_user, declaration)
    return declare.define(declaration)
  end,
}
