-- For code that stands in for one of Lua's own functions: calls it so that its errors read as they would have, and
-- not as faults of the stand-in.

---@param name string
---@param ok boolean
---@param ... any
---@return any ...
local function finish(name, ok, ...)
  if ok then
    return ...
  end
  error(type(...) == "string" and (...):gsub("^(bad argument #%d+ to )'.-'", "%1'" .. name .. "'") or ..., 0)
end

---@param name string
---@param original function
---@param ... any
---@return any ...
return function(name, original, ...)
  return finish(name, pcall(original, ...))
end
