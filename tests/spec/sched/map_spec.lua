local sched = require "support.sched"
local support = require "support"

local TWO = { "--workers", 2 }

local function upto(count)
  return ws.range(1, count, { dtype = "int64" }):totable()
end

local function pid()
  local file <close> = io.open "/proc/self/stat"
  return file:read "n"
end

for _, workers in ipairs { 1, 3 } do
  describe(("with %d workers,"):format(workers), function()
    before_each(function()
      ws.settings { device = "cpu", workers = workers, memory = 0 }
    end)

    it("ws.map returns results in order, whatever the costs and affinities", function()
      local squares = ws.map(upto(500), function(x, i) return x * i end, {
        cost = function(x) return x % 7 end,
        affinity = workers > 1 and function(x) return x % 5 end or nil,
      })
      assert.same((ws.array(upto(500)) ^ 2):totable(), squares)
      assert.same({}, ws.map({}, error))
      assert.same({ 0, 0 }, ws.map({ 1, 1 }, math.log))
      assert.same({ 2, 4 }, ws.map(ws.table { x = { 1, 2 } }, function(row) return 2 * row.x end))
    end)

    it("a failure costs only its own task", function()
      local results, failures = ws.map({ "a", "b", "c" }, function(x)
        return x ~= "b" and x or error("no " .. x, 0)
      end, { on_failure = "return", name = string.upper })
      assert.same({ "a", false, "c" }, results)
      assert.same({ 1, 2, "B" }, { #failures, failures[1].index, failures[1].name })
      assert.matches("map_spec.lua:%d+: no b$", failures[1].error)
    end)

    it("os.exit fails its task, and does not end the run", function()
      local exit = os.exit
      local results, failures = ws.map(upto(3), function(i) return i ~= 2 or os.exit(0) end, { on_failure = "return" })
      assert.same({ { true, false, true }, exit }, { results, os.exit })
      assert.matches("a task cannot call os.exit", failures[1].error)
    end)

    it("ws.reduce combines in order, and raises if a part is missing", function()
      local joined = ws.reduce(upto(40), tostring, function(a, b) return a .. b end, { initial = "<" })
      assert.equal("<" .. table.concat(upto(40)), joined)
      local sum = ws.reduce(upto(6), function(x) return ws.zeros(1 << 20) + x end)
      assert.same({ 21, 21 }, { sum:min(), sum:max() })
      assert.matches("task 2 %(0%)", select(2, pcall(ws.reduce, { 1, 0 }, function(x) return 1 // x end)))
    end)

    it("ws.sweep gives one table of parameters and fields", function()
      local t = ws.sweep(ws.grid { a = { 1, 2 }, b = { "x", "y" }, c = true }, function(p)
        return p.a == 2 and p.b == "x" and error("bad", 0) or { twice = 2 * p.a }
      end, { on_failure = "return" })
      assert.same({ "a", "b", "c", "twice", "error" }, t.columns)
      assert.same({ { 1, 1, 2, 2 }, { "x", "y", "x", "y" }, 4, "" }, { t.a, t.b, t.twice[4], t.error[4] })
      assert.matches("bad$", t.error[3])
      local long = ws.sweep(ws.grid { n = { 1, 2 } }, function(p) return ws.table { i = upto(p.n) } end)
      assert.same({ { 1, 2, 2 }, { 1, 1, 2 } }, { long.n, long.i })
    end)

    it("a map may hold another, and call what ws.define added", function()
      local offset = 10 * workers
      ws.define { name = "shifted", run = function(x) return x + offset end }
      local sums = ws.map({ 2, 3 }, function(n) return ws.reduce(upto(n), ws.shifted) end)
      assert.same({ 3 + 2 * offset, 6 + 3 * offset }, sums)
    end)

    it("wrong options are refused", function()
      for message, options in pairs {
        ["cost has 1 values, for 2 tasks"] = { cost = { 1 } },
        ["the cost of task 1 %(1%) must be at least 0"] = { cost = { -1, 1 } },
        ["must be a finite number, not nil"] = { cost = function() end },
        ['must be one of "cpu", "gpu", "any"'] = { device = "tpu" },
        ["it needs a GPU"] = { device = "gpu", on_failure = "raise" },
      } do
        assert.error_matches(function() ws.map({ 1, 2 }, tostring, options) end, message)
      end
    end)
  end)
end

describe("workers", function()
  it("runs after a first map that was empty", function()
    assert.equal("2\n", support.run { "-e", "ws.map({}, print) print(ws.map({-2}, math.abs)[1])" }.stdout)
  end)

  before_each(function()
    ws.settings { device = "cpu", workers = 3, memory = 0 }
  end)

  it("are other processes, and outlive a map and an error in its callback", function()
    local first = ws.map(upto(3), pid)
    assert.is_true(first[1] ~= pid() and first[1] ~= first[2] and first[2] ~= first[3])
    assert.same(first, ws.map(upto(3), pid))
    assert.error_matches(function() ws.map(upto(50), pid, { each = function() error "stop" end }) end, "stop")
    assert.is_false(sched.is_alive(first[1]))
    assert.same(upto(50), ws.map(upto(50), math.abs))
  end)

  it("name what cannot be sent or returned", function()
    local thread = coroutine.create(print)
    assert.error_matches(function() ws.map({ 1, 2 }, function() return thread end) end, "'thread' is or holds a")
    local _, failures = ws.map({ 1 }, function() return io.stdin end, { on_failure = "return" })
    assert.matches("its result cannot be returned: it holds an open file", failures[1].error)
  end)

  it("hold few large results while an early one is late", function()
    ws.settings { memory = "64M" }
    local folder, most_ahead = support.tmpdir(), 0
    ws.map(upto(20), function(i)
      io.open(folder .. "/" .. i, "w"):close()
      require("ws.c.workers").wait({}, i == 1 and 0.3 or 0)
      return ws.zeros(1 << 20, { dtype = "float32" })
    end, {
      each = function(_, index)
        for i = index, 20 do
          most_ahead = support.exists(folder .. "/" .. i) and math.max(most_ahead, i - index) or most_ahead
        end
      end,
    })
    assert.is_true(most_ahead <= 4, most_ahead)
  end)

  it("become fewer for a task that needs more than their share of memory", function()
    ws.settings { memory = "48M", quiet = true }
    local sizes = ws.map({ 1, 30, 1, 1 }, function(mib) return #ws.zeros(mib << 18, { dtype = "float32" }) >> 18 end)
    assert.same({ 1, 30, 1, 1 }, sizes)
  end)

  support.each_device(function(device, it)
    it("search once for each cleaning of a sweep, and find what one process does", function()
      local path = support.simulate("a.fil", { "--preset", "small", "--nsamples", 8192, "--burst", 0.5, 30, 2, 11 })
      local obs = ws.open(path)
      local plan = ws.dm_plan(obs, { max_dm = 50 })
      local function search(p, _, cache)
        local trials = obs:clean { threshold = p.threshold }:dedisperse(plan)
        local found = trials:pulses { min_snr = p.min_snr, cache = cache }
        return { count = #found, top = found.snr[1] or 0, searched = not found.cached, on = found.device }
      end
      local t = ws.sweep(ws.grid { threshold = { 3, 4, 5, 6 }, min_snr = { 6, 7, 8, 9, 20, 30 } }, search)
      local searches = 0
      for i, row in ipairs(t) do
        searches = searches + (row.searched and 1 or 0)
        local alone = i % 5 == 1 and search(row, i, false) or row
        assert.same({ alone.count, alone.top, device }, { row.count, row.top, row.on:sub(1, 3) })
      end
      assert.same({ 4, 1, 0 }, { searches, t.count[5], t.count[24] })
    end)

    it("take arrays to their own device, and return them to the host", function()
      local array = ws.range(1, 5):to()
      local results = ws.map({ 2, 3 }, function(k) return { array * k, array.device } end)
      assert.same({ 45, "cpu", device }, { results[2][1]:sum(), results[2][1].device, results[2][2]:sub(1, 3) })
    end)
  end)

  it("are listed and drawn in a timeline", function()
    ws.map(upto(5), math.sqrt)
    local t, path = ws.timeline(), support.tmpfile "timeline.svg"
    assert.same({ "done", "cpu", 3 }, { t.outcome[#t], t.device[#t], #ws.workers() })
    t:plot(path)
    assert.matches("<svg", support.read(path))
  end)
end)

describe("a script", function()
  it("exits 1 after the rest has run, and names what failed", function()
    local result = sched.run(sched.folder [[
      local function f(x) ws.warn("saw " .. x) return x ~= "b" or missing.field end
      print(table.unpack((ws.map({ "a", "b", "c" }, f))))
    ]], TWO)
    assert.same({ 1, "true\tfalse\ttrue\n" }, { result.status, result.stdout })
    assert.matches("saw a.*saw b.*saw c.*1 task failed: task 2 %(b%): job.lua:8: 'missing' is not", result.stderr)
  end)

  it("is warned if its tasks only change their copies of a variable", function()
    local script = "local seen = {} ws.map(upto(4), function(i) seen[i] = true end) ws.map(upto(4), log)"
    local result = sched.run(sched.folder(script), TWO)
    assert.equal(1, select(2, result.stderr:gsub("workers have copies", "")))
  end)

  it("sends globals set at the prompt, and modules of its own", function()
    local folder = support.tmpdir()
    support.write(folder .. "/mine.lua", "return { triple = function(x) return 3 * x end }")
    local typed = [[
      mine, gain = require "mine", 2
      function f(x) return gain * mine.triple(x) + require("mine").triple(0) end
      print(table.concat(ws.map({1, 2}, f), " "))
      gain = 5
      print(table.concat(ws.map({1, 2}, f), " "))
    ]]
    local result = support.run { "--device", "cpu", "--workers", 2, stdin = typed, cwd = folder }
    assert.matches("6 12\n.*15 30\n", result.stdout)
    assert.same({}, sched.journals(folder))
  end)

  it("replaces crashed workers, and gives up on a task that always crashes", function()
    local folder = sched.folder [[
      local results = ws.map(upto(200), function(i)
        if i == 150 or i == 100 and not os.rename("crashed", "crashed") then
          touch(i == 100 and "crashed" or "other") log(i)
          os.execute("kill -SEGV " .. pid())
        end
        return i
      end)
      local sum = 0
      for _, result in ipairs(results) do sum = sum + (result or 0) end
      print(sum)
    ]]
    local result = sched.run(folder, TWO)
    assert.same({ 1, 200 * 201 // 2 - 150 .. "\n", 4 }, { result.status, result.stdout, #sched.logged(folder) })
    assert.matches("task 150 %(150%): its worker crashed 3 times, with signal 11", result.stderr)
  end)

  for signal, status in pairs { KILL = 137, TERM = 143 } do
    it("leaves no worker behind after SIG" .. signal, function()
      local folder = sched.folder "ws.map(upto(9), function() log(pid()) while true do nap(1) end end)"
      local run = sched.start(folder, TWO)
      sched.wait_until(function() return #sched.logged(folder) == 2 end)
      run.signal(signal)
      assert.equal(status, run.wait())
      for _, worker in ipairs(sched.logged(folder)) do
        sched.wait_until(function() return not sched.is_alive(worker) end)
      end
    end)
  end

  it("spreads over GPUs, and keeps tasks to the kind of worker that they need", function()
    local output = sched.output(sched.FAKE_GPUS .. [[
      local needs = function(i) return i % 3 == 0 and "cpu" or "gpu" end
      local seen = {}
      for i, device in ipairs(ws.map(upto(12), function() return ws.settings().device end, { device = needs })) do
        assert(device:sub(1, 3) == needs(i))
        seen[device] = true
      end
      print(seen["gpu:0"], seen["gpu:1"], #ws.workers())
    ]], TWO)
    assert.equal("true\ttrue\t4\n", output)
  end)

  it("hands exclusive GPUs to one worker each and takes them back, but keeps one that it has arrays on", function()
    local result = sched.run(sched.folder(sched.FAKE_GPUS .. [[
      local in_use
      require("ws.c.session").drop_context = function(device) return device ~= in_use end
      for _ = 1, 2 do
        local users = {}
        for _, user in ipairs(ws.map(upto(8), function() return ws.settings().device .. " " .. pid() end)) do
          local device, worker = user:match "(%S+) (%d+)"
          assert((users[device] or worker) == worker and not io.open("/proc/" .. worker))
          users[device] = worker
        end
        print(users["gpu:0"] ~= nil, users["gpu:1"] ~= nil)
        in_use = "gpu:0"
      end
    ]]), { "--workers", 3, env = { EXCLUSIVE = 1 } })
    assert.equal("true\ttrue\nfalse\ttrue\n", result.stdout, result.stderr)
    assert.matches("gpu:0 allows one process", result.stderr)
  end)

  it("does not wait for a CPU worker whose task a GPU can finish first", function()
    support.slow()
    local output = sched.output(sched.FAKE_GPUS .. [[
      print(ws.reduce(upto(10), function(i)
        while ws.settings().device == "cpu" do touch "helping" nap(1) end
        await "helping"
        return i
      end, nil, { reissue = true }))
      print(#ws.timeline():filter(function(row) return row.outcome == "overtaken" end) > 0)
    ]], { "--workers", 1, "--cpu-workers", 2 })
    assert.equal("55\ntrue\n", output)
  end)

  it("runs no task twice unless told that it may", function()
    support.slow()
    local folder = sched.folder(sched.FAKE_GPUS .. [[
      ws.map(upto(200), function(i)
        log(i)
        if ws.settings().device == "cpu" then touch "helping" nap(1) end
        await "helping"
      end)
    ]])
    assert.equal(0, sched.run(folder, { "--workers", 1, "--cpu-workers", 1 }).status)
    assert.equal(200, #sched.logged(folder))
  end)

  it("keeps within what Slurm granted", function()
    local env = { SLURM_CPUS_PER_TASK = 1, SLURM_MEM_PER_NODE = 300 }
    local script = "local w = ws.workers() print(#w, w[1].threads, w[1].memory_bytes >> 20)"
    local output = sched.output(script, { env = env })
    assert.equal("1\t1\t300\n", output)
  end)
end)
