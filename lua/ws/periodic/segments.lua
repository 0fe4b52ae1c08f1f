-- An observation that is searched whole and in parts, which suit shorter orbits (Ng et al. 2015, MNRAS 450, 2922).
local lists = require "ws.lists"
local results = require "ws.fold.result"
local streams = require "ws.stream"

local segments = {}

local USUAL_ACCEL_M_S2 = 100 -- 99% of known orbits stay below it
local MOST_SPEED_CHANGE = 2e-3 -- of light, between the two sides of an orbit
local MOST_HARMONIC = 4
local DM_SIGMAS = 4

---@class ws.Segment
---@field stream userdata
---@field searches integer how many like it would have the whole search's false alarms
---@field suffix string for its rows' ids, such as _3of4

---The whole, its halves, its quarters and so on. Each length gets an equal share of the false alarms.
---@param stream any
---@param most integer
---@return ws.Segment[]
function segments.of(stream, most)
  local h, lengths = streams.values(stream), math.floor(math.log(most, 2) + 1.5)
  local parts = { { stream = stream, searches = lengths, suffix = "" } }
  for level = 1, lengths - 1 do
    local count = 1 << level
    for i = 1, count do
      local from_s, to_s = h.start_s + h.length_s * (i - 1) / count, h.start_s + h.length_s * i / count
      local part = stream:slice { from_s = from_s, to_s = to_s }
      parts[#parts + 1] = { stream = part, searches = lengths * count, suffix = ("_%dof%d"):format(i, count) }
    end
  end
  return parts
end

---@param row table
---@return boolean
local function is_interference(row)
  return row.reason:find "^not dispersed" ~= nil or row.reason:find "^narrow%-band" ~= nil
end

---How far a row is from a brighter one's source, as a share of what an orbit allows.
---@param row table
---@param first table
---@param accel_m_s2 number
---@return number
local function distance(row, first, accel_m_s2)
  if math.abs(row.dm - first.dm) > 1 + DM_SIGMAS * (row.dm_uncertainty + first.dm_uncertainty) then
    return math.huge
  end
  local shorter_s = math.min(row.to_s - row.from_s, first.to_s - first.from_s)
  local apart_s = math.max(row.to_s, first.to_s) - math.min(row.from_s, first.from_s) - shorter_s / 2
  local shift = is_interference(first) and 0 or math.min(accel_m_s2 * apart_s / results.LIGHT_M_S, MOST_SPEED_CHANGE)
  local low_hz, high_hz = math.min(row.freq_hz, first.freq_hz), math.max(row.freq_hz, first.freq_hz)
  local harmonic = math.min(math.floor(high_hz / low_hz + 0.5), MOST_HARMONIC)
  return math.abs(high_hz - harmonic * low_hz) / (shift * high_hz + 1 / shorter_s)
end

---A source keeps its brightest row, and its other segments' are rejected. Two rows of one segment stay two sources,
---since sifting has told them apart.
---@param rows table[] judged, of all the segments, each with `from_s` and `to_s`
---@param opt table
---@return table[] rows by falling S/N
function segments.sift(rows, opt)
  local accel_m_s2, sources = math.max(opt.max_accel_m_s2, USUAL_ACCEL_M_S2), {}
  lists.sort_by(rows, "-snr", "-period_s")
  for _, row in ipairs(rows) do
    local segment, nearest, least = ("%a %a"):format(row.from_s, row.to_s), nil, 1
    for _, source in ipairs(row.reason == "" and sources or {}) do
      local own = source.seen[segment] and math.huge or distance(row, source.first, accel_m_s2)
      nearest, least = own < least and source or nearest, math.min(own, least)
    end
    if nearest then
      nearest.seen[segment] = true
      row.score, row.reason = 0.25, ("a repeat: %s is the same source, in another segment"):format(nearest.first.id)
    elseif row.reason == "" or is_interference(row) then
      sources[#sources + 1] = { first = row, seen = { [segment] = true } }
    end
  end
  return rows
end

return segments
