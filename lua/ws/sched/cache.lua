-- The latest costly results, by key. Workers share them, so that each is computed once.

local cache = {}

local MAX_ENTRIES, MAX_ROWS = 2000, 1000000
local KEY_BYTES_A_ROW = 200

---@alias ws.CacheEntry {key: string, value: any, rows: integer}

local entries = {} ---@type ws.CacheEntry[] the latest used comes first

---In a worker, the way to the other workers' results. `claim` gives nil to the one that is to compute.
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

return cache
