-- A recipe: does each kind of work on the device with room to spare, then with none, then with ever more.
-- Prints a line for each try: the MiB freed, the work, and "right", "wrong" or the error.
local opt = ws.params {
  help = "Work in memory that arrays have filled.",
  options = {
    { "sky", "path", required = true, help = "spectra with a burst at DM 300 and a pulsar of 0.1 s at DM 20" },
    { "volts", "path", required = true, help = "voltages with an impulse at DM 5" },
  },
}
local device = ws.device()
local MIB = 1 << 20

local function searched(max_dm)
  local obs = ws.open(opt.sky)
  return obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = max_dm }))
end

local function coherent(zero_copy)
  local dedispersed = ws.open(opt.volts):coherent { dm = 5, nchan = 16, zero_copy = zero_copy }
  local series = dedispersed:detect { tsamp_s = 16e-6 }:dedisperse(5)
  return series:read():argmax() * series.header.tsamp_s
end

local function periodic(method)
  local found = searched(30):periodic { method = method, min_period_s = 0.05, folds = 0, cache = false }
  return found[1].period_s
end

local double = ws.kernel { args = "const double x[n], double y[n]", over = "i < n", body = "y[i] = 2 * x[i];" }

-- On a full GPU it has no room even to start.
local function another_process()
  local command = "$WHISTLER search '%s' --max-dm 400 --device %s --threads 1 --quiet --no-record 2>&1"
  local process <close> = assert(io.popen(command:format(opt.sky, device)))
  local printed = process:read "a"
  return tonumber(printed:match "\n[%d.]+,([%d.]+)," or error(printed, 0))
end

-- Each gives one number.
local JOBS = {
  { "search", function() return searched(400):pulses { cache = false }[1].dm end },
  { "fft", function() return periodic "fft" end },
  { "ffa", function() return periodic "ffa" end },
  { "fold", function() return ws.open(opt.sky):fold { period_s = 0.1, dm = 20 }:row().snr end },
  { "coherent", function() return coherent(false) end },
  { "zero_copy", function() return coherent(true) end },
  { "arrays", function() return ws.rfft(ws.zeros(MIB // 4, { device = device }) + 1):abs():max() end },
  { "kernel", function() return double { x = ws.zeros(MIB // 4, { device = device }) + 1 }:sum() end },
  { "process", another_process },
}

local expected = {}
for i, job in ipairs(JOBS) do
  expected[i] = job[2]()
  print("first", job[1], expected[i])
end

local function try_all(freed)
  for i, job in ipairs(JOBS) do
    local ok, result = pcall(job[2])
    local right = ok and math.abs(result - expected[i]) <= 1e-6 * expected[i]
    print(freed, job[1], right and "right" or ok and "wrong" or (tostring(result):gsub("\n", " ")))
  end
end

local function take(mebibytes)
  return ws.zeros(mebibytes * MIB // 8, { device = device })
end

-- Arrays are only dropped: whatever needs their memory must collect them.
local held = { [16] = take(16), [128] = take(128), all = {} }
for shift = 10, 0, -2 do
  repeat
    local ok, block = pcall(take, 1 << shift)
    held.all[#held.all + 1] = ok and block or nil
  until not ok
end
for _, freed in ipairs { "none", 16, 128, "all" } do
  held[freed] = nil
  try_all(freed)
end
