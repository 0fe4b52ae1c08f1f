-- Writes a simulated observation with natural bursts, and lists them in a CSV file of the same name.
local opt, files = ws.params {
  files = "the filterbank to write",
  options = {
    { "preset", from = "ws.simulate" },
    { "length_s", from = "ws.simulate" },
    { "seed", from = "ws.simulate" },
    { "bursts", "integer", default = 40, min = 1, help = "how many, taking the five shapes in turn" },
    { "snr", "number", default = 12, above = 0, help = "their ideal S/N" },
    { "interference", "boolean", default = true, help = "of every kind" },
  },
}

local SHAPES = { "plain", "scattered", "narrow", "drifting", "scintillated" }
local LEAST_DM, MOST_DM = 50, 950

local settings = { preset = opt.preset, length_s = opt.length_s, seed = opt.seed, nbits = 8, radiometer = true }
local h = ws.simulate(settings).header
local band_mhz = h.freq_hi_mhz - h.freq_lo_mhz
local usable_s = h.length_s - MOST_DM / 2.41e-4 * (h.freq_lo_mhz ^ -2 - h.freq_hi_mhz ^ -2) - 0.2

math.randomseed(opt.seed)

---@param low number
---@param high number
---@return number
local function uniform(low, high)
  return low + (high - low) * math.random()
end

---@param low number
---@param high number
---@return number
local function log_uniform(low, high)
  return low * (high / low) ^ math.random()
end

local pulses, truth = {}, {}
for i = 1, opt.bursts do
  local shape = SHAPES[(i - 1) % #SHAPES + 1]
  local p = { time_s = usable_s * (i - uniform(0.2, 0.8)) / opt.bursts, dm = uniform(LEAST_DM, MOST_DM), snr = opt.snr }
  p.width_s = log_uniform(3e-4, 6e-3)
  local centre_mhz, reach_mhz, longer_s = uniform(h.freq_lo_mhz, h.freq_hi_mhz), math.huge, 0
  if shape == "scattered" then
    p.scattering_s = log_uniform(2e-3, 2e-2)
    longer_s = math.log(2) * p.scattering_s
  elseif shape == "narrow" then
    p.centre_mhz, p.bandwidth_mhz = centre_mhz, uniform(0.1, 0.3) * band_mhz
    reach_mhz = p.bandwidth_mhz / 2
  elseif shape == "drifting" then
    p.centre_mhz, p.bandwidth_mhz = centre_mhz, 0.28 * band_mhz
    p.components, p.spacing_s, p.step_mhz = 3, 1.3 * p.width_s, -0.08 * band_mhz
    reach_mhz, longer_s = p.bandwidth_mhz / 2 - p.step_mhz / 2, 2 * p.spacing_s
  elseif shape == "scintillated" then
    p.scintle_mhz = log_uniform(2, 20)
  end
  local smearing_s = 2 / 2.41e-4 * p.dm * band_mhz / h.nchan / (h.freq_lo_mhz + band_mhz / 2) ^ 3
  pulses[i] = p
  truth[i] = {
    time_s = p.time_s,
    dm = p.dm,
    snr = p.snr,
    fwhm_s = math.sqrt(p.width_s ^ 2 + smearing_s ^ 2) + longer_s,
    freq_lo_mhz = math.max(centre_mhz - reach_mhz, h.freq_lo_mhz),
    freq_hi_mhz = math.min(centre_mhz + reach_mhz, h.freq_hi_mhz),
    shape = shape,
  }
end

settings.pulses, settings.interference = pulses, opt.interference
ws.simulate(settings):save(files[1])
ws.table(truth):save((files[1]:gsub("%.fil$", "") .. ".csv"))
