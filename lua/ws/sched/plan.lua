-- What the workers and the policy must know of a job: its options task by task, and the payload that every worker gets.
local c = require "ws.c.workers"
local check = require "ws.check"
local declare = require "ws.declare"
local pack = require "ws.sched.pack"
local task_hooks = require "ws.task_hooks"
local settings = require "ws.settings"

---@class ws.Plan
---@field tasks integer[] those that are left
---@field cost number[]
---@field only table<integer, string>
---@field affinity? any[]
---@field demand ws.Demand
---@field reissue boolean
---@field crashes table<integer, integer>
---@field payload? ws.Serialised
---@field budget_bytes? integer for results that wait their turn
---@field warned? boolean that tasks change their copies of variables

local plans = {}

local LEAST_COST = 1e-6 -- of the dearest task's, so that a rate can be measured on any
local PER_TASK = {
  cost = { "cost", "number", min = 0 },
  device = { "device", { "cpu", "gpu", "any" } },
  affinity = { "affinity", "string|number|boolean" },
}

---@param job ws.Job
---@param name string
---@return any[]
local function values_of(job, name)
  local values = {}
  for index = 1, job.opt[name] and job.count or 0 do
    values[index] = job:option(name, index)
    local fault = (values[index] ~= nil or name == "cost") and check.fault(PER_TASK[name], values[index])
    if fault then
      check.fail("%s: the %s of %s %s", job.title, name, job:name(index), fault)
    end
  end
  return values
end

---@param job ws.Job
---@return ws.Plan
function plans.new(job)
  local given, only, dearest = values_of(job, "cost"), values_of(job, "device"), 0
  local plan = { cost = {}, only = only, reissue = job.opt.reissue, crashes = {}, tasks = {} }
  plan.affinity = job.opt.affinity and values_of(job, "affinity")
  for _, cost in ipairs(given) do
    dearest = math.max(dearest, cost)
  end
  for index = 1, job.count do
    plan.cost[index] = dearest > 0 and math.max(LEAST_COST, given[index] / dearest) or 1.0
    only[index] = only[index] ~= "any" and only[index] or nil
  end
  plans.update(plan, job)
  return plan
end

---Counts the tasks that are left.
---@param plan ws.Plan
---@param job ws.Job
function plans.update(plan, job)
  local tasks, needs = {}, { cpu = 0, gpu = 0, any = 0 }
  for index = job.next, job.count do
    if not job:is_settled(index) then
      local kind = plan.only[index] or "any"
      tasks[#tasks + 1], needs[kind] = index, needs[kind] + 1
    end
  end
  plan.tasks = tasks
  plan.demand = { tasks = #tasks, cpu_only = needs.cpu, gpu_only = needs.gpu, most = plan.demand and plan.demand.most }
  plan.demand.workers = job.opt.workers
end

---What ws.define has added. One that cannot travel is an error only where a task calls it.
---@return ws.Serialised[]
local function definitions()
  local list = {}
  for _, d in ipairs(declare.by_user) do
    local ok, payload = pcall(pack, { name = d.name, help = d.help, args = d.args, options = d.options, run = d.run })
    list[#list + 1] = ok and payload or nil
  end
  return list
end

---@param job ws.Job
---@return ws.Serialised
function plans.payload(job)
  local ok, f = pcall(pack, job.f)
  if not ok then
    check.fail("%s: the function cannot go to workers: %s. With --workers 1 it runs here", job.title, f)
  end
  return pack {
    folder = c.folder(),
    path = package.path,
    cpath = package.cpath,
    quiet = settings.change().quiet,
    hooks = pack(task_hooks.call "send"),
    definitions = definitions(),
    f = f,
  }
end

return plans
