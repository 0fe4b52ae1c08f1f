-- ws.simulate: noise, with signals injected.
local c = require "ws.c.inject"
local check = require "ws.check"
local declare = require "ws.declare"
local inject = require "ws.inject"
local interference = require "ws.inject.interference"
local lists = require "ws.lists"
local signals = require "ws.inject.signals"
local streams = require "ws.stream"

local PRESETS = {
  small = { nchan = 256, freq_lo_mhz = 1200, freq_hi_mhz = 1500, tsamp_s = 256e-6 },
  parkes = { nchan = 1024, freq_lo_mhz = 1182, freq_hi_mhz = 1582, tsamp_s = 64e-6 },
  fast = { nchan = 4096, freq_lo_mhz = 1000, freq_hi_mhz = 1500, tsamp_s = 49.152e-6 },
  chime = { nchan = 16384, freq_lo_mhz = 400, freq_hi_mhz = 800, tsamp_s = 983.04e-6 },
}
local BYTE_PEAK_SIGMA = 5 -- 8-bit noise has 8 sigma above its mean

local noise = streams.stage("simulate", function(_, step)
  local label = ("noise %sof seed %d"):format(next(step.interference or {}) and "and interference " or "", step.seed)
  return streams.source(c.noise(step, step.interference and interference.receiver(step)), step, label)
end)

---At least the brightest sample of any signal, in sigma.
---@param opt table
---@param step table
---@return number
local function highest_peak(opt, step)
  local highest = 0
  local function consider(signal, samples)
    local band_mhz = math.min(signal.freq_hi_mhz, opt.freq_hi_mhz) - math.max(signal.freq_lo_mhz, opt.freq_lo_mhz)
    band_mhz = math.min(band_mhz, 0.5 * (signal.bandwidth_mhz or math.huge), 10 * (signal.scintle_mhz or math.huge))
    highest = math.max(highest, signal.snr / math.sqrt(math.max(band_mhz / math.abs(step.foff_mhz), 1) * samples))
  end
  for _, pulse in ipairs(opt.pulses) do
    consider(pulse, math.max(0.75 * pulse.width_s / step.tsamp_s, 0.5))
  end
  for _, pulsar in ipairs(opt.pulsars) do
    consider(pulsar, 0.5 * math.max(pulsar.duty_cycle, 0.5 * step.tsamp_s / pulsar.period_s) * step.nsamp)
  end
  return highest
end

---@param opt table
---@return table
local function noise_step(opt)
  local nsamp = opt.length_s / opt.tsamp_s + 0.5
  if opt.freq_lo_mhz >= opt.freq_hi_mhz then
    check.fail("ws.simulate: freq_lo_mhz, %g, must be below freq_hi_mhz, %g", opt.freq_lo_mhz, opt.freq_hi_mhz)
  elseif nsamp < 1 or nsamp > c.MAX_SAMPLES then
    check.fail("ws.simulate: %g s in steps of %g s must be from 1 to 2^42 samples", opt.length_s, opt.tsamp_s)
  elseif opt.dm and opt.nchan > 1 then
    check.fail("ws.simulate: dm makes a time series, which has 1 channel, not %d", opt.nchan)
  elseif opt.dm and opt.interference then
    check.fail "ws.simulate: interference needs channels, and a time series has none"
  end
  local width = (opt.freq_hi_mhz - opt.freq_lo_mhz) / opt.nchan
  local step = { stage = "simulate", files = {}, nsamp = math.floor(nsamp), foff_mhz = -width }
  step.fch1_mhz = opt.freq_hi_mhz - (opt.dm and 0.0 or width / 2)
  lists.merge(step, lists.pick(opt, { "nchan", "nbits", "seed", "source", "telescope", "beam" }))
  for _, name in ipairs { "tsamp_s", "dm", "mjd", "ra_deg", "dec_deg" } do
    step[name] = opt[name] and opt[name] + 0.0
  end
  step.interference = (opt.interference or opt.radiometer) and interference.strengths(opt.interference) or nil
  return step
end

declare.define {
  name = "simulate",
  help = "Make an observation of noise and interference, with bursts and pulsars as in `stream:inject`. Samples are "
    .. "computed when they are read, and are the same on every device.",
  options = {
    { "length_s", "number", default = 10, above = 0, help = "how long it lasts" },
    { "seed", "integer", default = 0, help = "another gives other noise" },
    signals.PULSES,
    signals.PULSARS,
    interference.OPTION,
    { "radiometer", "boolean", help = "gamma-distributed noise in place of Gaussian, as there is with `interference`" },
    {
      "preset",
      { "small", "parkes", "fast", "chime" },
      default = "small",
      help = "the band and sampling; `small` is 256 channels from 1200 to 1500 MHz, every 256 us",
    },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels, in place of the preset's" },
    { "freq_lo_mhz", "number", min = 1, max = 1e7, help = "the band's lower edge" },
    { "freq_hi_mhz", "number", min = 1, max = 1e7, help = "the band's upper edge" },
    { "tsamp_s", "number", min = 1e-12, max = 1e6, help = "time from one sample to the next" },
    { "nbits", "integer", min = 1, max = 32, help = "8; or 32 for a time series, or if a signal could saturate 8" },
    { "dm", "number", min = 0, max = 1e6, help = "make a time series, already dedispersed at this DM" },
    { "mjd", "number", default = 60000, above = 0, max = 1e6, help = "the start" },
    { "source", "string", default = "simulated", help = "the source's name" },
    { "telescope", "string", help = "the telescope's name" },
    { "beam", "integer", min = 0, max = 1 << 20, help = "the beam's number" },
    { "ra_deg", "number", min = 0, below = 360, help = "J2000 right ascension" },
    { "dec_deg", "number", min = -90, max = 90, help = "J2000 declination" },
  },
  returns = "stream",
  example = "sky = ws.simulate{length_s = 4, seed = 7, pulses = {{time_s = 2, dm = 300, width_s = 5e-4, snr = 20}}}",
  run = function(opt)
    opt.dm = opt.dm or opt.nchan == 1 and 0 or nil
    opt.nchan = opt.nchan or opt.dm and 1
    opt = lists.merge(lists.copy(PRESETS[opt.preset]), opt)
    local step = noise_step(opt)
    opt.pulses = signals.checked("ws.simulate", "pulses", opt.pulses, opt)
    opt.pulsars = signals.checked("ws.simulate", "pulsars", opt.pulsars, opt)
    step.nbits = step.nbits or (opt.dm or highest_peak(opt, step) > BYTE_PEAK_SIGMA) and 32 or 8
    local stream = noise(nil, step)
    return (opt.pulses[1] or opt.pulsars[1]) and inject.stage(stream, opt) or stream
  end,
}
