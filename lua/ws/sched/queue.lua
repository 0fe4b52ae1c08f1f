-- The tasks that nobody holds, dearest first. Those with one affinity form a group, which belongs to its first taker.

---@class ws.TaskGroup
---@field [integer] integer its tasks
---@field at integer none before this one is waiting
---@field work number of those that are waiting
---@field waiting integer
---@field owner? ws.Taker
---@field cold_s? number what its first task took
---@field warm_s? number what a later one took

---@class ws.Queue
---@field cost table<integer, number>
---@field only table<integer, string> the kind of taker that a task needs
---@field waiting table<integer, boolean>
---@field count integer
---@field work number
---@field lanes table<string, table> by the kind needed, or "any"; they may hold tasks that are no longer waiting
---@field group table<integer, ws.TaskGroup>
---@field free_groups? integer
---@field lowest integer no task before it is waiting
---@field horizon? integer tasks after it must wait, and the rest go in order
local Queue = {}
Queue.__index = Queue

---@param tasks integer[] in order
---@param cost table<integer, number>
---@param only table<integer, string>
---@param affinity? table<integer, any>
---@return ws.Queue
function Queue.new(tasks, cost, only, affinity)
  local self = setmetatable({ cost = cost, only = only, waiting = {}, count = #tasks, work = 0.0, lowest = 1 }, Queue)
  for _, task in ipairs(tasks) do
    self.waiting[task], self.work = true, self.work + cost[task]
  end
  self:arrange(tasks, affinity)
  return self
end

---@param tasks integer[]
---@param affinity table<integer, any>
function Queue:form_groups(tasks, affinity)
  local by_key = { any = {}, cpu = {}, gpu = {} }
  self.free_groups = 0
  for _, task in ipairs(tasks) do
    local groups, key = by_key[self.only[task] or "any"], affinity[task] or {}
    if not groups[key] then
      groups[key], self.free_groups = { at = 1, work = 0.0, waiting = 0 }, self.free_groups + 1
    end
    local group = groups[key]
    group[#group + 1], group.waiting, group.work = task, group.waiting + 1, group.work + self.cost[task]
    self.group[task] = group
  end
end

---@param tasks integer[] all that are waiting, in order
---@param affinity? table<integer, any>
function Queue:arrange(tasks, affinity)
  self.group, self.lanes = {}, { any = {}, cpu = {}, gpu = {} }
  if affinity then
    self:form_groups(tasks, affinity)
  end
  local weight, all_alike = {}, true
  for _, task in ipairs(tasks) do
    local lane = self.lanes[self.only[task] or "any"]
    lane[#lane + 1], weight[task] = task, affinity and self.group[task].work or self.cost[task]
    all_alike = all_alike and weight[task] == weight[tasks[1]]
  end
  for _, lane in pairs(self.lanes) do
    table.sort(all_alike and {} or lane, function(a, b)
      return weight[a] > weight[b] or weight[a] == weight[b] and a < b
    end)
    lane.first, lane.last = 1, #lane
  end
end

---@param task integer
---@param taker ws.Taker
---@return boolean
function Queue:allows(task, taker)
  return (self.only[task] or taker.kind) == taker.kind
end

---@param lane table
---@param from_cheap_end boolean?
---@return integer?
function Queue:end_of(lane, from_cheap_end)
  local side, step = from_cheap_end and "last" or "first", from_cheap_end and -1 or 1
  while lane.first <= lane.last do
    local task = lane[lane[side]]
    if self.waiting[task] and not (self.group[task] and self.group[task].owner) then
      return task
    end
    lane[side] = lane[side] + step
  end
end

---A slow taker starts far from the task that the rest wait for.
---@param taker ws.Taker
---@return integer?
function Queue:within_horizon(taker)
  while self.lowest < self.horizon and not self.waiting[self.lowest] do
    self.lowest = self.lowest + 1
  end
  local from, to, step = self.lowest, self.horizon or 0, 1
  if taker.helper then
    from, to, step = to, from, -1
  end
  for task = from, to, step do
    if self.waiting[task] and self:allows(task, taker) then
      return task
    end
  end
end

---@param group ws.TaskGroup
---@return integer
function Queue:first_in(group)
  while not (self.waiting[group[group.at]] and self.group[group[group.at]] == group) do
    group.at = group.at + 1
  end
  return group[group.at]
end

---The task that a taker should have next.
---@param taker ws.Taker
---@return integer? task
---@return ws.TaskGroup? group that it would come to own, or owns
function Queue:peek(taker)
  if self.count == 0 then
    return nil
  elseif self.horizon then
    return self:within_horizon(taker)
  elseif taker.group and taker.group.waiting > 0 then
    return self:first_in(taker.group), taker.group
  end
  local task = self:end_of(self.lanes[taker.kind]) or self:end_of(self.lanes.any, taker.helper)
  local group = self.group[task or 0]
  return group and self:first_in(group) or task, group
end

---@param task integer
---@param sign integer
function Queue:tally(task, sign)
  local group, cost = self.group[task], sign * self.cost[task]
  self.waiting[task], self.count = sign > 0 or nil, self.count + sign
  self.work = self.count > 0 and math.max(0, self.work + cost) or 0.0
  if group then
    group.waiting, group.work = group.waiting + sign, group.work + cost
  end
end

---@param task integer
---@param taker ws.Taker
function Queue:take(task, taker)
  local group = self.group[task]
  self:tally(task, -1)
  if group and not group.owner and not self.horizon then
    group.owner, taker.group, self.free_groups = taker, group, self.free_groups - 1
  end
end

---@param task integer
function Queue:offer(task)
  local lane = self.lanes[self.only[task] or "any"]
  lane.first = lane.first - 1
  lane[lane.first] = task
end

---Returns tasks to the queue, or moves waiting ones. Where there are groups, they become a new one.
---@param tasks integer[]
---@return ws.TaskGroup?
function Queue:put_back(tasks)
  local group = self.free_groups and tasks[1] and table.move(tasks, 1, #tasks, 1, { at = 1, work = 0.0, waiting = 0 })
  for i = #tasks, 1, -1 do
    local task = tasks[i]
    if self.waiting[task] then
      self:tally(task, -1)
    end
    self.group[task], self.lowest = group or nil, math.min(self.lowest, task)
    self:tally(task, 1)
    self:offer(task)
  end
  self.free_groups = group and self.free_groups + 1 or self.free_groups
  return group or nil
end

---Takes the last of a group's waiting tasks out of it.
---@param group ws.TaskGroup
---@param count integer
function Queue:split(group, count)
  local moved = {}
  while #moved < count do
    local task = table.remove(group)
    moved[#moved + 1] = self.waiting[task] and self.group[task] == group and task or nil
  end
  table.sort(moved)
  local part = self:put_back(moved) --[[@as ws.TaskGroup]]
  part.cold_s, part.warm_s = group.cold_s, group.warm_s
end

---@param affinity table<integer, any>
function Queue:regroup(affinity)
  local tasks = {}
  for task in pairs(self.waiting) do
    tasks[#tasks + 1] = task
  end
  table.sort(tasks)
  self:arrange(tasks, affinity)
end

---The work that could be handed out now.
---@return number
function Queue:open_work()
  local within = self.horizon and math.max(0, self.horizon - self.lowest + 1) or self.count
  return within < self.count and self.work * within / self.count or self.work
end

return Queue
