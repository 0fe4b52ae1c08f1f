-- Output folders, which one run at a time may write to.
local c = require "ws.c.folders"
local check = require "ws.check"
local system = require "ws.c.system"

local folders = {}

local claims = {} ---@type table<string, userdata>

---@param path string
function folders.make(path)
  local fault
  for stop in (path .. "/"):gmatch "[^/]()/" do
    local made, why = pcall(c.make, path:sub(1, stop - 1)) -- a sandbox refuses even those that exist
    fault = not made and (fault or why) or nil
  end
  local status = system.stat(path)
  if not (status and status.is_folder) then
    check.fail("%s", status and path .. ": is a file, not a folder" or fault or path .. ": cannot make the folder")
  end
end

---Makes a folder, and keeps other runs out until the result is closed.
---@param path string
---@return any lock none if this run has claimed the folder
function folders.hold(path)
  folders.make(path)
  if claims[system.stat(path).path] then
    return nil
  end
  return c.lock(path) or check.fail("%s: another run is writing to this folder; wait for it, or choose another", path)
end

---The same until the run ends.
---@param path string
function folders.claim(path)
  local lock, real = folders.hold(path), system.stat(path).path
  claims[real] = claims[real] or lock
end

return folders
