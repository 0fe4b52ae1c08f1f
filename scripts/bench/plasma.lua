-- Times one job of examples/spectra in one process, after a small run that compiles its kernels. Each run starts and
-- ends with its arrays on the host. Prints the median seconds, and the mean square result at every 16th temperature.
local opt = ws.params {
  options = {
    { "job", { "spectra", "ionisation", "integrals", "ready" }, required = true, help = "what to time" },
    { "every", "integer", default = 1, min = 1, max = 16, help = "take only every so many temperatures" },
    { "scale", "number", default = 1, above = 0, help = "multiplies the number of temperatures" },
    { "runs", "integer", default = 3, min = 1, help = "how many to time" },
  },
}
local plasma = dofile(arg[0]:match "^(.*/)" .. "../../examples/spectra/plasma.lua")

local function ratios(from, to, count)
  return (ws.range(0, count - 1) * (math.log(to / from) / math.max(count - 1, 1))):exp() * from
end

-- Each takes the temperatures, and returns the work to time.
local jobs = {}
local TEMPERATURES = { spectra = 512, ionisation = 32768, integrals = 1024 }

function jobs.spectra(kt_ev)
  local elements, bounds_ev = {}, ratios(100, 20000, 4097)
  for i, z in ipairs { 1, 2, 6, 7, 8, 10, 12, 14, 16, 18, 20, 26, 28 } do
    elements[i] = plasma.element("", z, z ^ -3, 10)
  end
  return function()
    return plasma.continuum(elements, kt_ev, bounds_ev)
  end
end

function jobs.ionisation(kt_ev)
  local rates, start = plasma.rates(plasma.element("Fe", 26, 1, 10), kt_ev), ws.zeros(27)
  rates, start[1] = { ionisation = rates.ionisation:to "cpu", recombination = rates.recombination:to "cpu" }, 1
  return function()
    return plasma.history(rates, start, { 1e10, 1e11, 1e12, 1e13 })
  end
end

function jobs.integrals(kt_ev)
  local params = { kt = kt_ev:reshape { -1, 1 }, edge = ratios(1, 1e4, 4096) }
  return function()
    return (ws.integrate { integrand = "exp(-x / kt) / (x + edge)", from = 0, to = math.huge, params = params })
  end
end

if opt.job == "ready" then
  ws.zeros(1):to():sum()
  local started = ws.now_s()
  ws.kernel { args = "const double x[n], double y[n]", over = "i < n", body = "y[i] = exp(x[i]);" }:compile()
  print(ws.now_s() - started, 0)
  return
end

local kt_ev = ratios(100, 10000, math.ceil(TEMPERATURES[opt.job] * opt.scale)):slice { step = opt.every }:copy()
local work, seconds, result = jobs[opt.job](kt_ev), {}, nil
jobs[opt.job](kt_ev:slice { to = 2 })():to "cpu"
for i = 1, opt.runs do
  local started = ws.now_s()
  result = work():to "cpu"
  seconds[i] = ws.now_s() - started
end
table.sort(seconds)
print(seconds[#seconds // 2 + 1], ("%.17g"):format(result:slice { step = 16 // opt.every }:abs2():mean()))
