-- The tasks that wait for a worker, dearest first. The first worker to take a task with an affinity reserves the
-- others that have it. Every list here has its next task last.
local lists = require "ws.lists"

---@class ws.Queue
---@field tasks integer[] all of them, waiting or not
---@field cost table<integer, number>
---@field only table<integer, string> the kind of worker that a task needs
---@field affinity? table<integer, any>
---@field free table<string, integer[]> by the kind needed, or "any"
---@field reserved table<ws.Worker, integer[]>
---@field goes_later fun(a: integer, b: integer): boolean
---@field work number the cost of all that wait
---@field horizon? integer tasks after this one must not start yet
local Queue = {}
Queue.__index = Queue

---@param plan ws.Plan
---@return ws.Queue
function Queue.new(plan)
  local self = setmetatable({ tasks = plan.tasks, cost = plan.cost, only = plan.only, reserved = {}, work = 0 }, Queue)
  self.free = { any = {}, cpu = {}, gpu = {} }
  for i = #plan.tasks, 1, -1 do
    local task = plan.tasks[i]
    table.insert(self.free[plan.only[task] or "any"], task)
    self.work = self.work + plan.cost[task]
  end
  self:sort(plan.affinity)
  return self
end

---Cancels all reservations. Tasks of one affinity end up side by side, placed by the sum of their costs.
---@param affinity? table<integer, any>
function Queue:sort(affinity)
  local leader, weight, first_with = {}, {}, {}
  for _, task in ipairs(self.tasks) do
    local key = affinity and affinity[task]
    leader[task] = key and first_with[key] or task
    if key then
      first_with[key] = leader[task]
    end
    weight[leader[task]] = (weight[leader[task]] or 0) + (self.horizon and 0 or self.cost[task])
  end
  local function goes_later(a, b)
    local p, q = leader[a], leader[b]
    return weight[p] < weight[q] or weight[p] == weight[q] and (p > q or p == q and a > b)
  end
  for _, list in pairs(self.reserved) do
    lists.append(self.free[self.only[list[1] or 0] or "any"], list)
  end
  self.affinity, self.reserved, self.goes_later = affinity, {}, goes_later
  for _, list in pairs(self.free) do
    for i = 2, #list do
      if goes_later(list[i], list[i - 1]) then -- most long lists are in order already
        table.sort(list, goes_later)
        break
      end
    end
  end
end

---From the first call on, tasks start in their own order.
---@param last integer
function Queue:set_horizon(last)
  local is_first = not self.horizon
  self.horizon = last
  if is_first then
    self:sort()
  end
end

---The list from whose end a worker should take next.
---@param worker ws.Worker
---@return integer[]?
function Queue:list_for(worker)
  for _, list in ipairs { self.reserved[worker] or {}, self.free[worker.kind], self.free.any } do
    if list[1] and list[#list] <= (self.horizon or math.huge) then
      return list
    end
  end
end

---Takes a list's next task, and more while they fit.
---@param worker ws.Worker
---@param list integer[]
---@param most integer tasks
---@param room number their cost
---@return integer[]
function Queue:take(worker, list, most, room)
  local key = self.affinity and self.affinity[list[#list]]
  if self.affinity and list ~= self.reserved[worker] then
    local first, own = #list, {}
    while key and self.affinity[list[first - 1] or 0] == key do
      first = first - 1
    end
    for i = #list, first, -1 do
      own[i - first + 1], list[i] = list[i], nil
    end
    list, self.reserved[worker] = own, own
  end
  local tasks = {}
  repeat
    local task = table.remove(list)
    tasks[#tasks + 1], room, self.work = task, room - self.cost[task], self.work - self.cost[task]
  until not list[1] or #tasks >= most or self.cost[list[#list]] > room or list[#list] > (self.horizon or math.huge)
  return tasks
end

---@param task integer
---@param list? integer[] a worker's reserved tasks, if it is to join them
function Queue:put_back(task, list)
  list = list or self.free[self.only[task] or "any"]
  table.insert(list, 1 + lists.count_leading(list, function(other) return self.goes_later(other, task) end), task)
  self.work = self.work + self.cost[task]
end

---Lets any worker have the last tasks that one has reserved.
---@param worker ws.Worker
---@param share number of them
function Queue:release(worker, share)
  local list = self.reserved[worker] or {}
  for _ = 1, math.ceil(share * #list) do
    self.work = self.work - self.cost[list[1]]
    self:put_back(table.remove(list, 1))
  end
end

---@return integer count of the tasks that no worker has reserved
function Queue:count_free()
  return #self.free.any + #self.free.cpu + #self.free.gpu
end

---The cost of the tasks that could start now.
---@return number
function Queue:open_work()
  local any = self.free.any
  local within = self.horizon and any[1] and (self.horizon - any[#any] + 1) / self:count_free() or 1
  return self.work * math.max(0, math.min(1, within))
end

return Queue
