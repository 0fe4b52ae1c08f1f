-- Tables to and from CSV. Reading allows for the ways that people and spreadsheets save it.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local session = require "ws.c.session"
local tables = require "ws.table"

local csv = {}

local MAX_BYTES = 1 << 30
local SAMPLE_RECORDS = 50
local FORMULA = "'*[=+%-@\t\r]" -- text that a spreadsheet would run; it is written after an apostrophe
local MISSING = { [""] = true, nan = true, ["-nan"] = true, na = true, ["n/a"] = true, ["#n/a"] = true, null = true, none = true, ["-"] = true }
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

---@class ws.CsvRecord
---@field [integer] string
---@field line integer
---@field filled integer how many cells hold something
---@field unclosed? boolean a quote has no end

---Returns a quoted cell's text and the position after it; no position if the quote never closes.
---@param text string
---@param start integer just inside the opening quote
---@return string
---@return integer?
local function read_quoted(text, start)
  local close = text:find('"', start, true)
  while close and text:sub(close + 1, close + 1) == '"' do
    close = text:find('"', close + 2, true)
  end
  return close and text:sub(start, close - 1):gsub('""', '"') or "", close and close + 1
end

---Iterates over the records that hold anything, less comment lines. The text ends with a line end.
---@param text string
---@param separator string
---@return fun(): ws.CsvRecord?
local function records_of(text, separator)
  local at, line = 1, 1
  local plain = "^ *([^" .. separator .. "\n]*)(.)()"
  local function read_record()
    local record, ending = { line = line, filled = 0 }, nil
    repeat
      local inside, quoted, cell = text:match('^ *"()', at), nil, nil
      if inside then
        quoted, inside = read_quoted(text, inside)
        at, record.unclosed = inside or #text, not inside
        line = line + select(2, quoted:gsub("\n", ""))
      end
      cell, ending, at = text:match(plain, at)
      record[#record + 1] = (quoted or "") .. (cell:match "^.*%S" or ""):gsub("^%s+", "")
      record.filled = record.filled + ((quoted or record[#record] ~= "") and 1 or 0)
    until ending == "\n"
    return record
  end
  return function()
    while at <= #text do
      local comment_end = text:match("^#%s[^\n]*\n()", at) or text:match("^#\n()", at)
      local record = not comment_end and read_record()
      at, line = comment_end or at, line + 1
      if record and (record.filled > 0 or record.unclosed) then
        return record
      end
    end
  end
end

---@param cell string
---@return number?
local function number_in(cell)
  return not cell:find "[xX]" and tonumber((cell:gsub("^\u{2212}", "-"))) or INFINITE[cell:lower()]
end

---The header is the first record as wide as most are, less any title that was padded to that width.
---@param text string
---@param separator string
---@return {line: integer, votes: integer, separator: string}?
local function find_header(text, separator)
  local sample, votes, width = {}, {}, nil
  for record in records_of(text, separator) do
    sample[#sample + 1] = record
    votes[#record] = (votes[#record] or 0) + 1
    if #record > 1 and (not width or votes[#record] > votes[width]) then
      width = #record
    end
    if #sample == SAMPLE_RECORDS then
      break
    end
  end
  local most_filled = 0
  for _, record in ipairs(sample) do
    most_filled = math.max(most_filled, record.filled)
  end
  for _, record in ipairs(sample) do
    if width and #record > 1 and record.filled >= math.min(2, most_filled) then
      return { line = record.line, votes = #record == width and votes[width] or 0, separator = separator }
    end
  end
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
  local names, seen, numbers = {}, {}, 0
  for i, cell in ipairs(header) do
    names[i] = cell:gsub("^'(" .. FORMULA .. ")", "%1"):lower()
    if seen[names[i]] and cell ~= "" then
      check.fail("%s, line %d: two columns are named '%s'", path, header.line, names[i])
    end
    seen[names[i]], numbers = true, numbers + (number_in(cell) and 1 or 0)
  end
  if numbers * 2 > header.filled then
    check.fail("%s, line %d: expected a row of column names, but found numbers", path, header.line)
  end
  return names
end

---Reads every cell with `parse`. Gives nothing if one is refused, or if none holds a value.
---@param cells string[]
---@param parse fun(cell: string): any
---@return any[]? values
---@return integer? refused the first such row, if most cells were accepted
local function parse_all(cells, parse)
  local values, accepted, refused, first_refused = {}, 0, 0, nil
  for row, cell in ipairs(cells) do
    values[row] = parse(cell)
    if values[row] ~= nil then
      accepted = accepted + 1
    elseif not MISSING[cell:lower()] then
      refused, first_refused = refused + 1, first_refused or row
    end
  end
  return refused == 0 and accepted > 0 and values or nil, accepted > refused and first_refused or nil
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
---@return boolean?
local function is_nan(cell)
  return cell:lower() == "nan" and 0 / 0 or nil
end

---@param cells string[]
---@param separator string
---@param where fun(row: integer): string
---@return any[]
local function typed_column(cells, separator, where)
  local values, odd_row = parse_all(cells, number_in)
  values = values or parse_all(cells, truth_in) or parse_all(cells, is_nan)
  if values then
    return values
  end
  values = parse_all(cells, number_with_comma)
  for row, cell in ipairs(values and cells or {}) do
    if cell:find "," and (separator == ";" or not cell:find "^-?[1-9]%d?%d?,%d%d%d$") then
      return values --[[@as number[] ]]
    end
    odd_row = cell:find "," and row or odd_row
  end
  if values then
    check.fail("%s: the comma in '%s' may mark decimals or thousands; write it with a point, or without", where(odd_row --[[@as integer]]), cells[odd_row])
  elseif odd_row then
    session.warn(("%s: '%s' is not a number, so the column is read as text"):format(where(odd_row), format.printable(cells[odd_row])))
  end
  for row, cell in ipairs(cells) do
    cells[row] = cell:gsub("^'(" .. FORMULA .. ")", "%1")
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
