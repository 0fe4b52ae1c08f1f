-- Helpers for the specs of workers, journals and MPI.
local lfs = require "lfs"
local support = require "support"

local sched = {}

-- For scripts: `pid()`, `parent()`, `nap(seconds)`, `log(text)` into runs.log, and `await(file)`.
sched.PRELUDE = [[
function pid() return io.open("/proc/self/stat"):read "n" end
function parent() return tonumber(io.open("/proc/self/stat"):read("a"):match "%) . (%d+)") end
function nap(seconds) require("ws.c.workers").wait({}, seconds) end
function log(text) local file <close> = io.open("runs.log", "a") file:write(text, "\n") end
function await(name) while not os.rename(name, name) do nap(0.002) end end
function touch(name) io.open(name, "w"):close() end
function upto(n) local list = {} for i = 1, n do list[i] = i end return list end
]]

-- For scripts: makes the scheduler see two GPUs. Their workers have none to open.
sched.FAKE_GPUS = [[
local host = require "ws.sched.host"
local describe = host.describe
function host.describe()
  local node = describe "cpu"
  for i = 1, 2 do
    local exclusive = os.getenv "EXCLUSIVE" ~= nil
    node.gpus[i] = { device = "gpu:" .. i - 1, uuid = node.name .. i, memory_bytes = 8 << 30, exclusive = exclusive }
  end
  return node
end
]]

function sched.nap(seconds)
  require("ws.c.workers").wait({}, seconds)
end

-- A new folder that holds the script as job.lua.
function sched.folder(script)
  local folder = support.tmpdir()
  support.write(folder .. "/job.lua", sched.PRELUDE .. script)
  return folder
end

local function command(launcher, words)
  local all = table.move(launcher, 1, #launcher, 1, {})
  table.move({ support.whistler, "job.lua", "--device", "cpu", "--no-record" }, 1, 5, #all + 1, all)
  return table.move(words, 1, #words, #all + 1, all)
end

function sched.run(folder, words)
  local all = command(words.launcher or {}, words)
  all.cwd, all.env = folder, words.env
  return support.exec(all)
end

-- Runs a script that must succeed, and returns what it printed.
function sched.output(script, words)
  local result = sched.run(sched.folder(script), words)
  assert(result.status == 0, result.stderr)
  return result.stdout
end

-- Starts the script and returns at once. `wait()` gives its status, and `signal(name)` sends it one.
function sched.start(folder, words)
  local all = command(words.launcher or {}, words)
  for i, word in ipairs(all) do
    all[i] = support.quote(word)
  end
  local line = "cd %s && echo $$ && exec %s >out.txt 2>err.txt </dev/null"
  local process = assert(io.popen(line:format(support.quote(folder), table.concat(all, " "))))
  local started = { pid = process:read "n" }
  function started.signal(name)
    os.execute(("kill -%s %d"):format(name, started.pid))
  end

  function started.wait()
    local _, how, code = process:close()
    return how == "signal" and 128 + code or code
  end

  return started
end

function sched.wait_until(condition)
  for _ = 1, 12000 do
    if condition() then
      return
    end
    sched.nap(0.005)
  end
  error "it did not happen within a minute"
end

function sched.logged(folder)
  local lines = {}
  for line in (support.exists(folder .. "/runs.log") and support.read(folder .. "/runs.log") or ""):gmatch "(.-)\n" do
    lines[#lines + 1] = tonumber(line) or line
  end
  return lines
end

function sched.is_alive(pid)
  local file <close> = io.open(("/proc/%d/stat"):format(pid))
  local text = file and file:read "a"
  return text ~= nil and not text:find "%) Z "
end

function sched.journals(folder)
  local names = {}
  for name in lfs.dir(folder) do
    names[#names + 1] = name:find "journal$" and folder .. "/" .. name or nil
  end
  return names
end

-- The words that start four ranks on this host. Call it inside a test, which skips without MPI.
function sched.mpirun()
  local version = support.exec { "sh", "-c", "mpirun --version" }
  if version.status ~= 0 or not support.exists(support.whistler:gsub("bin/whistler$", "lib/whistler/mpi.so")) then
    support.skip "needs mpirun, and whistler's MPI plugin"
  elseif not version.stdout:find "Open ?%-?MPI" and not version.stdout:find "OpenRTE" then
    return { "mpirun", "-n", 4 }
  end
  return { "mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "-n", 4 }
end

return sched
