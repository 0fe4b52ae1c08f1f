-- The lines that worked at this prompt, as a recipe.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"

local history = {}

local entries = {} ---@type {code: string, printed: boolean}[]

---@param code string
---@param printed boolean it was an expression that gave something to show
function history.record(code, printed)
  if not (code:find "^%s*help%f[^%w_]" or code:find "^%s*ws%.help%f[^%w_]" or code:find "ws%.history%f[^%w_]") then
    entries[#entries + 1] = { code = code, printed = printed }
  end
end

---Whether the value of entry `i` is used as `_` before another takes its place.
---@param i integer
---@return boolean
local function is_used_later(i)
  for later = i + 1, #entries do
    if entries[later].code:find "%f[%w_]_%f[^%w_]" then
      return true
    elseif entries[later].printed then
      break
    end
  end
  return false
end

---@param i integer
---@return string
local function statement(i)
  local code = entries[i].code
  if not entries[i].printed then
    return code:find "^%s*%(" and ";" .. code or code
  end
  local call = ("ws.show(%s)"):format(code)
  call = load(call) and call or ("ws.show(%s\n)"):format(code) -- it ends in a comment
  return (is_used_later(i) and "_ = " or "") .. call
end

---@return string
function history.script()
  local lines = {}
  for i = 1, #entries do
    lines[i] = statement(i) .. "\n"
  end
  return table.concat(lines)
end

declare.define {
  name = "history",
  help = "Write the lines that worked at this prompt as a script. Without a file name, print them.",
  args = { { "path", "path", optional = true, help = "the script to write, ending in `.lua`" } },
  example = 'ws.history "recipe.lua"',
  run = function(path)
    local text = ("-- Run with: whistler %s\n%s"):format((path or "FILE.lua"):gsub("%c", "?"), history.script())
    if not path then
      io.write(text)
    elseif files.extension(path) == "lua" then
      local _ <close> = require("ws.record.ledger").pause() -- a script is no result
      files.write(path, text)
    else
      check.fail("%s: a script's name ends in .lua", path)
    end
  end,
}

return history
