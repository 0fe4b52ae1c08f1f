-- Runs one list of tasks.
local check = require "ws.check"
local errors = require "ws.shell.errors"
local guard = require "ws.c.guard"
local riders = require "ws.sched.riders"
local session = require "ws.c.session"

local run = {}

local serial, failed = 0, 0

function run.tasks(title, list, f, opt, deliver)
  local failures = {}
  serial = serial + 1
  for i = 1, #list do
    riders.call("before", i, serial)
    local ok, value = guard.call(f, list[i], i)
    local luggage, failure = riders.after(), nil
    if luggage then
      riders.merge(luggage, i)
    end
    if not ok then
      local name = type(opt.name) == "function" and opt.name(list[i], i) or opt.name and opt.name[i] or "task " .. i
      failure = { index = i, name = name, error = (errors.explain(value)) }
      failures[#failures + 1] = failure
    end
    deliver(ok and value, i, failure)
  end
  riders.call "finish"
  for _, failure in ipairs(opt.on_failure ~= "return" and failures or {}) do
    if opt.on_failure == "raise" then
      check.fail("%s: %s failed: %s", title, failure.name, failure.error)
    end
    session.warn(("%s failed: %s"):format(failure.name, failure.error))
    failed = failed + 1
  end
  return failures
end

function run.finish(status)
  return status == 0 and failed > 0 and 1 or status
end

return run
