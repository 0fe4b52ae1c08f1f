-- Finds a text table's separator and its row of names, among titles and comments.
local c = require "ws.c.csv"
local check = require "ws.check"
local files = require "ws.files"
local lists = require "ws.lists"
local session = require "ws.c.session"
local system = require "ws.c.system"

---@class ws.CsvRecord
---@field [integer] string
---@field line integer
---@field number integer among the records
---@field filled integer how many cells hold something
---@field quoted table<integer, boolean> which cells were in quotes
---@field unclosed boolean a quote has no end
---@field continued boolean text follows a closing quote

---@class ws.CsvLayout
---@field text? string to read in place of the file
---@field separator string
---@field line_end string
---@field header ws.CsvRecord
---@field votes integer sampled records that are as wide as the header
---@field rows integer those of them that are rows with numbers
---@field unnamed? boolean the header is itself a row of numbers

local layouts = {}

local SAMPLE_RECORDS, SAMPLE_BYTES = 50, 1 << 18
local MAX_TEXT_BYTES = 1 << 30 -- of a file that must be converted whole

---@param record ws.CsvRecord
---@return integer
local function count_numbers(record)
  local count = 0
  for _, cell in ipairs(record) do
    count = count + (c.kind(cell) == "number" and 1 or 0)
  end
  return count
end

---@param cell string
---@return boolean
local function is_missing(cell)
  return c.kind(cell) == "missing"
end

---The header is the first record with two filled cells, unless a later one clearly is: the last without
---numbers before the first with some, and as wide as that one.
---@param text string
---@param separator string
---@param line_end string
---@param titles_split? boolean a title's words are cells too, so its width says nothing
---@return ws.CsvLayout?
local function find_header(text, separator, line_end, titles_split)
  local records, sample, header = c.records(text, separator, SAMPLE_RECORDS, line_end), {}, nil
  for _, record in ipairs(records) do
    sample[#sample + 1] = #record > 1 and record or nil
  end
  for i, record in ipairs(sample) do
    local below = sample[i + 1]
    if below and #below == #record and count_numbers(record) == 0 and count_numbers(below) > 0 then
      local may_be_row = not titles_split or lists.find(record, is_missing)
      header = may_be_row and header and #header == #record and count_numbers(header) == 0 and header or record
      break
    end
    header = header or record.filled > 1 and record or nil
  end
  header = header or sample[1] or records[1]
  if not header then
    return nil
  end
  local layout = { text = text, separator = separator, line_end = line_end, header = header, votes = 0, rows = 0 }
  layout.unnamed = count_numbers(header) * 2 > header.filled
  for _, record in ipairs(sample) do
    local is_row = record.line >= header.line + (layout.unnamed and 0 or 1) and #record == #header
    layout.votes = layout.votes + (#record == #header and 1 or 0)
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

---Whether a layout is that of a file which we might have saved, where no other need be tried.
---@param layout ws.CsvLayout
---@return boolean
local function is_tidy(layout)
  local records = c.records(layout.text, ",", SAMPLE_RECORDS, layout.line_end)
  return not lists.find(records, function(record)
    for i, cell in ipairs(record) do
      if not record.quoted[i] and cell:find "[\t;|]" then
        return true
      end
    end
    return record.continued or #record ~= #records[1]
  end)
end

---@param text string
---@param line_end string
---@param plain? boolean blanks may separate cells, if more rows fit that way
---@return ws.CsvLayout?
local function find_separator(text, line_end, plain)
  local by_commas, best = find_header(text, ",", line_end), nil
  for _, separator in ipairs(by_commas and not is_tidy(by_commas) and { "|", ";", "\t" } or {}) do
    local layout = find_header(text, separator, line_end)
    best = layout and layout.votes >= math.max(1, (best or by_commas).votes) and layout or best
  end
  best = best or by_commas
  local by_blanks = plain and find_header(blanks_to_tabs(text), "\t", line_end, true)
  return by_blanks and best and by_blanks.rows > best.rows and by_blanks or best
end

---In plain text the names may be in the comment just above the numbers, where NumPy and gnuplot put them.
---@param path string
---@return ws.CsvLayout?
local function of_plain_text(path)
  local text = files.read_text(path, MAX_TEXT_BYTES):gsub("^sep=.\n", "\n"):gsub("%f[^\n%z][ \t]*#+", "# ")
  local layout, number, comment = find_separator(text, "\n", true), 0, nil
  for at, line in (layout and layout.unnamed and text or ""):gmatch "()([^\n]*)\n?" do
    number = number + 1
    if layout and number == layout.header.line then
      break
    end
    comment = line:find "^%s*#.*%a" and at or comment
  end
  text = comment and text:sub(1, comment - 1) .. text:sub(comment):gsub("#", "", 1)
  return text and find_separator(text, "\n", true) or layout
end

---@param text string
---@return ws.CsvLayout?
local function of_text(text)
  local ends = text:sub(1, SAMPLE_BYTES):gsub('"[^"]*"', "cell"):match "[\r\n]\n?" or "\n"
  return find_separator(text:find "^sep=.[\r\n]" and text:sub(6) or text, ends:match "^\n" or ends)
end

---A long file's layout comes from its start, and it is then read in pieces.
---@param path string
---@return ws.CsvLayout?
local function of_start(path)
  local start = files.identity(path).bytes > SAMPLE_BYTES and system.read_file(path, SAMPLE_BYTES)
  local layout = start and not start:find("\0", 1, true) and of_text(start:find "^\u{feff}" and start:sub(4) or start)
  if layout and c.records(layout.text, layout.separator, SAMPLE_RECORDS + 1, layout.line_end)[SAMPLE_RECORDS + 1] then
    layout.text = nil
    return layout
  end
end

---@param path string
---@param plain boolean cells may be lined up by blanks
---@return ws.CsvLayout? layout none for a table without columns, which is saved as one empty line
function layouts.of_file(path, plain)
  local layout = plain and of_plain_text(path) or of_start(path) or of_text(files.read_utf8(path, MAX_TEXT_BYTES))
  if not layout then
    return files.read_utf8(path, MAX_TEXT_BYTES) ~= "\n"
      and check.fail("%s is empty: a table needs a row of column names", path) or nil
  end
  local header = layout.header
  if layout.unnamed and not header.unclosed then
    local commented = not plain and header.line > 1 and of_plain_text(path)
    return commented and #commented.header == #header and count_numbers(commented.header) == 0 and commented
      or check.fail("%s, line %d: expected a row of column names, but found numbers", path, header.line)
  elseif count_numbers(header) > 0 and not header.unclosed then
    session.warn(("%s, line %d holds a number, but is taken for the row of column names"):format(path, header.line))
  end
  return layout
end

return layouts
