-- How finely to fold.
local check = require "ws.check"
local lists = require "ws.lists"

local shapes = {}

local MOST_CELLS, MOST_SUBINTS = 1 << 28, 1 << 16

---@class ws.FoldShape
---@field nbin integer
---@field nsubint integer
---@field nband integer
---@field times_s? number[] the edges of the sub-integrations, unless those are equal

---The first power of two that is at least `wanted`, within limits.
---@param wanted number
---@param least integer
---@param most integer
---@return integer
local function power_of_two(wanted, least, most)
  while least < wanted and least < most do
    least = 2 * least
  end
  return least
end

---Bins finer than samples preserve each sample's phase, which matters for a pulse only a few samples wide.
---@param target ws.FoldTarget
---@param h table
---@return integer
local function bins_for(target, h)
  local samples = target.period_s / h.tsamp_s
  if target.starts_s then -- one turn cannot fill more bins than it has samples
    return power_of_two(samples / 2, 4, 1024)
  end
  local most = power_of_two(target.width_s and 6 * target.period_s / target.width_s or samples / 16, 256, 4096)
  return power_of_two(3 * samples, 16, target.width_s and most or math.min(most, 1024))
end

---Sub-bands of equal size are preferred, if there are at least half as many.
---@param nchan integer
---@param wanted integer
---@return integer
local function bands_for(nchan, wanted)
  for nband = math.min(nchan, wanted), (wanted + 1) // 2, -1 do
    if nchan % nband == 0 then
      return nband
    end
  end
  return math.min(nchan, wanted)
end

---What is left at the end is a sub-integration too, unless it is under a tenth of one.
---@param subint_s number
---@param h table
---@return number[]
local function times_for(subint_s, h)
  local count, times_s = math.max((h.length_s / subint_s + 0.9) // 1, 1), {}
  if count > MOST_SUBINTS or subint_s < 10 * h.tsamp_s then
    check.fail("subint_s, %g, must hold 10 samples, and give at most %d sub-integrations", subint_s, MOST_SUBINTS)
  end
  for i = 0, count - 1 do
    times_s[#times_s + 1] = h.start_s + i * subint_s
  end
  return lists.append(times_s, { h.start_s + h.length_s })
end

---A shape for each target, with the same sub-bands, and fine enough for refinement to reach its uncertainties.
---@param targets ws.FoldTarget[]
---@param h table
---@param opt {nbin: integer?, nsubint: integer?, subint_s: number?, nchan: integer?, stokes: boolean?}
---@return ws.FoldShape[]
function shapes.choose(targets, h, opt)
  local freq, sweep = 0, 0
  for _, target in ipairs(targets) do
    freq = math.max(freq, target.uncertainty.freq + 4 * target.uncertainty.fdot + 12 * target.uncertainty.fddot)
    sweep = math.max(sweep, target.uncertainty.sweep)
  end
  -- Faraday rotation within a sub-band loses linear polarisation.
  local wanted = opt.stokes and 128 or power_of_two(32 * sweep, 32, 128)
  local nband = opt.nchan and math.min(opt.nchan, h.nchan) or bands_for(h.nchan, wanted)
  if opt.nsubint and opt.subint_s then
    check.fail "give nsubint or subint_s, not both"
  end
  local chosen, even_s = {}, opt.subint_s and times_for(opt.subint_s, h)
  for i, target in ipairs(targets) do
    local nsubint = opt.nsubint and math.min(opt.nsubint, h.nsamp) or power_of_two(32 * freq, 64, 256)
    while not opt.nsubint and nsubint > 1 and nsubint * target.period_s > h.length_s do
      nsubint = nsubint // 2
    end
    local times_s = target.starts_s or even_s
    nsubint, nband = times_s and #times_s - 1 or nsubint, target.starts_s and not opt.nchan and 1 or nband
    chosen[i] = { nbin = opt.nbin or bins_for(target, h), nsubint = nsubint, nband = nband, times_s = times_s }
    if chosen[i].nbin * nsubint * nband > MOST_CELLS then
      local message = "a fold of %d bins by %d sub-integrations by %d channels is over the limit of %d values"
      check.fail(message, chosen[i].nbin, nsubint, nband, MOST_CELLS)
    end
  end
  return chosen
end

return shapes
