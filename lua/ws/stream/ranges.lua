-- Frequency ranges as people type them, in an option or in a mask file.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local session = require "ws.c.session"

---@class ws.Range
---@field [1] number MHz
---@field [2]? number nil for a lone frequency
---@field where? string for messages
---@field by_comma? boolean a comma touches it, so it may be half of a decimal number

local ranges = {}

ranges.MAX_FILE_BYTES = 16 << 20
local DASHES = { "\u{2010}", "\u{2011}", "\u{2013}", "\u{2014}", "\u{2212}", "%.%.", ":", "%f[%a]to%f[%A]" }

---Lower case, without units, quotes or odd spaces, and with a bare "-" for every way to write "to".
---@param text string
---@return string
local function tidy(text)
  text = text:lower():gsub("mhz", " "):gsub("\u{a0}", " "):gsub("[\"'|]", " "):gsub("%s+", " ")
  for _, dash in ipairs(DASHES) do
    text = text:gsub(dash, "-")
  end
  return (text:gsub(" ?%- ?", "-"))
end

---@param text string
---@return number?
local function frequency(text)
  local value = text:find "^%+?[%d.][%d.e+]*$" and tonumber(text) or nil
  return value and value < math.huge and value + 0.0 or nil
end

---@param text string tidied
---@param where string
---@return ws.Range[]? ranges nil if a word is neither a range nor a number
local function parse_words(text, where)
  local list, by_comma = {}, text:find "%d,%d" ~= nil
  for word in text:gmatch "[^ ,;]+" do
    local from, to = word:match "^([^-]+)%-([^-]+)$"
    local range = { frequency(from or word), to and frequency(to), where = where, by_comma = by_comma }
    if not range[1] or to and not range[2] then
      return nil
    end
    list[#list + 1] = range
  end
  return list
end

---Reads "1200-1210, 1525-1560". Nil if the text is something else.
---@param text string
---@return ws.Range[]?
function ranges.parse(text)
  return parse_words(tidy(text), check.describe(text))
end

---A line holds ranges, one frequency, or the two ends of a range. A label may follow.
---@param line string
---@param where string
---@return ws.Range[]?
local function parse_line(line, where)
  local text = tidy(line):gsub("^ ", "")
  local label = text:find "[ ,;][%a(\128-\255]"
  if label and label > 1 and not text:find("%d%d%d", label) and not text:find("[gk]hz", label) then
    text = text:sub(1, label - 1)
  end
  if text:find "^[%d,]+ ?; ?[%d,]+[ ;]*$" or line:find "^%s*[%d,]+\t[%d,]+%s*$" then
    text = text:gsub(",", ".")
  end
  local list = parse_words(text, where)
  if list and #list == 1 and not list[1][2] and text:find "^[,;]" then
    return nil -- half a range, from a spreadsheet
  elseif list and #list > 1 and not text:find("-", 1, true) then
    if #list > 2 then
      check.fail("%s: %d numbers on one line; write ranges in MHz such as 1200-1210", where, #list)
    end
    return { { list[1][1], list[2][1], where = where } }
  end
  return list
end

---@param path string
---@return ws.Range[]
function ranges.read(path)
  local all = {}
  for number, line in files.lines(files.read_text(path, ranges.MAX_FILE_BYTES)) do
    local where, content = ("%s, line %d"):format(path, number), line:match "^[^#]*"
    local list = parse_line(content, where)
    if list then
      table.move(list, 1, #list, #all + 1, all)
    elseif #all > 0 or content:find "^[%s\",;]*%-?%d" then
      local message = "%s: expected a range in MHz such as 1200-1210, not %s"
      check.fail(message, where, format.printable(check.describe(content)))
    elseif content:find "%d%d%d" then
      session.warn(("%s: skipped %s as a title"):format(where, format.printable(check.describe(content))))
    end
  end
  if #all == 0 then
    session.warn(path .. " holds no ranges, so it masks nothing")
  end
  return all
end

return ranges
