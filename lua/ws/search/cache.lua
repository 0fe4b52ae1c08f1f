-- The latest searches' results, so that a new threshold needs no new search.
local format = require "ws.format"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"

local cache = {}

local MAX_ENTRIES, MAX_ROWS = 2000, 1000000
local KEY_BYTES_A_ROW = 200

---@alias ws.CacheEntry {key: string, value: any, rows: integer}

local entries = {} ---@type ws.CacheEntry[] the latest used comes first

---In a worker, the way to the other workers' searches. `claim` gives nil to the one that is to search.
---@type {claim: (fun(key: string): ws.CacheEntry?), publish: fun(entry: ws.CacheEntry)}?
cache.others = nil

---@param key string
---@return ws.CacheEntry?
function cache.entry(key)
  for i, entry in ipairs(entries) do
    if entry.key == key then
      table.insert(entries, 1, table.remove(entries, i))
      return entry
    end
  end
end

---@param new ws.CacheEntry
function cache.add(new)
  table.insert(entries, 1, new)
  local kept, total = {}, 0
  for _, entry in ipairs(entries) do
    total = total + entry.rows + #entry.key // KEY_BYTES_A_ROW
    kept[#kept + 1] = (#kept == 0 or #kept < MAX_ENTRIES and total <= MAX_ROWS) and entry or nil
  end
  entries = kept
end

---Computes a value unless this process or another worker has it, or is at work on it.
---@param key string
---@param compute fun(): any, integer gives the value and its size in rows; it must not use the cache
---@return any value
---@return boolean reused
function cache.once(key, compute)
  local entry = cache.entry(key)
  if entry then
    return entry.value, true
  end
  local theirs = cache.others and cache.others.claim(key)
  entry = theirs or { key = key }
  if not theirs then
    entry.value, entry.rows = compute()
  end
  cache.add(entry)
  if cache.others and not theirs then
    cache.others.publish(entry)
  end
  return entry.value, theirs ~= nil
end

---`once`, for a search of a stream. Its description has each file as it was when opened; the key also has them as
---they are now.
---@param stream userdata
---@param settings table|false all else that the result depends on; false searches afresh
---@param compute fun(): any, integer
---@return any value
---@return boolean reused
function cache.search(stream, settings, compute)
  local files, kind = {}, session.open_device():match "^%a+"
  if not settings then
    return compute(), false
  end
  for i, file in ipairs(streams.state(stream).steps[1].files) do
    files[i] = system.stat(file.path) or false
  end
  return cache.once(streams.key(stream) .. format.literal { files, kind, settings }, compute)
end

return cache
