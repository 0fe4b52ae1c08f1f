-- Drives the scheduler's own policy in simulated time. Messages take time, and so does the main process.
local Policy = require "ws.sched.policy"

local LATENCY_S, HANDLING_S, REBALANCE_EVERY_S = 0.001, 30e-6, 0.1

---@class ws.Model
---@field workers table[] each with `speed`, `kind` and `class`, and perhaps `start_s`
---@field work number[] what each task really takes at speed 1
---@field cost? number[] what the policy is told; equal costs without it
---@field only? table<integer, string>
---@field affinity? any[]
---@field window? integer tasks may start only this far past the first unfinished one
---@field crash_chance? number for each task that is run
---@field contention? number how many times longer a GPU's task takes while a CPU worker is busy
---@field reissue? boolean
---@field [string] any
local Model = {}
Model.__index = Model

---@param time_s number
---@param action function
function Model:at(time_s, action)
  local heap, event = self.events, { time_s = time_s, order = self.scheduled, action = action }
  local i = #heap + 1
  self.scheduled = self.scheduled + 1
  while i > 1 and heap[i // 2].time_s > time_s do
    heap[i], i = heap[i // 2], i // 2
  end
  heap[i] = event
end

---@param a table
---@param b table
---@return boolean
local function is_before(a, b)
  return a.time_s < b.time_s or a.time_s == b.time_s and a.order < b.order
end

function Model:step()
  local heap = self.events
  local first, last, i = heap[1], table.remove(heap), 1
  while heap[i] do
    local child = heap[2 * i + 1] and is_before(heap[2 * i + 1], heap[2 * i]) and 2 * i + 1 or 2 * i
    local rises = heap[child] and is_before(heap[child], last)
    heap[i], i = rises and heap[child] or last, rises and child or math.maxinteger // 2
  end
  self.now_s = first.time_s
  first.action()
end

---The main process takes messages one at a time, and ignores those of a worker that has been replaced.
---@param worker table
---@param handle function
function Model:report(worker, handle)
  local process = worker.process
  self.main_free_s = math.max(self.main_free_s, self.now_s + LATENCY_S) + HANDLING_S
  self:at(self.main_free_s, function()
    if worker.process == process then
      handle()
      self.policy:feed(worker, self.now_s)
    end
  end)
end

---@param worker table
function Model:replace(worker)
  worker.process = { ready_s = self.now_s + (worker.start_s or 0) }
  self.policy:lose(worker, false, self.now_s)
end

---@param worker table
---@param task integer
---@param seconds number
function Model:finish(worker, task, seconds)
  assert(Policy.running(worker) == task and not self.ran_on[task], "a task finished twice")
  self.ran_on[task], self.left = worker, self.left - 1
  while self.ran_on[self.first_unfinished] do
    self.first_unfinished = self.first_unfinished + 1
  end
  if self.window then
    self.policy.queue:set_horizon(self.first_unfinished + self.window)
  end
  self.policy:finish(worker, seconds, self.now_s)
end

---Runs a chunk from its nth task.
---@param worker table
---@param chunk {process: table, tasks: integer[], until_s: number}
---@param n integer
function Model:run(worker, chunk, n)
  local task, last = chunk.tasks[n], self.workers[#self.workers]
  local is_slowed = self.contention and worker.kind == "gpu" and last.kind == "cpu" and Policy.running(last)
  local seconds = self.work[task] / worker.speed * (is_slowed and self.contention or 1)
  self:at(math.max(self.now_s, chunk.process.ready_s) + seconds, function()
    if worker.process ~= chunk.process then
      return
    elseif math.random() < (self.crash_chance or 0) then
      return self:report(worker, function() self:replace(worker) end)
    end
    self:report(worker, function() self:finish(worker, task, seconds) end)
    if chunk.tasks[n + 1] and self.now_s > chunk.until_s then
      self:report(worker, function() self.policy:take_back(worker) end)
    elseif chunk.tasks[n + 1] then
      self:run(worker, chunk, n + 1)
    end
  end)
end

function Model:keep_rebalancing()
  if self.policy.busy < #self.workers then
    self.policy:rebalance(self.now_s)
  end
  assert(self.policy.busy > 0, "tasks are left, and nobody takes them")
  self:at(self.now_s + REBALANCE_EVERY_S, function()
    self:keep_rebalancing()
  end)
end

---@param self ws.Model
---@return {seconds: number, efficiency: number, static_efficiency: number, chunks: integer, given: integer,
---  ran_on: table[]}
return function(self)
  setmetatable(self, Model)
  self.events, self.scheduled, self.now_s, self.main_free_s = {}, 0, 0, 0
  self.ran_on, self.left, self.first_unfinished = {}, #self.work, 1
  local plan = { tasks = {}, cost = {}, only = self.only or {}, affinity = self.affinity, reissue = self.reissue }
  local result, total, speed, static_s, shares = { chunks = 0, given = 0, ran_on = self.ran_on }, 0, 0, 0, {}
  for task, work in ipairs(self.work) do
    local turn = (task - 1) % #self.workers + 1
    plan.tasks[task], plan.cost[task] = task, self.cost and self.cost[task] or 1
    total, shares[turn] = total + work, (shares[turn] or 0) + work
  end
  for i, worker in ipairs(self.workers) do
    worker.process = { ready_s = worker.start_s or 0 }
    speed, static_s = speed + worker.speed, math.max(static_s, worker.process.ready_s + (shares[i] or 0) / worker.speed)
  end
  self.policy = Policy.new(self.workers, plan, {
    give = function(worker, tasks, allowed_s)
      local chunk = { process = worker.process, tasks = tasks, until_s = self.now_s + LATENCY_S + allowed_s }
      result.chunks, result.given = result.chunks + 1, result.given + #tasks
      self:at(self.now_s + LATENCY_S, function() self:run(worker, chunk, 1) end)
    end,
    stop = function(worker) self:replace(worker) end,
  })
  self:keep_rebalancing()
  while self.left > 0 do
    self:step()
  end
  result.seconds = self.now_s
  result.efficiency, result.static_efficiency = total / speed / self.now_s, total / speed / static_s
  return result
end
