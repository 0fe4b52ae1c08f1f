-- Names candidates after known pulsars, and bursts after known sources.
local dispersion = require "ws.dispersion"
local known = require "ws.periodic.known"
local lists = require "ws.lists"

---@class ws.Catalogue
---@field pulsars ws.KnownPulsar[]
---@field header? table for which `sightings` were made
---@field sightings? ws.Sighting[]
---@field nearby? ws.Sighting[] those that are near and have a DM, in its order

---A pulsar as it would appear in one observation.
---@class ws.Sighting
---@field name string
---@field dm? number
---@field freq_hz? number barycentric
---@field tolerance? number as a share of the frequency
---@field apart_deg? number from the beam, if both positions are known
---@field near boolean to the beam, or of unknown position

local catalogue = {}

local MOST_DOPPLER = 1.05e-4
local LEAST_TOLERANCE = 1e-5 -- glitches, and spin-down that is not listed
local SPIN_DOWN_ERROR = 0.05
local FIRST_PULSAR_MJD = 39708
local MEASURED_BINS = 0.3
-- The expected number of such matches by chance, above which one is not believed.
local MOST_CHANCE = { near = 0.02, far = 0.001 }
local MOST_BURST_CHANCE = 0.05 -- the same for a burst, above which its name gets a question mark
local LEAST_APART_DEG = 0.1 -- sources within this of a beam are all alike

local MOST_ABOVE, MOST_BELOW = 32, 16

-- RANKS[below][above] orders the ratios of a candidate's frequency to a pulsar's, simplest first.
local RANKS, count = {}, 0
for product = 1, 16 * 8 do
  for below = 1, MOST_BELOW do
    local above = product // below
    local reduced = product % below == 0
    for factor = 2, below do
      reduced = reduced and not (above % factor == 0 and below % factor == 0)
    end
    RANKS[below] = RANKS[below] or {}
    if reduced and (below == 1 and above <= MOST_ABOVE or above == 1 or above <= 16 and below <= 8) then
      count = count + 1
      RANKS[below][above] = count
    end
  end
end

---@param given string|table a file, a table, or a list of rows or of files
---@param by_dm? boolean whether sources without a period count
---@return ws.Catalogue
function catalogue.read(given, by_dm)
  return { pulsars = known.read(given, by_dm) }
end

---@param pulsar ws.KnownPulsar
---@param h table
---@return number? degrees from the beam
local function separation(pulsar, h)
  if not (pulsar.ra_deg and h.ra_deg and h.dec_deg) or h.ra_deg == 0 and h.dec_deg == 0 then
    return nil
  end
  local a, b = math.rad(pulsar.dec_deg), math.rad(h.dec_deg)
  local cosine = math.sin(a) * math.sin(b) + math.cos(a) * math.cos(b) * math.cos(math.rad(pulsar.ra_deg - h.ra_deg))
  return math.deg(math.acos(math.max(-1, math.min(cosine, 1))))
end

---@param list ws.Catalogue
---@param h table
---@return ws.Sighting[]
local function sightings_in(list, h)
  if list.header ~= h then
    list.header, list.sightings, list.nearby = h, {}, {}
    -- Takes in the main beam of a 10 m dish, and the near sidelobes of a large one.
    local radius_deg = math.max(1, 2 * 1400 / h.ref_freq_mhz)
    for i, pulsar in ipairs(list.pulsars) do
      local sighting = { name = pulsar.name, dm = pulsar.dm, apart_deg = separation(pulsar, h) }
      sighting.near = (sighting.apart_deg or 0) <= radius_deg
      if pulsar.freq_hz then
        local elapsed_s = pulsar.epoch_mjd and h.mjd > FIRST_PULSAR_MJD and (h.mjd - pulsar.epoch_mjd) * 86400
        local change_hz = (pulsar.rate_hz_s or 0) * (elapsed_s or 1e9)
        local uncertainty_hz = (elapsed_s and SPIN_DOWN_ERROR or 1) * math.abs(change_hz)
        sighting.freq_hz = pulsar.freq_hz + (elapsed_s and change_hz or 0)
        sighting.tolerance = pulsar.tolerance + LEAST_TOLERANCE + uncertainty_hz / pulsar.freq_hz
      end
      list.sightings[i], list.nearby[#list.nearby + 1] = sighting, sighting.near and sighting.dm and sighting or nil
    end
    lists.sort_by(list.nearby, "dm", "name")
  end
  return list.sightings
end

---How far a pulsar's DM may be from the candidate's. A time series shows any that it smears by under half a turn.
---@param candidate table
---@param h table
---@return number
local function dm_reach(candidate, h)
  local error, floor = candidate.dm_error, 1 + 0.02 * math.abs(candidate.dm)
  if error and error > 0 and error < math.huge and not h.dm then
    return 3 * error + floor
  end
  return candidate.period_s / 2 / dispersion.sweep_s(h.freq_lo_mhz, h.freq_hi_mhz) + floor
end

---How many pulsars chance would put as close to one ratio, among those that are known about as well.
---@param sightings ws.Sighting[]
---@param like ws.Sighting
---@param own_tolerance number the candidate's
---@return number
local function chance_of(sightings, like, own_tolerance)
  local chance = 0
  for _, pulsar in ipairs(sightings) do
    local ratio, tolerance = pulsar.freq_hz / like.freq_hz, own_tolerance + pulsar.tolerance
    if ratio > 0.5 and ratio < 2 and tolerance <= 2 * (own_tolerance + like.tolerance) then
      chance = chance + tolerance / math.log(2)
    end
  end
  return chance
end

---The match that chance explains least, if that is less than `most_chance`. Of two alike, the closer wins.
---@param sightings ws.Sighting[]
---@param low_hz number
---@param high_hz number
---@param most_chance number
---@return string? name
---@return string? harmonic
local function best_match(sightings, low_hz, high_hz, most_chance)
  local middle_hz, own_tolerance = (low_hz + high_hz) / 2, (high_hz - low_hz) / (high_hz + low_hz)
  local least, name, harmonic = math.huge, nil, nil
  for _, pulsar in ipairs(sightings) do
    local ratio, tolerance = middle_hz / pulsar.freq_hz, own_tolerance + pulsar.tolerance
    for below = 1, ratio < MOST_ABOVE + 1 and MOST_BELOW or 0 do
      local above = (ratio * below + 0.5) // 1
      local rank, miss = RANKS[below][above], math.abs(ratio * below / above - 1) / tolerance
      local chance = rank and miss <= 1 and rank * chance_of(sightings, pulsar, own_tolerance)
      local closeness = rank == 1 and math.max(miss, 0.1) or 1 -- among many ratios, close ones come by chance
      if chance and chance * closeness < most_chance and chance * (1 + miss) < least then
        least, name = chance * (1 + miss), pulsar.name
        harmonic = below == 1 and ("%d"):format(above) or ("%d/%d"):format(above, below)
      end
    end
  end
  return name, harmonic
end

---The range of barycentric frequencies that a candidate may have. It takes in the topocentric one, in case that is
---what the catalogue lists.
---@param candidate table
---@param h table
---@return number
---@return number
local function frequency_range(candidate, h)
  local topocentric, barycentric = 1 / candidate.period_s, 1 / (candidate.period_bary_s or (0 / 0))
  local uncertainty_hz = MEASURED_BINS / h.length_s
  if barycentric ~= barycentric then
    barycentric, uncertainty_hz = topocentric, uncertainty_hz + (h.barycentric and 0 or MOST_DOPPLER * topocentric)
  end
  return math.min(topocentric, barycentric) - uncertainty_hz, math.max(topocentric, barycentric) + uncertainty_hz
end

---The pulsar's name, and the candidate's frequency over the pulsar's, such as "1", "2" or "1/3"; or nothing.
---@param list ws.Catalogue
---@param candidate {period_s: number, period_bary_s: number?, dm: number, dm_error: number?}
---@param h table a header or its values
---@return string? name
---@return string? harmonic
function catalogue.match(list, candidate, h)
  local eligible, reach = { near = {}, far = {} }, dm_reach(candidate, h)
  for _, pulsar in ipairs(sightings_in(list, h)) do
    if pulsar.freq_hz and (not pulsar.dm or math.abs(pulsar.dm - candidate.dm) <= reach) then
      table.insert(pulsar.near and eligible.near or eligible.far, pulsar)
    end
  end
  local low_hz, high_hz = frequency_range(candidate, h)
  for _, place in ipairs { "near", "far" } do
    local name, harmonic = best_match(eligible[place], low_hz, high_hz, MOST_CHANCE[place])
    if name then
      return name, harmonic
    end
  end
end

---The nearest source that has a burst's DM. A DM alone is weak evidence, so the name ends in "?" if the sources
---around the beam are so many that chance might give one.
---@param list ws.Catalogue
---@param burst {dm: number, dm_error: number?}
---@param h table a header or its values
---@return string? name
function catalogue.match_burst(list, burst, h)
  sightings_in(list, h)
  local dm, error = burst.dm, tonumber(burst.dm_error) or 0
  local reach = (error > 0 and 3 * error or 0) + 1 + 0.02 * dm
  local function apart(source)
    return math.max(source.apart_deg or 180, LEAST_APART_DEG)
  end
  local agreeing = reach < dm and lists.between(list.nearby, "dm", dm - reach, dm + reach) or {}
  local best = lists.least(agreeing, function(source) return apart(source) + 1e-6 * math.abs(source.dm - dm) end)
  local rivals = 0
  for _, source in ipairs(best and lists.between(list.nearby, "dm", dm / 2, 2 * dm) or {}) do
    rivals = rivals + (source ~= best and apart(source) <= 2 * apart(best) and 1 or 0)
  end
  return best and best.name .. (rivals * 2 * reach / (1.5 * dm) > MOST_BURST_CHANCE and "?" or "")
end

return catalogue
