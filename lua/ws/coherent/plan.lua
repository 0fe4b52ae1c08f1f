-- The plan of a semi-coherent search: a few coherent DMs, each with a range of incoherent trials around it.
local c = require "ws.c.coherent"
local check = require "ws.check"
local search = require "ws.c.search"
local streams = require "ws.stream"

local plans = {}

local LEAST_CHANNELS = 16
local LEAST_AVERAGED = 8 -- voltage samples in a detected one: with fewer, the noise is far from normal
local MOST_TRIALS, MOST_SHARING = 100000, 32

---The most channels, since narrow ones smear least and so need the fewest coherent DMs.
---@param h table
---@param tsamp_s number
---@return integer
local function choose_channels(h, tsamp_s)
  local split = 1
  while h.coherent_dm == 0 and split * h.nchan <= 1 << 13 do
    local averaged = tsamp_s * 1e6 * h.chan_width_mhz / (2 * split)
    if averaged < LEAST_AVERAGED and split * h.nchan >= LEAST_CHANNELS then
      break
    end
    split = 2 * split
  end
  return split * h.nchan
end

---Half a step from a coherent DM, the lowest channel is smeared by one sample.
---@param h table the detected stream's header
---@param opt table
---@return {dm: number, min_dm: number, max_dm: number}[]
local function choose_trials(h, opt)
  local step = h.tsamp_s * h.freq_lo_mhz ^ 3 / (search.DISPERSION_CONSTANT * h.chan_width_mhz)
  local range = opt.max_dm - opt.min_dm
  local count, trials = math.max(1, math.ceil(range / step)), {}
  if count > MOST_TRIALS then
    local message = "DM %g to %g needs over %d coherent trials: raise nchan or tsamp_s, or narrow the range"
    check.fail(message, opt.min_dm, opt.max_dm, MOST_TRIALS)
  end
  for i = 1, count do
    local from, to = opt.min_dm + range * (i - 1) / count, math.min(opt.min_dm + range * i / count, opt.max_dm)
    trials[i] = { dm = (from + to) / 2, min_dm = from, max_dm = to }
  end
  return trials
end

---Trials share their forward transforms only while the device can keep all their output, so a long recording
---is searched in pieces. A piece's search also reads a margin around it.
---@param h table the detected stream's header
---@param opt table
---@return integer sharing
---@return integer piece_samples
local function choose_sharing(h, opt, count)
  local sweep_s = search.DISPERSION_CONSTANT * opt.max_dm * (h.freq_lo_mhz ^ -2 - h.freq_hi_mhz ^ -2)
  local margin = (2 * sweep_s + 8 * search.CLEAN_WINDOW_S) / h.tsamp_s
  local kept = 0.9 * c.shared_bytes() / (4 * h.nchan)
  local sharing = math.max(1, math.min(MOST_SHARING, count, math.floor(kept / math.min(h.nsamp, 4 * margin))))
  return sharing, (sharing == 1 or kept / sharing >= h.nsamp) and h.nsamp or math.floor(kept / sharing - margin)
end

---@class ws.CoherentPlan
---@field nchan integer
---@field tsamp_s number
---@field header table of a detected stream
---@field trials {dm: number, min_dm: number, max_dm: number}[]
---@field sharing integer trials that are computed together
---@field piece_samples integer

---@param voltages userdata
---@param opt table
---@return ws.CoherentPlan
function plans.make(voltages, opt)
  local recorded = streams.values(voltages)
  local nchan = opt.nchan or choose_channels(recorded, opt.tsamp_s)
  local channels = (voltages --[[@as table]]):coherent { dm = recorded.coherent_dm, nchan = nchan }
  local finest_s = streams.values(channels).tsamp_s
  local tsamp_s = finest_s * math.max(1, math.floor(opt.tsamp_s / finest_s + 0.5))
  local h = streams.values(channels:detect { tsamp_s = tsamp_s })
  local trials = choose_trials(h, opt)
  local sharing, piece = choose_sharing(h, opt, #trials)
  return { nchan = nchan, tsamp_s = tsamp_s, header = h, trials = trials, sharing = sharing, piece_samples = piece }
end

return plans
