-- Runs one list of tasks from start to end, here or on workers.
local Job = require "ws.sched.job"
local c = require "ws.c.workers"
local check = require "ws.check"
local cluster = require "ws.sched.cluster"
local format = require "ws.format"
local host = require "ws.sched.host"
local journals = require "ws.sched.journal"
local layout = require "ws.sched.layout"
local lists = require "ws.lists"
local pack = require "ws.sched.pack"
local plans = require "ws.sched.plan"
local progress = require "ws.sched.progress"
local task_hooks = require "ws.task_hooks"
local scope = require "ws.sched.scope"
local session = require "ws.c.session"
local settings = require "ws.settings"
local spans = require "ws.sched.spans"
local system = require "ws.c.system"
local task = require "ws.sched.task"

local run = {}

local MOST_NAMED = 10
local WAITING_SHARE, MOST_WAITING_BYTES = 4, 1 << 30 -- results that wait their turn take a quarter of the memory

local serial = 0
local reported = {} ---@type ws.TaskFailure[]
local unfinished = false

---@param demand ws.Demand
---@return ws.Place[] places
---@return ws.Node[] nodes
function run.places(demand)
  local chosen = settings.change()
  local nodes = cluster.describe(chosen.device)
  local places = layout.choose(nodes, chosen, demand)
  if #places == 0 then
    session.open_device()
    check.fail("no node has the device %s", chosen.device)
  end
  for _, place in ipairs(places) do
    place.clock_s = nodes[place.rank + 1].clock_s
  end
  return places, nodes
end

---@param job ws.Job
---@param plan ws.Plan
---@param places ws.Place[]
local function fail_without_gpu(job, plan, places)
  for _, index in ipairs(places[1].kind == "cpu" and plan.tasks or {}) do
    if plan.only[index] == "gpu" then
      job:settle(index, { failure = { value = "it needs a GPU, and this run has none" } })
    end
  end
  plans.update(plan, job)
end

---@param job ws.Job
---@param plan ws.Plan
---@param place table where the timeline puts them
local function run_here(job, plan, place)
  local show, journal = progress(job), job.journal
  for _, index in ipairs(plan.tasks) do
    job:advance()
    local from_s = system.now()
    local outcome, inputs = task.run(job, job.list[index], index)
    local to_s = system.now()
    spans.add(place, job.serial, index, from_s, to_s, outcome.failure and "failed" or "done")
    local packed, payload = pcall(pack, journal and not outcome.failure and outcome)
    if journal and packed and not outcome.failure then
      if inputs then
        journal:put_inputs(index, pack(inputs))
      end
      journal:put(index, payload, to_s - from_s)
      journal:commit()
    end
    job:settle(index, outcome --[[@as ws.Held]])
    show(1)
  end
end

local announced = false

---Workers are told their devices, so none of them says what `auto` chose.
---@param places ws.Place[]
local function announce_devices(places)
  if announced or settings.change().device ~= "auto" then
    return
  end
  local devices = lists.places(lists.map(places, "device"))
  announced = true
  session.note(("%s on %s"):format(format.count(#places, "worker"), table.concat(lists.sorted_names(devices), ", ")))
end

---A GPU in exclusive-process mode has one context, so this process gives up its own to the worker. Where it cannot,
---the map goes without that GPU.
---@param places ws.Place[]
---@return ws.Place[] usable
---@return boolean borrowed some worker here has such a GPU
local function hand_over_gpus(places)
  local usable, borrowed = {}, false
  for _, place in ipairs(places) do
    local is_needed = place.exclusive and place.rank == 0
    if is_needed then
      collectgarbage()
    end
    if is_needed and not session.drop_context(place.device) then
      session.warn(place.device .. " allows one process, and the script has arrays or kernels on it: no worker uses it")
    else
      usable[#usable + 1], borrowed = place, borrowed or is_needed or false
    end
  end
  if places[1].kind ~= (usable[1] or {}).kind then
    check.fail "no GPU is left for the workers; move the arrays to the cpu, or give --workers 1 --cpu-workers 0"
  end
  return usable, borrowed
end

---Tasks that lack memory are run again by half as many workers, down to one a node.
---@param job ws.Job
---@param plan ws.Plan
---@param places ws.Place[]
local function run_on_workers(job, plan, places)
  local show, memory = progress(job), settings.change().memory
  plan.payload = plans.payload(job)
  plan.budget_bytes = math.min(MOST_WAITING_BYTES, (memory > 0 and memory or c.node().memory_bytes) // WAITING_SHARE)
  io.stdout:flush()
  announce_devices(places)
  while true do
    local usable, borrowed = hand_over_gpus(places)
    local left = require "ws.sched.dispatch" (job, plan, usable, show)
    if borrowed then
      host.stop() -- so that the script can have the GPU again
    end
    plans.update(plan, job)
    if #plan.tasks == 0 then
      return
    end
    assert(left > 0, "no worker takes the tasks that are left")
    local on_a_node = math.max(table.unpack(lists.map(lists.group(places, "rank"), rawlen)))
    plan.demand.most = math.max(1, math.min(plan.demand.most or math.huge, on_a_node) // 2)
    session.note(("going on with fewer workers, for %s short of memory"):format(format.count(left, "task")))
    places = run.places(plan.demand)
  end
end

---Whether the whole job is for one worker, which the main process can be.
---@param places ws.Place[]
---@param nodes ws.Node[]
---@return boolean
local function fits_here(places, nodes)
  local chosen = settings.change()
  local same_device = places[1].rank == 0 and places[1].device == (nodes[1].gpus[1] or { device = "cpu" }).device
  return #places == 1 and same_device and (chosen.workers <= 1 or places[1].exclusive == true)
end

---@param job ws.Job
---@param held table the scope
local function run_job(job, held)
  local plan = plans.new(job)
  if held.workers then -- the last map was cut short
    cluster.send_to_all { kind = "dismiss" }
  end
  held.workers = nil
  job.journal = journals.for_map(job)
  job:advance()
  local places, nodes = run.places(plan.demand)
  local here = fits_here(places, nodes)
  plans.update(plan, job)
  fail_without_gpu(job, plan, places)
  job:advance()
  if here then
    run_here(job, plan, { rank = 0, node = places[1].node, slot = "main", device = places[1].device })
  elseif #plan.tasks > 0 then
    held.workers = true
    run_on_workers(job, plan, #plan.tasks == job.count and places or (run.places(plan.demand)))
    held.workers = nil
  end
  job:advance()
  if job.journal then
    job.journal:commit(true)
  end
  c.status ""
end

---A map within a task has that task's worker alone, and its failure is the task's.
---@param job ws.Job
local function run_nested(job)
  job.opt.on_failure = job.opt.on_failure == "return" and "return" or "raise"
  for index = 1, job.count do
    local ok, value = require("ws.c.guard").call(job.f, job.list[index], index)
    job:settle(index, ok and { value = value } or { failure = value })
    job:advance()
  end
end

---@param failures ws.TaskFailure[]
---@return string
local function list_failures(failures)
  local lines = { format.count(#failures, "task") .. " failed:" }
  for i = 1, math.min(#failures, MOST_NAMED) do
    lines[i + 1] = ("%s: %s"):format(failures[i].name, failures[i].error:match "[^\n]*")
  end
  lines[#lines + 1] = #failures > MOST_NAMED and ("and %d more"):format(#failures - MOST_NAMED) or nil
  return table.concat(lines, #failures == 1 and " " or "\n  ")
end

---@param job ws.Job
local function run_outermost(job)
  local at_prompt = not scope.script
  if at_prompt then
    journals.close(true)
  end
  if at_prompt or job.serial == 1 then
    spans.restart(system.now())
  end
  local held <close> = scope.enter()
  run_job(job, held)
  task_hooks.call "finish"
  unfinished = unfinished or #job.failures > 0 and job.opt.on_failure ~= "return"
  if at_prompt then
    journals.close(true)
  elseif job.opt.on_failure == "report" then
    lists.append(reported, job.failures)
  end
end

---@param work ws.Work
---@return ws.TaskFailure[]
function run.tasks(work)
  local nested = scope.is_open()
  serial = serial + (nested and 0 or 1)
  local job = Job.new(work, serial)
  if nested then
    run_nested(job)
  elseif job.count > 0 then
    run_outermost(job)
  end
  if job.failures[1] and job.opt.on_failure == "raise" then
    check.fail("%s: %s", job.title, list_failures(job.failures))
  end
  return job.failures
end

---At the end of a script.
---@param status integer
---@return integer
function run.finish(status)
  c.status ""
  if reported[1] then
    io.stdout:flush()
    io.stderr:write("whistler: ", require("ws.wording").reword(list_failures(reported)), "\n")
  end
  journals.close(status == 0 and not unfinished)
  status, reported, unfinished = reported[1] and status == 0 and 1 or status, {}, false
  return status
end

return run
