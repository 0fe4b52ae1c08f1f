-- Times the folding and refining of many candidates, and of one, in a file that is cleaned on the way.
--
--   whistler scripts/bench/fold.lua --file /scratch/p.fil
local opt = ws.params {
  options = {
    { "file", "path", required = true, help = "a filterbank to write the observation to" },
    { "preset", from = "ws.simulate" },
    { "length_s", from = "ws.simulate", default = 2147.483648 },
    { "candidates", "integer", default = 32, min = 2, help = "how many to fold at once" },
    { "list", "integer", default = 500, min = 2, help = "how many to fold as a list, in one pass" },
    { "runs", "integer", default = 3, min = 1, help = "the median counts" },
  },
}

local pulsar = { period_s = 0.005, dm = 100, duty_cycle = 0.1, snr = 30, accel_m_s2 = 5 }
ws.simulate { preset = opt.preset, length_s = opt.length_s, pulsars = { pulsar } }:save(opt.file)

---The pulsar, and others evenly spread in the logarithm of period.
---@param count integer
---@param longest_s number
---@return table[]
local function candidates(count, longest_s)
  local list = { pulsar }
  for i = 2, count do
    list[i] = { period_s = 1e-3 * (longest_s / 1e-3) ^ (i / count), dm = 13 * i % 300 }
  end
  return list
end

local obs, rows = ws.open(opt.file):clean(), {}
for _, case in ipairs { { 1, 0.005 }, { opt.candidates, 0.01 }, { opt.candidates, 10 }, { opt.list, 10, true } } do
  local times, snr = {}, nil
  for run = 1, opt.runs do
    collectgarbage()
    local started_s = ws.now_s()
    snr = (case[3] and obs.fold_all or require "ws.fold".many)(obs, candidates(case[1], case[2]))[1].snr
    times[run] = ws.now_s() - started_s
  end
  table.sort(times)
  rows[#rows + 1] = { candidates = case[1], longest_s = case[2], seconds = times[(#times + 1) // 2], snr = snr }
end
print(ws.table(rows, { columns = { "candidates", "longest_s", "seconds", "snr" } }))
