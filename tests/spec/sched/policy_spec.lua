local layout = require "ws.sched.layout"
local simulate = dofile "scripts/bench/cluster_model.lua"
local support = require "support"

local function filled(count, value)
  local list = {}
  for i = 1, count do
    list[i] = type(value) == "function" and value(i) or value
  end
  return list
end

local function workers(kind, speeds, list)
  list = list or {}
  for _, speed in ipairs(speeds) do
    list[#list + 1] = { kind = kind, class = kind, speed = speed }
  end
  return list
end

local function unequal_nodes(count, told)
  math.randomseed(2)
  local cost = filled(100 * count, function() return 2 * 10 ^ math.random() end)
  return simulate {
    workers = filled(count, function(i)
      return { kind = "gpu", class = i, speed = 8 ^ math.random(), start_s = 2 * math.random() }
    end),
    work = filled(#cost, function(i) return cost[i] * (0.8 + 0.4 * math.random()) end),
    cost = told and cost or nil,
  }
end

describe("the policy, in simulated time,", function()
  it("ends within 10% of the ideal with one of four workers four times slower", function()
    for count = 40, 130, 9 do
      local result = simulate { workers = workers("cpu", { 0.25, 1, 1, 1 }), work = filled(count, 1) }
      assert.is_true(result.efficiency > 1 / 1.1 and result.static_efficiency < 0.35, count)
    end
  end)

  it("keeps 50 unequal nodes 95% efficient", function()
    assert.is_true(unequal_nodes(50, true).efficiency >= 0.95)
  end)

  it("keeps 1,000 unequal nodes 95% efficient, with costs or without", function()
    support.slow()
    assert.is_true(unequal_nodes(1000, true).efficiency >= 0.95)
    assert.is_true(unequal_nodes(1000, false).efficiency >= 0.95)
  end)

  it("hands out tiny tasks in chunks", function()
    local result = simulate { workers = workers("cpu", { 1, 1 }), work = filled(10000, 1e-4) }
    assert.is_true(result.chunks < 100)
  end)

  it("never ends later for having CPU workers, and ends sooner if they are any good", function()
    for _, count in ipairs { 1, 3, 7, 19, 60 } do
      local work = filled(count, 2)
      local alone = simulate { workers = workers("gpu", { 1, 1 }), work = work }.seconds
      for _, speed in ipairs { 0.003, 0.03, 0.3 } do
        local mixed = workers("cpu", filled(3, speed), workers("gpu", { 1, 1 }))
        local both = simulate { workers = mixed, work = work, reissue = true }
        assert.is_true(both.seconds <= alone + 0.25, count .. " tasks, speed " .. speed)
        assert.is_true(count < 60 or speed < 0.3 or both.seconds < 0.8 * alone)
      end
    end
  end)

  it("copies the task of a node that hangs", function()
    local nodes = filled(4, function(i) return { kind = "cpu", class = i, speed = i == 2 and 1e-9 or 1 } end)
    assert.is_true(simulate { workers = nodes, work = filled(30, 1), reissue = true }.seconds < 13)
  end)

  it("starts each task only once unless it may be reissued", function()
    for _, reissue in ipairs { false, true } do
      local mixed = workers("cpu", { 0.05 }, workers("gpu", { 1 }))
      local result = simulate { workers = mixed, work = filled(70, 4), reissue = reissue }
      local nodes = filled(3, function(i) return { kind = "cpu", class = i, speed = i == 2 and 0.01 or 1 } end)
      local given = result.given + simulate { workers = nodes, work = filled(9, 4), reissue = reissue }.given
      assert.equal(reissue, given > 79)
    end
  end)

  it("shares out the rest of a chunk whose tasks turn slow", function()
    local work = filled(2000, function(i) return i > 1000 and i <= 1100 and 1 or 1e-3 end)
    assert.is_true(simulate { workers = workers("cpu", filled(8, 1)), work = work }.efficiency > 0.85)
  end)

  it("keeps CPU workers out of a short run, uses them in a long one, and drops them if they slow the GPU", function()
    local function relative_time(count, contention)
      local mixed = workers("cpu", { 0.25 }, workers("gpu", { 1, 1 }))
      local result = simulate { workers = mixed, work = filled(count, 0.1), contention = contention }
      return result.seconds / simulate { workers = workers("gpu", { 1, 1 }), work = filled(count, 0.1) }.seconds
    end
    assert.near(1, relative_time(40, 1.5), 0.01)
    assert.near(2 / 2.25, relative_time(1000, 1), 0.02)
    assert.near(1, relative_time(1000, 1.5), 0.02)
  end)

  it("keeps tasks of one affinity together", function()
    local result = simulate {
      workers = workers("cpu", { 1, 1, 1 }),
      work = filled(36, function(i) return i <= 6 and 5 or 0.01 end),
      affinity = filled(36, function(i) return i % 6 end),
    }
    for task = 7, 36 do
      assert.equal(result.ran_on[task - 6], result.ran_on[task])
    end
  end)

  it("finishes every task once and on a worker that may have it, whatever happens", function()
    for seed = 1, tonumber(os.getenv "FUZZ_ROUNDS") or 150 do
      math.randomseed(seed)
      local function maybe(value)
        return math.random() < 0.5 and value or nil
      end
      local function speed()
        return 10 ^ (1 - 2 * math.random())
      end
      local count = math.random(60)
      local gpus = workers("gpu", filled(math.random(3), speed))
      local model = { workers = workers("cpu", filled(math.random(3), speed), gpus) }
      model.work, model.cost, model.reissue = filled(count, speed), maybe(filled(count, speed)), math.random() < 0.7
      model.affinity, model.window = maybe(filled(count, function() return math.random(6) end)), maybe(math.random(8))
      model.crash_chance, model.only = maybe(0.15), {}
      for task = 1, maybe(count) or 0 do
        model.only[task] = ({ "cpu", "gpu" })[math.random(4)]
      end
      local ran_on = simulate(model).ran_on
      for task = 1, count do
        assert.equal(model.only[task] or ran_on[task].kind, ran_on[task].kind)
      end
    end
  end)
end)

describe("the layout of workers", function()
  local GIB = 1 << 30

  local function node(rank, name, gpus, more)
    local made = { rank = rank, name = name, cpus = "all", cores = 16, memory_bytes = 64 * GIB }
    made.gpus = filled(gpus, function(i)
      return { device = "gpu:" .. i - 1, uuid = name .. i, memory_bytes = 16 * GIB }
    end)
    for key, value in pairs(more or {}) do
      made[key] = value
    end
    return made
  end

  local function choose(nodes, given, demand)
    local defaults = { device = "auto", threads = 16, workers = 0, cpu_workers = 0, memory = 0 }
    local settings = setmetatable(given, { __index = defaults })
    local places, sums = layout.choose(nodes, settings, demand or { tasks = 1000, cpu_only = 0, gpu_only = 0 }), {}
    for _, place in ipairs(places) do
      for key, amount in pairs { threads = place.threads, memory = place.memory_bytes, [place.device] = 1 } do
        sums[key] = (sums[key] or 0) + amount
      end
    end
    return sums, places
  end

  it("shares a node's threads and memory", function()
    assert.same({ cpu = 16, threads = 16, memory = 64 * GIB }, (choose({ node(0, "a", 0) }, {})))
    local sums = choose({ node(0, "a", 0) }, { workers = 3, threads = 7, memory = 3 * GIB })
    assert.same({ cpu = 3, threads = 7, memory = 3 * GIB }, sums)
  end)

  it("gives few tasks all the threads", function()
    local sums = choose({ node(0, "a", 0) }, {}, { tasks = 3, cpu_only = 0, gpu_only = 0 })
    assert.same({ 3, 16 }, { sums.cpu, sums.threads })
  end)

  it("puts --workers on each GPU, within its memory, and --cpu-workers beside them", function()
    local sums, places = choose({ node(0, "a", 3) }, { workers = 2, cpu_workers = 1 })
    assert.same({ 2, 2, 2, 1 }, { sums["gpu:0"], sums["gpu:1"], sums["gpu:2"], sums.cpu })
    assert.is_true(places[1].memory_bytes < 8 * GIB and places[7].low_priority)
    assert.equal(select(2, choose({ node(0, "a", 3) }, { workers = 2 }))[1].threads, places[1].threads)
    assert.equal(12, choose({ node(0, "a", 3) }, { workers = 2, cpu_workers = 2, threads = 12 }).threads)
  end)

  it("adds a CPU worker for tasks that need one", function()
    assert.equal(1, choose({ node(0, "a", 1) }, {}, { tasks = 2, cpu_only = 1, gpu_only = 0 }).cpu)
    assert.is_nil(choose({ node(0, "a", 1) }, {}, { tasks = 9, cpu_only = 9, gpu_only = 0 })["gpu:0"])
  end)

  it("divides a machine among its ranks", function()
    local sums = choose({ node(0, "a", 2), node(1, "a", 2) }, { workers = 1 })
    assert.same({ 1, 1, 16 }, { sums["gpu:0"], sums["gpu:1"], sums.threads })
    local bound = { node(0, "a", 0, { cpus = "low" }), node(1, "a", 0, { cpus = "high" }) }
    bound[3] = node(2, "b", 0, { cores = 4 })
    assert.same({ cpu = 36, threads = 36, memory = 128 * GIB }, (choose(bound, {})))
  end)

  -- Each word is a rank of one machine, and each letter a card that it sees. Capitals are exclusive.
  local function workers_on_cards(seen, given)
    local nodes, used = {}, {}
    for word in seen:gmatch "%S+" do
      nodes[#nodes + 1] = node(#nodes, "a", #word)
      for i, gpu in ipairs(nodes[#nodes].gpus) do
        gpu.uuid, gpu.exclusive = word:sub(i, i), word:find("^%u", i) ~= nil
      end
    end
    local _, places = choose(nodes, given or { device = "gpu" })
    for i, place in ipairs(places) do
      used[i] = place.rank .. nodes[place.rank + 1].gpus[place.device:match "%d+" + 1].uuid
    end
    table.sort(used)
    return table.concat(used, " "), places[1].memory_bytes / GIB
  end

  it("tells GPUs apart by UUID, whatever each rank numbers them", function()
    assert.equal("0p 0p 1q 1q", (workers_on_cards "p q"))
    assert.equal("0p 0p 1q 1q", (workers_on_cards "pq qp"))
    assert.equal("0p 1q 2p 3q", (workers_on_cards "pq qp pq qp"))
    assert.near(16 - 0.6, select(2, workers_on_cards("p q", { workers = 1 })), 0.1)
    assert.near(8 - 0.6, select(2, workers_on_cards("p p", { workers = 1 })), 0.1)
  end)

  it("puts one worker in all on a GPU in exclusive-process mode", function()
    assert.equal("0P 0q 0q 0q", (workers_on_cards("Pq", { workers = 3 })))
    assert.equal("0P 1Q", (workers_on_cards "PQ PQ PQ"))
  end)

  it("leaves out a node without a GPU if --device asks for one", function()
    assert.is_nil(choose({ node(0, "a", 0), node(1, "b", 1) }, { device = "gpu" }).cpu)
  end)
end)
