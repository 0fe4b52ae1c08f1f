-- Runs the spec file named by $SPEC under busted, inside whistler.
package.path = "tests/?.lua;tests/?/init.lua;" .. package.path

-- busted gives its `pending` only to spec files; the shared helpers need it too.
local core = require "busted.core" ()
package.loaded["busted.core"] = function()
  return core
end
require("support").skip = core.pending

-- luassert compares raw contents, by which any two rows of tables would be the same.
local util = require "luassert.util"
local deepcompare = util.deepcompare
local function plain(value)
  local metatable = type(value) == "table" and debug.getmetatable(value)
  return metatable and metatable.__plain and metatable.__plain(value) or value
end
function util.deepcompare(a, b, ...)
  return deepcompare(plain(a), plain(b), ...)
end

ws.settings { journal = "none" } -- every spec has the same command line
arg = { "--output=TAP", "--filter=" .. (os.getenv "FILTER" or "."), os.getenv "SPEC" }
require "busted.runner" { standalone = false }
