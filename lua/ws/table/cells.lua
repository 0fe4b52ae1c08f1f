-- Turns a CSV file's columns of text into values, allowing for the ways that people write numbers.
local check = require "ws.check"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"

local cells_of = {}

local MISSING = { [""] = true }
for word in ("nan -nan na n/a #n/a null none -"):gmatch "%S+" do
  MISSING[word] = true
end
local INFINITE = { inf = math.huge, ["+inf"] = math.huge, ["-inf"] = -math.huge }
local TRUTH = { ["true"] = true, ["false"] = false }
local SUMMARIES = { total = true, totals = true, ["grand total"] = true, sum = true, mean = true, average = true }

---@param cell string
---@return number?
local function number_in(cell)
  return not cell:find "[xX]" and tonumber((cell:gsub("^\u{2212}", "-"))) or INFINITE[cell:lower()]
end

cells_of.number_in = number_in

---@param cell string
---@return boolean?
function cells_of.is_missing(cell)
  return MISSING[cell:lower()]
end

---Whether text could be taken for a number, a missing one, true, false or the label of a row of totals.
---@param text string
---@return boolean
function cells_of.is_ambiguous(text)
  local word = text:lower():gsub(":$", "")
  local is_special = MISSING[word] or INFINITE[word] or TRUTH[word] ~= nil or SUMMARIES[word]
  return text ~= "" and is_special or text:find "^[%s.\u{2212}\u{a0}\u{202f}]*%d" ~= nil or tonumber(text) ~= nil
end

---Reads every cell with `parse`. Gives no values if one is refused, or if none holds anything.
---@param cells string[]
---@param parse fun(cell: string): any
---@return any[]? values
---@return integer accepted
---@return integer? refused the first such row
local function parse_all(cells, parse)
  local values, accepted, refused = {}, 0, nil
  for row, cell in ipairs(cells) do
    values[row] = parse(cell)
    accepted = accepted + (values[row] ~= nil and 1 or 0)
    refused = refused or values[row] == nil and not MISSING[cell:lower()] and row or nil
  end
  return not refused and accepted > 0 and values or nil, accepted, refused
end

---@param cell string
---@return number?
local function number_with_comma(cell)
  return not cell:find(".", 1, true) and number_in((cell:gsub(",", "."))) or nil
end

---@param cell string
---@return boolean?
local function truth_in(cell)
  return TRUTH[cell:lower()]
end

---@param cell string
---@return number?
local function nan_in(cell)
  return cell:lower() == "nan" and 0 / 0 or nil
end

---Such as "1 234,5" or "2.5 ms".
---@param cell string
---@return true?
local function resembles_number(cell)
  return cell:gsub(" %a+$", ""):gsub("\u{a0}", " "):find "^[-+]?%d[%d., ']*$" and true
end

---Whether a cell has a comma that cannot separate thousands.
---@param cell string
---@return any
local function has_decimal_comma(cell)
  return cell:find "," and not cell:find "^-?[1-9]%d?%d?,%d%d%d$"
end

---@param cells string[]
---@param separator string
---@param where fun(row: integer): string
---@return any[]
function cells_of.column(cells, separator, where)
  local values, numbers, odd_row = parse_all(cells, number_in)
  values = values or parse_all(cells, truth_in) or parse_all(cells, nan_in)
  if values or not odd_row then
    return values or cells
  end
  local odd = ("%s: '%s'"):format(where(odd_row), format.printable(cells[odd_row]))
  values = parse_all(cells, number_with_comma)
  if values and (separator == ";" or lists.find(cells, has_decimal_comma)) then
    return values
  elseif values then
    check.fail("%s has a comma that may mark decimals or thousands; write it with a point, or without", odd)
  elseif numbers * 2 > #cells or parse_all(cells, resembles_number) then
    session.warn(odd .. " is not a number, so the column is read as text")
  end
  return cells
end

---Whether there is a number in which `mark` can only be the decimal mark.
---@param columns string[][]
---@param mark string a pattern
---@return boolean
local function has_decimal(columns, mark)
  local number, grouped = "^-?%d[%d.,]*" .. mark .. "%d+$", "^-?[1-9]%d?%d?" .. mark .. "%d%d%d$"
  return lists.find(columns, lists.find, function(cell)
    return cell:find(number) and not cell:find(grouped) and not cell:find(mark .. ".*" .. mark)
  end) ~= nil
end

---The file's decimal mark, if its numbers agree on one.
---@param columns string[][]
---@return string?
function cells_of.decimal_mark(columns)
  local point, comma = has_decimal(columns, "%."), has_decimal(columns, ",")
  return point ~= comma and (point and "." or ",") or nil
end

---"1,234.5 s" as "1234.5", if that is the column's unit.
---@param cell string
---@param own_unit string?
---@param decimal_mark string?
---@return string
local function bare(cell, own_unit, decimal_mark)
  local text = cell:gsub("\u{a0}", " "):gsub("\u{202f}", " ")
  local number, unit = text:match "^(.*%d) ?(%a+)$"
  text = unit and own_unit == unit:lower() and number or text
  local marks = "[ '" .. (decimal_mark == "." and "," or decimal_mark == "," and "." or "") .. "]"
  local lead, groups = text:match("^(-?[1-9]%d?%d?)(" .. marks .. ".*)$")
  local rest = groups and groups:gsub(marks .. "%d%d%d%f[%D]", "")
  return rest and (rest == "" or rest:find "^[.,]%d+$") and lead .. groups:gsub(marks, "") or text
end

---A column of numbers without their units and thousands separators. Any other column is returned as it is.
---@param cells string[]
---@param name string
---@param decimal_mark string?
---@param where fun(row: integer): string
---@return string[]
function cells_of.undecorated(cells, name, decimal_mark, where)
  if decimal_mark ~= "," and parse_all(cells, number_in) then
    return cells
  end
  local plain, doubtful, unit = {}, nil, name:match "_(%a+)$"
  for row, cell in ipairs(cells) do
    plain[row] = bare(cell, unit, decimal_mark)
    doubtful = doubtful or plain[row] ~= cell and number_in(cell) and row
  end
  if doubtful and parse_all(cells, number_in) then
    local message = "%s: '%s' has a point that may mark decimals or thousands, since other numbers have a decimal "
      .. "comma; write all in one way, without thousands separators"
    check.fail(message, where(doubtful), cells[doubtful])
  end
  return (parse_all(plain, number_in) or parse_all(plain, number_with_comma)) and plain or cells
end

---@param cell string
---@return number?
local function any_number(cell)
  return number_in(cell) or number_with_comma(cell)
end

---The sum of a column's other rows, if they hold only numbers.
---@param cells string[]
---@param except integer
---@return number?
local function sum_without(cells, except)
  local sum
  for row, cell in ipairs(cells) do
    local value = row ~= except and any_number(cell)
    if value then
      sum = (sum or 0.0) + value
    elseif row ~= except and not MISSING[cell:lower()] then
      return nil
    end
  end
  return sum
end

---Whether the first row has no number, and has words above a column of numbers.
---@param columns string[][]
---@return boolean
function cells_of.starts_with_header(columns)
  local words_above_numbers = false
  for _, cells in ipairs(columns) do
    if not cells[1] or resembles_number(cells[1]) or any_number(cells[1]) or nan_in(cells[1]) then
      return false
    end
    words_above_numbers = words_above_numbers or not MISSING[cells[1]:lower()] and sum_without(cells, 1) ~= nil
  end
  return words_above_numbers and #columns > 1
end

---The label of a last row such as "Total", if it stands among numbers or its row adds up a column.
---@param columns string[][]
---@return string?
function cells_of.summary_label(columns)
  local last, label, confirmed = #(columns[1] or {}), nil, false
  for _, cells in ipairs(last > 1 and columns or {}) do
    if not label and SUMMARIES[cells[last]:lower():gsub(":$", "")] then
      label, confirmed = cells[last], sum_without(cells, last) ~= nil
    end
  end
  for _, cells in ipairs(label and columns or {}) do
    local value, sum = any_number(cells[last]), sum_without(cells, last)
    confirmed = confirmed or value ~= nil and sum ~= nil and math.abs(value - sum) <= 1e-3 * math.abs(sum)
  end
  return confirmed and label or nil
end

return cells_of
