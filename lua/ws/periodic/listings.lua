-- Splits the files in which pulsars are listed into rows of keys and values, whatever those mean.
local check = require "ws.check"
local csv = require "ws.table.csv"
local files = require "ws.files"
local records_of = require("ws.c.csv").records
local tables = require "ws.table"

---@class ws.Listed
---@field where string for messages
---@field values table<string, any> by keys in lower case
---@field complete? boolean from an ephemeris, which lacks an orbit only if there is none

local listings = {}

local MAX_BYTES = 64 << 20
local MAX_SPACED_COLUMNS = 200 -- each may be looked for along the whole of a row

---A key and its value on each line. psrcat ends each pulsar with @; where files were just joined, a name repeats.
---@param path string
---@param text string
---@return ws.Listed[]
local function ephemerides(path, text)
  local rows, row = {}, nil
  for number, line in files.lines(text) do
    local key, value = line:match "^%s*([^%s=#]+)[%s=]*([^%s#]*)"
    key = key and key:lower()
    if key and key:find "^@" then
      row = nil
    elseif key and key ~= "c" then
      if not row or key:find "^psr[jb]?$" and row.values[key] then
        row = { where = ("%s, line %d"):format(path, number), values = {}, complete = true }
        rows[#rows + 1] = row
      end
      row.values[key] = value
    end
  end
  if #rows == 1 then
    rows[1].values.pulsar = files.base_name(path):gsub("%.%w+$", "") -- the last of the names in precedence
  end
  return rows
end

---psrcat's CSV: errors and references are in unnamed columns, and a row of units follows the names.
---@param path string
---@param text string
---@return ws.Listed[]
local function psrcat_csv(path, text)
  local rows, records = {}, records_of(text, ";")
  for row = 3, #records do
    local names, record, values = records[1], records[row], {}
    for i = 1, math.min(#names, #record) do
      values[names[i]:lower()] = record[i]
    end
    rows[#rows + 1] = { where = ("%s, line %d"):format(path, record.line), values = values }
  end
  return rows
end

---@param line string
---@return {first: integer, text: string, stop: integer}[]
local function words_of(line)
  local words = {}
  for first, text, stop in line:gmatch "()(%S+)()" do
    words[#words + 1] = { first = first, text = text, stop = stop }
  end
  return words
end

---@param word string
---@return boolean
local function is_error_or_reference(word)
  return word == "0" or word:find "^%d%.%de[+-]%d%d$" ~= nil or word:find "^%l[%l+]*%d%d%l?$" ~= nil
end

---Which word of a row holds a name's value, where errors and references come between. It is the one that lies
---nearest under the name in most rows, since psrcat's columns drift away from their names.
---@param name table
---@param rows table[][] of words
---@return integer
local function place_under(name, rows)
  local votes, best = { 0 }, 1
  for row = 1, math.min(#rows, 200) do
    local nearest, least = 1, math.huge
    for i, word in ipairs(rows[row]) do
      local apart = math.max(word.first - name.stop, name.first - word.stop)
      if apart < least and not is_error_or_reference(word.text) then
        nearest, least = i, apart
      end
    end
    votes[nearest] = (votes[nearest] or 0) + (rows[row][nearest].text == "*" and 1e-3 or 1) -- a * may be a reference
    best = votes[nearest] > votes[best] and nearest or best
  end
  return best
end

---@param text string
---@param header_line integer
---@return table[] names
---@return table[] rows of words, each with its `line`
local function words_below(text, header_line)
  local names, rows = {}, {}
  for number, line in files.lines(text) do
    if number == header_line then
      names = words_of(line)
    elseif number > header_line and line:find "%w" and not line:find "^%s*[#(]" then
      rows[#rows + 1] = words_of(line:match "^[^#]*")
      rows[#rows].line = number
    end
  end
  if names[1].text == "#" and rows[1] and not rows[1][1].text:find "^%d+$" then -- a comment, not the rows' numbers
    table.remove(names, 1)
  end
  return names, rows
end

---Columns set apart by spaces, with rules and units between the rows, as psrcat prints them.
---@param path string
---@param text string
---@param header_line integer
---@return ws.Listed[]
local function spaced_columns(path, text, header_line)
  local names, rows = words_below(text, header_line)
  if #names > MAX_SPACED_COLUMNS then
    check.fail("%s, line %d: over %d columns must be set apart by commas", path, header_line, MAX_SPACED_COLUMNS)
  end
  local width, places, listed = math.max(#names, rows[1] and #rows[1] or 0), {}, {}
  for i, name in ipairs(names) do
    places[name] = width == #names and i or place_under(name, rows)
  end
  for i, words in ipairs(rows) do
    listed[i] = { where = ("%s, line %d"):format(path, words.line), values = {} }
    if #words < #names or #words > width and width == #names then
      check.fail("%s: expected %d values, not %d; write * for one that is unknown", listed[i].where, #names, #words)
    end
    for _, name in ipairs(names) do
      local word = #words == width and words[places[name]] or words[place_under(name, { words })]
      listed[i].values[name.text:lower()] = word.text
    end
  end
  return listed
end

---@param t table
---@param label string
---@return ws.Listed[]
function listings.of_table(t, label)
  local rows, is_table = {}, check.is(t, "table")
  for i = 1, #t do
    local row = is_table and tables.row(t, i) or t[i]
    rows[i] = { where = ("%s, row %d"):format(label, i), values = check.value(label, { "row " .. i, "record" }, row) }
  end
  return rows
end

---@param path string
---@param is_spin fun(key: string): boolean whether a key names a period or a frequency
---@return ws.Listed[]
function listings.read(path, is_spin)
  if files.extension(path) == "fits" then
    return listings.of_table(require("ws.table.fits").load(path, {}), path)
  end
  local text = files.read_text(path, MAX_BYTES):gsub("\u{a0}", " ")
  local names, units = text:match("^([^\n]*)\n([^\n]*)", text:find "%S" or 1)
  if names and names:find ";%s*$" and units:find ";%([%a^]" then
    return psrcat_csv(path, text)
  end
  for number, line in files.lines(text) do
    local key, value = line:match "^%s*([%w_]+)[%s=]+(%S+)"
    if key and is_spin(key) and value:find "^[%d.]" then
      return ephemerides(path, text)
    end
    local words = not line:find "[,;|\t]" and line:lower():find "%f[%w]dm%f[%W]" and words_of(line) or {}
    for _, word in ipairs(words) do
      if #words > 2 and is_spin(word.text) then
        return spaced_columns(path, text, number)
      end
    end
    if number == 1000 then
      break
    end
  end
  return listings.of_table(csv.load(path), path)
end

return listings
