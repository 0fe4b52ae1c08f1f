-- Which cleaning and threshold find the most bursts, and the least else? Injects bursts, and sweeps both.
--
--   whistler examples/tuning.lua beam.fil --dm 500
local opt, files = ws.params {
  help = "Count the injected bursts that each setting recovers, and its other candidates.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "dm", "number", default = 200, above = 0, help = "the bursts' DM; the search reaches twice that" },
    { "snr", "number", default = 9, above = 0, help = "their ideal S/N" },
    { "count", "integer", default = 12, min = 1, help = "how many to inject" },
    { "out", "path", default = "tuning", help = "write NAME.csv" },
  },
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 16,
  nchan = 64,
  tsamp_s = 0.001,
  pulsars = {
    { period_s = 0.13, dm = 0, duty_cycle = 0.1, snr = 200, freq_lo_mhz = 1380, freq_hi_mhz = 1390 }, -- a radar
  },
}

local pulses = {}
for i = 1, opt.count do
  local time_s = obs.header.start_s + obs.header.length_s * i / (opt.count + 2)
  pulses[i] = { time_s = time_s, dm = opt.dm, width_s = 0.003, snr = opt.snr }
end
local injected, plan = obs:inject { pulses = pulses }, ws.dm_plan(obs, { max_dm = 2 * opt.dm })

-- Points that differ only in min_snr share one search.
local scores = ws.sweep(ws.grid { threshold = { 3, 5, 1000 }, min_snr = { 6, 7, 8 } }, function(p)
  local found = injected:clean { threshold = p.threshold }:dedisperse(plan):pulses { min_snr = p.min_snr }
  local others = found:filter(function(row)
    for _, pulse in ipairs(pulses) do
      if math.abs(row.time_s - pulse.time_s) < 0.02 and math.abs(row.dm - opt.dm) < 0.2 * opt.dm then
        return false
      end
    end
    return true
  end)
  return { recovered = #found - #others, others = #others }
end)

scores:save(opt.out .. ".csv")
print(scores)
