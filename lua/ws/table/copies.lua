-- The copies of rows and columns that a table hands out. They can be changed and the table stays as it was, so a
-- change that the user can only have meant for the table is refused or reported.
local c = require "ws.c.column"
local check = require "ws.check"
local session = require "ws.c.session"

local copies = {}

local ADVICE = "t:with{name = values} gives a changed table"
-- A column is copied only on demand after this much copying, where making a list costs as much as LIST_COST values.
local MIN_COPIES, MIN_COPIED_VALUES, LIST_COST = 16, 1 << 21, 100

local WEAK_KEYS = { __mode = "k" }
local watches = setmetatable({}, WEAK_KEYS) ---@type table<table, {fault: function?}> each ends with its copy
local times_copied = setmetatable({}, WEAK_KEYS) ---@type table<ws.Column, integer>
local lines_with_keeper = setmetatable({}, WEAK_KEYS) ---@type table<function, table<integer, true>>
local lost ---@type string?

local Watch = {}

function Watch:__gc()
  lost, self.fault = lost or self.fault and self.fault(), nil
end

---Its changes have been put to use.
---@param copy table
function copies.used(copy)
  if watches[copy] then
    watches[copy].fault = nil
  end
end

---Warns of changes to copies that were thrown away unused.
---@param at_end? boolean so are those that are still held
function copies.report(at_end)
  if next(watches) then
    collectgarbage()
  end
  for _, watch in pairs(at_end and watches or {}) do
    Watch.__gc(watch)
  end
  if lost then
    session.warn(("%s was changed, but it is a copy and the table is as it was; %s"):format(lost, ADVICE))
  end
  lost, times_copied = nil, setmetatable({}, WEAK_KEYS)
end

---Whether anything but the assignment under way holds a copy: `rows[1].dm = 5` keeps it, and `t[1].dm = 5` does not.
---The collector decides, once the assignment's own references are hidden from it. That is slow: once for a line.
---@param weak table<table, true> the copy, as a weak key
---@return boolean
local function is_kept(weak)
  local writer, hidden = debug.getinfo(3, "fl"), {}
  local lines = lines_with_keeper[writer.func] or {}
  for slot = 1, lines[writer.currentline] and 0 or math.maxinteger do
    local name, value = debug.getlocal(3, slot)
    if not name then
      break
    elseif weak[value] and name:find "^%(" then
      hidden[#hidden + 1] = slot
    elseif weak[value] then
      return true
    end
  end
  for _, slot in ipairs(hidden) do
    debug.setlocal(3, slot, nil)
  end
  if hidden[1] then
    collectgarbage()
  end
  for _, slot in ipairs(hidden) do
    debug.setlocal(3, slot, (next(weak)))
  end
  lines_with_keeper[writer.func], lines[writer.currentline] = lines, next(weak) and true
  return next(weak) ~= nil
end

---@param row table
---@return table values
local function use_row(row)
  copies.used(row)
  return getmetatable(row).values
end

local function read_changed_row(row, name)
  return use_row(row)[name]
end

local function row_pairs(row)
  return next, use_row(row)
end

local function unread_row()
  return "a row that was not used afterwards"
end

local function write(copy, key, value)
  local weak, metatable = setmetatable({ [copy] = true }, WEAK_KEYS), getmetatable(copy)
  copy = nil -- luacheck: ignore 311
  if not is_kept(weak) then
    check.fail("a table gives copies of its rows and columns, so this change would be lost; %s", ADVICE)
  end
  copy = next(weak)
  metatable.__plain(copy)[key] = value
  if metatable.values then
    metatable.__index, watches[copy] = read_changed_row, watches[copy] or setmetatable({}, Watch)
    watches[copy].fault = unread_row
  end
end

---Stands for a row's values, and sees every write to them.
---@param values table
---@return table
function copies.row(values)
  return setmetatable({}, {
    values = values,
    __order = getmetatable(values).__order,
    __plain = use_row,
    __index = values,
    __newindex = write,
    __pairs = row_pairs,
  })
end

---Sorting a copy, or changing its length, is no attempt to set a value in the table.
---@param list any[]
---@param column ws.Column
---@return boolean
local function has_new_values(list, column)
  local surplus = {}
  for i = 1, #list == #column and not c.equals_list(column, list) and #column or 0 do
    local now, before = list[i], column[i]
    if now ~= before then
      now, before = now == now and now or surplus, before == before and before or surplus -- NaN is no key
      surplus[now] = (surplus[now] or 0) + 1
      surplus[before] = (surplus[before] or 0) - 1
    end
  end
  for _, count in pairs(surplus) do
    if count ~= 0 then
      return true
    end
  end
  return false
end

---@param list table
---@param column ws.Column
---@param name string
---@return any[]
local function fill(list, column, name)
  local function fault()
    return has_new_values(list, column) and ("the list t.%s"):format(name) or nil
  end
  watches[list] = setmetatable({ fault = fault }, Watch)
  return c.list(column, setmetatable(list, nil))
end

---A plain list. `t.dm[i]` in a loop would copy a long column for every row, so after much copying the list is filled
---only when it is changed, or visited by `pairs` as in the check of an argument, or by `__plain` before raw access.
---@param column ws.Column
---@param name string
---@return any[]
function copies.column(column, name)
  local count = (times_copied[column] or 0) + 1
  times_copied[column] = count
  if count < MIN_COPIES or count * (#column + LIST_COST) < MIN_COPIED_VALUES then
    return fill({}, column, name)
  end
  return setmetatable({}, {
    __index = column,
    __len = function() return #column end,
    __plain = function(list) return fill(list, column, name) end,
    __pairs = function(list) return next, fill(list, column, name) end,
    __newindex = write,
  })
end

return copies
