-- Runs a job's tasks on workers: carries out the policy's decisions, and tells it what happens.
local Policy = require "ws.sched.policy"
local Sharing = require "ws.sched.sharing"
local check = require "ws.check"
local cluster = require "ws.sched.cluster"
local lists = require "ws.lists"
local pack = require "ws.sched.pack"
local serialised = require "ws.sched.serialised"
local session = require "ws.c.session"
local spans = require "ws.sched.spans"
local system = require "ws.c.system"
local unpack = require "ws.sched.unpack"

local CHUNK_BYTES = 32 << 20
local MOST_FALSE_STARTS = 3
local SHORTEST_WAIT_S, LONGEST_WAIT_S, WAIT_SHARE = 0.002, 0.1, 0.005
local REBALANCING_SHARE = 0.1 -- of the main process's time, at most
local SHORT_OF_MEMORY = { "out of memory", "not enough memory", "raise %-%-memory", "memory, and %d+ MiB" }

local running = Policy.running
local generations = 0

---@class ws.Dispatch
---@field job ws.Job
---@field plan ws.Plan
---@field policy ws.Policy
---@field sharing ws.Sharing
---@field by_generation table<integer, ws.Worker> those whose processes have this job
---@field has_job table<integer, boolean> by rank
---@field short_of_memory integer tasks left for another attempt, with fewer workers
local Dispatch = {}
Dispatch.__index = Dispatch

---@param worker ws.Worker
---@param message ws.Message
local function tell(worker, message)
  message.slot, message.generation = worker.slot, worker.generation
  cluster.send(worker.rank, message)
end

---@param worker ws.Worker
function Dispatch:start(worker)
  if not self.has_job[worker.rank] then
    self.has_job[worker.rank] = true
    cluster.send(worker.rank, { kind = "job", payload = self.plan.payload })
  end
  generations = generations + 1
  worker.generation, worker.ready_s, self.by_generation[generations] = generations, nil, worker
  local place = { device = worker.device, threads = worker.threads, memory_bytes = worker.memory_bytes }
  place.low_priority = worker.low_priority
  tell(worker, { kind = "start", payload = pack(place) })
end

---Each item is packed alone, so that one that cannot arrive fails only its own task.
---@param index integer
---@return any
function Dispatch:item(index)
  local item = self.job.list[index]
  if type(item) == "number" or type(item) == "string" or type(item) == "boolean" then
    return item
  end
  local ok, payload = pcall(pack, item)
  return ok and payload or check.fail("%s: the item of %s: %s", self.job.title, self.job:name(index), payload)
end

---@param worker ws.Worker
---@param tasks integer[]
---@param allowed_s number
function Dispatch:give(worker, tasks, allowed_s)
  if not worker.generation then
    self:start(worker)
  end
  local chunk, policy = { tasks = tasks, items = {} }, self.policy
  for i, index in ipairs(tasks) do
    chunk.items[i] = self:item(index)
  end
  -- The last tasks get the threads of workers that will stay idle.
  local at_once = (policy.busy + policy.queue:count_free()) * #worker.peers / #policy.workers
  chunk.threads = math.max(worker.threads, math.min(worker.class_threads, math.floor(worker.class_threads / at_once)))
  local payload = pack(chunk)
  local fit = CHUNK_BYTES * #tasks // serialised.bytes(payload)
  policy.most_in_a_chunk = math.max(1, math.min(Policy.MOST_IN_A_CHUNK, fit))
  tell(worker, { kind = "chunk", seconds = allowed_s, payload = payload })
end

---@param worker ws.Worker
---@param how string for the timeline
---@param give_up boolean its running task is not to be run again
function Dispatch:lose(worker, how, give_up)
  local now_s, index = system.now(), running(worker)
  if index then
    spans.add(worker, self.job.serial, index, worker.since_s, now_s, how)
  end
  self.by_generation[worker.generation], worker.generation = nil, nil
  self.sharing:release(worker)
  self.policy:lose(worker, give_up, now_s)
end

---@param worker ws.Worker
---@param message ws.Message
---@return boolean
function Dispatch:needs_more_memory(worker, message)
  local text = self.plan.demand.most ~= 1 and worker.shares_node and unpack(message.payload).failure.value or ""
  return lists.find(SHORT_OF_MEMORY, function(pattern) return text:find(pattern) end) ~= nil
end

local HANDLERS = {} ---@type table<string, fun(run: ws.Dispatch, worker: ws.Worker, message: ws.Message)>

function HANDLERS.done(run, worker, message)
  local job, from_s = run.job, message.from_s - worker.clock_s
  local index = message.number --[[@as integer]]
  worker.false_starts = 0
  if worker.claimed then
    run.sharing:release(worker)
  end
  spans.add(worker, job.serial, index, from_s, from_s + message.seconds, message.kind)
  run.policy:finish(worker, message.seconds, system.now())
  if message.kind == "failed" and run:needs_more_memory(worker, message) then
    run.short_of_memory = run.short_of_memory + 1
    job.replay({ hook_data = unpack(message.payload).hook_data }, index)
    return
  elseif message.kind == "done" and job.journal then
    job.journal:put(index, message.payload, message.seconds)
  end
  job:settle(index, { payload = message.payload })
  message.payload = nil -- or a large one would outlast its delivery
end

HANDLERS.failed = HANDLERS.done

function HANDLERS.read(run, _, message)
  if run.job.journal then
    run.job.journal:put_inputs(message.number, message.payload)
  end
end

function HANDLERS.ready(_, worker)
  worker.ready_s = system.now()
end

function HANDLERS.broken(run, worker, message)
  check.fail("%s: a worker on %s cannot take the tasks: %s", run.job.title, worker.node, unpack(message.payload))
end

function HANDLERS.changed(run)
  if not run.plan.warned then
    run.plan.warned = true
    session.warn(run.job.title .. ": the function returns nothing, and what it changes outside itself is lost, "
      .. "because workers have copies: return the result")
  end
end

function HANDLERS.note(_, _, message)
  session.note(unpack(message.payload))
end

---Two tasks that need one search tell a sweep which of its points belong together.
function HANDLERS.claim(run, worker, message)
  local owner = run.sharing:claim(worker, unpack(message.payload), system.now())
  local regroup = not next(run.plan.only) and run.job.regroup
  local theirs, own = owner and not owner.rival and running(owner), running(worker)
  local affinity = regroup and theirs and own and regroup(theirs, own, #run.policy.workers)
  if affinity and not run.policy.queue.horizon then
    run.policy.queue:sort(affinity)
  end
end

function HANDLERS.publish(run, worker, message)
  run.sharing:publish(worker, message.payload)
end

function HANDLERS.overran(run, worker)
  run.policy:take_back(worker)
end

function HANDLERS.died(run, worker, message)
  local job, how, index = run.job, unpack(message.payload), running(worker)
  if not (index and worker.ready_s) or worker.rival then
    worker.false_starts = worker.false_starts + 1
    if worker.false_starts > MOST_FALSE_STARTS then
      check.fail("%s: workers on %s die before they begin a task, with %s", job.title, worker.node, how)
    end
    return run:lose(worker, "crashed", false)
  end
  local crashes = (run.plan.crashes[index] or 0) + 1
  local gives_up = crashes > job.opt.retries
  run.plan.crashes[index] = crashes
  if gives_up then
    local cause = ("its worker crashed%s, with %s"):format(crashes > 1 and (" %d times"):format(crashes) or "", how)
    job:settle(index, { failure = { value = cause } })
  else
    session.warn(("a worker on %s crashed with %s; trying %s again"):format(worker.node, how, job:name(index)))
  end
  run:lose(worker, "crashed", gives_up)
end

---@param job ws.Job
---@param plan ws.Plan
---@param workers ws.Worker[]
---@return ws.Dispatch
local function new(job, plan, workers)
  local self = setmetatable({ job = job, plan = plan, by_generation = {}, has_job = {}, short_of_memory = 0 }, Dispatch)
  local _, classes = lists.group(workers, "class")
  local _, on_rank = lists.group(workers, "rank")
  for _, worker in ipairs(workers) do
    worker.peers, worker.shares_node, worker.false_starts = classes[worker.class], #on_rank[worker.rank] > 1, 0
  end
  self.policy = Policy.new(workers, plan, {
    give = function(...)
      self:give(...)
    end,
    stop = function(worker)
      tell(worker, { kind = "dismiss" })
      self:lose(worker, "overtaken", true)
    end,
  })
  self.sharing = Sharing.new(tell)
  return self
end

function Dispatch:set_horizon()
  local queue = self.policy.queue
  local last = self.job:horizon(self.plan.budget_bytes, #self.policy.workers)
  if last or queue.horizon then
    queue:set_horizon(last or self.job.count)
  end
end

---Takes in what the workers have said, and gives them more before the results are used, which may take long.
---@param seconds number
function Dispatch:listen(seconds)
  local heard_from = {}
  for _, message in ipairs(cluster.poll(seconds)) do
    local worker = self.by_generation[message.generation]
    if worker then
      HANDLERS[message.kind](self, worker, message)
      heard_from[worker] = true
    end
  end
  self:set_horizon()
  for worker in pairs(heard_from) do
    self.policy:feed(worker, system.now())
  end
  if self.job.journal then
    self.job.journal:commit()
  end
  self.job:advance()
  self:set_horizon()
end

---@param show fun(busy: integer) progress
function Dispatch:run(show)
  local policy, began_s, next_rebalance_s = self.policy, system.now(), 0
  while true do
    local now_s = system.now()
    if policy.busy < #policy.workers and (policy.busy == 0 or now_s >= next_rebalance_s) then
      policy:rebalance(now_s)
      next_rebalance_s = now_s + (system.now() - now_s) / REBALANCING_SHARE
    end
    if policy.busy == 0 then
      return
    end
    local undecided = self.sharing:grant(now_s)
    local idle_wait_s = math.max(SHORTEST_WAIT_S, math.min(LONGEST_WAIT_S, WAIT_SHARE * (now_s - began_s)))
    self:listen(undecided and SHORTEST_WAIT_S or idle_wait_s)
    show(policy.busy)
  end
end

---Returns when no worker has or can be given anything more.
---@param job ws.Job
---@param plan ws.Plan
---@param workers ws.Place[]
---@param show fun(busy: integer)
---@return integer left how many tasks are left because they need a larger share of memory
return function(job, plan, workers, show)
  local self = new(job, plan, workers)
  self:run(show)
  for _, worker in pairs(self.by_generation) do
    tell(worker, { kind = "end_job" })
  end
  for rank in pairs(self.has_job) do
    cluster.send(rank, { kind = "job" })
  end
  cluster.flush()
  return self.short_of_memory
end
