-- Is there a pulsar here, perhaps in a binary? Searches DM and acceleration, then folds the best source.
--
--   whistler examples/pulsar.lua pointing.fil --max-dm 300 --max-accel-m-s2 50
local opt, files = ws.params {
  help = "List the periodic sources, and fold the best.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "max_dm", from = "ws.dm_plan", default = 100 },
    { "max_accel_m_s2", from = "stream:periodic", default = 50 },
    { "out", "path", default = "pulsar", help = "write NAME.csv, and the best source as NAME.png and NAME.ar" },
  },
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 30,
  nchan = 32,
  tsamp_s = 0.001,
  pulsars = { { period_s = 0.0337, dm = 56.77, duty_cycle = 0.08, snr = 30 } },
}

local plan = ws.dm_plan(obs, { max_dm = opt.max_dm })
local found = obs:clean():dedisperse(plan):periodic { max_accel_m_s2 = opt.max_accel_m_s2 }
found:save(opt.out .. ".csv")
print(found)

if #found > 0 then
  local fold = obs:fold(found[1])
  print(fold)
  fold:plot(opt.out .. ".png")
  fold:save(opt.out .. ".ar")
end
