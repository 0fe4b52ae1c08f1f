-- Spreads the pieces of one piece of work over the workers, which also journals them for --resume.
local check = require "ws.check"
local streams = require "ws.stream"

local split = {}

local LONGEST_RUN = 32

---A search that can be cut into pieces. A piece's result is plain data.
---@class ws.Splittable
---@field options fun(stream: userdata, given: table): table checked, with defaults
---@field count fun(stream: userdata, opt: table): integer how many pieces suit it, whatever workers there are
---@field search fun(stream: userdata, opt: table, index: integer, count: integer): table
---@field join fun(stream: userdata, opt: table, parts: table[]): table candidates
---@field stream_of? fun(stream: userdata, opt: table, row: table?): userdata where a row was found, if not in `stream`

---A worker that gets consecutive pieces carries on, while starting afresh can cost more than a piece does. The
---scheduler still takes part of a run from a worker that is slow.
---@param count integer pieces in all
---@param each? integer workers for each device, unless the user has said
---@return integer how many in a row one worker should get
function split.run_length(count, each)
  local places = require("ws.sched.run").places { tasks = count, cpu_only = 0, gpu_only = 0, workers = each }
  local workers = 0
  for _, place in ipairs(places) do
    workers = workers + (place.kind == places[1].kind and 1 or 0) -- CPU workers beside GPUs may get nothing
  end
  return math.min((count - 1) // workers + 1, LONGEST_RUN)
end

---The CPU's and a GPU's FFTs round differently, so all the pieces of voltages go to one kind of device.
---@return string
function split.one_kind_of_device()
  return ws.device():match "^%a+"
end

---@param stream userdata
---@param count integer
---@param work fun(index: integer): any
---@return any[] results
function split.map(stream, count, work)
  if count == 1 or require("ws.sched.scope").is_open() then
    local results = {}
    for index = 1, count do
      results[index] = work(index)
    end
    return results
  end
  local device = streams.is_convolved(stream) and split.one_kind_of_device() or "any"
  local indexes, names, runs, length = {}, {}, {}, split.run_length(count, 1)
  for i = 1, count do
    indexes[i], names[i], runs[i] = i, ("piece %d of %d"):format(i, count), (i - 1) // length
  end
  local opt = { name = names, affinity = runs, device = device, workers = 1, reissue = true, on_failure = "return" }
  local results, failures = ws.map(indexes, work, opt)
  if failures[1] then
    local others = #failures > 1 and (" and %d more"):format(#failures - 1) or ""
    check.fail("%s (in %s%s)", failures[1].error, failures[1].name, others)
  end
  return results
end

return split
