-- At which DM is a burst's structure sharpest, and how fine is it? Dedisperses voltages coherently at several DMs,
-- and measures the brightest pulse at each.
--
--   whistler examples/microstructure.lua crab.dada --dm 56.77 --dm-step 0.01
local opt, files = ws.params {
  help = "Give the S/N and width of the brightest pulse at each of several coherent DMs.",
  files = "one recording of voltages; without one, simulated intensities stand in for the detected voltages",
  min_files = 0,
  options = {
    { "dm", "number", default = 56.77, min = 0, help = "the middle DM" },
    { "dm_step", "number", default = 0.05, above = 0, help = "between the seven DMs" },
    { "nchan", "integer", default = 16, min = 1, help = "channels to cut the voltages into" },
    { "tsamp_s", "number", default = 2e-6, above = 0, help = "time resolution" },
    { "open", options_of = "ws.open" },
    { "out", "path", default = "microstructure", help = "write NAME.csv, and the sharpest profile as NAME.png" },
  },
}

local voltages = files[1] and ws.open(files, opt.open)
local stand_in = not voltages and ws.simulate {
  length_s = 0.06,
  nchan = 2048,
  freq_lo_mhz = 1400,
  freq_hi_mhz = 1464,
  tsamp_s = 8e-6,
  pulses = { { time_s = 0.02, dm = opt.dm, width_s = 8e-6, snr = 60 } },
}

---@param dm number
---@return table series
local function series_at(dm)
  local data = stand_in or voltages:coherent { dm = dm, nchan = opt.nchan }:detect { tsamp_s = opt.tsamp_s }
  return data:clean():dedisperse(dm)
end

local trials = ws.sweep(ws.grid { step = { -3, -2, -1, 0, 1, 2, 3 } }, function(p)
  local dm = math.max(opt.dm + p.step * opt.dm_step, 0)
  local best = series_at(dm):pulses { max_width_s = 2e-4 }[1] or { snr = 0 }
  return { dm = dm, snr = best.snr, time_s = best.time_s, width_s = best.width_s }
end)
trials:save(opt.out .. ".csv")
print(trials)

local best = trials:sort("snr", { descending = true })[1]
if best.snr > 0 then
  local reach_s = 30 * best.width_s
  series_at(best.dm):slice { from_s = best.time_s - reach_s, to_s = best.time_s + reach_s }:plot(opt.out .. ".png")
end
