-- Jobs, on a real one-node Slurm. tests/run.sh starts it with tests/support/with_slurm.sh.
local fixtures = require "support.fixtures"
local lfs = require "lfs"
local support = require "support"

local ODD = { "it's", 'a "b"', "$(touch gotcha) `touch gotcha`", "", "two\nlines", "*", "夜\\", "#1;" }
local ECHO = 'io.write(table.concat(arg, "|")) os.exit(3)'

local function odd_folder()
  local folder = support.tmpdir() .. "/it's $HOME 夜"
  assert(lfs.mkdir(folder))
  support.write(folder .. "/echo.lua", ECHO)
  return folder
end

describe("a job's script", function()
  it("passes on every word as it is, and the command's status", function()
    local folder, bin = odd_folder(), support.tmpdir()
    support.write(bin .. "/srun", '#!/bin/sh\nshift 3\nexec "$@"\n')
    support.exec { "chmod", "+x", bin .. "/srun" }
    local script = support.run { cwd = folder, "submit", "--dry-run", "echo.lua", table.unpack(ODD) }.stdout
    local result = support.exec { "bash", stdin = script, env = { PATH = bin .. ":" .. os.getenv "PATH" } }
    assert.same({ 3, table.concat(ODD, "|") }, { result.status, result.stdout })
  end)

  it("has the job's options, and leaves the rest to the command", function()
    local words = { "submit", "--nodes", 4, "--gpus", "a100:2", "--time", 90, "--workers", 3, "--dry-run" }
    table.move({ "batch", "x", "--dry-run", "--device", "gpu" }, 1, 5, #words + 1, words)
    local script = support.run(words).stdout
    assert.matches("--nodes=4\n.*--gres=gpu:a100:2\n#SBATCH %-%-time=90\n.*srun %-%-mpi=pmix", script)
    assert.matches(" --workers 3 --device gpu batch x --dry-run &\n", script, 1, true)
  end)

  it("refuses values that would not stay on their line", function()
    for name, value in pairs { name = "a\nrm x", partition = "a\rb", time = "soon", gpus = "2;", sbatch = "\nx" } do
      assert.error_matches(function()
        ws.job_script({ "devices" }, { [name] = value })
      end, "a job's " .. name .. " must be")
    end
  end)

  it("is kept, with the reason, where there is no Slurm", function()
    local result = support.run { cwd = support.tmpdir(), env = { PATH = "/nowhere" }, "submit", "devices" }
    assert.equal(1, result.status)
    assert.matches("%.sbatch: not submitted: sbatch is not on PATH", result.stderr)
  end)
end)

describe("Slurm", function()
  -- Each task notes that it ran. The fourth waits in the first run.
  local STALLS = [[
    local squares = ws.map({1, 2, 3, 4, 5, 6}, function(x)
      if x == 4 and not ws.settings().resume and not os.getenv "SLURM_RESTART_COUNT" then
        os.execute "sleep 1.5; touch stalled"
        while true do os.execute "sleep 1" end
      end
      os.execute(("echo %d >>ran"):format(x))
      return x * x
    end)
    ws.table{square = squares}:save "squares.csv"]]
  local folder

  local function need_slurm()
    support.slow()
    if not os.getenv "WHISTLER_TEST_SLURM" then
      support.skip(os.getenv "NO_SLURM" or "no Slurm was started")
    end
    folder = odd_folder()
  end

  local function await(what, is_done)
    for _ = 1, 1500 do
      if is_done() then
        return
      end
      os.execute "sleep 0.2"
    end
    error("waited in vain for " .. what)
  end

  local function submit(...)
    local result = support.run { cwd = folder, "submit", "--log", "job %j.log", ... }
    assert.equal(0, result.status, result.stderr)
    return result.stdout:match "^(%d+)\n$"
  end

  -- Returns the job's last state and its output.
  local function finish(job)
    await("job " .. job, function()
      return support.exec { "squeue", "--noheader" }.stdout == ""
    end)
    return support.exec { "scontrol", "show", "job", job }.stdout, support.read(("%s/job %s.log"):format(folder, job))
  end

  local function assert_each_task_ran_once(log)
    assert.matches("resuming: 3 of 6 tasks", log)
    assert.equal("1\n2\n3\n4\n5\n6\n", support.read(folder .. "/ran"))
    assert.same({ 1, 4, 9, 16, 25, 36 }, ws.load(folder .. "/squares.csv").square)
  end

  it("gets odd names and words as they are, and reports the command's status", function()
    need_slurm()
    local name = [[a "b" c' #d \ $(touch gotcha)]]
    local state, log = finish(submit("--name", name, "echo.lua", table.unpack(ODD)))
    assert.matches("JobName=" .. name, state, 1, true)
    assert.matches("ExitCode=3:0", state)
    assert.matches(table.concat(ODD, "|"), log:gsub("srun: [^\n]*\n", ""), 1, true) -- its lines may come between
    assert.is_false(support.exists(folder .. "/gotcha"))
    assert.matches("refused the job", support.run { cwd = folder, "submit", "--partition", "none", "devices" }.stderr)
  end)

  it("has its limits on cores and memory respected", function()
    need_slurm()
    support.write(folder .. "/workers.lua", 'ws.workers():save "workers.csv"')
    local function granted(...)
      local state, log = finish(submit(...))
      assert.matches("JobState=COMPLETED", state, log)
      local workers = ws.load(folder .. "/workers.csv")
      return ws.array(workers.threads):sum(), ws.array(workers.memory_bytes):sum()
    end
    local threads, bytes = granted("--cores", 1, "--node-memory", "600M", "--device", "cpu", "workers.lua")
    assert.equal(1, threads)
    assert.is_true(bytes > 100 << 20 and bytes <= 600 << 20, bytes)
    assert.equal(ws.settings().threads, (granted("--device", "cpu", "workers.lua")))
  end)

  it("runs a batch and a long search over MPI, with the results of one process", function()
    need_slurm()
    if ws.settings().threads < 2 then
      support.skip "two ranks need two cores"
    end
    local beams = { (require("support.long").filterbank()) }
    for i = 2, 4 do
      beams[i] = fixtures.observation { nchan = 32, nsamp = 4000, bursts = { { time_s = i / 2 } } }
    end
    support.write(folder .. "/beams.txt", table.concat(beams, "\n"))
    support.write(folder .. "/both.lua", [[
      local function prepare(obs) return obs:clean():dedisperse(ws.dm_plan(obs, {max_dm = 400})) end
      ws.group "beams.txt":search(prepare):save(arg[1] .. "-batch.csv")
      prepare(ws.open(arg[2])):pulses():save(arg[1] .. "-search.csv")
      print("ranks", #ws.timeline():group("rank"))]])
    assert.equal(0, support.run { cwd = folder, "--workers", 1, "both.lua", "one", beams[1] }.status)
    local state, log = finish(submit("--ranks-per-node", 2, "both.lua", "two", beams[1]))
    assert.matches("JobState=COMPLETED", state, log)
    assert.matches("ranks\t2", log)
    for _, name in ipairs { "-batch.csv", "-search.csv" } do
      assert.is_true(#ws.load(folder .. "/one" .. name) >= 7)
      assert.equal(support.read(folder .. "/one" .. name), support.read(folder .. "/two" .. name))
    end
  end)

  it("resumes a cancelled job", function()
    need_slurm()
    support.write(folder .. "/stalls.lua", STALLS)
    local job = submit("--cores", 1, "stalls.lua")
    await("the fourth task", function()
      return support.exists(folder .. "/stalled")
    end)
    support.exec { "scancel", job }
    assert.matches("JobState=CANCELLED", (finish(job)))
    assert.is_false(support.exists(folder .. "/squares.csv"))
    assert_each_task_ran_once(select(2, finish(submit("--cores", 1, "stalls.lua", "--resume"))))
  end)

  it("requeues a job at its time limit, which then resumes", function()
    need_slurm()
    support.write(folder .. "/stalls.lua", STALLS)
    local state, log = finish(submit("--cores", 1, "--time", 2, "--warning-s", 40, "stalls.lua"))
    assert.matches("JobState=COMPLETED.*Restarts=1", state, log)
    assert_each_task_ran_once(log)
  end)
end)
