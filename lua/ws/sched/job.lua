-- One map's tasks. Their outcomes come in any order, from workers or the journal, and are handed on in order.
local check = require "ws.check"
local errors = require "ws.errors"
local serialised = require "ws.sched.serialised"
local task_hooks = require "ws.task_hooks"
local session = require "ws.c.session"
local unpack = require "ws.sched.unpack"

---@class ws.TaskFailure
---@field index integer
---@field name string
---@field error string

---@class ws.Held: ws.Outcome an outcome, or where to find it
---@field payload? ws.Serialised
---@field bytes? integer
---@field resumed? boolean

---@class ws.Work
---@field title string
---@field list table
---@field f function
---@field opt table
---@field deliver fun(result: any, index: integer, failure: ws.TaskFailure?)
---@field streams? boolean results are dropped once delivered, so few should wait
---@field total? {value: any} what `deliver` has made of the results so far, if that is all that matters
---@field identity? {shared: any, keys: string[]} all that results depend on; the list may then change on resuming
---@field regroup? fun(a: integer, b: integer, workers: integer): any[]? affinities, once two tasks shared a search

---@class ws.Job: ws.Work
---@field count integer
---@field serial integer
---@field inputs table
---@field next integer the first that has not been delivered
---@field held table<integer, ws.Held>
---@field settled integer
---@field failures ws.TaskFailure[]
---@field result_bytes number of those that came from workers
---@field results integer
---@field journal? ws.MapJournal
local Job = {}
Job.__index = Job

local MOST_WARNED = 20
local LARGE_BYTES = 16 << 20

---@param work ws.Work
---@param serial integer
---@return ws.Job
function Job.new(work, serial)
  local self = setmetatable(work, Job) --[[@as ws.Job]]
  self.count, self.serial, self.inputs, self.next, self.held = #work.list, serial, {}, 1, {}
  self.settled, self.failures, self.result_bytes, self.results = 0, {}, 0, 0
  for _, name in ipairs { "cost", "name", "affinity", "device" } do
    local given = work.opt[name]
    if type(given) == "table" and #given ~= self.count then
      check.fail("%s: %s has %d values, for %d tasks", work.title, name, #given, self.count)
    end
  end
  return self
end

---A task's value of an option that is a list, a function, or one value for all.
---@param name string
---@param index integer
---@return any
function Job:option(name, index)
  local given = self.opt[name]
  if type(given) == "function" then
    return (given(self.list[index], index))
  elseif type(given) == "table" then
    return given[index]
  end
  return given
end

---@param index integer
---@return string
function Job:name(index)
  local name, item = self:option("name", index), self.list[index]
  local is_brief = type(item) == "number" or type(item) == "string" and #item < 200
  return name and tostring(name) or ("task %d"):format(index) .. (is_brief and (" (%s)"):format(item) or "")
end

---@param index integer
---@return boolean
function Job:is_settled(index)
  return index < self.next or self.held[index] ~= nil
end

---@param index integer
---@param cause ws.Failure
---@return ws.TaskFailure
function Job:record_failure(index, cause)
  local text = errors.explain(cause):gsub("\n  %d+ | .*", ""):gsub("\n  called from .*", "")
  local failure = { index = index, name = self:name(index), error = text }
  self.failures[#self.failures + 1] = failure
  if self.opt.on_failure == "report" and #self.failures <= MOST_WARNED then
    session.warn(("%s failed: %s"):format(failure.name, text))
  end
  return failure
end

---@param outcome ws.Outcome
---@param index integer
function Job.replay(outcome, index)
  for i = 1, outcome.warnings and #outcome.warnings or 0 do
    session.warn(outcome.warnings[i])
  end
  outcome.hook_data = outcome.hook_data or outcome["luggage"] -- its name in journals of 0.1.0
  task_hooks.deliver("merge", outcome.hook_data, index)
end

---@param index integer
---@return ws.Outcome
function Job:open(index)
  local held = self.held[index]
  local payload = held.resumed and self.journal:outcome(index) or held.payload
  if not payload then
    Job.replay({ hook_data = held.hook_data }, index) -- it ran here, and has given its warnings
    return held
  end
  local ok, outcome = pcall(unpack, payload)
  outcome = ok and outcome or { failure = { value = "its result cannot be used: " .. tostring(outcome) } }
  Job.replay(outcome, index)
  return outcome
end

function Job:deliver_next()
  local index = self.next
  local outcome = self:open(index)
  self.held[index], self.next = nil, index + 1
  if outcome.failure then
    self.deliver(false, index, self:record_failure(index, outcome.failure))
  else
    self.deliver(outcome.value, index)
  end
  if self.journal then
    self.journal:delivered(outcome, index)
  end
end

---Delivers all that can be.
function Job:advance()
  while self.held[self.next] do
    local bytes = self.held[self.next].bytes or 0
    self:deliver_next()
    if self.streams and bytes > LARGE_BYTES then
      collectgarbage()
    end
  end
end

---@param index integer
---@param held ws.Held
function Job:settle(index, held)
  self.held[index], self.settled = held, self.settled + 1
  if held.payload then
    held.bytes = serialised.bytes(held.payload)
    self.result_bytes, self.results = self.result_bytes + held.bytes, self.results + 1
  end
end

---The last task that may start, if the results that wait for an earlier one could otherwise pass a budget.
---@param budget_bytes number
---@param workers integer
---@return integer?
function Job:horizon(budget_bytes, workers)
  local fit = self.streams and self.results > 0 and budget_bytes * self.results // self.result_bytes
  if fit and fit < self.count then
    return math.min(self.count, self.next + math.max(workers, math.tointeger(fit) - 1))
  end
end

return Job
