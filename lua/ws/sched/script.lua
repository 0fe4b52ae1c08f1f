-- The script that this process is running, by which its journal is named and checked.
local format = require "ws.format"

local script = {}

---@type ws.Recipe? nil at the prompt
script.running = nil

---What tells this command from others, less the options that every command has.
---@return string?
function script.command()
  local running = script.running
  return running and format.literal { running.name, running.code, running.arguments }
end

return script
