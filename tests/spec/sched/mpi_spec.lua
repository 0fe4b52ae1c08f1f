local sched = require "support.sched"
local support = require "support"

local RANK = 'function rank() return tonumber(os.getenv "OMPI_COMM_WORLD_RANK" or os.getenv "PMI_RANK") end\n'

describe("under mpirun with four ranks", function()
  it("a script runs once, with its tasks on every rank, and gives what it gives alone", function()
    local path = support.simulate("a.fil", { "--preset", "small", "--nsamples", 8192, "--burst", 0.5, 30, 2, 11 })
    local script = RANK .. ("local obs = ws.open %q\n"):format(path) .. [[
      print "once"
      log(table.concat(ws.map(upto(4), function() return rank() or 0 end), " "))
      local big = ws.range(1, 1 << 20)
      print(ws.reduce(upto(9), function(i) return big / i end):sum(), ws.reduce(upto(2000), math.sqrt))
      local searches = 0
      ws.sweep(ws.grid { threshold = { 3, 4 }, min_snr = { 6, 8, 30 } }, function(p)
        local found = obs:clean { threshold = p.threshold }:dedisperse(30):pulses { min_snr = p.min_snr }
        if not found.cached then log "searched" end
        return { count = #found }
      end):save "-"
    ]]
    local folder = sched.folder(script)
    local result = sched.run(folder, { "--workers", 1, launcher = sched.mpirun() })
    assert(result.status == 0, result.stderr)
    assert.same({ "0 1 2 3", "searched", "searched" }, sched.logged(folder))
    assert.equal(sched.output(script, { "--workers", 1 }), result.stdout)
  end)

  it("a crash on another rank is retried, a hung rank is overtaken, and a failure exits 1", function()
    support.slow()
    local result = sched.run(sched.folder(RANK .. [[
      local sum = 0
      for _, value in ipairs((ws.map(upto(40), function(i)
        while rank() == 2 do nap(1) end
        if rank() == 1 and not os.rename("crashed", "crashed") then touch "crashed" os.execute("kill -9 " .. pid()) end
        -- Otherwise the others could finish everything before the crash was known.
        if rank() == 1 then touch "replaced" end
        await "replaced"
        return assert(i ~= 40, "bad") and i
      end, { reissue = true }))) do sum = sum + (value or 0) end
      print(sum)
    ]]), { "--workers", 1, launcher = sched.mpirun() })
    assert.same({ 1, "780\n" }, { result.status, result.stdout })
    assert.matches("crashed.*1 task failed: task 40", result.stderr)
  end)

  it("a lost rank costs only its unfinished tasks", function()
    support.slow()
    local folder = sched.folder(RANK .. [[
      print(ws.reduce(upto(60), function(i)
        if rank() == 3 and i > 30 and not os.rename("lost", "lost") then
          touch "lost" os.execute("kill -KILL " .. parent()) nap(60)
        end
        log(i) nap(0.03)
        return i
      end))
    ]])
    assert.not_equal(0, sched.run(folder, { "--workers", 1, launcher = sched.mpirun() }).status)
    local resumed = sched.run(folder, { "--workers", 1, "--resume", launcher = sched.mpirun() })
    assert.same({ 0, "1830\n" }, { resumed.status, resumed.stdout })
    assert.is_true(tonumber(resumed.stderr:match "resuming: (%d+) of 60") >= 10 and #sched.logged(folder) < 80)
  end)

  it("ranks with different commands each run their own", function()
    support.slow()
    local command = sched.mpirun()
    command.cwd = sched.folder "print(...)"
    local shell = { "sh", "-c", 'exec "$0" job.lua "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"', support.whistler }
    local result = support.exec(table.move(shell, 1, #shell, #command + 1, command))
    assert.same({ 0, 4 }, { result.status, select(2, result.stdout:gsub("%d\n", "")) })
  end)
end)

describe("a build without MPI", function()
  it("runs the script in the first task alone, and says so", function()
    local program = support.tmpfile "whistler"
    assert.equal(0, support.exec({ "cp", support.whistler, program }).status)
    for rank, expected in pairs { [0] = "3\n", "" } do
      local env = { OMPI_COMM_WORLD_SIZE = 2, OMPI_COMM_WORLD_RANK = rank }
      env.LD_LIBRARY_PATH = support.whistler:gsub("bin/whistler$", "lib") -- a bundle's libraries
      local result = support.exec { program, "-e", "print(ws.reduce({1, 2}, math.abs))", "--journal=none", env = env }
      assert.same({ 0, expected }, { result.status, result.stdout })
      assert.matches("built without its mpi plugin", result.stderr)
    end
  end)
end)
