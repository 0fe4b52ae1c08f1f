-- What did a night of beams hold? Searches each beam on every worker, and sets aside what many beams saw at once.
--
--   whistler examples/night.lua /data/night --out night
local opt, files = ws.params {
  help = "Search many beams, and write one table and one page of candidates.",
  files = "files, folders or patterns; five simulated beams if none is given",
  min_files = 0,
  options = {
    { "max_dm", from = "ws.dm_plan", default = 500 },
    { "min_snr", from = "stream:pulses", default = 8 },
    { "out", "path", default = "night", help = "write the folder NAME, and NAME.html" },
  },
}

for beam = 1, files[1] and 0 or 5 do
  local pulses = { { time_s = 1, dm = 40, width_s = 0.005, snr = 20 } } -- interference, in every beam
  pulses[2] = beam == 3 and { time_s = 2.5, dm = 350, width_s = 0.003, snr = 18 } or nil
  files[beam] = ("%s_simulated_%d.fil"):format(opt.out, beam)
  ws.simulate { length_s = 4, nchan = 64, tsamp_s = 0.001, seed = beam, beam = beam, pulses = pulses }:save(files[beam])
end

local night = ws.group(files):search(function(obs)
  return obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = opt.max_dm })), { min_snr = opt.min_snr }
end)

night:save_folder(opt.out)
night:report(opt.out .. ".html", { figures = 3 })
print(ws.coincide(night):filter { multibeam = false }:select { "beam", "time_s", "dm", "snr", "width_s" })
