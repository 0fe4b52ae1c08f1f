-- The single-pulse search, while the data are still coming.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"
local pulses = require "ws.search.pulses"
local search = require "ws.live.search"

local live = {}

local OWN = {
  {
    "latency_s",
    "number",
    default = 1,
    min = 0.05,
    help = "from a sweep's end to its row, for pulses up to a fiftieth as wide; a shorter one costs wide pulses S/N",
  },
  { "max_lag_s", "number", above = 0, max = 3600, help = "skip data when more is waiting; or else the writer waits" },
}
local ON_END = { "on_end", "function", help = "is given all the candidates when the data end, as `:pulses` gives them" }

live.OPTIONS = {} ---@type ws.Parameter[]
for _, option in ipairs(declare.find("stream:pulses").options) do
  live.OPTIONS[#live.OPTIONS + 1] = option[1] ~= "cache" and option or nil
end
lists.append(live.OPTIONS, OWN)

---@param stream userdata
---@param given table checked, with defaults
---@param keep boolean whether its result will be asked for
---@return ws.LiveSearch
function live.start(stream, given, keep)
  local shared = lists.merge(lists.pick(given, declare.find("stream:pulses").options), { cache = false })
  return search.start(stream, lists.merge(pulses.options(stream, shared), lists.pick(given, OWN)), keep)
end

declare.define {
  name = "stream:each_pulse",
  help = "Search as `:pulses` does, but in a `for` loop that gets each believed row as soon as it is final, with a "
    .. "stream of the samples around it. A pipe keeps those only for that turn of the loop, and Ctrl-C ends its data.",
  options = lists.append(lists.append({}, live.OPTIONS), { ON_END }),
  returns = "function",
  example = "for row, cutout in obs:clean():dedisperse(plan):each_pulse() do\n"
    .. "  print(row.time_s, row.dm, row.snr, cutout.header.length_s)\nend",
  run = function(stream, given)
    local running, waiting, ended = live.start(stream, given, given.on_end ~= nil), {}, false
    local function next_row()
      while not (waiting[1] or running.finished) do
        waiting = running:step()
      end
      local row = table.remove(waiting, 1)
      if row then
        return row, running:cutout(row)
      elseif not ended then
        ended = true
        local found, fault = running:result(), running:fault()
        running:__close()
        if found then
          given.on_end(found)
        end
        if fault then
          check.fail("%s", fault)
        end
      end
    end
    return next_row, nil, nil, running
  end,
}

return live
