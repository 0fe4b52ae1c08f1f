-- Times the search of a file, of the same noise simulated, and of each with signals injected.
--
--   whistler scripts/bench/inject.lua --preset fast --length-s 51.5 --max-dm 5000 --file /scratch/noise.fil
local opt = ws.params {
  options = {
    { "preset", from = "ws.simulate", default = "parkes" },
    { "length_s", from = "ws.simulate", default = 67.1 },
    { "nbits", from = "ws.simulate" },
    { "max_dm", from = "ws.dm_plan" },
    { "file", "path", required = true, help = "a filterbank to write the noise to" },
    { "runs", "integer", default = 3, min = 1, help = "the fastest counts" },
  },
}

local noise = ws.simulate { preset = opt.preset, length_s = opt.length_s, nbits = opt.nbits }
noise:save(opt.file)
local plan, file, pulses = ws.dm_plan(noise, { max_dm = opt.max_dm }), ws.open(opt.file), {}
for i = 1, 20 do
  local dm = 0.045 * opt.max_dm * (7 * i % 20 + 1)
  pulses[i] = { time_s = 0.035 * i * opt.length_s, dm = dm, snr = 25, width_s = 0.002 }
end

local rows = {}
for _, signals in ipairs {
  { "none" },
  { "20 bursts", { pulses = pulses } },
  { "a pulsar", { pulsars = { { period_s = 0.0337, dm = 56.77, snr = 30 } } } },
} do
  local row = { signals = signals[1] } ---@type table<string, any>
  for name, obs in pairs { file_s = file, simulated_s = noise } do
    for _ = 1, opt.runs do
      local started_s = ws.now_s()
      local stream = signals[2] and obs:inject(signals[2]) or obs
      row.found = #stream:clean():dedisperse(plan):pulses { cache = false, min_snr = 8 }
      row[name] = math.min(row[name] or math.huge, ws.now_s() - started_s)
    end
  end
  rows[#rows + 1] = row
end
print(ws.table(rows, { columns = { "signals", "file_s", "simulated_s" } }))
