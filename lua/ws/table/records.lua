-- Splits CSV text into records of cells.
local files = require "ws.files"

---@class ws.CsvRecord
---@field [integer] string
---@field line integer
---@field filled integer how many cells hold something
---@field quoted table<integer, boolean> which cells were in quotes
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
    local record = { line = line, filled = 0, quoted = {} }
    repeat
      local inside = text:match('^ *"()', at)
      local quoted, after
      if inside then
        quoted, after = read_quoted(text, inside --[[@as integer]])
        at, record.unclosed = after or #text, not after
        record.quoted[#record + 1] = true
        line = line + select(2, quoted:gsub("\n", ""))
      end
      local cell, ending, following = text:match(plain, at)
      at = following
      record[#record + 1] = (quoted or "") .. files.trimmed(cell)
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

return records_of
