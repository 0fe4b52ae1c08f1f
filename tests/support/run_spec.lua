-- Runs the spec file named by $SPEC under busted, inside whistler.
package.path = "tests/?.lua;tests/?/init.lua;" .. package.path

-- busted gives its `pending` only to spec files; the shared helpers need it too.
local core = require "busted.core" ()
package.loaded["busted.core"] = function()
  return core
end
require("support").skip = core.pending

ws.settings { journal = "none" } -- every spec has the same command line
arg = { "--output=TAP", "--filter=" .. (os.getenv "FILTER" or "."), os.getenv "SPEC" }
require "busted.runner" { standalone = false }
