-- Spreads the pieces of one piece of work over the workers, which also journals them for --resume.
local streams = require "ws.stream"

local split = {}

local LONGEST_RUN = 8

---A search that can be cut into pieces. A piece's result is plain data.
---@class ws.Splittable
---@field options fun(stream: userdata, given: table): table checked, with defaults
---@field count fun(stream: userdata, opt: table): integer how many pieces suit it, whatever workers there are
---@field search fun(stream: userdata, opt: table, index: integer, count: integer): table
---@field join fun(stream: userdata, opt: table, parts: table[]): table candidates
---@field stream_of? fun(stream: userdata, opt: table, row: table?): userdata where a row was found, if not in `stream`

---A worker that gets consecutive pieces carries on, and need not read a margin before each.
---@param count integer pieces in all
---@return integer how many in a row one worker should get
function split.run_length(count)
  return math.max(1, math.min(count // (2 * #ws.workers()), LONGEST_RUN))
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
  if count == 1 then
    return { work(1) }
  end
  local device = streams.is_convolved(stream) and split.one_kind_of_device() or "any"
  local indexes, names, runs, length = {}, {}, {}, split.run_length(count)
  for i = 1, count do
    indexes[i], names[i], runs[i] = i, ("piece %d of %d"):format(i, count), (i - 1) // length
  end
  local opt = { name = names, affinity = runs, device = device, workers = 1, on_failure = "raise" }
  return (ws.map(indexes, work, opt))
end

return split
