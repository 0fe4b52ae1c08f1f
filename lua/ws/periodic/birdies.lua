-- Lists of periodic interference: PRESTO's zaplists and birds files, peasoup's birdies, and lists in Lua.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"

---@class ws.Birdie
---@field freq_hz number
---@field width_hz? number in all
---@field harmonics integer
---@field growing? boolean harmonic n is n times as wide
---@field barycentric? boolean

local birdies = {}

local MAX_BYTES = 16 << 20
local MOST_HZ = 1e12
local PRESTO_EXTENSIONS = { zaplist = true, zap = true, birds = true }

local FIELDS = {
  { "freq_hz", "number", required = true, min = 0, max = MOST_HZ },
  { "width_hz", "number", min = 0, max = MOST_HZ },
  { "harmonics", "integer", default = 1, min = 1 },
  { "growing", "boolean", default = false },
  { "barycentric", "boolean", default = false },
}

---A line's numbers, which a label may follow; nil if it is something else.
---@param text string with one space for each run of blanks
---@return number[]?
local function numbers_in(text)
  if text:find "%d,%d" and not text:find(".", 1, true) and text:find '%d"? ?[ ;] ?"?%d' then
    text = text:gsub(",", ".")
  end
  local numbers = {}
  for word in text:gsub(" ?[Hh][Zz]%f[%A]", ""):gsub('^[%s"]*[,;]', "?"):gmatch '[^%s,;|"]+' do
    local value = word:find "^%+?[%d.]" and not word:find "[xX]" and tonumber(word)
    if value and value <= MOST_HZ then
      numbers[#numbers + 1] = value
    elseif numbers[1] and word:find "^[%a(\128-\255]" and not word:lower():find "^[kmg]?$" then
      break
    else
      return nil
    end
  end
  return numbers
end

---@param numbers number[]
---@param barycentric boolean
---@param where string
---@return ws.Birdie
local function birdie_of(numbers, barycentric, where)
  local harmonics, growing, bary = math.tointeger(numbers[3] or 1), numbers[4] or 0, numbers[5] or 0
  if numbers[6] or not harmonics or harmonics < 1 or growing % 1 ~= 0 or growing > 1 or bary % 1 ~= 0 or bary > 1 then
    check.fail("%s: expected a frequency and a width in Hz, then perhaps a count of harmonics and two of 0 or 1", where)
  end
  return {
    freq_hz = numbers[1],
    width_hz = numbers[2],
    harmonics = harmonics,
    growing = growing == 1,
    barycentric = barycentric or bary == 1,
  }
end

---@param path string
---@param contents string
---@return ws.Birdie[]
local function read_lines(path, contents)
  local list, from_presto = {}, PRESTO_EXTENSIONS[files.extension(path)]
  for number, line in files.lines((contents:gsub("\u{a0}", " "))) do
    local where, content = ("%s, line %d"):format(path, number), line:match "^[^#]*":gsub("%s+", " ")
    local text, marked = content:gsub('^[%s"]*[Bb][%s,;"]*%f[%d.]', "")
    local numbers, shown = numbers_in(text), format.printable(check.describe(content))
    if not content:find '[^%s,;"]' then
      goto next_line
    elseif numbers and numbers[1] then
      list[#list + 1] = birdie_of(numbers, marked > 0, where)
      from_presto = from_presto or marked > 0 or #numbers > 2
    elseif content:find "^%s*[Pp]%s+[BJbj]?%d%d%d%d[+-]" then
      session.warn(("%s: skipped a pulsar's name; give its frequency and width after a B"):format(where))
    elseif (content:lower():match "width.*" or ""):find "freq" then
      check.fail("%s: the frequency must come before the width", where)
    elseif list[1] or content:find '^[%s",;]*[Bb]? ?%-?%.?%d' then
      check.fail("%s: expected a frequency and a width in Hz, such as 50 0.05, not %s", where, shown)
    elseif content:find "%d" then
      session.warn(("%s: skipped %s as a title"):format(where, shown))
    end
    ::next_line::
  end
  for _, birdie in ipairs(from_presto and {} or list) do
    birdie.width_hz = birdie.width_hz and 2 * birdie.width_hz -- peasoup's reach that far on each side
  end
  if not list[1] then
    session.warn(path .. " holds no frequencies, so it removes nothing")
  end
  return list
end

---@param given string|table a file, a table with the columns of FIELDS, or a list of such rows or of frequencies
---@return ws.Birdie[]
function birdies.read(given)
  local name = type(given) == "string" and given .. "," or "zaplist"
  if type(given) == "string" then
    local text = files.read_text(given, MAX_BYTES)
    local title = text:lower():match "^[^%d#]*"
    if not (title:find "freq_hz" and title:find "[,;\t|]") then
      return read_lines(given, text)
    end
    given = require("ws.table.csv").load(given)
  end
  local list, is_table = {}, check.is(given, "table")
  for i = 1, #given do
    local entry, owner = given[i], ("%s entry %d"):format(name, i)
    if is_table then
      entry = lists.pick(entry, FIELDS)
    elseif not check.is(entry, "number|record") then
      check.fail("%s must be a frequency in Hz or a table such as {freq_hz = 50}, not %s", owner, check.describe(entry))
    end
    list[i] = check.options(owner, FIELDS, type(entry) == "number" and { freq_hz = entry } or entry)
  end
  return list
end

return birdies
