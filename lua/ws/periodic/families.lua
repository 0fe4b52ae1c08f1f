-- Folds measure periods well enough to show which sources are harmonics of one pulsar. That happens when a pulse
-- has more harmonics than were summed, or a period longer than was searched.
local folds = require "ws.fold"
local lists = require "ws.lists"
local streams = require "ws.stream"

local families = {}

local MOST_MULTIPLE = 32
local MOST_WIDTH_RATIO = 3
local MOST_BLIND_MULTIPLE = 8
local SURE_SNR = 8
local FAINT_SIGMA = 12 -- above it, a pulsar shows at several harmonics

---@param fold table
---@return number turns by which its phase may be wrong at the end of the data
local function phase_error(fold)
  return fold.duty_cycle * (1 + 8 / math.max(fold.snr, 1))
end

---@param a table
---@param b table
---@return boolean
local function look_alike(a, b)
  return math.abs(a.dm - b.dm) <= 1 + 4 * ((a.dm_error or 0) + (b.dm_error or 0))
    and math.abs(math.log(a.width_s / b.width_s)) < math.log(MOST_WIDTH_RATIO)
end

---Whether k turns of one fold last as long as m of the other.
---@param a table
---@param k integer
---@param b table
---@param m integer
---@param length_s number
---@return boolean
local function in_step(a, k, b, m, length_s)
  return math.abs(m / a.period_s - k / b.period_s) * length_s < m * phase_error(a) + k * phase_error(b)
end

---The least k and m for which two folds are in step, if their pulses look alike.
---@param a table
---@param b table
---@param length_s number
---@return integer? k
---@return integer? m
local function ratio(a, b, length_s)
  for k = 1, look_alike(a, b) and math.min(MOST_MULTIPLE, math.floor(1 / b.duty_cycle)) or 0 do
    local m = math.floor(k * a.period_s / b.period_s + 0.5)
    if m >= 1 and m <= MOST_MULTIPLE and in_step(a, k, b, m, length_s) then
      return k, m
    end
  end
end

---Folded at k / m of its period, a pulsar keeps 1 / sqrt(k m) of its S/N.
---@param a table
---@param b table
---@param length_s number
---@return boolean
local function accounts_for(a, b, length_s)
  local k, m = ratio(a, b, length_s)
  return k ~= nil and b.snr < 1.3 * a.snr / math.sqrt(k * m) + 3
end

---@param fold_of table<table, table>
---@return table[] sources that were folded, the brightest first
local function by_snr(fold_of)
  local ranked = {}
  for source, fold in pairs(fold_of) do
    ranked[#ranked + 1] = { source, snr = fold.snr, period_s = source.period_s }
  end
  return lists.map(lists.sort_by(ranked, "-snr", "-period_s"), 1)
end

---@param source table
---@param fold table
---@param k integer
---@return table candidate at k times the fold's period
local function multiple(source, fold, k)
  local candidate = { period_s = k * fold.period_s, dm = fold.dm, accel_m_s2 = fold.accel_m_s2, width_s = fold.width_s }
  candidate.source, candidate.first, candidate.k = source, fold, k
  return candidate
end

---The fundamental gains sqrt(k) in S/N. Refinement may also have strayed to another source.
---@param candidate table
---@param fold table
---@param length_s number
---@return boolean
local function is_borne_out(candidate, fold, length_s)
  local first, k = candidate.first, candidate.k
  return fold.snr > first.snr * (1 + math.sqrt(k)) / 2 and in_step(first, k, fold, 1, length_s)
end

---@param fold table
---@param h table
---@return boolean
local function needs_finer_bins(fold, h)
  return fold.snr > SURE_SNR and fold.duty_cycle * fold.nbin < 2 and fold.period_s / fold.nbin > h.tsamp_s
end

---A faint pulse that is much narrower than the FFT's sums resolve may have been found at any one harmonic.
---@param source table
---@param fold table
---@return boolean
local function may_be_harmonic(source, fold)
  local unresolved = source.harmonics > 0 and fold.duty_cycle * source.harmonics < 0.5
  return unresolved and fold.snr > SURE_SNR and source.sigma < FAINT_SIGMA
end

---The multiples of a source's period that are worth a fold, as a set.
---@param source table
---@param fold table
---@param h table
---@return table<integer, boolean>
local function own_multiples(source, fold, h)
  local wanted = { needs_finer_bins(fold, h) }
  for k = 2, MOST_BLIND_MULTIPLE do
    wanted[k] = may_be_harmonic(source, fold)
  end
  return wanted
end

---Adds the periods that would make a source and a fainter one both harmonics.
---@param fold_of table<table, table>
---@param h table
---@return table[] candidates
local function worth_refolding(fold_of, h)
  local sources, joined, candidates = by_snr(fold_of), {}, {}
  for i, source in ipairs(sources) do
    local a = fold_of[source]
    local wanted = joined[i] and {} or own_multiples(source, a, h)
    for j = i + 1, joined[i] and 0 or #sources do
      local b = fold_of[sources[j]]
      local k, m = ratio(a, b, h.length_s)
      joined[j] = joined[j] or k ~= nil
      if k and k > 1 and m > k and not accounts_for(a, b, h.length_s) then
        wanted[k] = true
      end
    end
    for k = 1, math.min(MOST_MULTIPLE, h.length_s / 2 // a.period_s) do
      candidates[#candidates + 1] = wanted[k] and multiple(source, a, k) or nil
    end
  end
  return candidates
end

---Moves sources to their fundamentals, where a fold there is clearly better, and drops their other harmonics.
---@param spectra userdata
---@param sources table[]
---@param fold_of table<table, table> by source; changed
---@param options table for folding
---@return table[] sources that are left
function families.merge(spectra, sources, fold_of, options)
  local h = streams.values(spectra)
  local candidates = worth_refolding(fold_of, h)
  for i, fold in ipairs(candidates[1] and folds.many(spectra, candidates, options) or {}) do
    local source = candidates[i].source
    if fold.snr > fold_of[source].snr and is_borne_out(candidates[i], fold, h.length_s) then
      fold_of[source] = fold
    end
  end
  local folded, dropped, left = by_snr(fold_of), {}, {}
  for i, source in ipairs(folded) do
    for j = i + 1, dropped[source] and 0 or #folded do
      dropped[folded[j]] = dropped[folded[j]] or accounts_for(fold_of[source], fold_of[folded[j]], h.length_s)
    end
  end
  for _, source in ipairs(sources) do
    left[#left + 1] = not dropped[source] and source or nil
  end
  return left
end

return families
