-- Matches periodic sources between beams. Interference reaches many beams alike, and a pulsar only a few.
local lists = require "ws.lists"
local results = require "ws.fold.result"

local beams = {}

local DAY_S = 86400
local NEAR_BINS = 2 -- Fourier bins, within which two frequencies are one
local RATIOS = { 1, 2, 3, 4, 1 / 2, 1 / 3, 1 / 4 } -- one beam may list a tone's harmonic, and another its fundamental
local DISPERSED_SIGMA = 5
local BROAD_FILL = 0.4
local DM_SIGMA, DM_SHARE = 4, 0.05

---Whether its own fold shows that it came through the interstellar medium.
---@param row table
---@return boolean
local function is_dispersed(row)
  return (row.reason or "") == "" and row.dm > DISPERSED_SIGMA * row.dm_error and row.band_fill > BROAD_FILL
end

---@param a table
---@param b table
---@return boolean
local function share_dm(a, b)
  local function error_of(row)
    return row.dm_error > 0 and DM_SIGMA * row.dm_error or 0
  end
  return math.abs(a.dm - b.dm) <= DM_SHARE * a.dm + error_of(a) + error_of(b)
end

---@param row table
---@param by_freq table[]
---@return table[] brightest of the rows at its frequency and time, one for each group, and itself for its own
local function sightings(row, by_freq)
  local length_s, own_dm, best = row.to_s - row.from_s, is_dispersed(row), {}
  local drift_hz = row.freq_hz * math.abs(row.accel_m_s2) * length_s / results.LIGHT_M_S / 2
  for _, ratio in ipairs(RATIOS) do
    local freq_hz, near_hz = ratio * row.freq_hz, math.max(ratio, 1) * NEAR_BINS / length_s + ratio * drift_hz
    for _, other in ipairs(lists.between(by_freq, "freq_hz", freq_hz - near_hz, freq_hz + near_hz)) do
      local overlap = math.abs(other.mjd - row.mjd) * DAY_S < 0.45 * (length_s + other.to_s - other.from_s)
      local alike = share_dm(row, other) or not (own_dm or is_dispersed(other))
      if overlap and alike and other.snr > (best[other.beam] or { snr = -math.huge }).snr then
        best[other.beam] = other
      end
    end
  end
  local seen = { row }
  for beam, other in pairs(best) do
    seen[#seen + 1] = beam ~= row.beam and other or nil
  end
  return seen
end

---Gives the rows `nbeams`, `nbeams_similar` and `multibeam`. One that had no reason gets one, and a low score, if it
---is in too many beams and none of those shows dispersion.
---@param rows table[] listed and rejected, each with its group's number as `beam`
---@param opt {max_beams: integer, snr_share: number}
function beams.match(rows, opt)
  local by_freq, doubted = lists.sort_by(lists.append({}, rows), "freq_hz"), {}
  for _, row in ipairs(rows) do
    local seen = sightings(row, by_freq)
    local brightest = lists.least(seen, function(other) return -other.snr end)
    row.nbeams, row.nbeams_similar = #seen, 0
    for _, other in ipairs(seen) do
      row.nbeams_similar = row.nbeams_similar + (other.snr >= opt.snr_share * brightest.snr and 1 or 0)
    end
    row.multibeam = row.nbeams_similar > opt.max_beams
    if row.multibeam and (row.reason or "") == "" and not lists.find(seen, is_dispersed) then
      doubted[#doubted + 1] = row
    end
  end
  for _, row in ipairs(doubted) do
    row.score = math.floor(5e5 * opt.max_beams / row.nbeams_similar) / 1e6
    row.reason = ("in many beams: %d have it with similar S/N"):format(row.nbeams_similar)
  end
end

---Each row that is left takes the others that it was seen as.
---@param rows table[] as for `match`, the best first
---@return table[][] events
function beams.events(rows)
  local by_freq, taken, events = lists.sort_by(lists.append({}, rows), "freq_hz"), {}, {}
  for _, row in ipairs(rows) do
    local event = {}
    for _, other in ipairs(taken[row] and {} or sightings(row, by_freq)) do
      event[#event + 1], taken[other] = not taken[other] and other or nil, true
    end
    events[#events + 1] = event[1] and event
  end
  return events
end

return beams
