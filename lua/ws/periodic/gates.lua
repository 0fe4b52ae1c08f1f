-- The phases at which a folded pulsar shines, and a stream without them.
local c = require "ws.c.periodic"
local lists = require "ws.lists"
local results = require "ws.fold.result"
local streams = require "ws.stream"

local gates = {}

local CORE_SIGMA, EDGE_SIGMA = 5, 2 -- of the smoothed profile
local CORE_HEIGHT, EDGE_HEIGHT = 0.08, 0.04 -- of its peak
local MOST_SHARE = 0.4 -- of a turn

local blank = streams.stage("blank_pulses", function(input, step) return streams.derive(input, step, c.blank) end)

---Means of `reach` bins either side, less the baseline.
---@param profile number[]
---@param reach integer
---@return number[]
local function smoothed(profile, reach)
  local means = lists.map(lists.up_to(#profile), function(bin)
    local sum = 0
    for i = bin - reach, bin + reach do
      sum = sum + profile[(i - 1) % #profile + 1]
    end
    return sum / (2 * reach + 1)
  end)
  local sorted = lists.copy(means)
  table.sort(sorted)
  return lists.map(means, function(mean) return mean - sorted[#sorted // 3 + 1] end)
end

---The runs of bins above `edge` that reach `core`, in turns.
---@param profile number[] with a bin below `edge`
---@param core number
---@param edge number
---@return table peaks a list of `from` and `width`
local function peaks_of(profile, core, edge)
  local nbin, peaks, length, top = #profile, {}, 0, 0
  local lowest = lists.least(lists.up_to(nbin), function(bin) return profile[bin] end)
  for bin = lowest + 1, lowest + nbin do
    local value = profile[(bin - 1) % nbin + 1]
    if value > edge then
      length, top = length + 1, math.max(top, value)
    else
      peaks[#peaks + 1] = top > core and { from = (bin - 1.5 - length) / nbin, width = (length + 1) / nbin } or nil
      length, top = 0, 0
    end
  end
  return peaks
end

---A wide profile loses only its top.
---@param fold table not refined, so that its profile has the phases of its target
---@param duty_cycle number
---@return table gates a list for `gates.blank`, with the `share` of a turn that they take
function gates.of(fold, duty_cycle)
  local state, reach = results.state(fold), math.floor(duty_cycle * fold.nbin / 4)
  local profile = smoothed(fold:profile():totable(), reach)
  local peak, sigma = math.max(table.unpack(profile)), 1 / math.sqrt(2 * reach + 1)
  local core, edge = math.max(CORE_SIGMA * sigma, CORE_HEIGHT * peak), math.max(EDGE_SIGMA * sigma, EDGE_HEIGHT * peak)
  local list
  repeat
    list, edge = peaks_of(profile, math.min(core, 0.9 * peak), edge), 1.5 * edge
    list.share = 0
    for _, gate in ipairs(list) do
      list.share = list.share + gate.width
      lists.merge(gate, state.target.pieces[1]).dm = streams.values(state.stream).dm and 0 or fold.dm
    end
  until list.share < MOST_SHARE
  return list
end

---@param stream userdata dedispersed, or a time series
---@param list table[]
---@return userdata
function gates.blank(stream, list)
  local spectra, later = streams.with_channels(stream), streams.steps_from_dedispersion(stream)
  return streams.rebuild(later, blank(spectra, { stage = "blank_pulses", gates = lists.copy(list) }))
end

return gates
