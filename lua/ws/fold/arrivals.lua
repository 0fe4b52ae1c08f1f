-- ws.find_period: a period from the arrival times of a repeating source's single pulses.
local c = require "ws.c.fold"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"
local tables = require "ws.table"
local words = require "ws.plot.words"

local DAY_S = 86400
local SHORTEST_S, SHORTEST_WIDTHS = 0.01, 5
local MOST_WORK = 5e9 -- pulses by turns of the shortest period
local OUTLIER_MEDIANS = 6 -- 4 sigma
local LEAST_TURNS = 0.02 -- a pulse this near the phase is no outlier
local MOST_HARMONIC = 64
local SURE = 0.05 -- for twice the period, as interpulses are common; higher multiples need far more
local BELIEVED = 0.01

local Period, states, new = declare.sealed_class {
  name = "period",
  help = "The period that best fits some pulses' arrival times.",
  fields = {
    { "period_s", "number", help = "in the frame of the times" },
    { "period_error_s", "number", help = "one standard deviation, from the scatter, if the turns are counted rightly" },
    { "chance", "number", help = "that random times would fit some period in the range as well" },
    { "scatter_s", "number", help = "the standard deviation of the residuals that were used" },
    { "used", "integer", help = "how many pulses keep its phase" },
    { "arrivals", "table", help = "every pulse's `time_s`, `turn` and `residual_s`, and whether it was `used`" },
  },
}

function Period.__tostring(period)
  local p = states[period].values
  return format.block(p.chance < BELIEVED and "period from arrival times" or "no significant period; the best is", {
    { "period", words.measured(p.period_s, p.period_error_s) .. " s" },
    { "chance", ("%.2g"):format(p.chance) },
    { "pulses", ("%d of %d keep its phase"):format(p.used, #p.arrivals) },
    { "scatter", ("%s, %.2g%% of a turn"):format(words.duration(p.scatter_s), 100 * p.scatter_s / p.period_s) },
  })
end

---@param values number[]
---@return number
local function median(values)
  local sorted = lists.copy(values)
  table.sort(sorted)
  return sorted[#sorted // 2 + 1]
end

---@param pulses table[] gain `turn`, `residual_s` and `used`
---@param period_s number
---@param epoch_s number a time of phase 0
local function count_turns(pulses, period_s, epoch_s)
  for _, pulse in ipairs(pulses) do
    pulse.turn = math.floor((pulse.time_s - epoch_s) / period_s + 0.5)
    pulse.residual_s = pulse.time_s - epoch_s - pulse.turn * period_s
  end
  local usual_s = median(lists.map(pulses, function(pulse) return math.abs(pulse.residual_s) end))
  for _, pulse in ipairs(pulses) do
    pulse.used = math.abs(pulse.residual_s) <= math.max(OUTLIER_MEDIANS * usual_s, LEAST_TURNS * period_s)
  end
end

---A straight line through time against turn, without outliers.
---@param pulses table[]
---@param period_s number
---@param epoch_s number
---@return {period_s: number, epoch_s: number, period_error_s: number, scatter_s: number, used: integer}
local function fit(pulses, period_s, epoch_s)
  local used, lever, squares = 0, 0, 0
  for _ = 1, 4 do
    count_turns(pulses, period_s, epoch_s)
    local turns, residuals, products = 0, 0, 0
    used, lever, squares = 0, 0, 0
    for _, p in ipairs(pulses) do
      if p.used then
        used, turns, residuals = used + 1, turns + p.turn, residuals + p.residual_s
      end
    end
    for _, p in ipairs(pulses) do
      local x = p.used and p.turn - turns / used or 0
      lever, products = lever + x * x, products + x * p.residual_s
      squares = squares + (p.used and p.residual_s ^ 2 or 0)
    end
    local slope = lever > 0 and products / lever or 0
    period_s, epoch_s = period_s + slope, epoch_s + (residuals - slope * turns) / used
  end
  local scatter_s = math.sqrt(squares / (used - 2))
  local error_s = scatter_s / math.sqrt(lever)
  return { period_s = period_s, epoch_s = epoch_s, period_error_s = error_s, scatter_s = scatter_s, used = used }
end

---The log of the chance, at most, that `most` of `count` turns share a remainder on division by `k` (Chernoff).
---@param most integer
---@param count integer
---@param k integer
---@return number
local function log_chance_of_sharing(most, count, k)
  local rest = most < count and (count - most) * math.log((count - most) / (count - count / k)) or 0
  return math.log(k) - most * math.log(most * k / count) - rest
end

---Every fraction of the period fits too, and outliers or an interpulse can make one the best.
---@param pulses table[]
---@param most integer
---@return integer multiple of the period, at which most pulses still keep one phase
---@return integer turn one of theirs
local function true_multiple(pulses, most)
  local turns = lists.distinct(lists.map(pulses, function(pulse) return pulse.used and pulse.turn end))
  local multiple, turn, least = 1, 0, math.log(SURE)
  for k = 2, most do
    local counts, count, best = {}, 0, 0
    for _, n in ipairs(turns) do
      if n then
        count, counts[n % k] = count + 1, (counts[n % k] or 0) + 1
        best = counts[n % k] > (counts[best] or 0) and n % k or best
      end
    end
    local log_chance = log_chance_of_sharing(counts[best], count, k) + 4 * math.log(k - 1)
    if 3 * counts[best] > 2 * count and (log_chance < least or counts[best] == count) then
      multiple, turn, least = k, best, math.min(log_chance, least)
    end
  end
  return multiple, turn
end

---Rows of several observations share only the MJD.
---@param given table
---@param label string
---@return number[] times_s in order
---@return number? width_s
local function times_of(given, label)
  local columns = check.is(given, "table") and tables.state(given).columns or { time_s = given }
  local name = columns.mjd and (columns.group_id or not columns.time_s) and "mjd" or "time_s"
  local times = lists.copy(columns[name] or check.fail("%s: arrival times need a column time_s or mjd", label))
  for i, time in ipairs(times) do
    times[i] = check.value(("%s, row %d"):format(label, i), { name, "number", min = -1e12, max = 1e12 }, time) + 0.0
  end
  table.sort(times)
  times = lists.distinct(name == "mjd" and lists.map(times, function(mjd) return (mjd - times[1]) * DAY_S end) or times)
  if #times < 3 then
    check.fail("%s: a period needs 3 pulses at different times, not %d", label, #times)
  end
  return times, check.is(columns.width_s, "number[]") and median(columns.width_s) or nil
end

---@param given table
---@param opt table
---@return table
local function find_period(given, opt)
  local inputs = check.is(given, "table") and tables.state(given).inputs or {}
  local label = #inputs == 1 and inputs[1] or "ws.find_period"
  local times, width_s = times_of(given, label)
  local span_s = times[#times] - times[1]
  local shortest_s = opt.min_period_s or math.max(SHORTEST_S, SHORTEST_WIDTHS * (width_s or 0))
  local longest_s = math.min(opt.max_period_s or math.huge, span_s / 2)
  if shortest_s >= longest_s then
    local message = "%s: min_period_s, %g, must be below max_period_s and half of the %g s that the pulses span"
    check.fail(message, label, shortest_s, span_s)
  elseif #times * span_s / shortest_s > MOST_WORK then
    local message = "%s: %d pulses over %s are too many turns; raise min_period_s to %.2g, or take one observation's"
    check.fail(message, label, #times, format.duration(span_s), 1.1 * #times * span_s / MOST_WORK)
  end
  local freq_hz, false_alarms = c.search_arrivals(times, 1 / longest_s, 1 / shortest_s)
  if freq_hz ~= freq_hz then
    check.fail("%s: no period from %g to %g s puts 3 of the pulses in different turns", label, shortest_s, longest_s)
  end
  local pulses, x, y = {}, 0, 0
  for i, time_s in ipairs(times) do
    local angle = 2 * math.pi * freq_hz * (time_s - times[1])
    pulses[i], x, y = { time_s = time_s }, x + math.cos(angle), y + math.sin(angle)
  end
  local values = fit(pulses, 1 / freq_hz, times[1] + math.atan(y, x) / (2 * math.pi * freq_hz))
  local multiple, turn = true_multiple(pulses, math.floor(math.min(longest_s / values.period_s, MOST_HARMONIC)))
  values = fit(pulses, multiple * values.period_s, values.epoch_s + turn * values.period_s) --[[@as table]]
  values.chance = false_alarms < 1e-6 and false_alarms or 1 - math.exp(-false_alarms)
  values.arrivals, values.epoch_s = tables.from_rows(pulses, { "time_s", "turn", "residual_s", "used" }, inputs), nil
  return new { values = values }
end

declare.define {
  name = "find_period",
  help = "Find the period at which a repeating source's single pulses keep one phase. Believe it if `chance` is small.",
  args = { { "pulses", "table|number[]", help = "one source's rows, with `time_s` or `mjd`; or times in seconds" } },
  options = {
    { "min_period_s", "number", above = 0, help = "shortest period; 0.01, or five pulse widths, unless given" },
    { "max_period_s", "number", above = 0, help = "longest period; half the pulses' span unless given" },
  },
  returns = "period",
  example = "ws.find_period{12.301, 19.697, 34.502, 108.499, 141.8, 197.301}",
  run = find_period,
}
