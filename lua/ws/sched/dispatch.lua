-- Runs a job's tasks on workers: carries out the policy's decisions, and tells it what happens.
local Policy = require "ws.sched.policy"
local Sharing = require "ws.sched.sharing"
local check = require "ws.check"
local cluster = require "ws.sched.cluster"
local pack = require "ws.sched.pack"
local serialised = require "ws.sched.serialised"
local session = require "ws.c.session"
local system = require "ws.c.system"
local timeline = require "ws.sched.spans"
local unpack = require "ws.sched.unpack"

local CHUNK_BYTES = 32 << 20
local MOST_FALSE_STARTS = 3
local SHORTEST_WAIT_S, LONGEST_WAIT_S, WAIT_SHARE = 0.002, 0.1, 0.005
local WORK_A_REBALANCE = 10
local SHORT_OF_MEMORY = { "out of memory", "not enough memory", "raise %-%-memory", "memory, and %d+ MiB" }

local starts = 0

---@class ws.Dispatch
---@field job ws.Job
---@field plan ws.Plan
---@field policy ws.Policy
---@field sharing ws.Sharing
---@field by_pass table<integer, ws.Taker> those whose processes have this job
---@field has_job table<integer, boolean> by rank
---@field crowded integer tasks left for a pass with fewer workers
---@field unbalanced? boolean
local Dispatch = {}
Dispatch.__index = Dispatch

---@param taker ws.Taker
---@param message ws.Message
local function tell(taker, message)
  message.slot, message.pass = taker.slot, taker.pass
  cluster.send(taker.rank, message)
end

---@param taker ws.Taker
function Dispatch:start(taker)
  if not self.has_job[taker.rank] then
    self.has_job[taker.rank] = true
    cluster.send(taker.rank, { kind = "job", payload = self.plan.payload })
  end
  starts = starts + 1
  taker.pass, taker.ticket, taker.tickets, taker.ready_s, self.by_pass[starts] = starts, starts << 32, {}, nil, taker
  local place = { device = taker.device, threads = taker.threads, memory_bytes = taker.memory_bytes }
  place.yields = taker.yields
  tell(taker, { kind = "start", payload = pack(place) })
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

---@param taker ws.Taker
---@param tasks integer[]
function Dispatch:give(taker, tasks)
  if not taker.pass then
    self:start(taker)
  end
  local chunk, first, policy = { tasks = tasks, items = {} }, taker.ticket + 1, self.policy
  for i, index in ipairs(tasks) do
    chunk.items[i], taker.tickets[index], taker.ticket = self:item(index), taker.ticket + 1, taker.ticket + 1
  end
  local spread = taker.class_threads * #policy.takers // (#taker.classmates * policy:breadth())
  chunk.threads = math.max(taker.threads, math.min(taker.class_threads, spread))
  local payload = pack(chunk)
  local fit = CHUNK_BYTES * #tasks // serialised.bytes(payload)
  policy.most_in_a_chunk = math.max(1, math.min(Policy.MOST_IN_A_CHUNK, fit))
  tell(taker, { kind = "chunk", number = first, payload = payload })
end

---@param taker ws.Taker
---@param how string for the timeline
---@param forget_first boolean
function Dispatch:lose(taker, how, forget_first)
  local now_s, running = system.now(), taker.held[taker.held.first]
  if running then
    timeline.add(taker, self.job.serial, running, taker.since_s, now_s, how)
  end
  self.by_pass[taker.pass], taker.pass, self.unbalanced = nil, nil, true
  self.sharing:release(taker)
  self.policy:lose(taker, forget_first, now_s)
end

---@param a ws.Taker
---@param b ws.Taker
function Dispatch:met(a, b)
  local first, second = a.held[a.held.first], b.held[b.held.first]
  local learn = first ~= second and not next(self.plan.only) and self.job.regroup
  local affinity = learn and learn(first, second, #self.policy.takers)
  if affinity then
    self.policy:regroup(affinity)
  end
end

---@param taker ws.Taker
---@param message ws.Message
---@return boolean
function Dispatch:needs_more_room(taker, message)
  local text = self.plan.can_narrow and taker.has_neighbours and unpack(message.payload).failure.value or ""
  for _, pattern in ipairs(SHORT_OF_MEMORY) do
    if text:find(pattern) then
      return true
    end
  end
  return false
end

local HANDLERS = {} ---@type table<string, fun(run: ws.Dispatch, taker: ws.Taker, message: ws.Message)>

function HANDLERS.done(run, taker, message)
  local job, from_s = run.job, message.from_s - taker.clock_s
  local index = message.number --[[@as integer]]
  taker.tickets[index], taker.false_starts = nil, 0
  if taker.claimed then
    run.sharing:release(taker)
  end
  timeline.add(taker, job.serial, index, from_s, from_s + message.seconds, message.kind)
  run.policy:finish(taker, message.seconds, system.now())
  if message.kind == "failed" and run:needs_more_room(taker, message) then
    run.crowded = run.crowded + 1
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

function HANDLERS.ready(_, taker)
  taker.ready_s = system.now()
end

function HANDLERS.broken(run, taker, message)
  check.fail("%s: a worker on %s cannot take the tasks: %s", run.job.title, taker.node, unpack(message.payload))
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

function HANDLERS.claim(run, taker, message)
  run.sharing:claim(taker, unpack(message.payload), system.now())
  if taker.claimed and run.job.regroup then
    run.policy:unload(taker) -- a search queued behind this one would leave others waiting for both
  end
end

function HANDLERS.publish(run, taker, message)
  run.sharing:publish(taker, message.payload, system.now())
end

function HANDLERS.revoked(run, taker, message)
  local held, count = taker.held, 0
  while held[held.last - count] and taker.tickets[held[held.last - count]] > message.number do
    count = count + 1
  end
  run.policy:take_back(taker, count)
  run.unbalanced = true
end

function HANDLERS.died(run, taker, message)
  local job, how, index = run.job, unpack(message.payload), taker.held[taker.held.first]
  if not index or taker.tickets[index] > message.number or run.policy.rival[index] then
    taker.false_starts = taker.false_starts + 1
    if taker.false_starts > MOST_FALSE_STARTS then
      check.fail("%s: workers on %s die before they begin a task, with %s", job.title, taker.node, how)
    end
    return run:lose(taker, "crashed", false)
  end
  local crashes = (run.plan.crashes[index] or 0) + 1
  local gives_up = crashes > job.opt.retries
  run.plan.crashes[index] = crashes
  if gives_up then
    local cause = ("its worker crashed%s, with %s"):format(crashes > 1 and (" %d times"):format(crashes) or "", how)
    job:settle(index, { failure = { value = cause } })
  else
    session.warn(("a worker on %s crashed with %s; trying %s again"):format(taker.node, how, job:name(index)))
  end
  run:lose(taker, "crashed", gives_up)
end

---@param job ws.Job
---@param plan ws.Plan
---@param takers ws.Taker[]
---@return ws.Dispatch
local function new(job, plan, takers)
  local self = setmetatable({ job = job, plan = plan, by_pass = {}, has_job = {}, crowded = 0 }, Dispatch)
  local classes, on_rank = {}, {}
  for _, taker in ipairs(takers) do
    classes[taker.class], on_rank[taker.rank] = classes[taker.class] or {}, (on_rank[taker.rank] or 0) + 1
    table.insert(classes[taker.class], taker)
  end
  for _, taker in ipairs(takers) do
    taker.classmates, taker.has_neighbours, taker.false_starts = classes[taker.class], on_rank[taker.rank] > 1, 0
  end
  self.policy = Policy.new(takers, plan, {
    give = function(taker, tasks)
      self:give(taker, tasks)
    end,
    revoke = function(taker)
      tell(taker, { kind = "revoke", number = taker.ticket })
    end,
    cancel = function(taker)
      tell(taker, { kind = "dismiss" })
      self:lose(taker, "overtaken", true)
    end,
    evict = function(taker)
      tell(taker, { kind = "dismiss" })
      self:lose(taker, "overtaken", false)
    end,
  })
  self.sharing = Sharing.new(takers, tell, function(a, b)
    self:met(a, b)
  end)
  return self
end

---Takes in what the workers have said, and gives them more before the results are used, which may take long.
---@param seconds number
function Dispatch:listen(seconds)
  local heard_from = {}
  for _, message in ipairs(cluster.poll(seconds)) do
    local taker = self.by_pass[message.pass]
    if taker then
      HANDLERS[message.kind](self, taker, message)
      heard_from[taker] = true
    end
  end
  self:set_horizon()
  for taker in pairs(not self.unbalanced and heard_from or {}) do
    local _ = self.policy:feed(taker, system.now()) and self.policy:feed(taker, system.now())
  end
  if self.job.journal then
    self.job.journal:commit()
  end
  self.job:advance()
  self:set_horizon()
end

function Dispatch:set_horizon()
  local queue = self.policy.queue
  queue.horizon = self.job:horizon(self.plan.budget_bytes, #self.policy.takers) or queue.horizon and self.job.count
end

---@param show fun(busy: integer) progress
function Dispatch:run(show)
  local policy, began_s, next_rebalance_s = self.policy, system.now(), 0
  while true do
    local now_s = system.now()
    if policy.busy < #policy.takers and (self.unbalanced or policy.busy == 0 or now_s >= next_rebalance_s) then
      policy:rebalance(now_s)
      next_rebalance_s = now_s + WORK_A_REBALANCE * (system.now() - now_s)
    end
    self.unbalanced = false
    if policy.busy == 0 then
      return
    end
    local granting = self.sharing:grant(now_s, policy:breadth() == policy.busy)
    local idle_wait_s = math.max(SHORTEST_WAIT_S, math.min(LONGEST_WAIT_S, WAIT_SHARE * (now_s - began_s)))
    self:listen(granting and SHORTEST_WAIT_S or idle_wait_s)
    show(policy.busy)
  end
end

---Returns when no worker has or can be given anything more.
---@param job ws.Job
---@param plan ws.Plan
---@param takers ws.Place[]
---@param show fun(busy: integer)
---@return integer crowded how many tasks are left because they need a larger share of memory
return function(job, plan, takers, show)
  local self = new(job, plan, takers)
  self:run(show)
  for _, taker in pairs(self.by_pass) do
    tell(taker, { kind = "rest" })
  end
  for rank in pairs(self.has_job) do
    cluster.send(rank, { kind = "job" })
  end
  cluster.flush()
  return self.crowded
end
