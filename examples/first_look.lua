-- What is in this file? Prints its header, draws its band and its power, masks what stands out, and zooms in on the
-- highest peak at one DM.
--
--   whistler examples/first_look.lua beam.fil --dm 475
local opt, files = ws.params {
  help = "Look at the start of a new observation.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "dm", "number", default = 300, min = 0, help = "the DM to look at" },
    { "length_s", "number", default = 10, above = 0, help = "how much of it to look at" },
    { "out", "path", default = "first_look", help = "write NAME_band.png, NAME_power.png and NAME_zoom.png" },
  },
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 3,
  pulses = { { time_s = 1.2, dm = opt.dm, width_s = 0.003, snr = 40 } },
  pulsars = {
    { period_s = 0.02, dm = 0, duty_cycle = 0.3, snr = 900, freq_lo_mhz = 1380, freq_hi_mhz = 1386 }, -- a radar
  },
}
print(obs)
obs = obs:slice { to_s = obs.header.start_s + opt.length_s }

local band = obs:bandpass()
band:plot(opt.out .. "_band.png")
obs:timeseries():plot(opt.out .. "_power.png")

local noisy, usual = {}, ws.array(band.std):median()
for _, channel in ipairs(band) do
  noisy[#noisy + 1] = channel.std > 2 * usual and { channel.freq_mhz, channel.freq_mhz } or nil
end
print(("%d channels have over twice the usual noise"):format(#noisy))
local masked = noisy[1] and obs:mask(noisy) or obs

local series = masked:clean():dedisperse(opt.dm)
local peak_s = series.header.start_s + (series:read():reshape(-1):argmax() - 0.5) * series.header.tsamp_s
print(("the highest peak at DM %g is at %.3f s"):format(opt.dm, peak_s))
masked:slice { from_s = peak_s - 0.1, to_s = peak_s + 0.5 }:plot(opt.out .. "_zoom.png")
