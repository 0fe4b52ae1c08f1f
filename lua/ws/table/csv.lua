-- Tables to and from CSV. Reading allows for the ways that people and spreadsheets save it.
local c = require "ws.c.csv"
local cells = require "ws.table.cells"
local check = require "ws.check"
local column = require "ws.c.column"
local files = require "ws.files"
local format = require "ws.format"
local layouts = require "ws.table.csv_layout"
local lists = require "ws.lists"
local session = require "ws.c.session"
local tables = require "ws.table"

local csv = {}

local MOST_LEFT_OUT = 100 -- unnamed columns at a row's end; without a bound, a small file could be a vast table

---Whether a name needs an apostrophe that a cell would not, lest it be read as a number or as part of the format.
---@param name string
---@return boolean
local function is_odd_name(name)
  local bare = name:match "^'*(.*)"
  return c.kind(bare) == "number" and not bare:find "^[-+\t]" or (bare:find "^sep=.?$" or bare:find "^\u{feff}") ~= nil
end

---@param name string
---@return string
local function encode_name(name)
  return c.encode({ column.repeated(is_odd_name(name) and "'" .. name or name, 1) }, {}, 1):sub(1, -2)
end

---@param cell string
---@return string
local function decode_name(cell)
  local name = c.unprotect(column.repeated(cell, 1))[1]
  return name:find "^'" and is_odd_name(name) and name:sub(2) or name
end

---Iterates over the text of a table, in pieces of whole lines.
---@param state ws.TableState
---@param path? string
---@return fun(): string?
function csv.pieces(state, _, path)
  local columns, row = {}, 0
  for i, name in ipairs(state.names) do
    columns[i] = tables.checked_column(name, state.columns[name], state.count)
    if name:find "\0" or column.holds(columns[i], "\0") then
      check.fail("%s: column '%s' holds a zero byte, which a text file cannot", path or "CSV", format.printable(name))
    end
  end
  local marked = lists.map(columns, c.needs_marking)
  return function()
    local text
    if row == 0 then
      text, row = table.concat(lists.map(state.names, encode_name), ",") .. "\n", 1
    elseif columns[1] and row <= state.count then
      text, row = c.encode(columns, marked, row)
    end
    return text
  end
end

---@param state ws.TableState
---@return string
function csv.encode(state)
  local pieces = {}
  for piece in csv.pieces(state) do
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

---A column is text if all its cells are in quotes, unless its name is too without need, as from programs that
---quote everything, or each of them holds the separator and so had to be.
---@param path string
---@param layout ws.CsvLayout
---@param as_text? boolean
---@return ws.CsvColumn[] columns
---@return ws.Column lines by row
local function read_columns(path, layout, as_text)
  local header, columns = layout.header, {}
  local given, least = lists.map(header, decode_name), math.max(0, #header - MOST_LEFT_OUT)
  local names = tables.loaded_names(("%s, line %d"):format(path, header.line), given)
  for i, name in ipairs(given) do
    least = math.max(least, name ~= "" and i or 0)
  end
  local how = { skipped = header.number, width = #header, least_width = least, as_text = as_text }
  local values, marked, lines = c.read(path, layout.text, layout.separator, layout.line_end, how)
  for i, name in ipairs(names) do
    local is_text = marked[i] and (not header.quoted[i] or layout.separator == "," and encode_name(given[i]):find '^"')
    local is_blank = given[i] == "" and not header.quoted[i] and type(values[i][1] or "") == "string"
      and select(2, column.survey(values[i])) == 0
    columns[#columns + 1] = not is_blank and { name = name, values = values[i], is_text = is_text } or nil
  end
  return columns, lines
end

---@param columns ws.CsvColumn[]
---@param count integer
local function keep_rows(columns, count)
  for _, each in ipairs(columns) do
    each.values = #each.values > count and column.take(each.values, column.range(1, count)) or each.values
  end
end

---@param path string
---@param opt? {format: string}
---@return table
function csv.load(path, opt)
  local inputs, layout = { files.identity(path).path }, layouts.of_file(path, opt ~= nil and opt.format == "txt")
  if not layout then
    return tables.from_columns({}, 0, {}, inputs)
  end
  local columns, lines = read_columns(path, layout)
  local label, count, where = cells.total_label(columns, #lines), #lines, cells.locator(path, lines)
  if label then
    session.warn(("%s, line %d: left out the '%s' row"):format(path, lines[count], label))
    count = count - 1
    keep_rows(columns, count)
  end
  if cells.starts_with_header(columns) then
    local message = "%s, line %d: this looks like a second row of names or units; keep one row of names, such as time_s"
    check.fail(message, path, lines[1])
  elseif not cells.read_plain(columns) then
    if lists.find(columns, cells.has_floats) then -- their points may turn out to separate thousands
      columns = read_columns(path, layout, true)
      keep_rows(columns, count)
    end
    cells.read_decorated(columns, layout.separator, where)
  end
  local named = {}
  for _, each in ipairs(columns) do
    cells.warn_of_text(each, where)
    named[each.name] = c.unprotect(each.values)
  end
  return tables.from_columns(named, count, lists.map(columns, "name"), inputs)
end

return csv
