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
  local names, listed = {}, {}
  for _, list in ipairs { first, lists.sorted_names(set) } do
    for _, name in ipairs(list) do
      names[#names + 1] = not listed[name] and name or nil
      listed[name] = true
    end
  end
  return names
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

return lists
