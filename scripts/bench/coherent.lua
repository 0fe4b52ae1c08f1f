-- Dedisperses and detects voltages again and again in one process, leaving out the first time, and prints the
-- median seconds. Every run starts from the file, and ends with all its output in host memory.
local opt, files = ws.params {
  files = "the voltages",
  options = {
    { "runs", "integer", default = 3, min = 1, help = "how many to time" },
    { "dm", "number", required = true, help = "the highest DM" },
    { "trials", "integer", default = 1, min = 1, help = "DMs, 0.01 apart" },
    { "nchan", from = "stream:coherent" },
    { "zero_copy", from = "stream:coherent" },
    { "tsamp_s", from = "stream:detect" },
    { "to_s", from = "stream:slice" },
  },
}

local dms = {}
for i = 1, opt.trials do
  dms[i] = opt.dm - 0.01 * (i - 1)
end

---@return number seconds
local function dedisperse()
  local started = ws.now_s()
  local voltages = ws.open(files):slice { to_s = opt.to_s }
  local trials = voltages:coherent { dm = dms, nchan = opt.nchan, zero_copy = opt.zero_copy }
  for _, detected in ipairs(trials:detect { tsamp_s = opt.tsamp_s }) do
    detected:read()
  end
  return ws.now_s() - started
end

dedisperse()
local seconds = {}
for i = 1, opt.runs do
  seconds[i] = dedisperse()
end
table.sort(seconds)
print(seconds[#seconds // 2 + 1])
