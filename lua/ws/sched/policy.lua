-- Who runs what. The policy knows no processes and reads no clock, so a simulation can drive it too.
--
-- A taker holds the chunk in work and at most the next. A chunk is a part of the taker's share of the remaining
-- work, by measured rates (factoring: Hummel, Schonberg & Flynn 1992). Near the end, a taker is refused what the
-- others would finish sooner, and an idle one gets what a slower one has not started, or a copy of what it has.
local Helpers = require "ws.sched.helpers"
local Queue = require "ws.sched.queue"

local SHARE_A_CHUNK = 0.25 -- so the two that it holds are half of its share, which forgives a wrong rate
local LONGEST_CHUNK_S, SHORTEST_CHUNK_S = 2, 0.002
local RATE_MEMORY_S, RATE_MEMORY_TASKS = 1, 5
local WORTHWHILE = 0.95 -- of the time, at most, for another's finishing to count as sooner
local MOST_CONSULTED = 100 -- of more takers, a sample stands for all
local LEAST_TO_COPY_S = 1
local GOOD_SHARE = 0.9 -- of the mean rate
local UNKNOWN_HELPER = 20 -- times slower than a GPU's worker, when no copy could make up for trying it

---@class ws.Taker
---@field kind "cpu"|"gpu"
---@field class string
---@field helper? boolean a CPU worker among GPUs
---@field held table its tasks, from `first`, which is running, to `last`
---@field backlog number their cost
---@field since_s number when the running one began
---@field latest integer tasks in its latest chunk
---@field samples integer
---@field rate? number cost a second
---@field work number the rate's numerator
---@field seconds number
---@field group? ws.TaskGroup
---@field revoking? boolean
---@field sated? boolean it was refused a next chunk
---@field [string] any

---@class ws.PolicyActions
---@field give fun(taker: ws.Taker, tasks: integer[])
---@field revoke fun(taker: ws.Taker) to be answered by take_back
---@field cancel fun(taker: ws.Taker) its task was finished by another; to be answered by lose
---@field evict? fun(taker: ws.Taker) its task is for another; likewise

---@class ws.Policy
---@field takers ws.Taker[]
---@field queue ws.Queue
---@field helpers ws.Helpers
---@field actions ws.PolicyActions
---@field reissue boolean
---@field class_rate table<string, number>
---@field rates number the sum of those measured
---@field measured integer
---@field busy integer
---@field rival table<integer, ws.Taker[]> the two takers of a task that was copied
---@field most_in_a_chunk integer
local Policy = { MOST_IN_A_CHUNK = 4096 }
Policy.__index = Policy

---@param takers table[] with `kind` and `class`, GPUs first
---@param work {tasks: integer[], cost: table, only: table, affinity: table?, reissue: boolean}
---@param actions ws.PolicyActions
---@return ws.Policy
function Policy.new(takers, work, actions)
  local self = { takers = takers, actions = actions, reissue = work.reissue }
  self.queue, self.most_in_a_chunk = Queue.new(work.tasks, work.cost, work.only, work.affinity), Policy.MOST_IN_A_CHUNK
  self.helpers = Helpers.new(takers)
  self.class_rate, self.rates, self.measured, self.busy, self.rival = {}, 0.0, 0, 0, {}
  for _, taker in ipairs(takers) do
    taker.held, taker.backlog, taker.since_s, taker.latest, taker.samples = { first = 1, last = 0 }, 0.0, 0, 0, 0
    taker.helper = taker.kind == "cpu" and takers[1].kind == "gpu"
  end
  return setmetatable(self, Policy)
end

---@param taker ws.Taker
---@return integer
function Policy.holding(taker)
  return taker.held.last - taker.held.first + 1
end

local holding = Policy.holding

---The first sample includes warming up, so the second replaces it.
---@param taker ws.Taker
---@param cost number
---@param seconds number
function Policy:measure(taker, cost, seconds)
  local kept = taker.samples < 2 and 0 or 1 - math.min(seconds / RATE_MEMORY_S, 1 / RATE_MEMORY_TASKS)
  taker.work, taker.seconds = kept * (taker.work or 0) + cost, kept * (taker.seconds or 0) + math.max(seconds, 1e-6)
  local rate = taker.work / taker.seconds
  self.rates, self.measured = self.rates + rate - (taker.rate or 0), self.measured + (taker.rate and 0 or 1)
  taker.rate, taker.samples = rate, taker.samples + 1
  self.class_rate[taker.class], self.class_rate[taker.kind] = rate, rate
end

---Until it is measured, a taker is thought as fast as another of its node and kind, or else of its kind.
---@param taker ws.Taker
---@return number?
function Policy:rate_of(taker)
  return taker.rate or self.class_rate[taker.class] or self.class_rate[taker.kind]
end

---A taker's rate as it seems now, and how long until it has finished what it holds. Costs may be wrong or not
---given, so the rate falls fast while a task overruns. Nothing if there is no measure of it.
---@param taker ws.Taker
---@param now_s number
---@return number? rate
---@return number busy_s
function Policy:outlook(taker, now_s)
  local rate, running = self:rate_of(taker), taker.held[taker.held.first]
  if not (rate and running) then
    return rate, running and math.huge or 0
  end
  local elapsed_s = now_s - taker.since_s
  rate = rate / math.max(1, elapsed_s * rate / self.queue.cost[running]) ^ 2
  return rate, math.max(0, taker.backlog / rate - elapsed_s)
end

---@return number
function Policy:total_rate()
  return self.rates * #self.takers / self.measured
end

---Whether a taker should have a piece of work: not if the others could finish everything before it would.
---@param taker ws.Taker
---@param cost number
---@param now_s number
---@return boolean
function Policy:admits(taker, cost, now_s)
  local rate, busy_s = self:outlook(taker, now_s)
  local left = math.max(cost, self.queue:open_work())
  if taker.helper and not self.helpers:may_work(left, now_s) then
    return false
  elseif not rate then
    return self.reissue or not taker.helper or left >= UNKNOWN_HELPER * cost * #self.takers
  elseif not (taker.rate or taker.helper) then
    return true
  end
  local deadline_s = WORTHWHILE * (busy_s + cost / rate)
  if left > deadline_s * self.rates + cost * #self.takers then
    return true
  end
  local stride = 1 + #self.takers // MOST_CONSULTED
  for i = 1, #self.takers, stride do
    local other = self.takers[i]
    local other_rate, other_busy_s = self:outlook(other, now_s)
    if other_rate and other ~= taker and other_busy_s < deadline_s and self.helpers:lets_work(other) then
      left = left - (deadline_s - other_busy_s) * other_rate // cost * cost * stride
    end
  end
  return left > 1e-6 * cost
end

---@param taker ws.Taker
---@param tasks integer[]
---@param now_s number
function Policy:give(taker, tasks, now_s)
  local held = taker.held
  if holding(taker) == 0 then
    taker.since_s, taker.backlog, self.busy = now_s, 0.0, self.busy + 1
  end
  for _, task in ipairs(tasks) do
    held.last = held.last + 1
    held[held.last], taker.backlog = task, taker.backlog + self.queue.cost[task]
  end
  taker.latest, taker.sated = #tasks, false
  self.actions.give(taker, tasks)
end

---Takes a chunk from the queue. It grows only as the taker proves its rate.
---@param taker ws.Taker
---@param task integer
---@param group? ws.TaskGroup
---@return integer[]
function Policy:draw(taker, task, group)
  local queue, tasks = self.queue, {}
  local share_s = taker.rate and SHARE_A_CHUNK * queue:open_work() / self:total_rate() or 0
  local room = (taker.rate or 0) * math.max(SHORTEST_CHUNK_S, math.min(LONGEST_CHUNK_S, share_s))
  local most = math.min(self.most_in_a_chunk, 2 * taker.samples)
  repeat
    queue:take(task, taker)
    tasks[#tasks + 1], room = task, room - queue.cost[task]
    local following, its_group = queue:peek(taker)
    task = following or task
  until not following or its_group ~= group or #tasks >= most or queue.cost[task] > room
  return tasks
end

---Gives a taker a chunk if it has room for one and should have it.
---@param taker ws.Taker
---@param now_s number
---@return boolean given
function Policy:feed(taker, now_s)
  local count = holding(taker)
  if taker.revoking or count > 0 and (count > taker.latest or taker.sated or taker.samples == 0) then
    return false
  end
  local task, group = self.queue:peek(taker)
  if not task or count > 0 and (group and group.owner ~= taker or self.rival[taker.held[taker.held.first]]) then
    return false
  end
  local has_rivals = not (self.queue.only[task] or group and group.owner)
  if has_rivals and not self:admits(taker, group and group.work or self.queue.cost[task], now_s) then
    taker.sated = true
    return false
  end
  self:give(taker, self:draw(taker, task, group), now_s)
  return true
end

---@param taker ws.Taker
---@param side "first"|"last"
---@return integer task
function Policy:drop(taker, side)
  local held = taker.held
  local task = held[held[side]]
  held[held[side]], held[side] = nil, held[side] + (side == "first" and 1 or -1)
  taker.backlog, self.busy = taker.backlog - self.queue.cost[task], self.busy - (holding(taker) == 0 and 1 or 0)
  return task
end

---The taker's running task has ended. Call `feed` afterwards.
---@param taker ws.Taker
---@param seconds number
---@param now_s number
function Policy:finish(taker, seconds, now_s)
  local task = self:drop(taker, "first")
  local group, rivals = self.queue.group[task], self.rival[task]
  self:measure(taker, self.queue.cost[task], seconds)
  taker.since_s = now_s
  if group then
    group.warm_s, group.cold_s = group.cold_s and seconds, group.cold_s or seconds
  end
  if rivals then
    self.actions.cancel(rivals[1] == taker and rivals[2] or rivals[1])
  end
  if self.helpers:judge(taker, self.queue.cost[task], seconds, now_s) then
    self:drop_helpers()
  end
end

function Policy:drop_helpers()
  for _, taker in ipairs(self.reissue and self.actions.evict and self.takers or {}) do
    if taker.helper and holding(taker) > 0 and not self.queue.only[taker.held[taker.held.first]] then
      self.actions.evict(taker)
    end
  end
end

---The last tasks that a taker held will not be started there.
---@param taker ws.Taker
---@param count integer
function Policy:take_back(taker, count)
  local tasks = {}
  for i = count, 1, -1 do
    tasks[i] = self:drop(taker, "last")
  end
  for i = count, 1, -1 do
    if self.rival[tasks[i]] then
      self.rival[table.remove(tasks, i)] = nil
    end
  end
  taker.revoking, taker.latest, taker.sated = false, holding(taker), true
  self.queue:put_back(tasks)
end

---A taker's process has gone, and a new one will take its place.
---@param taker ws.Taker
---@param forget_first boolean its running task is not to be run again
---@param now_s number
function Policy:lose(taker, forget_first, now_s)
  local running = taker.held[taker.held.first]
  if self.rival[running or 0] and now_s > taker.since_s then -- all that is known of a taker that lost a race
    self:measure(taker, self.queue.cost[running], 2 * (now_s - taker.since_s))
  end
  if forget_first then
    self.rival[self:drop(taker, "first")] = nil
  end
  self:take_back(taker, holding(taker))
end

---Shares a group out when the owner would need longer for it than another to repeat the stages in common.
---@param idle ws.Taker
---@return boolean
function Policy:split_a_group(idle)
  for _, owner in ipairs(self.takers) do
    local queue, group = self.queue, owner.group
    if group and group.waiting > 0 and owner ~= idle and queue:allows(queue:first_in(group), idle) then
      local rescue = owner.helper and not idle.helper
      local fair = owner.helper == idle.helper and group.warm_s and group.waiting * group.warm_s > 2 * group.cold_s
      if rescue or fair then
        queue:split(group, rescue and group.waiting or (group.waiting + 1) // 2)
        return true
      end
    end
  end
  return false
end

---Whether an idle taker would finish a running task far sooner. A task is copied only once, so by a good taker.
---@param idle ws.Taker
---@param slow ws.Taker
---@param now_s number
---@return boolean
function Policy:outruns(idle, slow, now_s)
  local rate, cost = self:rate_of(idle), self.queue.cost[slow.held[slow.held.first]]
  if not (rate and self:rate_of(slow)) or rate < GOOD_SHARE * self.rates / self.measured then
    return false
  end
  local is_long = math.max(now_s - slow.since_s, cost / self:rate_of(slow)) > LEAST_TO_COPY_S
  return is_long and slow.busy_s > 2 * cost / rate
end

---What an idle taker should do about a busy one's last task.
---@param idle ws.Taker
---@param slow ws.Taker
---@param now_s number
---@return "steal"|"copy"|nil
function Policy:remedy(idle, slow, now_s)
  local task, rate = slow.held[slow.held.last], self:rate_of(idle)
  local gain_s = WORTHWHILE * slow.busy_s - (rate and self.queue.cost[task] / rate or 0)
  local rescue, group = slow.helper and not idle.helper, self.queue.group[task]
  if idle.helper and not (rate or slow.helper) then
    return nil
  elseif gain_s <= SHORTEST_CHUNK_S or not self.helpers:lets_work(idle) or not self.queue:allows(task, idle) then
    return nil
  elseif holding(slow) > 1 then
    return (rescue or not group or slow.busy_s > 2 * (group.cold_s or math.huge)) and "steal" or nil
  end
  local may_copy = self.reissue and idle.class ~= slow.class
  return may_copy and (rescue or idle.helper == slow.helper and self:outruns(idle, slow, now_s)) and "copy" or nil
end

---@param now_s number
---@return ws.Taker[] idle fastest first
---@return ws.Taker[] busy latest first
function Policy:line_up(now_s)
  local idle, busy = {}, {}
  for i, taker in ipairs(self.takers) do
    local rate, busy_s = self:outlook(taker, now_s)
    taker.position, taker.busy_s = i, busy_s
    taker.merit = holding(taker) > 0 and busy_s or rate or taker.helper and 0 or math.huge
    if not (taker.revoking or self.rival[taker.held[taker.held.last] or 0]) then
      table.insert(holding(taker) == 0 and idle or busy, taker)
    end
  end
  for _, list in ipairs { idle, busy } do
    table.sort(list, function(a, b)
      return a.merit > b.merit or a.merit == b.merit and a.position < b.position
    end)
  end
  return idle, busy
end

---@param idle ws.Taker
---@param busy ws.Taker[]
---@param now_s number
---@return boolean found
function Policy:find_work(idle, busy, now_s)
  if self:feed(idle, now_s) or self.queue.free_groups and self:split_a_group(idle) and self:feed(idle, now_s) then
    return true
  end
  for i, slow in ipairs(busy) do
    local remedy, task = self:remedy(idle, slow, now_s), slow.held[slow.held.last]
    if remedy == "steal" then
      slow.revoking = true
      self.actions.revoke(slow)
    elseif remedy == "copy" then
      self.rival[task] = { slow, idle }
      self:give(idle, { task }, now_s)
    end
    if remedy then
      table.remove(busy, i)
      return true
    end
  end
  return false
end

---Finds work for idle takers. Call it at the start, after take_back and lose, and now and then while any is idle.
---@param now_s number
function Policy:rebalance(now_s)
  local idle, busy = self:line_up(now_s)
  local none_for = {} -- what the fastest of a kind cannot have, slower ones cannot
  for _, taker in ipairs(idle) do
    local has_own = taker.group and taker.group.waiting > 0
    if has_own or not none_for[taker.kind] then
      none_for[taker.kind] = not self:find_work(taker, busy, now_s) or none_for[taker.kind]
    end
  end
end

---Takes back what a taker has not started, and gives it no more until it is idle. Groups stay where they are.
---@param taker ws.Taker
function Policy:unload(taker)
  taker.sated = taker.sated or not self.queue.free_groups
  if holding(taker) > 1 and not (taker.revoking or self.queue.free_groups) then
    taker.revoking = true
    self.actions.revoke(taker)
  end
end

---How many tasks could run side by side.
---@return integer
function Policy:breadth()
  return self.busy + (not self.queue.horizon and self.queue.free_groups or self.queue.count)
end

---@param affinity table<integer, any>
function Policy:regroup(affinity)
  for _, taker in ipairs(self.takers) do
    taker.group = nil
  end
  self.queue:regroup(affinity)
end

return Policy
