-- A bright pulsar's changes from pulse to pulse are noise to other sources, at any DM. So its pulses are blanked, the
-- rest is searched again, and the rows are merged. A beam without such a pulsar is searched once.
local dispersion = require "ws.dispersion"
local folds = require "ws.fold"
local gates = require "ws.periodic.gates"
local lists = require "ws.lists"
local measure = require "ws.periodic.measure"
local results = require "ws.fold.result"
local session = require "ws.c.session"
local streams = require "ws.stream"
local verdict = require "ws.periodic.verdict"

local blanking = {}

local MOST_SEARCHES = 4
local LEAST_NOISE = { 0.15, 0.04 } -- over the radiometer's: that is worth another search, and worth blanking then
local LEAST_VARIANCE, MOST_VARIANCE = 0.03, 4 -- of pulses' energies: some jitter, and slow changes spread less far
local LEAST_KEPT = 0.4 -- of the data
local SAME_TURNS = verdict.SAME_TURNS
local MOST_RATIO = 16
local ORBIT_SHIFT = 3e-4 -- of a frequency
local CLEARLY_BETTER = 1.3 -- in S/N
local CLEAR_SNR = 12
local TONE_DUTY = 0.2
local MOST_CHECKED = 64
local MOST_ROWS = 1000 -- gaps would give a forest of tones more sidebands than can be checked

---Two clear pulses whose periods are far apart are two sources, even if those are in a whole ratio: what one leaves at
---such a harmonic is wide or faint.
---@param a table
---@param b table
---@return boolean
local function are_distinct(a, b)
  return math.max(a.freq_hz / b.freq_hz, b.freq_hz / a.freq_hz) > 2.5
    and math.min(a.search_snr, b.search_snr) > CLEAR_SNR
    and math.max(a.found.duty_cycle, b.found.duty_cycle) < TONE_DUTY / 2
end

---The whole number of one row's turns in each of the other's, if there is one.
---@param a table
---@param b table
---@param h table
---@return integer?
function blanking.ratio_of(a, b, h)
  local n, turns = verdict.nearest_ratio(a, b, h.length_s)
  local slack = n > 1 and math.min(SAME_TURNS, n * math.max(a.duty_cycle, b.duty_cycle)) or SAME_TURNS
  return n <= MOST_RATIO and turns < slack and not are_distinct(a, b) and n or nil
end

---@param a table
---@param b table
---@param h table
---@return boolean
function blanking.share_dm(a, b, h)
  local width_s = math.max(a.duty_cycle * a.period_s, b.duty_cycle * b.period_s)
  return h.dm ~= nil or (math.abs(a.dm - b.dm) - 1) * dispersion.band_sweep_s(h) < 2 * width_s
end

local ratio_of, share_dm = blanking.ratio_of, blanking.share_dm

---The power that a row's changing pulses add between its harmonics.
---@param row table
---@param h table
---@return number
local function noise_of(row, h)
  local each = row.time_fill > 0 and (1 / row.time_fill - 1) / row.fold.nsubint
    or (row.found.flicker / row.search_snr) ^ 2
  local variance = each * row.freq_hz * h.length_s
  return measure.loudness(row, h) * math.max(LEAST_VARIANCE, math.min(variance, MOST_VARIANCE))
end

---Whether blanking a pulsar would settle a row: one that it is thought to explain, or a tone among its harmonics, such
---as drifting subpulses give.
---@param row table
---@param pulsar table
---@param h table
---@return boolean
local function hangs_on(row, pulsar, h)
  return row.doubted and row.parent.id == pulsar.id
    or row.reason == "" and row.duty_cycle > TONE_DUTY and 2 * row.snr < pulsar.snr
    and row.freq_hz * pulsar.found.duty_cycle < 2 * pulsar.freq_hz and share_dm(row, pulsar, h)
end

---Of those at one DM only the brightest is taken, for the rest may be its flicker.
---@param rows table[] by falling S/N
---@param h table
---@return table[]
local function worth_blanking(rows, h)
  local chosen, needed = {}, false
  for i, row in ipairs(#rows <= MOST_ROWS and rows or {}) do
    if row.reason == "" and not row.gates and row.found.duty_cycle < TONE_DUTY and i <= MOST_CHECKED then
      local noise = lists.find(rows, hangs_on, row, h) and math.huge or noise_of(row, h)
      local covered = lists.find(chosen, function(other)
        return 2 * row.snr < other.snr and row.freq_hz < other.freq_hz and share_dm(row, other, h)
      end)
      chosen[#chosen + 1] = noise > LEAST_NOISE[2] and not covered and row or nil
      needed = needed or noise > LEAST_NOISE[1]
    end
  end
  return needed and chosen or {}
end

---Rejects the rows that are much weaker in other data than its noise accounts for.
---@param rows table[]
---@param spectra userdata
---@param site? string|table
---@param kept number the share of their signal that it should have
---@param reason string
local function confirm(rows, spectra, site, kept, reason)
  rows = { table.unpack(rows, 1, math.min(#rows, MOST_CHECKED)) }
  for i, fold in ipairs(rows[1] and folds.many(spectra, rows, { site = site, refine = false }) or {}) do
    local own_noise = rows[i].fold and results.state(rows[i].fold).fit.noise or 1
    local expected = kept * rows[i].snr * math.min(own_noise / results.state(fold).fit.noise, 1)
    if fold.snr < math.min(0.6 * expected, expected - 2.5) then
      verdict.reject(rows[i], reason)
    end
  end
end

---Whether they are one source. Gaps can make a pulsar's turns differ, so either may have a multiple of its period.
---@param old table
---@param row table
---@param h table
---@return boolean
local function is_twin(old, row, h)
  local ratio = ratio_of(row, old, h)
  return old.id == row.id or ratio ~= nil and share_dm(row, old, h) and (ratio == 1 or old.reason .. row.reason == "")
end

---Gaps move some of every other signal by multiples of their frequency. Most of that is tones.
---@param row table
---@param rows table[]
---@param blanked table[]
---@param h table
---@return boolean
local function may_be_moved(row, rows, blanked, h)
  for _, from in ipairs(rows) do
    for _, pulsar in ipairs(from.snr > 2 * row.snr and not from.found.relation and blanked or {}) do
      for m = 1, from == pulsar and 0 or math.min(math.ceil(0.3 / from.found.duty_cycle), 4) do
        local k = (row.freq_hz - m * from.freq_hz) / pulsar.freq_hz
        if math.abs(k - math.floor(k + 0.5)) * pulsar.freq_hz * h.length_s < SAME_TURNS / row.found.harmonic then
          return true
        end
      end
    end
  end
  return row.duty_cycle > TONE_DUTY
end

---What blanking leaves of a pulsar is not a source, even where its orbit has moved it.
---@param pulsar table
---@param row table
---@param h table
---@return boolean
local function is_left_of(pulsar, row, h)
  local harmonic = math.max(math.floor(row.freq_hz / pulsar.freq_hz + 0.5), 1)
  local beside = harmonic * pulsar.found.duty_cycle < 2 and not are_distinct(row, pulsar)
    and math.abs(harmonic * pulsar.freq_hz / row.freq_hz - 1) < ORBIT_SHIFT
  return row.snr < pulsar.snr and (ratio_of(row, pulsar, h) or beside)
    and (share_dm(row, pulsar, h) or row.reason ~= "")
end

---Gaps that keep step with another source can blank it too.
---@param pulsar table
---@param row table
---@param h table
---@return boolean
local function takes_with_it(pulsar, row, h)
  local n, turns = verdict.nearest_ratio(row, pulsar, h.length_s)
  return turns < SAME_TURNS and (n == 1 or are_distinct(row, pulsar) and row.search_snr > 4 * row.found.flicker)
end

---@param rows table[] so far; they gain what is new or better
---@param again table[]
---@param blanked table[]
---@param h table
---@return table[] new believed, but perhaps made by the gaps
---@return table[] gone believed, and not found again
local function merge(rows, again, blanked, h)
  local old_rows, seen, new, gone = { table.unpack(rows) }, lists.places(blanked), {}, {}
  local places = lists.places(rows)
  for _, row in ipairs(again) do
    local old = lists.find(old_rows, is_twin, row, h)
    if lists.find(blanked, is_left_of, row, h) then
      goto next_row
    elseif not old and (row.reason == "" or row.duty_cycle < TONE_DUTY) then
      rows[#rows + 1], new[#new + 1] = row, row.reason == "" and may_be_moved(row, old_rows, blanked, h) and row or nil
    elseif old and not seen[old] then
      local same = ratio_of(row, old, h) == 1
      -- Flicker and gaps can both make turns differ, so the shorter period is favoured.
      local better = same and row.snr > old.snr
        or not same and row.search_snr * CLEARLY_BETTER ^ (row.freq_hz > old.freq_hz and 1 or -1) > old.search_snr
      if old.reason ~= "" or row.reason == "" and better then
        rows[places[old]], row.id, row.gates = row, same and old.id or row.id, old.gates
        new[#new + 1] = old.reason ~= "" and row.reason == "" and may_be_moved(row, old_rows, blanked, h) and row or nil
      end
      seen[old] = 1
    end
    ::next_row::
  end
  for _, old in ipairs(old_rows) do
    local in_step = lists.find(blanked, takes_with_it, old, h)
    gone[#gone + 1] = old.reason == "" and not seen[old] and not in_step and old or nil
  end
  return new, gone
end

---A further search holds floats, so it may not fit in memory where the first did.
---@param without string what it leaves out
---@param search function
---@param ... any
---@return table? result
function blanking.if_room(without, search, ...)
  local ok, result = pcall(search, ...)
  if ok then
    return result
  elseif not tostring(result):find " needs %d+ MiB " then
    error(result, 0)
  end
  session.warn(("%s may hide other pulsars, and the search without it was left out: %s"):format(without, result))
end

---@param stream userdata as it is searched
---@param site? string|table
---@param search fun(stream: userdata): table[] gives judged rows, by falling S/N
---@return table[] rows by falling S/N
---@return string[] ids of those that were blanked
function blanking.rows(stream, site, search)
  local rows, blanked, all_gates, kept = search(stream), {}, {}, 1
  local whole = measure.spectra_of(stream)
  local spectra, h = whole, streams.values(whole)
  for _ = 2, MOST_SEARCHES do
    local chosen, before = worth_blanking(rows, h), #blanked
    for i, fold in ipairs(chosen[1] and folds.many(spectra, chosen, { site = site, refine = false }) or {}) do
      local own = gates.of(fold, chosen[i].duty_cycle)
      chosen[i].gates = own
      if own[1] and kept * (1 - own.share) > LEAST_KEPT then
        blanked[#blanked + 1], kept = chosen[i], kept * (1 - own.share)
        lists.append(all_gates, own)
      end
    end
    if #blanked == before then
      break
    end
    local rest, names = gates.blank(stream, all_gates), table.concat(lists.map(blanked, "id"), " and ")
    local again = blanking.if_room(names, search, rest)
    if not again then
      return rows, lists.map({ table.unpack(blanked, 1, before) }, "id")
    end
    local new, gone = merge(rows, again, blanked, h)
    spectra = measure.spectra_of(rest)
    confirm(new, whole, site, 1, ("a sideband: it appears only with the gaps that blanking %s leaves"):format(names))
    confirm(gone, spectra, site, kept, ("flicker: it vanishes with the pulses of %s"):format(names))
    lists.sort_by(rows, "-snr", "-period_s")
  end
  return rows, lists.map(blanked, "id")
end

return blanking
