-- What are a repeater's bursts like? Searches near its DM, measures every burst, and draws the paper's figures.
--
--   whistler examples/repeater.lua frb121102.fits --dm 560 --sefd-jy 1.3 --distance-mpc 972
local opt, files = ws.params {
  help = "List a repeater's bursts, with the DM, components, band, energy and waiting time of each.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "dm", "number", default = 560, min = 0, help = "the source's DM" },
    { "dm_reach", "number", default = 30, above = 0, help = "how far from it to search" },
    { "min_snr", from = "stream:pulses", default = 8 },
    { "sefd_jy", from = "ws.burst", default = 10 },
    { "distance_mpc", from = "ws.burst", default = 972 },
    { "out", "path", default = "repeater", help = "write NAME.csv, NAME.png and NAME_statistics.png" },
  },
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 4,
  pulses = {
    { time_s = 0.6, dm = opt.dm, width_s = 0.004, snr = 60, freq_lo_mhz = 1330, freq_hi_mhz = 1480 },
    { time_s = 1.7, dm = opt.dm, width_s = 0.002, snr = 20, freq_lo_mhz = 1210, freq_hi_mhz = 1290 },
    { time_s = 2.8, dm = opt.dm, width_s = 0.001, snr = 30, scattering_s = 0.003 },
  },
}

local plan = ws.dm_plan(obs, { min_dm = math.max(opt.dm - opt.dm_reach, 0), max_dm = opt.dm + opt.dm_reach })
local found = obs:clean():dedisperse(plan):pulses { min_snr = opt.min_snr }

local bursts = ws.measure(obs, found, { sefd_jy = opt.sefd_jy, distance_mpc = opt.distance_mpc })
bursts:save(opt.out .. ".csv")
print(bursts)
bursts:plot(opt.out .. ".png", { gallery = 12 })
bursts:plot(opt.out .. "_statistics.png")
