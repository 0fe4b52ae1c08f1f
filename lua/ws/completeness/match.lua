-- Finds an injected burst among a pipeline's candidates.
local check = require "ws.check"
local lists = require "ws.lists"
local recipe = require "ws.completeness.recipe"
local tables = require "ws.table"
local tracks = require "ws.completeness.tracks"

local match = {}

local REJECTED = { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz", "reason" }
local REACH_WIDTHS = 2
local MOST_WIDENING = 5 -- a coarse pipeline's candidates are wider than their bursts, but not without limit

---The columns that matching uses, as plain lists that are cheap to send back from a worker.
---@param found any what a pipeline returned
---@return table<string, any> columns and, as `rejected`, those of the rows that a search rejected
function match.needed(found)
  if not (recipe.is_candidates(found) or check.is(found, "table") and #found == 0) then
    local message = "the pipeline must give candidates with time_s and dm, not %s; a recipe must save or return them"
    check.fail(message, check.describe(found))
  end
  local columns = tables.state(found).columns
  local needed = { time_s = columns.time_s or {}, dm = columns.dm, snr = columns.snr or {} }
  needed.width_s = columns.width_s or {}
  if check.is(found, "candidates") then
    needed.rejected = lists.pick(tables.state(found.rejected).columns, REJECTED)
  end
  return needed
end

---@param columns table<string, number[]>
---@return table[] rows by time
---@return number least_dm
---@return number most_dm
local function rows_by_time(columns)
  local rows, least, most = {}, math.huge, -math.huge
  for i, time_s in ipairs(columns.time_s) do
    local row = { time_s = time_s, dm = columns.dm[i], snr = columns.snr[i], width_s = columns.width_s[i], index = i }
    if check.is(time_s, "number") and check.is(row.dm, "number") then
      rows[#rows + 1], least, most = row, math.min(least, row.dm), math.max(most, row.dm)
    end
  end
  return lists.sort_by(rows, "time_s"), least, most
end

---Makes the function that gives the brightest candidate to follow a burst across the burst's band.
---@param h table
---@param columns table<string, number[]> from match.needed
---@return fun(burst: table): table?
function match.finder(h, columns)
  local rows, least_dm, most_dm = rows_by_time(columns)
  return function(burst)
    local width_s, best = tracks.observed_width_s(h, burst) + h.tsamp_s, nil
    local widest_s = MOST_WIDENING * width_s
    local sweep_s = tracks.sweep_s(h, math.max(most_dm - burst.dm, burst.dm - least_dm, 0))
    local span_s = REACH_WIDTHS * widest_s + sweep_s
    for _, row in ipairs(lists.between(rows, "time_s", burst.time_s - span_s, burst.time_s + span_s)) do
      local reach_s = REACH_WIDTHS * math.max(width_s, math.min(row.width_s or 0, widest_s))
      if tracks.follows(reach_s, h, burst, burst, row) and not (best and (best.snr or 0) >= (row.snr or 0)) then
        best = row
      end
    end
    return best
  end
end

---Makes the function that says why a burst was rejected or blanked, if it was.
---@param h table
---@param columns table<string, any[]>? the `rejected` from match.needed
---@return fun(burst: table): string?
function match.reason_finder(h, columns)
  local c = columns or { time_s = {} }
  local rows, least_dm, most_dm = rows_by_time(c)
  for _, row in ipairs(rows) do
    local i = row.index
    row.freq_lo_mhz, row.freq_hi_mhz, row.reason = c.freq_lo_mhz[i], c.freq_hi_mhz[i], c.reason[i]
  end
  return function(burst)
    local width_s = tracks.observed_width_s(h, burst) + h.tsamp_s
    local span_s = REACH_WIDTHS * MOST_WIDENING * width_s
      + tracks.sweep_s(h, math.max(most_dm - burst.dm, burst.dm - least_dm, 0))
    local near = lists.between(rows, "time_s", burst.time_s - span_s, burst.time_s + span_s)
    local best = lists.least(near, function(row)
      local reach_s = REACH_WIDTHS * math.max(width_s, math.min(row.width_s, MOST_WIDENING * width_s))
      local band = tracks.shared_band(burst, row)
      return band and tracks.follows(reach_s, h, band, burst, row) and -row.snr
    end)
    return best and best.reason
  end
end

return match
