-- Times the scheduler: whistler scripts/bench/scheduling.lua [--only NAME] [--file FILE]. It runs under mpirun too.
local opt = ws.params {
  options = {
    { "only", { "empty", "slow", "sweep", "reduce", "nodes" }, help = "one benchmark, in place of all" },
    { "file", "path", help = "the observation for the sweep, which is left out without one" },
    { "max_dm", "number", default = 1000, help = "for the sweep" },
  },
}

local benchmarks = {}

---@param count integer
---@return integer[]
local function numbers(count)
  local list = {}
  for i = 1, count do
    list[i] = i
  end
  return list
end

---@param action function
---@param ... any
---@return number seconds
local function timed(action, ...)
  local started = ws.now_s()
  action(...)
  return ws.now_s() - started
end

function benchmarks.empty()
  local count = 200000
  local seconds = timed(ws.map, numbers(count), function() end)
  print(("%d empty tasks on %d workers: %.0f a second"):format(count, #ws.workers(), count / seconds))
end

---Tasks sleep, so four workers need no four cores. The worker that first removes a token is the slow one.
function benchmarks.slow()
  local count, task_s, slowness = 130, 0.1, 4
  local workers = ws.settings().workers
  local ranks = ws.workers()[#ws.workers()].rank + 1
  ws.settings { workers = math.max(1, 4 // ranks) }
  local function run(shares)
    local token, factor = os.tmpname(), nil
    return timed(ws.map, shares, function(share)
      factor = factor or os.remove(token) and slowness or 1
      require("ws.c.workers").wait({}, share * task_s * factor)
      return factor
    end)
  end
  local ideal_s = count * task_s / (3 + 1 / slowness)
  local dynamic_s = run((ws.zeros(count) + 1):totable())
  local static_s = run { count / 4, count / 4, count / 4, count / 4 }
  print(("one of 4 workers %d times slower, ideal %.2f s: %.2f s (+%.1f%%); in static shares %.2f s (+%.0f%%)")
    :format(slowness, ideal_s, dynamic_s, 100 * (dynamic_s / ideal_s - 1), static_s, 100 * (static_s / ideal_s - 1)))
  ws.settings { workers = workers }
end

function benchmarks.sweep()
  if not opt.file then
    return
  end
  local obs = ws.open(opt.file)
  local plan = ws.dm_plan(obs, { max_dm = opt.max_dm })
  local function search()
    return obs:clean():dedisperse(plan):pulses { cache = false }
  end
  local singles = { timed(search), timed(search), timed(search) }
  table.sort(singles)
  local single_s = singles[2]
  local sweep_s = timed(ws.sweep, ws.grid { threshold = { 3, 4, 5, 6 }, min_snr = { 6, 7, 8, 9, 10, 12 } }, function(p)
    return { count = #obs:clean { threshold = p.threshold }:dedisperse(plan):pulses { min_snr = p.min_snr } }
  end)
  print(("4 x 6 sweep on %d workers: %.2f s, or %.1f searches of %.2f s")
    :format(#ws.workers(), sweep_s, sweep_s / single_s, single_s))
end

function benchmarks.reduce()
  local count, mebibytes = 16, 256
  local seconds = timed(ws.reduce, numbers(count), function()
    return ws.zeros(mebibytes << 18, { dtype = "float32" })
  end)
  print(("sum of %d arrays of %d MiB: %.2f s, %.2f GiB/s"):format(count, mebibytes, seconds, count / 4 / seconds))
end

---Nodes differ eightfold in speed and take up to 2 s to start. Tasks differ tenfold, and their costs are 20% out.
function benchmarks.nodes()
  local simulate = dofile((arg[0]:gsub("[^/]*$", "cluster_model.lua")))
  for _, told in ipairs { true, false } do
    math.randomseed(1)
    local model = { workers = {}, work = {}, cost = told and {} or nil }
    for i = 1, 1000 do
      model.workers[i] = { kind = "gpu", class = i, speed = 8 ^ math.random(), start_s = 2 * math.random() }
    end
    for i = 1, 100000 do
      local cost = 2 * 10 ^ math.random();
      (model.cost or {})[i], model.work[i] = cost, cost * (0.8 + 0.4 * math.random())
    end
    local result = simulate(model)
    print(("1000 simulated nodes, costs %s: %.1f%% efficient over %.0f s; static shares %.0f%%")
      :format(told and "given" or "unknown", 100 * result.efficiency, result.seconds, 100 * result.static_efficiency))
  end
end

for _, name in ipairs(opt.only and { opt.only } or { "empty", "slow", "sweep", "reduce", "nodes" }) do
  benchmarks[name]()
end
