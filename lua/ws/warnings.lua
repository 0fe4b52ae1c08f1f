-- Catches warnings, so that they can be kept with a result, told once, or told of the right file.
local lists = require "ws.lists"
local session = require "ws.c.session"

local warnings = {}

---@param action function
---@param ... any
---@return any result the action's first
---@return string[] caught each once; an error loses them
function warnings.catch(action, ...)
  local mark, caught = session.hold_warnings(), {}
  local function release()
    lists.append(caught, lists.distinct(session.release_warnings(mark)))
  end
  local _ <close> = setmetatable({}, { __close = release })
  return (action(...)), caught
end

---@param messages string[]
function warnings.give_once(messages)
  for _, message in ipairs(lists.distinct(messages)) do
    session.warn(message)
  end
end

return warnings
