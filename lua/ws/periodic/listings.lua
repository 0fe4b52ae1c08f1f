-- Splits the files in which pulsars are listed into rows of keys and values, whatever those mean.
local check = require "ws.check"
local csv = require "ws.table.csv"
local files = require "ws.files"
local records_of = require "ws.table.records"
local tables = require "ws.table"

---@class ws.Listed
---@field where string for messages
---@field values table<string, any> by keys in lower case
---@field complete? boolean from an ephemeris, which lacks an orbit only if there is none

local listings = {}

local MAX_BYTES = 64 << 20

---@param text string
---@return fun(): integer?, string
local function lines_of(text)
  local next_line, number = text:gmatch "([^\n]*)\n?", 0
  return function()
    local line = next_line()
    number = number + 1
    return line and number, line
  end
end

---A key and its value on each line. psrcat ends each pulsar with @; where files were just joined, a name repeats.
---@param path string
---@param text string
---@return ws.Listed[]
local function ephemerides(path, text)
  local rows, row = {}, nil
  for number, line in lines_of(text) do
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
    rows[1].values.pulsar = path:match "([^/]*)$":gsub("%.%w+$", "") -- the last of the names in precedence
  end
  return rows
end

---psrcat's CSV: errors and references are in unnamed columns, and a row of units follows the names.
---@param path string
---@param text string
---@return ws.Listed[]
local function psrcat_csv(path, text)
  local rows, records = {}, records_of(text .. "\n", ";")
  local names = records() --[[@as ws.CsvRecord]]
  records()
  for record in records do
    local values = {}
    for i, name in ipairs(names) do
      values[name:lower()] = record[i]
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

---Where errors and references come between the values, a value is the word under its name.
---@param names table[]
---@param words table[]
---@param where string
---@return table<string, string>
local function values_under(names, words, where)
  local values, at = {}, 1
  for _, name in ipairs(names) do
    while #words > #names and words[at] and words[at].stop <= name.first do
      at = at + 1
    end
    if not words[at] or #words > #names and words[at].first >= name.stop then
      check.fail("%s: there is no value under %s", where, check.describe(name.text))
    end
    values[name.text:lower()], at = words[at].text, at + 1
  end
  return values
end

---Columns set apart by spaces, with rules and units between the rows, as psrcat prints them.
---@param path string
---@param text string
---@param header_line integer
---@return ws.Listed[]
local function spaced_columns(path, text, header_line)
  local rows, names = {}, {}
  for number, line in lines_of(text) do
    local words, where = words_of(line), ("%s, line %d"):format(path, number)
    if number == header_line then
      names = words
    elseif number > header_line and line:find "%w" and not line:find "^%s*[#(]" then
      if names[1].text == "#" and not words[1].text:find "^%d+$" then -- it marks a comment, not the rows' numbers
        table.remove(names, 1)
      end
      names[1].text = names[1].text:gsub("^#(.)", "%1")
      rows[#rows + 1] = { where = where, values = values_under(names, words, where) }
    end
  end
  return rows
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
  local text = files.read_text(path, MAX_BYTES)
  local names, units = text:match "^%s*([^\n]*)\n([^\n]*)"
  if names and names:find ";%s*$" and units:find ";%([%a^]" then
    return psrcat_csv(path, text)
  end
  for number, line in lines_of(text) do
    local key, value = line:match "^%s*([%w_]+)[%s=]+(%S+)"
    if key and is_spin(key) and value:find "^[%d.]" then
      return ephemerides(path, text)
    end
    local words = line:find "[,;|\t]" and {} or words_of(line)
    for _, word in ipairs(words) do
      if #words > 2 and is_spin(word.text) and line:lower():find "%f[%w]dm%f[%W]" then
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
