-- Tables to and from CSV. Reading allows for the ways that people and spreadsheets save it.
local cells_of = require "ws.table.cells"
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local records_of = require "ws.table.records"
local session = require "ws.c.session"
local tables = require "ws.table"

---@class ws.CsvLayout
---@field text string
---@field separator string
---@field line integer of the header
---@field votes integer sampled records that are as wide as the header
---@field rows integer those of them that are rows with numbers
---@field unnamed? boolean the header is itself a row of numbers

local csv = {}

local MAX_BYTES = 1 << 30
local SAMPLE_RECORDS = 50
local FORMULA = "'*[=+%-@\t\r]" -- text that a spreadsheet would run; it is written after an apostrophe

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

---@param record ws.CsvRecord
---@return integer
local function count_numbers(record)
  local count = 0
  for _, cell in ipairs(record) do
    count = count + (cells_of.number_in(cell) and 1 or 0)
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
---@param titles_split? boolean a title's words are cells too, so its width says nothing
---@return ws.CsvLayout?
local function find_header(text, separator, titles_split)
  local sample, votes = sample_records(text, separator)
  local header
  for i, record in ipairs(sample) do
    local below = sample[i + 1]
    if below and #below == #record and count_numbers(record) == 0 and count_numbers(below) > 0 then
      local may_be_row = not titles_split or cells_of.any_missing(record)
      header = may_be_row and header and #header == #record and count_numbers(header) == 0 and header or record
      break
    end
    header = header or record.filled > 1 and record or nil
  end
  header = header or sample[1]
  if not header then
    return nil
  end
  local layout = { text = text, separator = separator, line = header.line, votes = votes[#header], rows = 0 }
  layout.unnamed = count_numbers(header) * 2 > header.filled
  for _, record in ipairs(sample) do
    local is_row = record.line >= header.line + (layout.unnamed and 0 or 1) and #record == #header
    layout.rows = layout.rows + (is_row and count_numbers(record) > 0 and 1 or 0)
  end
  return layout
end

---Puts a tab for each run of blanks between cells, and drops ruled lines. A unit in brackets stays with its name.
---@param text string
---@return string
local function blanks_to_tabs(text)
  local function separate(bare, quoted)
    return bare:gsub("[ \t]+", "\t"):gsub("\t([(%[])", " %1") .. quoted
  end
  return (text:gsub("[^\n]+", function(line)
    local trimmed = (line:match "%S.*" or ""):match "^.*%S" or ""
    return trimmed:find "^[-=][-=][-=][-=%s]*$" and "" or (trimmed:gsub('([^"]*)("?[^"]*"?)', separate))
  end))
end

---@param text string
---@param plain boolean blanks may separate cells, if more rows fit that way
---@return ws.CsvLayout
local function find_separator(text, plain)
  local best = { text = text, line = 1, votes = -1, rows = 0, separator = "," }
  for _, separator in ipairs { "\t", ";", "|", "," } do
    local header = find_header(text, separator)
    best = header and header.votes > best.votes and header or best
  end
  local by_blanks = plain and find_header(blanks_to_tabs(text), "\t", true)
  return by_blanks and by_blanks.rows > best.rows and by_blanks or best
end

---In plain text the names may be in the comment just above the numbers, where NumPy and gnuplot put them.
---@param text string
---@param plain boolean
---@return ws.CsvLayout
local function find_layout(text, plain)
  local layout, number, comment = find_separator(text, plain), 0, nil
  for at, line in (plain and layout.unnamed and text or ""):gmatch "()([^\n]*)\n" do
    number = number + 1
    if number == layout.line then
      break
    end
    comment = line:find "^%s*#.*%a" and at or comment
  end
  return comment and find_separator(text:sub(1, comment - 1) .. text:sub(comment):gsub("#", "", 1), plain) or layout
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

---@param path string
---@param layout ws.CsvLayout
---@return string[]? names
---@return string[][] cells by column
---@return integer[] lines by row
local function read_cells(path, layout)
  local names, cells, lines = nil, {}, {}
  for record in records_of(layout.text, layout.separator) do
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
    elseif record.line >= layout.line then
      names = column_names(path, record)
      for i = 1, #names do
        cells[i] = {}
      end
    end
  end
  return names, cells, lines
end

---@param path string
---@param cells string[][] by column
---@param lines integer[]
local function keep_data_rows(path, cells, lines)
  local label = cells_of.summary_label(cells)
  if label then
    session.warn(("%s, line %d: left out the '%s' row"):format(path, table.remove(lines), label))
    for _, column in ipairs(cells) do
      table.remove(column)
    end
  end
  if cells_of.starts_with_header(cells) then
    local message = "%s, line %d: this looks like a second row of names or units; keep one row of names, such as time_s"
    check.fail(message, path, lines[1])
  end
end

---@param path string
---@param opt? {format: string}
---@return table
function csv.load(path, opt)
  local text = files.read_text(path, MAX_BYTES):gsub("^sep=.\n", "\n")
  local plain = opt ~= nil and opt.format == "txt"
  local layout = find_layout((plain and text:gsub("%f[^\n%z][ \t]*#+", "# ") or text) .. "\n", plain)
  local names, cells, lines = read_cells(path, layout)
  local separator = layout.separator
  if not names then
    check.fail("%s is empty: a table needs a row of column names", path)
  end
  ---@cast names -?
  keep_data_rows(path, cells, lines)
  local columns, order, decimal_mark = {}, {}, cells_of.decimal_mark(cells)
  for i, name in ipairs(names) do
    if name ~= "" or table.concat(cells[i]) ~= "" then
      name = name == "" and "column_" .. i or name
      order[#order + 1] = name
      local function where(row)
        return ("%s, line %d, column '%s'"):format(path, lines[row], name)
      end
      columns[name] = cells_of.column(cells_of.undecorated(cells[i], name, decimal_mark, where), separator, where)
      for row, value in ipairs(type(columns[name][1]) == "string" and columns[name] or {}) do
        columns[name][row] = unprotect(value)
      end
    end
  end
  return tables.from_columns(columns, #lines, order, { files.identity(path).path })
end

return csv
