-- From the search's sources to rows: the best are folded, and any that are known are named.
local families = require "ws.periodic.families"
local folds = require "ws.fold"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local results = require "ws.fold.result"
local streams = require "ws.stream"

local measure = {}

local NAN = 0 / 0
local LEAST_DM = 2 -- of any known pulsar
local MEASURED = 3 -- sigmas that tell one value from another

---What was dedispersed, over the times that were searched.
---@param stream userdata
---@return userdata
function measure.spectra_of(stream)
  local spectra, h = streams.with_channels(stream), streams.values(stream)
  local whole = streams.values(spectra).nsamp == h.nsamp
  return whole and spectra or (spectra --[[@as table]]):slice { from_s = h.start_s, to_s = h.start_s + h.length_s }
end

---A fold always fits an acceleration, and pulses that vary make its error look smaller than it is.
---@param fold table
---@param h table
---@param sought boolean
---@return boolean
local function is_steady(fold, h, sought)
  local accel = math.abs(fold.accel_m_s2)
  local curvature_s = accel / results.LIGHT_M_S * h.length_s ^ 2 / 8
  return accel < MEASURED * (fold.accel_error_m_s2 or 0) or not sought and curvature_s < fold.width_s / 4
end

---@param source table
---@param fold? table
---@param h table
---@return table
local function row_of(source, fold, h)
  local best, steady = fold or source, fold and is_steady(fold, h, source.accel_error_m_s2 > 0)
  return {
    period_s = best.period_s,
    dm = best.dm,
    accel_m_s2 = steady and 0.0 or best.accel_m_s2,
    snr = best.snr,
    sigma = source.sigma,
    duty_cycle = fold and fold.duty_cycle or source.harmonics == 0 and source.duty_cycle or NAN,
    period_error_s = fold and fold.period_error_s or NAN,
    dm_error = fold and fold.dm_error or NAN,
    accel_error_m_s2 = fold and fold.accel_error_m_s2 or NAN,
    mjd = headers.mjd_at(h, h.start_s + h.length_s / 2),
    search_snr = source.snr,
    harmonics = source.harmonics,
    folded = fold ~= nil,
    zero_dm = not h.dm and best.dm < LEAST_DM,
  }
end

---A DM is known to about a pulse's width of sweep, over its S/N.
---@param source table
---@param fold? table
---@return boolean
local function lacks_dispersion(source, fold)
  local best = fold or source
  return best.dm + MEASURED * (fold and fold.dm_error or 4 * source.dm_error / source.snr) < LEAST_DM
end

---The most significant, but what looks like interference comes last.
---@param sources table[]
---@param count integer
---@return table[]
local function worth_folding(sources, count)
  local chosen = {}
  for _, dispersed in ipairs { true, false } do
    for _, source in ipairs(sources) do
      if #chosen < count and (source.dm >= LEAST_DM) == dispersed then
        chosen[#chosen + 1] = source
      end
    end
  end
  return chosen
end

---@param spectra userdata
---@param sources table[] the most significant first
---@param opt table
---@param doppler? number
---@param known? table
---@return table[] rows by falling S/N
---@return table<number, table> folds by their rows' periods
function measure.rows(spectra, sources, opt, doppler, known)
  local h, chosen, fold_of = streams.values(spectra), worth_folding(sources, opt.folds), {}
  for i, fold in ipairs(chosen[1] and folds.many(spectra, chosen, { site = opt.site }) or {}) do
    fold_of[chosen[i]] = fold
  end
  local rows, by_period = {}, {}
  for i, source in ipairs(families.merge(spectra, sources, fold_of, { site = opt.site })) do
    local row = row_of(source, fold_of[source], h)
    row.period_bary_s = doppler and row.period_s * doppler
    row.surely_undispersed = row.zero_dm and lacks_dispersion(source, fold_of[source])
    if known then
      local clue = { period_s = row.period_s, period_bary_s = row.period_bary_s, dm = row.dm }
      clue.dm_error = source.dm_error
      row.name, row.harmonic = require("ws.periodic.catalogue").match(known, clue, h)
    end
    rows[i], by_period[row.period_s] = row, fold_of[source]
  end
  return lists.sort_by(rows, "-snr", "-period_s"), by_period
end

---Sets interference apart, if DMs high enough to tell it by were searched.
---@param rows table[]
---@param max_dm number
---@return table[] others
---@return table[] interference
function measure.part(rows, max_dm)
  local others, interference = {}, {}
  for _, row in ipairs(rows) do
    table.insert(row.surely_undispersed and max_dm > LEAST_DM and interference or others, row)
  end
  return others, interference
end

return measure
