-- How short are a pulsar's giant pulses? Finds them in recorded voltages, then measures each again at the
-- recording's full time resolution.
--
--   whistler examples/giant_pulses.lua crab.dada --dm 56.77 --out crab
local opt, files = ws.params {
  help = "List a pulsar's giant pulses, with the peak and the width of each at full time resolution.",
  files = "one recording of voltages: a file, or its consecutive parts",
  options = {
    { "dm", "number", default = 56.77, min = 0, help = "the pulsar's DM; the Crab's unless given" },
    { "nchan", "integer", default = 32, min = 1, help = "channels to search in" },
    { "tsamp_s", "number", default = 8e-6, above = 0, help = "time resolution to search at" },
    { "min_snr", "number", default = 8, help = "least S/N to list" },
    { "open", options_of = "ws.open" },
    { "out", "path", default = "giant_pulses", help = "write NAME.csv, and the brightest pulse as NAME.png" },
  },
}
local DISPERSION_CONSTANT = 1 / 2.41e-4

local voltages = ws.open(files, opt.open)
local detected = voltages:coherent { dm = opt.dm, nchan = opt.nchan }:detect { tsamp_s = opt.tsamp_s }
local found = detected:clean():dedisperse(opt.dm):pulses { min_snr = opt.min_snr, max_width_s = 1e-3 }

-- The recorded channel with the highest frequency, not cut up, and with every sample kept.
local top_mhz = voltages.header.ref_freq_mhz
local sharp = voltages:slice { from_mhz = top_mhz }:coherent { dm = opt.dm }:detect()
local delay_s = DISPERSION_CONSTANT * opt.dm * (top_mhz ^ -2 - detected.header.ref_freq_mhz ^ -2)

---@param pulse table
---@return table
local function around(pulse)
  local time_s, reach_s = pulse.time_s + delay_s, 5 * math.max(pulse.width_s, opt.tsamp_s)
  return sharp:slice { from_s = time_s - reach_s, to_s = time_s + reach_s }
end

local rows = {}
for i = 1, #found do
  local power = around(found[i]):read()
  local noise, peak = power:median(), power:max()
  local above_half = power:ge((noise + peak) / 2):sum()
  rows[i] = found[i]
  rows[i].peak_over_noise, rows[i].sharp_width_s = peak / noise, above_half * sharp.header.tsamp_s
end

local pulses = ws.table(rows)
pulses:save(opt.out .. ".csv")
print(pulses)
if #found > 0 then
  around(found[1]):plot(opt.out .. ".png")
end
