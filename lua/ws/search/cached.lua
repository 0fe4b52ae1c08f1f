-- Recalls a search of a stream, so that a new threshold needs no new search.
local cache = require "ws.sched.cache"
local format = require "ws.format"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"

---The stream's description has each file as it was when opened; the key also has them as they are now.
---@param stream userdata
---@param settings table|false all else that the result depends on; false searches afresh
---@param compute fun(): any, integer
---@return any value
---@return boolean reused
return function(stream, settings, compute)
  local files, kind = {}, session.open_device():match "^%a+"
  if not settings or streams.values(stream).pipe then
    return compute(), false
  end
  for i, file in ipairs(streams.state(stream).steps[1].files) do
    files[i] = system.stat(file.path) or false
  end
  return cache.once(streams.key(stream) .. format.literal { files, kind, settings }, compute)
end
