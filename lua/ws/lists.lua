-- Plain Lua tables: copying, joining, ordering and searching them.
local lists = {}

local MAX_DEPTH = 200

---Counts one level further into nested tables.
---@param depth? integer
---@return integer
function lists.deeper(depth)
  if depth == MAX_DEPTH then
    error(("a table holds itself, or others over %d deep"):format(MAX_DEPTH), 0)
  end
  return (depth or 0) + 1
end

---A deep copy of plain data.
---@generic T
---@param value T
---@param depth? integer
---@return T
function lists.copy(value, depth)
  if type(value) ~= "table" then
    return value
  end
  local copy, inner = {}, lists.deeper(depth)
  for key, item in pairs(value) do
    copy[key] = lists.copy(item, inner)
  end
  return copy
end

---Puts the items of `more` at the end of `list`, and returns that.
---@param list table
---@param more table
---@return table
function lists.append(list, more)
  return table.move(more, 1, #more, #list + 1, list)
end

---Sets the fields of `more` in `record`, and returns that.
---@param record table
---@param more table
---@return table
function lists.merge(record, more)
  for key, value in pairs(more) do
    record[key] = value
  end
  return record
end

---A new record with only the named fields. A name may be a declared parameter.
---@param record table
---@param names (string|table)[]
---@return table
function lists.pick(record, names)
  local picked = {}
  for _, name in ipairs(names) do
    name = type(name) == "table" and name[1] or name
    picked[name] = record[name]
  end
  return picked
end

---What a function gives for each item, or each item's field of that name.
---@param list table
---@param how function|string|integer
---@param ... any for the function, after the item
---@return any[]
function lists.map(list, how, ...)
  local results, is_function = {}, type(how) == "function"
  for i, item in ipairs(list) do
    if is_function then
      results[i] = how(item, ...)
    else
      results[i] = item[how]
    end
  end
  return results
end

---@param text string
---@param pattern? string of an item; anything but blanks if not given
---@return string[]
function lists.split(text, pattern)
  local items = {}
  for item in text:gmatch(pattern or "%S+") do
    items[#items + 1] = item
  end
  return items
end

---@param list any[]
---@return table<any, integer> places each item's last, which also serves as a set
function lists.places(list)
  local places = {}
  for i, item in ipairs(list) do
    places[item] = i
  end
  return places
end

---The list without repeats.
---@param list any[]
---@return any[]
function lists.distinct(list)
  local items, seen = {}, {}
  for _, item in ipairs(list) do
    items[#items + 1], seen[item] = not seen[item] and item or nil, true
  end
  return items
end

---Lists of the items that have the same `key(item)`, or the same field of that name.
---@param list any[]
---@param key function|string
---@return any[][] groups in the order of their first items
---@return table<any, any[]> by_key
function lists.group(list, key)
  local groups, by_key = {}, {}
  for i, name in ipairs(lists.map(list, key)) do
    if not by_key[name] then
      by_key[name] = {}
      groups[#groups + 1] = by_key[name]
    end
    table.insert(by_key[name], list[i])
  end
  return groups, by_key
end

---The first item that passes a test.
---@param list any[]
---@param test fun(item: any, ...): any
---@param ... any for the test, after the item
---@return any
function lists.find(list, test, ...)
  for _, item in ipairs(list) do
    if test(item, ...) then
      return item
    end
  end
end

---The first item with the least `cost(item)`, of those that have one.
---@param list any[]
---@param cost fun(item: any): number|false|nil
---@return any
function lists.least(list, cost)
  local best, least = nil, math.huge
  for _, item in ipairs(list) do
    local own = cost(item)
    if own and own < least then
      best, least = item, own
    end
  end
  return best
end

---A table's values at a list of keys.
---@param values table
---@param keys any[]
---@return any[]
function lists.take(values, keys)
  local taken = {}
  for i, key in ipairs(keys) do
    taken[i] = values[key]
  end
  return taken
end

---@param count integer
---@return integer[] from 1 to `count`
function lists.up_to(count)
  local numbers = {}
  for i = 1, count do
    numbers[i] = i
  end
  return numbers
end

---Sorts records by a field, and ties by the next, and returns the list. "-snr" is by falling `snr`.
---@param list table[]
---@param ... string
---@return table[]
function lists.sort_by(list, ...)
  local given = { ... }
  local keys = lists.map(given, string.match, "[^-]+")
  table.sort(list, function(a, b)
    for i, key in ipairs(keys) do
      if a[key] ~= b[key] then
        return key == given[i] and a[key] < b[key] or key ~= given[i] and a[key] > b[key]
      end
    end
    return false
  end)
  return list
end

---The keys that are strings.
---@param set table<any, any>
---@return string[]
function lists.sorted_names(set)
  local names = {}
  for name in pairs(set) do
    names[#names + 1] = type(name) == "string" and name or nil
  end
  table.sort(names)
  return names
end

---The names in `first`, then the other keys of `set` in alphabetical order.
---@param first string[]
---@param set table<string, any>
---@return string[]
function lists.ordered_names(first, set)
  return lists.distinct(lists.append(lists.append({}, first), lists.sorted_names(set)))
end

---How many items pass a test, in a list that has all of those first.
---@generic T
---@param list T[]
---@param test fun(item: T): boolean
---@return integer
function lists.count_leading(list, test)
  local low, high = 0, #list
  while low < high do
    local middle = (low + high + 1) // 2
    if test(list[middle]) then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

---The records whose field lies from `low` to `high`, in a list that is sorted by it.
---@param list table[]
---@param key string
---@param low number
---@param high number
---@return table[]
function lists.between(list, key, low, high)
  local before = lists.count_leading(list, function(item) return item[key] < low end)
  return table.move(list, before + 1, lists.count_leading(list, function(item) return item[key] <= high end), 1, {})
end

return lists
