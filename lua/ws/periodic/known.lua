-- Known pulsars, from rows whose keys are psrcat's, TEMPO's or whistler's.
local c = require "ws.c.fold"
local check = require "ws.check"
local format = require "ws.format"
local listings = require "ws.periodic.listings"
local par = require "ws.fold.par"

---@class ws.KnownPulsar
---@field name string
---@field freq_hz? number none if it is known only by its bursts
---@field tolerance? number the share by which rounding and its orbit may move that
---@field rate_hz_s? number
---@field epoch_mjd? number
---@field dm? number
---@field ra_deg? number
---@field dec_deg? number

local known = {}

local MOST_ROUNDING = 5e-3
local UNKNOWN_ORBIT = 1e-3 -- v/c, of all but the tightest binaries
local POSSIBLE_ORBIT = 3e-4
local RECYCLED_HZ = 10 -- faster pulsars are often in binaries

-- The keys for each quantity, by precedence, without case, spaces or punctuation.
local KEYS = {
  name = "name psrb bname psrj jname psr psrname pulsarname source sourcename pulsar",
  freq_hz = "f0 f0hz freqhz frequencyhz spinfreqhz spinfrequency freq frequency f",
  period_s = "periodbarys p0 p0s periods period spinperiod ps p",
  period_ms = "periodms p0ms pms",
  f1 = "f1",
  p1 = "p1 pdot",
  epoch = "pepoch",
  dm = "dm dmpccm3 dmcm3pc dispersionmeasure",
  ra = "raj ra rajhms rahms",
  dec = "decj dec decjdms decdms",
  ra_deg = "radeg rajd",
  dec_deg = "decdeg decjd",
  lon_deg = "elong lambda",
  lat_deg = "elat beta",
  binary = "binary",
  orbit_days = "pb",
  orbit_hz = "fb0",
  axis_s = "a1",
  eccentricity = "ecc e",
}

local MEANINGS = {}
for quantity, keys in pairs(KEYS) do
  for place, key in keys:gmatch "()(%S+)" do
    MEANINGS[key] = { quantity = quantity, place = place }
  end
end

---@param key any
---@return {quantity: string, place: integer}?
local function meaning_of(key)
  return MEANINGS[key] or MEANINGS[tostring(key):lower():gsub("%W", "")]
end

---@param key string
---@return boolean
local function is_spin(key)
  local meaning = meaning_of(key)
  return meaning ~= nil and (meaning.quantity == "freq_hz" or meaning.quantity:find "^period" ~= nil)
end

---@param row ws.Listed
---@return table<string, any> values by quantity
---@return table<string, boolean> named the quantities that have a key, even without a value
local function quantities_of(row)
  local values, places, named = {}, {}, {}
  for key, value in pairs(row.values) do
    local meaning = meaning_of(key)
    if meaning then
      local quantity, unset = meaning.quantity, value ~= value or value == "*" or value == "" or value == false
      named[quantity] = true
      if not unset and meaning.place < (places[quantity] or math.huge) then
        values[quantity], places[quantity] = value, meaning.place
      end
    end
  end
  return values, named
end

---Half of the last digit, as a share of the number.
---@param value string|number
---@return number
local function rounding_of(value)
  local text = type(value) == "string" and value or ("%.15g"):format(value)
  local digits = tonumber(text:gsub("%.", ""):match "%d+")
  return math.min(0.5 / digits, MOST_ROUNDING)
end

---@param values table<string, any>
---@param where string
---@return fun(quantity: string): number?
local function number_reader(values, where)
  return function(quantity)
    local value = values[quantity]
    local number = value and (check.is(value, "number") and value or type(value) == "string" and par.number(value))
    if value and not number then
      check.fail("%s: %s must be a number, not %s", where, quantity, format.printable(check.describe(value)))
    end
    return number or nil
  end
end

---Text with colons is sexagesimal, and a plain number is in degrees.
---@param value any
---@param unit_deg number
---@return number?
local function angle_deg(value, unit_deg)
  local text = type(value) == "string" and value:find "%d[: ]%d" and value
  return text and unit_deg * c.parse_angle(text) or tonumber(value) or value and (0 / 0)
end

---@param values table<string, any>
---@param number fun(quantity: string): number?
---@param where string
---@return number? ra_deg
---@return number? dec_deg
local function position_of(values, number, where)
  local ra_deg, dec_deg = number "ra_deg" or angle_deg(values.ra, 15), number "dec_deg" or angle_deg(values.dec, 1)
  if ra_deg and dec_deg then
    if not (math.abs(ra_deg) <= 361 and math.abs(dec_deg) <= 90) then
      check.fail("%s: the position must be as 18:07:38 and -08:47:44, or in degrees", where)
    end
    return ra_deg, dec_deg
  elseif values.lon_deg and values.lat_deg then
    return c.from_ecliptic(number "lon_deg", number "lat_deg", par.OBLIQUITY_ARCSEC)
  end
end

---The greatest v/c in a pulsar's orbit.
---@param values table<string, any>
---@param number fun(quantity: string): number?
---@return number?
local function orbital_speed(values, number)
  local orbit_hz = number "orbit_hz" or values.orbit_days and 1 / (86400 * number "orbit_days")
  local e, axis_s = number "eccentricity" or 0, number "axis_s"
  local speed = orbit_hz and axis_s and 2 * math.pi * orbit_hz * axis_s * math.sqrt((1 + e) / (1 - e))
  if speed and speed > 0 and speed < 0.1 then
    return 1.05 * speed
  end
  return (orbit_hz or values.binary) and UNKNOWN_ORBIT or nil
end

---@param key string
---@return boolean
local function is_spin_or_dm(key)
  return is_spin(key) or key:lower() == "dm"
end

---Nil if it has no period, unless a DM is enough.
---@param row ws.Listed
---@param by_dm? boolean
---@return ws.KnownPulsar?
local function pulsar_of(row, by_dm)
  local values, named = quantities_of(row)
  local number = number_reader(values, row.where)
  local spin = values.freq_hz and "freq_hz" or values.period_s and "period_s" or values.period_ms and "period_ms"
  if not (spin or by_dm and values.dm) then
    return nil
  elseif spin and number(spin) <= 0 then
    check.fail("%s: %s must be above 0", row.where, spin)
  elseif not values.name then
    check.fail("%s: the pulsar has no name; a catalogue needs a column such as name or PSRJ", row.where)
  end
  local ra_deg, dec_deg = position_of(values, number, row.where)
  if not spin then
    return { name = tostring(values.name), dm = number "dm", ra_deg = ra_deg, dec_deg = dec_deg }
  end
  local freq_hz = spin == "freq_hz" and number(spin) or (spin == "period_ms" and 1000 or 1) / number(spin)
  local may_orbit = freq_hz > RECYCLED_HZ and not (row.complete or named.binary or named.orbit_days)
  local p1 = number "p1"
  return {
    name = tostring(values.name),
    freq_hz = freq_hz,
    tolerance = rounding_of(values[spin]) + (orbital_speed(values, number) or may_orbit and POSSIBLE_ORBIT or 0),
    rate_hz_s = number "f1" or p1 and par.f1_from_p1(p1, freq_hz),
    epoch_mjd = number "epoch" and number "epoch" % par.JD_OF_MJD_0,
    dm = number "dm",
    ra_deg = ra_deg,
    dec_deg = dec_deg,
  }
end

---@param given string|table a file, a table, or a list of rows or of files
---@param by_dm? boolean whether sources without a period count, as repeating bursts' do
---@return ws.KnownPulsar[]
function known.read(given, by_dm)
  local pulsars = {}
  for _, source in ipairs(check.is(given, "path[]") and given[1] and given or { given }) do
    local label, before = type(source) == "string" and source or "the catalogue", #pulsars
    local rows = type(source) == "string" and listings.read(source, by_dm and is_spin_or_dm or is_spin)
      or listings.of_table(source --[[@as table]], label)
    for _, row in ipairs(rows) do
      pulsars[#pulsars + 1] = pulsar_of(row, by_dm)
    end
    if rows[1] and #pulsars == before and by_dm then
      check.fail("%s has no DMs or periods: it needs a column such as dm, period_s, P0 or F0", label)
    elseif rows[1] and #pulsars == before then
      check.fail("%s has no periods: it needs a column such as period_s, period_ms, freq_hz, P0 or F0", label)
    end
  end
  return pulsars
end

return known
