-- Lists of periodic interference: PRESTO's zaplists and birds files, peasoup's birdies, and lists in Lua.
local barycentre = require "ws.fold.barycentre"
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local session = require "ws.c.session"
local sites = require "ws.fold.sites"
local tables = require "ws.table"

---@class ws.Birdie
---@field freq_hz number
---@field width_hz? number in all
---@field harmonics integer
---@field growing? boolean harmonic n is n times as wide
---@field barycentric? boolean

local zaplist = {}

local MAX_BYTES = 16 << 20
local MAX_RANGES = 1000000
local MOST_DOPPLER = 1.05e-4
local DEFAULT_BINS = 4
local PRESTO_EXTENSIONS = { zaplist = true, zap = true, birds = true }

local FIELDS = {
  { "freq_hz", "number", required = true, min = 0 },
  { "width_hz", "number", min = 0 },
  { "harmonics", "integer", default = 1, min = 1, max = MAX_RANGES },
  { "growing", "boolean", default = false },
  { "barycentric", "boolean", default = false },
}

---A line's numbers, which a label may follow; nil if it is something else.
---@param text string
---@return number[]?
local function numbers_in(text)
  if text:find "%d,%d" and not text:find(".", 1, true) and text:find '%d"?%s*[ \t;]%s*"?%d' then
    text = text:gsub(",", ".")
  end
  local numbers = {}
  for word in text:gsub("%s*[Hh][Zz]%f[%A]", ""):gsub('^[%s"]*[,;]', "?"):gmatch '[^%s,;|"]+' do
    local value = word:find "^%+?[%d.]" and not word:find "[xX]" and tonumber(word)
    if value and value < math.huge then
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
  local birdies, number, from_presto = {}, 0, PRESTO_EXTENSIONS[files.extension(path)]
  for line in contents:gsub("\u{a0}", " "):gmatch "([^\n]*)\n?" do
    number = number + 1
    local where, content = ("%s, line %d"):format(path, number), line:match "^[^#]*"
    local text, marked = content:gsub('^[%s"]*[Bb][%s,;"]*%f[%d.]', "")
    local numbers, shown = numbers_in(text), format.printable(check.describe(content))
    if not content:find '[^%s,;"]' then
      goto next_line
    elseif numbers and numbers[1] then
      birdies[#birdies + 1] = birdie_of(numbers, marked > 0, where)
      from_presto = from_presto or marked > 0 or #numbers > 2
    elseif content:find "^%s*[Pp]%s+[BJbj]?%d%d%d%d[+-]" then
      session.warn(("%s: skipped a pulsar's name; give its frequency and width after a B"):format(where))
    elseif content:lower():find "width.*freq" then
      check.fail("%s: the frequency must come before the width", where)
    elseif birdies[1] or content:find '^[%s",;]*[Bb]?%s*%-?%.?%d' then
      check.fail("%s: expected a frequency and a width in Hz, such as 50 0.05, not %s", where, shown)
    elseif content:find "%d" then
      session.warn(("%s: skipped %s as a title"):format(where, shown))
    end
    ::next_line::
  end
  for _, birdie in ipairs(from_presto and {} or birdies) do
    birdie.width_hz = birdie.width_hz and 2 * birdie.width_hz -- peasoup's reach that far on each side
  end
  if not birdies[1] then
    session.warn(path .. " holds no frequencies, so it removes nothing")
  end
  return birdies
end

---@param given any
---@return ws.Birdie[]
local function birdies_in(given)
  if type(given) == "string" then
    local text = files.read_text(given, MAX_BYTES)
    local title = text:lower():match "^[^%d#]*"
    if not (title:find "freq_hz" and title:find "[,;\t|]") then
      return read_lines(given, text)
    end
    given = require("ws.table.csv").load(given)
  end
  local birdies, is_table = {}, check.is(given, "table")
  for i = 1, #given do
    local entry, owner = given[i], ("zaplist entry %d"):format(i)
    if is_table then
      entry = {}
      for _, field in ipairs(FIELDS) do
        entry[field[1]] = tables.row(given, i)[field[1]]
      end
    elseif not check.is(entry, "number|record") then
      check.fail("%s must be a frequency in Hz or a table such as {freq_hz = 50}, not %s", owner, check.describe(entry))
    end
    birdies[i] = check.options(owner, FIELDS, type(entry) == "number" and { freq_hz = entry } or entry)
  end
  return birdies
end

---The least and greatest factors, during the observation, from a frequency in the other frame to one in the data's.
---@param h table
---@param site? string|table
---@return number
---@return number
local function doppler_range(h, site)
  local at_telescope = setmetatable({ barycentric = false }, { __index = h })
  local delay = barycentre.delay(at_telescope, site and sites.given(site))
  if not delay then
    return 1 - MOST_DOPPLER, 1 + MOST_DOPPLER
  end
  local power = h.barycentric and -1 or 1
  local first, last = barycentre.rate(delay, h.start_s) ^ power, barycentre.rate(delay, h.start_s + h.length_s) ^ power
  return math.min(first, last), math.max(first, last)
end

---@param ranges {from_hz: number, to_hz: number}[]
---@return {from_hz: number, to_hz: number}[]
local function merged(ranges)
  table.sort(ranges, function(a, b)
    return a.from_hz < b.from_hz
  end)
  local apart = {}
  for _, range in ipairs(ranges) do
    local last = apart[#apart]
    if last and range.from_hz <= last.to_hz then
      last.to_hz = math.max(last.to_hz, range.to_hz)
    else
      apart[#apart + 1] = range
    end
  end
  return apart
end

---Ranges in the data's own frame, in order and apart, each at least a Fourier bin wide.
---@param given string|table a file, a table with the columns of FIELDS, or a list of such rows or of frequencies
---@param h table a header or its values
---@param site? string|table the header's telescope if not given
---@return {from_hz: number, to_hz: number}[]
function zaplist.read(given, h, site)
  local ranges, bin_hz, least, most = {}, 1 / h.length_s, 0.0, 0.0
  for _, birdie in ipairs(birdies_in(given)) do
    local low, high = 1.0, 1.0
    if birdie.barycentric ~= (h.barycentric or false) then
      if least == 0 then
        least, most = doppler_range(h, site)
      end
      low, high = least, most
    end
    if birdie.harmonics > MAX_RANGES - #ranges then
      local name = type(given) == "string" and given or "the zaplist"
      check.fail("%s has over %d frequencies and harmonics", name, MAX_RANGES)
    end
    for n = 1, birdie.harmonics do
      local half_hz = math.max((birdie.width_hz or DEFAULT_BINS * bin_hz) * (birdie.growing and n or 1.0), bin_hz) / 2
      local freq_hz = n * (birdie.freq_hz + 0.0)
      ranges[#ranges + 1] = { from_hz = math.max(low * freq_hz - half_hz, 0), to_hz = high * freq_hz + half_hz }
    end
  end
  return merged(ranges)
end

return zaplist
