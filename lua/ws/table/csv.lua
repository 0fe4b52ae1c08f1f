-- Tables to and from CSV. Reading allows for the ways that people and spreadsheets save it.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local records_of = require "ws.table.records"
local session = require "ws.c.session"
local tables = require "ws.table"

local csv = {}

local MAX_BYTES = 1 << 30
local SAMPLE_RECORDS = 50
local FORMULA = "'*[=+%-@\t\r]" -- text that a spreadsheet would run; it is written after an apostrophe
local MISSING = { [""] = true }
for word in ("nan -nan na n/a #n/a null none -"):gmatch "%S+" do
  MISSING[word] = true
end
local INFINITE = { inf = math.huge, ["+inf"] = math.huge, ["-inf"] = -math.huge }
local TRUTH = { ["true"] = true, ["false"] = false }

---@param value any
---@return string
local function encode_cell(value)
  if type(value) ~= "string" then
    return type(value) == "number" and format.exact(value) or tostring(value)
  end
  local text = value:find("^" .. FORMULA) and "'" .. value or value
  local needs_quotes = text:find '[",;|\t\r\n]' or text:find "^[%s#]" or text:find "%s$" or text == ""
  return needs_quotes and '"' .. text:gsub('"', '""') .. '"' or text
end

---@param cell string
---@return string
local function unprotect(cell)
  return cell:find("^'" .. FORMULA) and cell:sub(2) or cell
end

---@param state ws.TableState
---@return string
function csv.encode(state)
  local lines, cells = {}, {}
  for row = 0, state.count do
    for i, name in ipairs(state.names) do
      cells[i] = encode_cell(row == 0 and name or state.columns[name][row])
    end
    lines[row + 1] = table.concat(cells, ",")
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param cell string
---@return number?
local function number_in(cell)
  return not cell:find "[xX]" and tonumber((cell:gsub("^\u{2212}", "-"))) or INFINITE[cell:lower()]
end

---@param record ws.CsvRecord
---@return integer
local function count_numbers(record)
  local count = 0
  for _, cell in ipairs(record) do
    count = count + (number_in(cell) and 1 or 0)
  end
  return count
end

---The first records of several cells, and how many there are of each width.
---@param text string
---@param separator string
---@return ws.CsvRecord[]
---@return table<integer, integer>
local function sample_records(text, separator)
  local sample, votes, seen = {}, {}, 0
  for record in records_of(text, separator) do
    seen = seen + 1
    if #record > 1 then
      sample[#sample + 1], votes[#record] = record, (votes[#record] or 0) + 1
    end
    if seen == SAMPLE_RECORDS then
      break
    end
  end
  return sample, votes
end

---The header is the first record with two filled cells, unless a later one clearly is: the last without
---numbers before the first with some, and as wide as that one.
---@param text string
---@param separator string
---@return {line: integer, votes: integer, separator: string}?
local function find_header(text, separator)
  local sample, votes = sample_records(text, separator)
  local header
  for i, record in ipairs(sample) do
    local below = sample[i + 1]
    if below and #below == #record and count_numbers(record) == 0 and count_numbers(below) > 0 then
      header = header and #header == #record and count_numbers(header) == 0 and header or record
      break
    end
    header = header or record.filled > 1 and record or nil
  end
  header = header or sample[1]
  return header and { line = header.line, votes = votes[#header], separator = separator }
end

---@param text string
---@return string separator
---@return integer header_line
local function find_layout(text)
  local best = { line = 1, votes = -1, separator = "," }
  for _, separator in ipairs { "\t", ";", "|", "," } do
    local header = find_header(text, separator)
    best = header and header.votes > best.votes and header or best
  end
  return best.separator, best.line
end

---@param path string
---@param header ws.CsvRecord
---@return string[] names empty for a column without one
local function column_names(path, header)
  local names, seen = {}, {}
  for i, cell in ipairs(header) do
    names[i] = unprotect(cell):lower():gsub(" +", "_")
    if seen[names[i]] and cell ~= "" then
      check.fail("%s, line %d: two columns are named '%s'", path, header.line, names[i])
    end
    seen[names[i]] = true
  end
  if count_numbers(header) * 2 > header.filled then
    check.fail("%s, line %d: expected a row of column names, but found numbers", path, header.line)
  end
  return names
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

---Whether a column's commas must be decimal marks, because one of them cannot separate thousands.
---@param cells string[]
---@return boolean
local function has_sure_decimal_comma(cells)
  for _, cell in ipairs(cells) do
    if cell:find "," and not cell:find "^-?[1-9]%d?%d?,%d%d%d$" then
      return true
    end
  end
  return false
end

---@param cells string[]
---@param separator string
---@param where fun(row: integer): string
---@return any[]
local function typed_column(cells, separator, where)
  local values, numbers, odd_row = parse_all(cells, number_in)
  values = values or parse_all(cells, truth_in) or parse_all(cells, nan_in)
  if values or not odd_row then
    return values or cells
  end
  local odd = ("%s: '%s'"):format(where(odd_row), format.printable(cells[odd_row]))
  values = parse_all(cells, number_with_comma)
  if values and (separator == ";" or has_sure_decimal_comma(cells)) then
    return values
  elseif values then
    check.fail("%s has a comma that may mark decimals or thousands; write it with a point, or without", odd)
  elseif numbers * 2 > #cells or parse_all(cells, resembles_number) then
    session.warn(odd .. " is not a number, so the column is read as text")
  end
  for row, cell in ipairs(cells) do
    cells[row] = unprotect(cell)
  end
  return cells
end

---@param path string
---@param text string
---@return string[]? names
---@return string[][] cells by column
---@return integer[] lines by row
---@return string separator
local function read_cells(path, text)
  local separator, header_line = find_layout(text)
  local names, cells, lines = nil, {}, {}
  for record in records_of(text, separator) do
    if record.unclosed then
      check.fail("%s, line %d: a quote is never closed", path, record.line)
    elseif names then
      if #record < #names and names[#record + 1] ~= "" or table.concat(record, "", #names + 1) ~= "" then
        check.fail("%s, line %d: %s, but the header has %d", path, record.line, format.count(#record, "value"), #names)
      end
      lines[#lines + 1] = record.line
      for i = 1, #names do
        cells[i][#lines] = record[i] or ""
      end
    elseif record.line >= header_line then
      names = column_names(path, record)
      for i = 1, #names do
        cells[i] = {}
      end
    end
  end
  return names, cells, lines, separator
end

---@param path string
---@return table
function csv.load(path)
  local text = files.read_text(path, MAX_BYTES):gsub("^sep=.\n", "\n")
  local names, cells, lines, separator = read_cells(path, text .. "\n")
  if not names then
    check.fail("%s is empty: a table needs a row of column names", path)
  end
  ---@cast names -?
  local columns, order = {}, {}
  for i, name in ipairs(names) do
    if name ~= "" or table.concat(cells[i]) ~= "" then
      name = name == "" and "column_" .. i or name
      order[#order + 1] = name
      columns[name] = typed_column(cells[i], separator, function(row)
        return ("%s, line %d, column '%s'"):format(path, lines[row], name)
      end)
    end
  end
  return tables.from_columns(columns, #lines, order, { files.identity(path).path })
end

return csv
