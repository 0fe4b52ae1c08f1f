-- Drives the scheduler's own policy in simulated time. Messages take time, and so does the main process.
local Policy = require "ws.sched.policy"

local LATENCY_S, HANDLING_S, REBALANCE_EVERY_S = 0.001, 30e-6, 0.1

---@class ws.Model
---@field takers table[] each with `speed`, `kind` and `class`, and perhaps `start_s`
---@field work number[] what each task really takes at speed 1
---@field cost? number[] what the policy is told; equal costs without it
---@field only? table<integer, string>
---@field affinity? any[]
---@field window? integer tasks may start only this far past the first unfinished one
---@field crash_chance? number for each task that is run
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
---@param taker table
---@param handle function
function Model:report(taker, handle)
  local process = taker.process
  self.main_free_s = math.max(self.main_free_s, self.now_s + LATENCY_S) + HANDLING_S
  self:at(self.main_free_s, function()
    return taker.process == process and handle()
  end)
end

---@param taker table
---@param action fun(process: table)
function Model:tell(taker, action)
  local process = taker.process
  self:at(self.now_s + LATENCY_S, function()
    return taker.process == process and not process.dead and action(process)
  end)
end

---@param taker table
---@param forget_first boolean
function Model:replace(taker, forget_first)
  taker.process = { queue = {}, ready_s = self.now_s + (taker.start_s or 0) }
  self.policy:lose(taker, forget_first, self.now_s)
end

---@param taker table
---@param task integer
---@param seconds number
function Model:finish(taker, task, seconds)
  assert(taker.held[taker.held.first] == task and not self.ran_on[task], "a task finished twice")
  self.ran_on[task], self.left = taker, self.left - 1
  while self.ran_on[self.first_unfinished] do
    self.first_unfinished = self.first_unfinished + 1
  end
  self.policy.queue.horizon = self.window and math.min(#self.work, self.first_unfinished + self.window)
  self.policy:finish(taker, seconds, self.now_s)
  local _ = self.policy:feed(taker, self.now_s) and self.policy:feed(taker, self.now_s)
end

---@param taker table
---@param process table
function Model:run_next(taker, process)
  local task = not process.running and table.remove(process.queue, 1)
  if not task then
    return
  end
  local seconds = self.work[task] / taker.speed
  process.running = true
  self:at(math.max(self.now_s, process.ready_s) + seconds, function()
    if taker.process ~= process then
      return
    elseif math.random() < (self.crash_chance or 0) then
      process.dead = true
      return self:report(taker, function()
        self:replace(taker, false)
      end)
    end
    process.running = false
    self:report(taker, function()
      self:finish(taker, task, seconds)
    end)
    self:run_next(taker, process)
  end)
end

---@return ws.PolicyActions
function Model:actions()
  local actions = {}
  function actions.give(taker, tasks)
    self.chunks = self.chunks + 1
    self:tell(taker, function(process)
      table.move(tasks, 1, #tasks, #process.queue + 1, process.queue)
      self:run_next(taker, process)
    end)
  end

  function actions.revoke(taker)
    self:tell(taker, function(process)
      local count = #process.queue
      process.queue = {}
      self:report(taker, function()
        self.policy:take_back(taker, count)
      end)
    end)
  end

  function actions.cancel(taker)
    self:replace(taker, true)
  end

  function actions.evict(taker)
    self:replace(taker, false)
  end

  return actions
end

function Model:keep_rebalancing()
  if self.policy.busy < #self.takers then
    self.policy:rebalance(self.now_s)
  end
  assert(self.policy.busy > 0, "tasks are left, and nobody takes them")
  self:at(self.now_s + REBALANCE_EVERY_S, function()
    self:keep_rebalancing()
  end)
end

---@param self ws.Model
---@return {seconds: number, efficiency: number, static_efficiency: number, chunks: integer, ran_on: table[]}
return function(self)
  setmetatable(self, Model)
  self.events, self.scheduled, self.now_s, self.main_free_s, self.chunks = {}, 0, 0, 0, 0
  self.ran_on, self.left, self.first_unfinished = {}, #self.work, 1
  local plan = { tasks = {}, cost = {}, only = self.only or {}, affinity = self.affinity }
  plan.reissue = self.reissue ~= false
  local total, speed, static_s, shares = 0, 0, 0, {}
  for task, work in ipairs(self.work) do
    local turn = (task - 1) % #self.takers + 1
    plan.tasks[task], plan.cost[task] = task, self.cost and self.cost[task] or 1
    total, shares[turn] = total + work, (shares[turn] or 0) + work
  end
  for i, taker in ipairs(self.takers) do
    taker.process = { queue = {}, ready_s = taker.start_s or 0 }
    speed, static_s = speed + taker.speed, math.max(static_s, (taker.start_s or 0) + (shares[i] or 0) / taker.speed)
  end
  self.policy = Policy.new(self.takers, plan, self:actions())
  self:keep_rebalancing()
  while self.left > 0 do
    self:step()
  end
  local result = { seconds = self.now_s, chunks = self.chunks, ran_on = self.ran_on }
  result.efficiency, result.static_efficiency = total / speed / self.now_s, total / speed / static_s
  return result
end
