-- Makes workload F's series unless it is there, and searches it again and again in one process. For each run but
-- the first, it prints the seconds, from the file to the table, and the best period and S/N.
local opt, files = ws.params {
  files = "the series, a .dat",
  options = { { "runs", "integer", default = 3, min = 1, help = "how many to time" } },
}

if not pcall(ws.open, files) then
  local pulsar = { period_s = 1.2345, dm = 50, snr = 20, duty_cycle = 0.02 }
  ws.simulate { dm = 50, tsamp_s = 64e-6, length_s = 64e-6 * 2 ^ 23, pulsars = { pulsar } }:save(files[1])
end

for run = 0, opt.runs do
  local started = ws.now_s()
  local best = ws.open(files):periodic { method = "ffa", folds = 0, cache = false }[1]
  if run > 0 then
    print(("%.6f,%.9g,%.6g"):format(ws.now_s() - started, best.period_s, best.search_snr))
  end
end
