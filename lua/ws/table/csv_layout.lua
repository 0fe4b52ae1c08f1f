-- Finds a text table's separator and its row of names, among titles and comments.
local cells_of = require "ws.table.cells"
local files = require "ws.files"
local lists = require "ws.lists"
local records_of = require "ws.table.records"

---@class ws.CsvLayout
---@field text string
---@field separator string
---@field line integer of the header
---@field votes integer sampled records that are as wide as the header
---@field rows integer those of them that are rows with numbers
---@field unnamed? boolean the header is itself a row of numbers

local layouts = {}

local SAMPLE_RECORDS = 50

---@param record ws.CsvRecord
---@return integer
local function count_numbers(record)
  local count = 0
  for _, cell in ipairs(record) do
    count = count + (cells_of.number_in(cell) and 1 or 0)
  end
  return count
end

---Whether a record is too full of numbers to be a row of names.
---@param record ws.CsvRecord
---@return boolean
function layouts.is_unnamed(record)
  return count_numbers(record) * 2 > record.filled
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
      local may_be_row = not titles_split or lists.find(record, cells_of.is_missing)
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
  layout.unnamed = layouts.is_unnamed(header)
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
    local trimmed = files.trimmed(line)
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
function layouts.find(text, plain)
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

return layouts
