-- GPU and CPU workers at once: each kind must finish tasks, and the result be one worker's.
local sched = require "support.sched"
local search = require "support.search"
local support = require "support"

local EXAMPLES = require("lfs").currentdir() .. "/examples/"
local MIXED = "--device auto --workers 1 --cpu-workers 1 "

-- A GPU would finish these jobs before the policy let a CPU help. So the GPU's tasks wait until the CPU has started its
-- second, which shows that its first was handed in. The policy itself is untouched: it lets the CPU in after 3 s.
local SCRIPT = [[
local share, maps, stand_in = ws[$FUNCTION], 0, $STAND_IN
ws[$FUNCTION] = function(list, f, ...)
  maps = maps + 1
  local first, second = "first" .. maps, "second" .. maps
  local result = share(list, function(item)
    local device, until_s = ws.settings().device, ws.now_s() + 60
    if device == "cpu" then touch(os.rename(first, first) and second or first) end
    while device ~= "cpu" and not os.rename(second, second) and ws.now_s() < until_s do nap(0.005) end
    if stand_in then ws.settings { device = "cpu" } end
    assert(stand_in or ws.device():sub(1, 3) == device:sub(1, 3))
    local value = f(item)
    if stand_in then ws.settings { device = device } end
    return value
  end, ...)
  local done, spans = { cpu = 0, gpu = 0 }, ws.timeline()
  for _, row in ipairs(spans:filter { map = spans[#spans].map }) do
    done[row.device:sub(1, 3)] = done[row.device:sub(1, 3)] + (row.outcome == "done" and row.tasks or 0)
  end
  print(#list, done.gpu, done.cpu)
  return result
end
arg[0] = $MAIN
dofile(arg[0])
]]

local function run(script, flags)
  local folder, words = sched.folder(script), {}
  for word in flags:gmatch "%S+" do
    words[#words + 1] = word
  end
  local result = sched.run(folder, words)
  assert(result.status == 0, result.stderr)
  return folder, result.stdout
end

-- Twelve searches, of which every fourth must go to a CPU and the others to a GPU.
local SEARCHES = [[
local obs, stand_in = ws.open(arg[1]), arg[2] == "true"
local plan, mixed = ws.dm_plan(obs, { max_dm = 500 }), ws.settings().cpu_workers > 0
local found = ws.map(upto(12), function(i)
  local place = ws.settings().device
  if mixed and place ~= "cpu" then -- so that no worker takes them all
    touch("gpu" .. pid())
    local until_s = ws.now_s() + 60
    while tonumber(io.popen("ls gpu* | wc -l"):read "a") < 2 and ws.now_s() < until_s do nap(0.02) end
  end
  if stand_in then ws.settings { device = "cpu" } end
  local own = obs:clean { threshold = 3 + i / 4 }:dedisperse(plan):pulses { min_snr = 8 }
  if stand_in then ws.settings { device = place } end
  assert(stand_in or own.device:sub(1, 3) == ws.device():sub(1, 3))
  own:save(i .. ".csv")
  return (stand_in and place or own.device):sub(1, 3) .. " " .. pid()
end, { device = mixed and function(i) return i % 4 == 0 and "cpu" or "gpu" end or nil })
print(table.concat(found, "\n"))
]]

local function need_both(stand_in)
  if stand_in then
    support.slow()
  elseif #support.devices() == 1 then
    support.skip "no GPU"
  end
end

-- The folders of a run on one CPU worker and of a mixed one, in which `name` was called `calls` times.
local function both_ways(example, name, calls, flags, stand_in)
  need_both(stand_in)
  local words = { FUNCTION = ("%q"):format(name), MAIN = ("%q"):format(EXAMPLES .. example .. "/main.lua") }
  words.STAND_IN = tostring(stand_in)
  local alone = run(("arg[0] = %s dofile(arg[0])"):format(words.MAIN), "--workers 1 " .. flags)
  local mixed, counts = run((stand_in and sched.FAKE_GPUS or "") .. SCRIPT:gsub("$([%u_]+)", words), MIXED .. flags)
  for tasks, on_gpu, on_cpu in counts:gmatch "(%d+)\t(%d+)\t(%d+)\n" do
    assert.is_true(tonumber(on_gpu) > 0 and tonumber(on_cpu) > 0, "tasks, on the GPU, on the CPU:\n" .. counts)
    assert.equal(tonumber(tasks), on_gpu + on_cpu)
    calls = calls - 1
  end
  assert.equal(0, calls)
  return alone, mixed
end

for title, stand_in in pairs { ["a GPU"] = false, ["a stand-in for a GPU"] = true } do
  describe(title .. " and a CPU both take tasks, and agree with one worker,", function()
    it("in a map of searches, with three workers on the GPU", function()
      need_both(stand_in)
      local path, bursts = search.simulate "--nsamples 16384 --burst 1 300 2 30 --burst 2.5 100 4 15"
      local script = ("arg = { %q, %q } "):format(path, tostring(stand_in)) .. SEARCHES
      local on_cpu = run(script, "--workers 1")
      local on_gpu = stand_in and on_cpu or run(script, "--device gpu:0 --workers 1")
      script = (stand_in and sched.FAKE_GPUS or "") .. script
      local mixed, said = run(script, "--device auto --workers 3 --cpu-workers 2")
      local i, gpu_workers = 0, {}
      for kind, pid in said:gmatch "(%a+) (%d+)\n" do
        i, gpu_workers[pid] = i + 1, kind == "gpu" or nil
        local name = ("/%d.csv"):format(i)
        assert.equal(i % 4 == 0 and "cpu" or "gpu", kind)
        assert.equal(support.read((kind == "cpu" and on_cpu or on_gpu) .. name), support.read(mixed .. name))
        search.finds(ws.load(mixed .. name), bursts)
      end
      assert.equal(12, i)
      assert.is_not_nil(next(gpu_workers, (next(gpu_workers))), "one GPU worker did them all")
    end)

    it("in the spectra", function()
      local flags = "--elements H,O=5e-4 --temperatures 48 --bins 100 --times 3 --start-kt-ev 500 --tau-s-cm3 1e11"
      local alone, mixed = both_ways("spectra", "map", 2, flags, stand_in)
      local function agree(file, column, floor)
        local a, b = ws.array(ws.load(alone .. file)[column]), ws.array(ws.load(mixed .. file)[column])
        assert.is_true(a:max() > 0)
        assert.near(0, ((a - b):abs() / (a + floor)):max(), 1e-9)
      end
      agree("/spectra.fits", "emissivity", 1e-300)
      agree("/spectra_ions.fits", "fraction", 1e-3)
    end)

    it("in the migration", function()
      local flags = "--midpoints 61 --fold 4 --length-s 1.4 --task-traces 16"
      local alone, mixed = both_ways("kirchhoff", "reduce", 1, flags, stand_in)
      local a, b = ws.open_segy(alone .. "/migrated.sgy"):read(), ws.open_segy(mixed .. "/migrated.sgy"):read()
      assert.is_true(a.samples:max() > 1)
      assert.equal(0, (a.samples - b.samples):abs():max())
    end)
  end)
end
