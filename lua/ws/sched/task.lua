-- Runs one task, in whichever process this is.
local files = require "ws.files"
local guard = require "ws.c.guard"
local task_hooks = require "ws.task_hooks"
local session = require "ws.c.session"

---@class ws.Outcome
---@field value? any
---@field failure? ws.Failure
---@field hook_data? any[] from task hooks
---@field warnings? string[]

local task = {}

---What a task used and left as it was. Its own scratch files are no inputs.
---@param seen table<string, ws.FileIdentity>
---@param known table<string, ws.FileIdentity> reported before
---@return ws.FileIdentity[]?
local function new_inputs(seen, known)
  local inputs
  for path, file in pairs(seen) do
    if not known[path] and files.is_unchanged(file) then
      inputs, known[path] = inputs or {}, file
      inputs[#inputs + 1] = file
    end
  end
  return inputs
end

---@param failure ws.Failure
---@return ws.Failure failure whose value is text
local function as_text(failure)
  local described, text = pcall(tostring, failure.value)
  failure.value = described and text or "an error that cannot be shown"
  return failure
end

local function refuse_exit()
  error("a task cannot call os.exit; return, or raise an error", 2)
end

-- In the main process os.exit would end the whole run, with tasks undone and perhaps a status of 0.
local exit = setmetatable({}, {
  __close = function(kept)
    rawset(os, "exit", kept.real)
  end,
})

---@param job {f: function, inputs: table}
---@param item any
---@param index integer
---@return ws.Outcome outcome
---@return ws.FileIdentity[]? inputs that no earlier task of the job has reported
function task.run(job, item, index)
  local mark, seen = session.count_warnings(), {}
  files.watch(seen)
  if type(item) == "string" then -- it may name a file that the task reads by other means
    pcall(files.identity, item)
  end
  task_hooks.call("before", index)
  local kept <close> = exit
  kept.real = os.exit
  rawset(os, "exit", refuse_exit)
  local ok, value = guard.call(job.f, item, index)
  files.watch(nil)
  local outcome = ok and { value = value } or { failure = as_text(value) }
  outcome.hook_data = task_hooks.call "after"
  outcome.warnings = session.count_warnings() > mark and session.warnings_since(mark) or nil
  return outcome, ok and new_inputs(seen, job.inputs) or nil
end

return task
