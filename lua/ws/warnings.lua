-- Catches warnings, so that they can be kept with a result, told once, or told of the right file.
local session = require "ws.c.session"

local warnings = {}

---@param action function
---@param ... any
---@return any result the action's first
---@return string[] caught each once; an error loses them
function warnings.catch(action, ...)
  local mark, caught, seen = session.hold_warnings(), {}, {}
  local function release()
    for _, message in ipairs(session.release_warnings(mark)) do
      caught[#caught + 1], seen[message] = not seen[message] and message or nil, true
    end
  end
  local _ <close> = setmetatable({}, { __close = release })
  return (action(...)), caught
end

---@param ... string[] lists of messages
function warnings.give_once(...)
  local seen = {}
  for _, list in ipairs { ... } do
    for _, message in ipairs(list) do
      if not seen[message] then
        session.warn(message)
      end
      seen[message] = true
    end
  end
end

return warnings
