-- The latest searches' results, so that a new threshold needs no new search.
local cache = {}

local MAX_ENTRIES, MAX_ROWS = 32, 1000000

local entries = {} ---@type {key: string, value: any, rows: integer}[] the latest used comes first

---@param key string
---@return any
function cache.get(key)
  for i, entry in ipairs(entries) do
    if entry.key == key then
      table.insert(entries, 1, table.remove(entries, i))
      return entry.value
    end
  end
end

---@param key string
---@param value any
---@param rows integer its size
function cache.put(key, value, rows)
  table.insert(entries, 1, { key = key, value = value, rows = rows })
  local kept, total = {}, 0
  for _, entry in ipairs(entries) do
    total = total + entry.rows
    kept[#kept + 1] = (#kept == 0 or #kept < MAX_ENTRIES and total <= MAX_ROWS) and entry or nil
  end
  entries = kept
end

return cache
