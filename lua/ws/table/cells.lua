-- Decides what a CSV file's columns of text hold, allowing for the ways that people write numbers.
local c = require "ws.c.csv"
local check = require "ws.check"
local column = require "ws.c.column"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"

---@class ws.CsvColumn
---@field name string
---@field values ws.Column
---@field is_text boolean quotes mark it so
---@field with_point? ws.Column its numbers, if a point is the decimal mark
---@field with_comma? ws.Column

local cells = {}

---Such as "1 234,5" or "2.5 ms".
---@param cell string
---@return boolean
local function resembles_number(cell)
  return cell:gsub(" %a+$", ""):gsub("\u{a0}", " "):find "^[-+]?%d[%d., ']*$" ~= nil
end

---@param each ws.CsvColumn
---@return boolean
local function is_unread(each)
  return not each.is_text and type(each.values[1]) == "string"
end

---@param each ws.CsvColumn
---@param first integer
---@param last integer
---@return ws.Column? numbers in those rows, written in any way
local function numbers_in(each, first, last)
  local part = column.take(each.values, column.range(first, last))
  part = is_unread(each) and (c.parse(part, ".") or c.parse(part, ",")) or part
  return type(part[1]) == "number" and part or nil
end

---Whether the first row has no number, and has words above a column of numbers.
---@param columns ws.CsvColumn[]
---@return boolean
function cells.starts_with_header(columns)
  for _, each in ipairs(columns) do
    local first = each.values[1]
    if not each.is_text and (not is_unread(each) or resembles_number(first) or numbers_in(each, 1, 1)) then
      return false
    end
  end
  return #columns > 1 and lists.find(columns, function(each)
    return is_unread(each) and c.kind(each.values[1]) ~= "missing" and numbers_in(each, 2, #each.values)
  end) ~= nil
end

---@param each ws.CsvColumn
---@return boolean
local function ends_with_sum(each)
  local count, sum = #each.values, 0.0
  local last, others = numbers_in(each, count, count), numbers_in(each, 1, count - 1)
  for _, value in ipairs(last and others or {}) do
    sum = sum + (value == value and value or 0)
  end
  return last ~= nil and others ~= nil and math.abs(last[1] - sum) <= 1e-3 * math.abs(sum)
end

---The label of a last row such as "Total", if it stands among numbers or its row adds up a column.
---@param columns ws.CsvColumn[]
---@param count integer
---@return string?
function cells.total_label(columns, count)
  local labelled = count > 1 and lists.find(columns, function(each)
    return is_unread(each) and c.kind(each.values[count]) == "total"
  end)
  return labelled and (numbers_in(labelled, 1, count - 1) or lists.find(columns, ends_with_sum))
    and labelled.values[count] or nil
end

---@param each ws.CsvColumn
---@return boolean is_numeric
local function try_marks(each)
  local unit = each.name:match "_(%a+)$"
  each.with_point, each.with_comma = c.parse(each.values, ".", unit), c.parse(each.values, ",", unit)
  return (each.with_point or each.with_comma) ~= nil
end

---Reads the columns of plain numbers, or of booleans.
---@param columns ws.CsvColumn[]
---@return boolean done false if a column needs `read_decorated`
function cells.read_plain(columns)
  for _, each in ipairs(columns) do
    local values = is_unread(each) and c.parse(each.values)
    if not values and is_unread(each) and try_marks(each) then
      return false
    end
    each.values = values or each.values
  end
  return true
end

---@param each ws.CsvColumn
---@return boolean
function cells.has_floats(each)
  return type(each.values[1]) == "number" and not column.survey(each.values)
end

---Chooses between a column's two readings, where they differ.
---@param each ws.CsvColumn
---@param mark string? the decimal mark that other columns show
---@param separator string
---@param where fun(each: ws.CsvColumn, row: integer): string
---@return ws.Column?
local function choose_reading(each, mark, separator, where)
  local point, comma, row = each.with_point, each.with_comma, 1
  if not point or not comma or point == comma then
    return point or comma
  end
  while point[row] == comma[row] or point[row] ~= point[row] do
    row = row + 1
  end
  if each.values[row]:find "," and not mark and separator ~= ";" then
    local message = "%s has a comma that may mark decimals or thousands; write it with a point, or without"
    check.fail(message, where(each, row))
  elseif each.values[row]:find "%." and mark == "," then
    local message = "%s has a point that may mark decimals or thousands, since other numbers have a decimal "
      .. "comma; write all in one way, without thousands separators"
    check.fail(message, where(each, row))
  end
  return mark ~= "." and each.values[row]:find "," and comma or point
end

---Reads numbers with decimal commas, thousands separators or their column's unit. Floats must still be text.
---@param columns ws.CsvColumn[]
---@param separator string
---@param where fun(each: ws.CsvColumn, row: integer): string
function cells.read_decorated(columns, separator, where)
  local shown = {}
  for _, each in ipairs(columns) do
    if is_unread(each) and try_marks(each) and not (each.with_point and each.with_comma) then
      shown[each.with_point and "." or ","] = true
    end
  end
  local mark = shown["."] ~= shown[","] and next(shown) or nil
  for _, each in ipairs(columns) do
    each.values = is_unread(each) and (choose_reading(each, mark, separator, where) or c.parse(each.values))
      or each.values
  end
end

---Warns if a column is left as text, though it seems meant for numbers.
---@param each ws.CsvColumn
---@param where fun(each: ws.CsvColumn, row: integer): string
function cells.warn_of_text(each, where)
  local _, numbers, odd_row = c.parse(is_unread(each) and each.values or column.range(1, 0))
  local function is_word(cell)
    return not resembles_number(cell) and c.kind(cell) ~= "missing"
  end
  if odd_row and (numbers * 2 > #each.values or not lists.find(each.values, is_word)) then
    session.warn(where(each, odd_row) .. " is not a number, so the column is read as text")
  end
end

---@param path string
---@param lines ws.Column
---@return fun(each: ws.CsvColumn, row: integer): string
function cells.locator(path, lines)
  return function(each, row)
    local name, cell = format.printable(each.name), format.printable(each.values[row])
    return ("%s, line %d, column '%s': '%s'"):format(path, lines[row], name, cell)
  end
end

return cells
