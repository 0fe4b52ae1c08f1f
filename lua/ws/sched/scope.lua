-- The script that this process is running, and whether a map is. However a map ends, Ctrl-C included, that is undone.
local c = require "ws.c.workers"

local scope = {}

---@type ws.Recipe? by which the journal is named and checked; nil at the prompt
scope.script = nil

local current = setmetatable({}, { __close = c.close_scope })

---@return table scope to be closed. If its `workers` is then true, they are stopped.
function scope.enter()
  current.open = true
  return current
end

---@return boolean
function scope.is_open()
  return current.open == true
end

return scope
