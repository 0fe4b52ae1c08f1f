-- Compares two tables within the tolerance between devices. docs/record-format.md has the limits.
local comparison = require "ws.verify.comparison"
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"
local paths = require "ws.record.paths"
local tables = require "ws.table"

local compare = {}

local SNR_SHARE = 0.01
local NUMBER_SHARE, CANDIDATE_NUMBER_SHARE = 1e-4, 0.01
local SMALL_NUMBER_SHARE, MAX_ROUNDING_RATIO = 0.01, 1e12
local MJD_DAYS = 1e-6 / 86400
local SAME_BURST_WIDTHS, SAME_BURST_S, MOVED_WIDTHS = 2, 0.002, 0.1
local SAME_PULSAR_BINS, MOVED_BINS, USUAL_LENGTH_S = 2, 0.1, 100
local MAX_LISTED = 10

---@class ws.SearchContext
---@field thresholds table<string, number> by the column that each limits
---@field length_s? number

---@param state ws.TableState
---@param name string
---@return boolean
local function is_numeric(state, name)
  local column = state.columns[name]
  return column ~= nil and (column[1] == nil or type(column[1]) == "number")
end

---Two runs may have found one file in different folders.
---@param a any
---@param b any
---@return boolean
local function is_same_file(a, b)
  return a == b or type(a) == "string" and type(b) == "string" and paths.name(a) == paths.name(b)
end

---@alias ws.Rounding {size: number, crosses_zero: boolean}

---By column, the error that rounding may leave in a small value that was computed from typical ones.
---@param state ws.TableState
---@return table<string, ws.Rounding>
local function rounding_of(state)
  local rounding = {}
  for name, column in pairs(state.columns) do
    local sizes, signs = {}, {}
    for _, value in ipairs(is_numeric(state, name) and column or {}) do
      if value ~= 0 and value - value == 0 then
        sizes[#sizes + 1], signs[value > 0] = math.abs(value + 0.0), true
      end
    end
    table.sort(sizes)
    local median = sizes[(#sizes + 1) // 2] or 0
    rounding[name] = { size = NUMBER_SHARE * median, crosses_zero = signs[true] and signs[false] }
  end
  return rounding
end

---A number is judged by its own size, as a probability must be, unless its column crosses zero.
---@param name string
---@param a any
---@param b any
---@param share number
---@param rounding? ws.Rounding
---@return boolean
local function is_close(name, a, b, share, rounding)
  if a == b or a ~= a and b ~= b or name == "file" and is_same_file(a, b) then
    return true
  elseif math.type(a) ~= "float" and math.type(b) ~= "float" or type(a) ~= type(b) then
    return false
  end
  local least = math.min(math.abs(a), math.abs(b))
  local limit = (name:find "snr" and SNR_SHARE or share) * least
  if rounding then
    local most = not rounding.crosses_zero and SMALL_NUMBER_SHARE * least or least > 0 and MAX_ROUNDING_RATIO * least
    limit = math.max(limit, math.min(rounding.size, most or math.huge))
  end
  return math.abs(a - b) <= math.min(limit, name:find "^mjd" and MJD_DAYS or limit) and math.abs(a - b) < math.huge
end

---@class ws.CandidateKind
---@field place string the column by which candidates are sought
---@field own table<string, any> the columns that `distance` judges
---@field shown string[]
---@field reach fun(row: table, context: ws.SearchContext): number how far in `place` its match can be
---@field distance fun(a: table, b: table, context: ws.SearchContext): number, boolean in reaches; and if it moved

---@type ws.CandidateKind
local BURSTS = {
  place = "time_s",
  -- Names follow from the place. The evidence has steps that rounding can cross, so only its verdict counts.
  own = lists.places(lists.split [[
    time_s dm mjd mjd_inf id source source_rows score scattering_s local_snr zero_dm_snr linear_snr narrow_share]]),
  shown = { "time_s", "dm", "snr", "width_s" },
  reach = function(row)
    return SAME_BURST_WIDTHS * row.width_s + SAME_BURST_S
  end,
  distance = function(a, b)
    local width_s, per_dm_s = math.max(a.width_s, b.width_s), 0.002
    local has_band = type(a.freq_lo_mhz) == "number" and type(a.freq_hi_mhz) == "number"
    if has_band then
      per_dm_s = math.abs(dispersion.sweep_s(a.freq_lo_mhz, a.freq_hi_mhz))
    end
    local late_s = b.time_s - a.time_s
    local _, apart_s = dispersion.apart_s(late_s + (b.dm - a.dm) * per_dm_s, late_s)
    local drift_s = 0
    for _, name in ipairs { "mjd", "mjd_inf" } do
      local numbers = type(a[name]) == "number" and type(b[name]) == "number"
      local allowed_s = math.abs(b.dm - a.dm) * dispersion.CONSTANT / (tonumber(a.ref_freq_mhz) or 100) ^ 2 + 2e-6
      drift_s = math.max(drift_s, numbers and math.abs(b[name] - a[name]) * 86400 - allowed_s or 0)
    end
    return apart_s / (2 * (SAME_BURST_WIDTHS * width_s + SAME_BURST_S)),
      math.max(apart_s, drift_s) > MOVED_WIDTHS * width_s
      or not (has_band or is_close("dm", a.dm, b.dm, CANDIDATE_NUMBER_SHARE))
  end,
}

---@param row table
---@param context ws.SearchContext
---@return number
local function bin_in_period_s(row, context)
  return row.period_s ^ 2 / (context.length_s or USUAL_LENGTH_S)
end

---@type ws.CandidateKind
local PULSARS = {
  place = "period_s",
  own = {},
  shown = { "period_s", "dm", "snr" },
  reach = function(row, context)
    return SAME_PULSAR_BINS * bin_in_period_s(row, context)
  end,
  distance = function(a, b, context)
    local bins = math.abs(b.period_s - a.period_s) / bin_in_period_s(a, context)
    local dms = math.abs(b.dm - a.dm) / (0.2 * math.max(a.dm, b.dm) + 10)
    return math.max(bins / SAME_PULSAR_BINS, dms), bins > MOVED_BINS
  end,
}

---@param a ws.TableState
---@param b ws.TableState
---@return ws.CandidateKind?
local function kind_of(a, b)
  for _, kind in ipairs { BURSTS, PULSARS } do
    local width_s = (a.columns.width_s or {})[1]
    local fits = kind ~= BURSTS or width_s == width_s -- another program's list has none without its observation
    for _, name in ipairs(kind.shown) do
      fits = fits and is_numeric(a, name) and is_numeric(b, name)
    end
    if fits then
      return kind
    end
  end
end

---@param t table
---@param place string
---@return table[] rows that have a place, in its order
---@return table[] rows all of them
local function rows_by_place(t, place)
  local placed, rows = {}, {}
  for i = 1, #t do
    rows[i] = tables.row(t, i)
    placed[#placed + 1] = rows[i][place] == rows[i][place] and rows[i] or nil
  end
  return lists.sort_by(placed, place), rows
end

---Pairs rows of the same beam, the nearest first.
---@param rows_a table[]
---@param placed_b table[]
---@param kind ws.CandidateKind
---@param context ws.SearchContext
---@return table<table, table> partners of the rows of both
local function pair(rows_a, placed_b, kind, context)
  local offers, partners = {}, {}
  for _, a in ipairs(rows_a) do
    local reach = 2 * kind.reach(a, context)
    for _, b in ipairs(lists.between(placed_b, kind.place, a[kind.place] - reach, a[kind.place] + reach)) do
      local distance = a.beam == b.beam and is_same_file(a.file, b.file) and kind.distance(a, b, context)
      offers[#offers + 1] = distance and distance <= 1 and { a, b, cost = distance + 1e-3 * math.abs(a.snr - b.snr) }
        or nil
    end
  end
  for _, offer in ipairs(lists.sort_by(offers, "cost")) do
    local a, b = offer[1], offer[2]
    if not (partners[a] or partners[b]) then
      partners[a], partners[b] = b, a
    end
  end
  return partners
end

---@param row table
---@param names string[]
---@param later? table
---@return string
local function describe(row, names, later)
  local function cell(value)
    return type(value) == "number" and ("%.9g"):format(value) or tostring(value)
  end
  local parts = { row.beam and "beam " .. cell(row.beam) }
  for _, name in ipairs(names) do
    local before, after = cell(row[name]), cell((later or row)[name])
    parts[#parts + 1] = ("%s %s%s"):format(name, before, after ~= before and " -> " .. after or "")
  end
  return table.concat(parts, ", ")
end

---@param a table
---@param b table
---@param kind ws.CandidateKind
---@param context ws.SearchContext
---@param rounding table<string, ws.Rounding>
---@return string[]? names the columns to show, if it moved
local function movement(a, b, kind, context, rounding)
  local names, moved = {}, select(2, kind.distance(a, b, context))
  for name, value in pairs(a) do
    local is_judged = b[name] ~= nil and not kind.own[name]
    if is_judged and not is_close(name, value, b[name], CANDIDATE_NUMBER_SHARE, rounding[name]) then
      names[name], moved = true, true
    end
  end
  return moved and lists.ordered_names(kind.shown, names) or nil
end

---@param row table
---@param context ws.SearchContext
---@return boolean
local function is_marginal(row, context)
  local column = row.period_s and type(row.sigma) == "number" and "sigma" or "snr"
  return math.abs(row[column] / (context.thresholds[column] or 0) - 1) <= SNR_SHARE
end

---@param a table
---@param b table
---@param kind ws.CandidateKind
---@param context ws.SearchContext
---@return table<string, {row: table, text: string}[]> changes
---@return integer excused
local function candidate_changes(a, b, kind, context)
  local _, rows_a = rows_by_place(a, kind.place)
  local placed_b, rows_b = rows_by_place(b, kind.place)
  local partners, rounding = pair(rows_a, placed_b, kind, context), rounding_of(tables.state(a))
  local changes, excused = { gained = {}, lost = {}, moved = {} }, 0
  for change, rows in pairs { lost = rows_a, gained = rows_b } do
    for _, row in ipairs(rows) do
      local names = change == "lost" and partners[row] and movement(row, partners[row], kind, context, rounding)
      if names then
        table.insert(changes.moved, { row = partners[row], text = describe(row, names, partners[row]) })
      elseif not partners[row] and is_marginal(row, context) then
        excused = excused + 1
      elseif not partners[row] then
        table.insert(changes[change], { row = row, text = describe(row, kind.shown) })
      end
    end
  end
  return changes, excused
end

---@param findings ws.Findings
---@param name string
---@param a table
---@param b table
---@param kind ws.CandidateKind
---@param context ws.SearchContext
local function compare_candidates(findings, name, a, b, kind, context)
  local changes, excused = candidate_changes(a, b, kind, context)
  local excuse = excused > 0 and (", but for %d within 1%% of the threshold"):format(excused) or ""
  if not (changes.gained[1] or changes.lost[1] or changes.moved[1]) then
    return comparison.add(findings, comparison.EQUIVALENT, "%s: the same candidates within tolerance%s", name, excuse)
  end
  local summary = "%s: candidates: %d gained, %d lost, %d moved"
  comparison.add(findings, comparison.DIFFERENT, summary, name, #changes.gained, #changes.lost, #changes.moved)
  for _, change in ipairs { "gained", "lost", "moved" } do
    for i, item in ipairs(changes[change]) do
      item.row.output, item.row.change = name, change
      table.insert(findings.candidates, item.row)
      if i <= MAX_LISTED then
        comparison.note(findings, "  %-6s  %s", change, item.text)
      end
    end
    if #changes[change] > MAX_LISTED then
      comparison.note(findings, "  %-6s  and %d more", change, #changes[change] - MAX_LISTED)
    end
  end
end

---@param findings ws.Findings
---@param name string
---@param a ws.TableState
---@param b ws.TableState
local function compare_cells(findings, name, a, b)
  if a.count ~= b.count then
    return comparison.add(findings, comparison.DIFFERENT, "%s: %d rows, then %d", name, a.count, b.count)
  end
  local rounding, count, first = rounding_of(a), 0, nil
  for row = 1, a.count do
    for _, column in ipairs(a.names) do
      local x, y = a.columns[column][row], (b.columns[column] or a.columns[column])[row]
      if not is_close(column, x, y, NUMBER_SHARE, rounding[column]) then
        count, first = count + 1, first or ("row %d, %s: %s, then %s"):format(row, column, x, y)
      end
    end
  end
  if first then
    comparison.add(findings, comparison.DIFFERENT, "%s: %d of its values changed; first %s", name, count, first)
  else
    comparison.add(findings, comparison.EQUIVALENT, "%s: the same values within tolerance", name)
  end
end

---A later version may add columns, but never takes one away.
---@param findings ws.Findings
---@param name string
---@param a table
---@param b table
---@param context ws.SearchContext
function compare.tables(findings, name, a, b, context)
  local state_a, state_b = tables.state(a), tables.state(b)
  for _, column in ipairs(lists.ordered_names(state_a.names, state_b.columns)) do
    if not state_b.columns[column] then
      comparison.add(findings, comparison.DIFFERENT, "%s: the column %s is gone", name, column)
    elseif not state_a.columns[column] then
      comparison.add(findings, comparison.EQUIVALENT, "%s: the column %s is new", name, column)
    end
  end
  local kind = kind_of(state_a, state_b)
  if kind then
    compare_candidates(findings, name, a, b, kind, context)
  else
    compare_cells(findings, name, state_a, state_b)
  end
end

return compare
