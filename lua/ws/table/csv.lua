-- Tables to and from CSV. Reading allows for the ways that people and spreadsheets save it.
local cells_of = require "ws.table.cells"
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local layouts = require "ws.table.csv_layout"
local lists = require "ws.lists"
local records_of = require "ws.table.records"
local session = require "ws.c.session"
local tables = require "ws.table"

local csv = {}

local MAX_BYTES = 1 << 30
local MOST_LEFT_OUT = 100 -- unnamed columns at a row's end; without a bound, a small file could be a vast table

-- A spreadsheet that splits at semicolons or tabs ignores our quotes, and so starts cells within ours.
local CELL_END, INNER_FORMULA = "([;\t\r\n])", "(['\"]*[=+%-@])"

---Whether text goes after an apostrophe: a spreadsheet would run it, or it looks like a number with a comma,
---which is in quotes whether or not it is text.
---@param text string
---@return boolean
local function needs_apostrophe(text)
  return (text:find "^'*[=+%-@\t\r]" or text:find "^['%s%d.+%-\u{2212}\u{a0}\u{202f}]*,") ~= nil
end

---@param value any
---@param quoted? boolean
---@return string
local function encode_cell(value, quoted)
  if type(value) ~= "string" then
    return type(value) == "number" and format.exact(value) or tostring(value)
  end
  local text = (needs_apostrophe(value) and "'" or "") .. value:gsub(CELL_END .. INNER_FORMULA, "%1'%2")
  local needs_quotes = text:find '[",;|\t\r\n]' or text:find "^[%s#]" or text:find "%s$" or text == ""
  return (quoted or needs_quotes) and '"' .. text:gsub('"', '""') .. '"' or text
end

---Where lines end as ours do, a carriage return in quotes is text. NUL, which no text file holds, stands in for it.
---@param text string
---@return string
local function protect_returns(text)
  return text:find "^[^\r\n]*\n" and text:find("\r", 1, true) and text:gsub('%b""', function(quoted)
    return (quoted:gsub("\r", "\0"))
  end) or text
end

---@param cell string
---@return string
local function unprotect(cell)
  cell = cell:gsub("\0", "\r"):gsub(CELL_END .. "'" .. INNER_FORMULA, "%1%2")
  return cell:find "^'" and needs_apostrophe(cell:sub(2)) and cell:sub(2) or cell
end

---Quotes around every cell mark a column as text, where it might be read as something else.
---@param column any[]
---@return boolean
local function needs_marking(column)
  return type(column[1]) == "string" and lists.find(column, cells_of.is_ambiguous) ~= nil
end

---@param state ws.TableState
---@return string
function csv.encode(state)
  local lines, cells, marked = {}, {}, {}
  for i, name in ipairs(state.names) do
    marked[i] = needs_marking(state.columns[name])
  end
  for row = 0, state.count do
    for i, name in ipairs(state.names) do
      cells[i] = encode_cell(row == 0 and name or state.columns[name][row], row > 0 and marked[i])
    end
    lines[row + 1] = table.concat(cells, ",")
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param place integer
---@return string
local function unnamed(place)
  return "column_" .. place
end

---@param path string
---@param header ws.CsvRecord
---@return string[] names empty for a column without one
---@return integer least how many cells a row must have
local function column_names(path, header)
  local names, seen, least = {}, {}, #header - MOST_LEFT_OUT
  for i, cell in ipairs(header) do
    names[i] = unprotect(cell):lower():gsub(" +", "_")
    local name = cell == "" and unnamed(i) or names[i]
    if seen[name] then
      check.fail("%s, line %d: two columns are named '%s'", path, header.line, format.printable(name))
    end
    seen[name], least = true, math.max(least, cell == "" and 0 or i)
  end
  if layouts.is_unnamed(header) then
    check.fail("%s, line %d: expected a row of column names, but found numbers", path, header.line)
  end
  return names, least
end

---A column is text if all its cells are in quotes, unless its name is too, as from programs that quote
---everything, or each of them holds the separator and so had to be.
---@param path string
---@param layout ws.CsvLayout
---@return string[]? names
---@return string[][] cells by column
---@return integer[] lines by row
---@return boolean[] is_text by column
local function read_cells(path, layout)
  local names, least, cells, lines = nil, 0, {}, {}
  local is_text, has_bare = {}, {}
  for record in records_of(layout.text, layout.separator) do
    if record.unclosed then
      check.fail("%s, line %d: a quote is never closed", path, record.line)
    elseif names then
      if #record < least or table.concat(record, "", #names + 1) ~= "" then
        check.fail("%s, line %d: %s, but the header has %d", path, record.line, format.count(#record, "value"), #names)
      end
      lines[#lines + 1] = record.line
      for i = 1, #names do
        cells[i][#lines], has_bare[i] = record[i] or "", has_bare[i] or not record.quoted[i]
        is_text[i] = not has_bare[i] and (is_text[i] or not record[i]:find(layout.separator, 1, true))
      end
    elseif record.line >= layout.line then
      names, least = column_names(path, record)
      for i = 1, #names do
        cells[i], has_bare[i] = {}, record.quoted[i]
      end
    end
  end
  return names, cells, lines, is_text
end

---@param path string
---@param cells string[][] by column
---@param untyped string[][] those columns that are not marked as text
---@param lines integer[]
local function keep_data_rows(path, cells, untyped, lines)
  local label = cells_of.summary_label(untyped)
  if label then
    session.warn(("%s, line %d: left out the '%s' row"):format(path, table.remove(lines), label))
    for _, column in ipairs(cells) do
      table.remove(column)
    end
  end
  if cells_of.starts_with_header(untyped) then
    local message = "%s, line %d: this looks like a second row of names or units; keep one row of names, such as time_s"
    check.fail(message, path, lines[1])
  end
end

---@param path string
---@param opt? {format: string}
---@return table
function csv.load(path, opt)
  local text = files.read_text(path, MAX_BYTES, protect_returns):gsub("^sep=.\n", "\n")
  local plain = opt ~= nil and opt.format == "txt"
  local layout = layouts.find((plain and text:gsub("%f[^\n%z][ \t]*#+", "# ") or text) .. "\n", plain)
  local names, cells, lines, is_text = read_cells(path, layout)
  local separator, untyped = layout.separator, {}
  if not names then
    check.fail("%s is empty: a table needs a row of column names", path)
  end
  ---@cast names -?
  for i, column in ipairs(cells) do
    untyped[#untyped + 1] = not is_text[i] and column or nil
  end
  keep_data_rows(path, cells, untyped, lines)
  local columns, order, decimal_mark = {}, {}, cells_of.decimal_mark(untyped)
  for i, name in ipairs(names) do
    if name ~= "" or table.concat(cells[i]) ~= "" then
      name = name == "" and unnamed(i) or name
      order[#order + 1] = name
      local function where(row)
        return ("%s, line %d, column '%s'"):format(path, lines[row], format.printable(name))
      end
      columns[name] = is_text[i] and cells[i]
        or cells_of.column(cells_of.undecorated(cells[i], name, decimal_mark, where), separator, where)
      for row, value in ipairs(type(columns[name][1]) == "string" and columns[name] or {}) do
        columns[name][row] = unprotect(value)
      end
    end
  end
  return tables.from_columns(columns, #lines, order, { files.identity(path).path })
end

return csv
