-- Whether a map is running in this process. However one ends, Ctrl-C included, that is undone.
local c = require "ws.c.workers"

local scope = {}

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
