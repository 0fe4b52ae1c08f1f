-- Which worker runs which task. The policy knows no processes and reads no clock, so a simulation can drive it too.
--
-- An idle worker gets a chunk of tasks: a fraction of its share of the remaining work, by measured rates (weighted
-- factoring: Hummel, Schmidt, Uma & Wein 1996). It hands back the rest of a chunk that overruns. Near the end, a slow
-- worker is refused what the others would finish sooner, and with `reissue` an idle one races a straggler.
local Queue = require "ws.sched.queue"
local lists = require "ws.lists"

local SHARE_A_CHUNK, LONGEST_CHUNK_S, OVERRUN = 0.25, 2, 2
local RATE_MEMORY_S, RATE_MEMORY_TASKS = 1, 5
local LEAST_TO_RACE_S = 1
-- CPU workers beside GPUs are "spare". They compete with the threads that feed the GPUs, and on an H100 have cost
-- more than they added. So they join only a long run, and leave if a trial lowers the total rate.
local LONG_RUN_S, TRIAL_S, NO_WORSE = 3, 1, 0.97
local UNTRIED_SLOWNESS = 20 -- how much slower than a GPU's worker a spare one is feared to be

---@class ws.Worker: ws.Place
---@field spare boolean
---@field tasks integer[] its chunk, with the running task last
---@field backlog number their cost
---@field since_s number when the running task began
---@field samples integer tasks that it has finished
---@field rate? number cost a second: `work` over `seconds`, both decaying sums
---@field work number
---@field seconds number
---@field cold_s? number what the first task of its present affinity took
---@field warm_s? number and the latest after that
---@field rival? ws.Worker runs the same task
---@field [string] any

---@class ws.PolicyActions
---@field give fun(worker: ws.Worker, tasks: integer[], allowed_s: number)
---@field stop fun(worker: ws.Worker) its rival has won; to be answered by `lose`

---@class ws.Policy
---@field workers ws.Worker[]
---@field queue ws.Queue
---@field actions ws.PolicyActions
---@field reissue boolean
---@field kind_rate table<string, number> the latest measured, which stands for workers that have none
---@field rates number the sum of those measured
---@field measured integer
---@field scatter number the usual error of a predicted time, as a fraction of it
---@field busy integer
---@field spares {state: "waiting"|"tried"|"kept"|"dropped", since_s: number?, rate_before: number?}
---@field most_in_a_chunk integer
local Policy = { MOST_IN_A_CHUNK = 4096 }
Policy.__index = Policy

---@param workers table[] with `kind` and `class`, GPUs first
---@param plan ws.Plan
---@param actions ws.PolicyActions
---@return ws.Policy
function Policy.new(workers, plan, actions)
  local self = { workers = workers, queue = Queue.new(plan), actions = actions, reissue = plan.reissue }
  self.kind_rate, self.rates, self.measured, self.scatter, self.busy = {}, 0, 0, 0, 0
  self.spares, self.most_in_a_chunk = { state = "waiting" }, Policy.MOST_IN_A_CHUNK
  for _, worker in ipairs(workers) do
    worker.tasks, worker.backlog, worker.since_s, worker.samples, worker.work, worker.seconds = {}, 0, 0, 0, 0, 0
    worker.spare = worker.kind == "cpu" and workers[1].kind == "gpu"
  end
  return setmetatable(self, Policy)
end

---@param worker ws.Worker
---@return integer? task
function Policy.running(worker)
  return worker.tasks[#worker.tasks]
end

local running = Policy.running

---The first sample includes warming up, so the second replaces it.
---@param worker ws.Worker
---@param cost number
---@param seconds number
function Policy:measure(worker, cost, seconds)
  if worker.samples >= 2 then
    self.scatter = 0.95 * self.scatter + 0.05 * math.min(1, math.abs(seconds * worker.rate / cost - 1))
  end
  local kept = worker.samples < 2 and 0 or 1 - math.min(seconds / RATE_MEMORY_S, 1 / RATE_MEMORY_TASKS)
  worker.work, worker.seconds = kept * worker.work + cost, kept * worker.seconds + math.max(seconds, 1e-6)
  local rate = worker.work / worker.seconds
  self.rates, self.measured = self.rates + rate - (worker.rate or 0), self.measured + (worker.rate and 0 or 1)
  worker.rate, worker.samples, self.kind_rate[worker.kind] = rate, worker.samples + 1, rate
end

---Costs may be wrong or not given, so a worker's rate is marked down fast while its task overruns.
---@param worker ws.Worker
---@param now_s number
---@return number? rate nil if no worker of its kind has been measured
---@return number busy_s until it has finished its chunk
function Policy:forecast(worker, now_s)
  local rate, task = worker.rate or self.kind_rate[worker.kind], running(worker)
  if not (rate and task) then
    return rate, task and math.huge or 0
  end
  local elapsed_s = now_s - worker.since_s
  rate = rate / math.max(1, elapsed_s * rate / self.queue.cost[task]) ^ 2
  return rate, math.max(0, worker.backlog / rate - elapsed_s)
end

---Lets spare workers in once the GPUs' own rate is known, or has been waited for long enough.
---@param now_s number
function Policy:consider_spares(now_s)
  local rate, known = 0, true
  for _, worker in ipairs(self.workers) do
    rate, known = rate + (not worker.spare and worker.rate or 0), known and (worker.spare or worker.samples >= 2)
  end
  self.spares.since_s = self.spares.since_s or now_s
  if known and self.queue:open_work() > LONG_RUN_S * rate then
    self.spares = { state = "tried", since_s = now_s, rate_before = rate }
  elseif not known and now_s > self.spares.since_s + LONG_RUN_S then
    self.spares.state = "kept"
  end
end

---@param worker ws.Worker
---@return boolean
function Policy:may_work(worker)
  return not worker.spare or self.spares.state == "tried" or self.spares.state == "kept"
end

---Whether an idle worker should take a task: not if the others could finish everything before it would.
---@param worker ws.Worker
---@param cost number
---@param now_s number
---@return boolean
function Policy:admits(worker, cost, now_s)
  local left = math.max(cost, self.queue:open_work())
  local rate = worker.rate or worker.spare and self.kind_rate.cpu
  if not self:may_work(worker) then
    return false
  elseif not rate then
    return self.reissue or not worker.spare or left >= UNTRIED_SLOWNESS * cost * #self.workers
  end
  -- A tie is no reason to refuse, but a slow worker needs a margin where costs have proved a poor guide.
  local margin = self.busy > 0 and math.min(1 + 2 * self.scatter, self.rates / self.measured / rate) or 1
  local deadline_s = 0.95 * math.max(1, margin) * cost / rate
  for _, other in ipairs(left <= deadline_s * self.rates + cost * #self.workers and self.workers or {}) do
    local other_rate, busy_s = self:forecast(other, now_s)
    if other_rate and busy_s < deadline_s and self:may_work(other) then
      left = left - (deadline_s - busy_s) * other_rate // cost * cost
    end
  end
  return left > 1e-6 * cost
end

---@param worker ws.Worker
---@param tasks integer[]
---@param now_s number
function Policy:give(worker, tasks, now_s)
  worker.since_s, worker.backlog, self.busy = now_s, 0, self.busy + 1
  for i, task in ipairs(tasks) do
    worker.tasks[#tasks + 1 - i], worker.backlog = task, worker.backlog + self.queue.cost[task]
  end
  self.actions.give(worker, tasks, OVERRUN * worker.backlog / (worker.rate or 0.0))
end

---Gives an idle worker a chunk, if it should have one. Chunks grow only as it proves its rate.
---@param worker ws.Worker
---@param now_s number
---@return boolean given
function Policy:feed(worker, now_s)
  local queue = self.queue
  local list = not running(worker) and queue:list_for(worker)
  if not list or list == queue.free.any and not self:admits(worker, queue.cost[list[#list]], now_s) then
    return false
  elseif list ~= queue.reserved[worker] then
    worker.cold_s, worker.warm_s = nil, nil
  end
  local left_s = worker.rate and queue:open_work() / (self.rates * #self.workers / self.measured) or 0
  local room = (worker.rate or 0) * math.min(LONGEST_CHUNK_S, SHARE_A_CHUNK * left_s)
  self:give(worker, queue:take(worker, list, math.min(self.most_in_a_chunk, 2 * worker.samples), room), now_s)
  return true
end

---@param worker ws.Worker
---@return integer task
function Policy:pop(worker)
  local task = table.remove(worker.tasks)
  worker.backlog, self.busy = worker.backlog - self.queue.cost[task], self.busy - (running(worker) and 0 or 1)
  return task
end

---The worker's running task has ended. Call `feed` afterwards.
---@param worker ws.Worker
---@param seconds number
---@param now_s number
function Policy:finish(worker, seconds, now_s)
  self:measure(worker, self.queue.cost[self:pop(worker)], seconds)
  worker.since_s, worker.warm_s, worker.cold_s = now_s, worker.cold_s and seconds, worker.cold_s or seconds
  if worker.rival then
    self.actions.stop(worker.rival)
  end
  local spares = self.spares
  if worker.spare and spares.state == "tried" and now_s > spares.since_s + TRIAL_S then
    spares.state = self.rates < NO_WORSE * spares.rate_before and "dropped" or "kept"
  end
end

---The worker will not start the rest of its chunk. Call `feed` afterwards.
---@param worker ws.Worker
function Policy:take_back(worker)
  if worker.rival then -- which now has that task to itself
    self:pop(worker)
    worker.rival.rival, worker.rival = nil, nil
  end
  while running(worker) do
    self.queue:put_back(self:pop(worker), self.queue.reserved[worker])
  end
end

---The worker's process has gone, and a new one will take its place.
---@param worker ws.Worker
---@param give_up boolean its running task is not to be run again
---@param now_s number
function Policy:lose(worker, give_up, now_s)
  if worker.rival then -- it was slow, and twice the time so far is the only estimate of how slow
    self:measure(worker, self.queue.cost[running(worker)], 2 * (now_s - worker.since_s))
  elseif give_up then
    self:pop(worker)
  end
  self:take_back(worker)
  self.queue:release(worker, 1)
end

---Frees reserved tasks where their owner is spare, or would need longer for them than another to start afresh.
---@param idle ws.Worker
---@return boolean freed
function Policy:share_out(idle)
  for _, owner in ipairs(self.queue.affinity and self.workers or {}) do
    local list, rescue = self.queue.reserved[owner] or {}, owner.spare and not idle.spare
    local pays = owner.spare == idle.spare and owner.warm_s and #list * owner.warm_s > 2 * owner.cold_s
    if list[1] and (rescue or pays) and (self.queue.only[list[1]] or idle.kind) == idle.kind then
      self.queue:release(owner, rescue and 1 or 0.5)
      return true
    end
  end
  return false
end

---Starts a copy of the task that is furthest from its end, if a GPU can take it from a spare worker, or a worker of
---above the mean rate can finish a long one in half the time.
---@param idle ws.Worker
---@param now_s number
---@return boolean started
function Policy:race(idle, now_s)
  local is_fast = idle.rate and idle.rate > 0.9 * self.rates / self.measured
  local latest, latest_s = nil, 0
  for _, slow in ipairs(self.workers) do
    local task = not slow.rival and slow.class ~= idle.class and running(slow)
    if task and (self.queue.only[task] or idle.kind) == idle.kind then
      local cost, rate, busy_s = self.queue.cost[task], self:forecast(slow, now_s)
      local outruns = is_fast and rate and cost / rate > LEAST_TO_RACE_S and busy_s > 2 * cost / idle.rate
      if busy_s > latest_s and (slow.spare and not idle.spare or slow.spare == idle.spare and outruns) then
        latest, latest_s = slow, busy_s
      end
    end
  end
  if latest then
    idle.rival, latest.rival = latest, idle
    self:give(idle, { running(latest) }, now_s)
  end
  return latest ~= nil
end

---Finds work for idle workers. Call it at the start, after `lose`, and now and then while any is idle.
---@param now_s number
function Policy:rebalance(now_s)
  if self.spares.state == "waiting" then
    self:consider_spares(now_s)
  end
  local idle, refused = {}, {}
  for i, worker in ipairs(self.workers) do
    worker.position, worker.merit = i, worker.rate or worker.spare and 0 or math.huge
    idle[#idle + 1] = not running(worker) and worker or nil
  end
  lists.sort_by(idle, "-merit", "position")
  for _, worker in ipairs(idle) do -- what the fastest of a kind is refused, slower ones would be too
    refused[worker.kind] = refused[worker.kind] or not (self:feed(worker, now_s)
      or self:may_work(worker) and self:share_out(worker) and self:feed(worker, now_s)
      or self:may_work(worker) and self.reissue and self:race(worker, now_s))
  end
end

return Policy
