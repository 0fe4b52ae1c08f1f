-- Matches candidates between the beams of one pointing.
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local tables = require "ws.table"

require "ws.table.query"

local NEEDED = { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz", "ref_freq_mhz" }
local ADDED = { "event", "nbeams", "nbeams_similar", "multibeam" }
local MAX_HALVINGS = 6
local MAX_BUCKETS = 16 -- of the index, that the widest candidate reaches over to each side
local DAY_S = 86400

---@param t table
---@param name string
---@return integer? row the first that holds no finite number
local function first_unknown(t, name)
  for row, value in ipairs(tables.column(t, name)) do
    if not check.is(value, "number") then
      return row
    end
  end
end

---@param t table
---@param whose string
local function check_columns(t, whose)
  for _, name in ipairs(NEEDED) do
    if not tables.state(t).columns[name] then
      local message = "ws.coincide: %s has no column '%s'; it needs %s. Load another program's file with {obs = ...}"
      check.fail(message, whose, name, table.concat(NEEDED, ", "))
    end
    local row = first_unknown(t, name)
    if row then
      check.fail("ws.coincide: in row %d of %s, %s is %s", row, whose, name, check.describe(t[name][row]))
    end
  end
end

---@param beams table
---@return table all with a column `beam`
local function gather(beams)
  if check.is(beams, "table") then
    if not tables.state(beams).columns.beam then
      check.fail "ws.coincide: one table needs a column 'beam'; or give a table for each, as in ws.coincide{a, b}"
    end
    check_columns(beams, "the table")
    return tables.concatenate { beams }
  end
  local names, parts = {}, {}
  for name in pairs(beams) do
    names[#names + 1] = check.value("ws.coincide", { "a beam's name", "integer|string" }, name)
    if type(name) ~= type(names[1]) then
      check.fail "ws.coincide: name all beams by number, or all by text; options go in a second table"
    end
  end
  if not names[1] then
    check.fail "ws.coincide was given no beams"
  end
  table.sort(names)
  for i, name in ipairs(names) do
    local t = check.value("ws.coincide", { "beam " .. name, "table" }, beams[name])
    check_columns(t, "beam " .. name)
    parts[i] = tables.state(t).columns.beam and t or t:with { beam = name }
  end
  return tables.concatenate(parts)
end

---Times on one clock, since beams may start at different moments.
---@param all table
---@return number[]
local function common_times(all)
  if not tables.state(all).columns.mjd or first_unknown(all, "mjd") then
    return all.time_s
  end
  local times, mjds = {}, all.mjd
  for row, mjd in ipairs(mjds) do
    times[row] = (mjd - mjds[1]) * DAY_S
  end
  return times
end

---A frequency in or near [lo, hi], from so few that each can have its own index.
---@param band_lo number
---@param band_hi number
---@param lo number
---@param hi number
---@return number
local function probe_mhz(band_lo, band_hi, lo, hi)
  local middle = (band_lo + band_hi) / 2
  for _ = 1, MAX_HALVINGS do
    if middle < lo then
      band_lo = middle
    elseif middle > hi then
      band_hi = middle
    end
    middle = (band_lo + band_hi) / 2
  end
  return middle
end

---Makes the function that lists the later rows whose sweeps follow a row's across its band.
---@param all table
---@param slack_s number
---@return fun(row: integer): integer[]
local function matcher(all, slack_s)
  local c, times, indexes = tables.state(all).columns, common_times(all), {}
  local band_lo, band_hi, widest_s = math.huge, -math.huge, 0
  for row, width_s in ipairs(c.width_s) do
    band_lo, band_hi = math.min(band_lo, c.freq_lo_mhz[row]), math.max(band_hi, c.freq_hi_mhz[row])
    widest_s = math.max(widest_s, width_s)
  end
  local bucket_s = math.max((2 * widest_s + slack_s) / MAX_BUCKETS, 1e-6)
  local function arrival(row, freq)
    return times[row] + c.dm[row] * dispersion.sweep_s(freq, c.ref_freq_mhz[row])
  end
  local function index_at(freq)
    local index = {}
    for row = 1, #all do
      local bucket = arrival(row, freq) // bucket_s
      index[bucket] = index[bucket] or {}
      table.insert(index[bucket], row)
    end
    return index
  end
  return function(row)
    local lo, hi, matches = c.freq_lo_mhz[row], c.freq_hi_mhz[row], {}
    local probe = probe_mhz(band_lo, band_hi, lo, hi)
    indexes[probe] = indexes[probe] or index_at(probe)
    local at_lo, at_hi, bucket = arrival(row, lo), arrival(row, hi), arrival(row, probe) // bucket_s
    local steps = math.min((2 * c.width_s[row] + slack_s) // bucket_s + 1, MAX_BUCKETS + 1)
    for step = -steps, steps do
      for _, other in ipairs(indexes[probe][bucket + step] or {}) do
        if other > row then
          -- By the narrower, or a sharp burst would match whatever broad interference lies around it.
          local reach_s = 2 * math.min(c.width_s[row], c.width_s[other]) + slack_s
          local _, apart_s = dispersion.apart_s(arrival(other, lo) - at_lo, arrival(other, hi) - at_hi)
          matches[#matches + 1] = apart_s <= reach_s and other or nil
        end
      end
    end
    return matches
  end
end

---The brightest row left takes the brightest match of each other beam, so events cannot chain along a storm.
---@param all table by falling S/N
---@param slack_s number
---@return integer[][] events each one's rows, brightest first
local function find_events(all, slack_s)
  local matches_of, beams, taken, events = matcher(all, slack_s), all.beam, {}, {}
  for row = 1, #all do
    if not taken[row] then
      local members, seen, matches = { row }, { [beams[row]] = true }, matches_of(row)
      table.sort(matches)
      for _, other in ipairs(matches) do
        if not taken[other] and not seen[beams[other]] then
          members[#members + 1], seen[beams[other]], taken[other] = other, true, true
        end
      end
      events[#events + 1] = members
    end
  end
  return events
end

---@param pairs_given any[]?
---@param kind string? the type of the beams' names
---@return fun(a: any, b: any): boolean
local function adjacency(pairs_given, kind)
  local neighbours = {}
  for i, pair in ipairs(pairs_given or {}) do
    if not check.is(pair, (kind or "any") .. "[]") or #pair ~= 2 then
      local message = "ws.coincide: item %d of adjacent must be two beams' names, as in {%s, ...}"
      check.fail(message, i, format.literal(kind == "string" and { "M01", "M02" } or { 1, 2 }))
    end
    neighbours[pair[1]] = neighbours[pair[1]] or {}
    neighbours[pair[1]][pair[2]] = true
  end
  return function(a, b)
    return not pairs_given or a == b or (neighbours[a] or {})[b] or (neighbours[b] or {})[a] or false
  end
end

declare.define {
  name = "coincide",
  help = "Match the candidates of several beams by time and DM, and flag those seen in many. All rows are kept, by "
    .. "falling S/N, with `beam`, `event` (shared by matching rows), `nbeams`, `nbeams_similar` (those with similar "
    .. "S/N) and `multibeam`, which is true for likely interference.",
  args = {
    {
      "beams",
      "table|record",
      help = "each beam's candidates, as `{a, b}`, `{[28] = a, [34] = b}` or `{M01 = a, M02 = b}`; or one table "
        .. "with a column `beam`",
    },
  },
  options = {
    { "max_beams", "integer", default = 4, min = 1, help = "flag an event with similar S/N in more beams than this" },
    {
      "snr_share",
      "number",
      default = 0.3,
      min = 0,
      max = 1,
      help = "S/N is similar from this share of the event's highest; less may be a sidelobe",
    },
    {
      "slack_s",
      "number",
      default = 0.002,
      min = 0,
      help = "two sweeps match if, across the band, they are within this plus twice the narrower width",
    },
    {
      "adjacent",
      "list",
      help = "pairs of neighbouring beams, as `{{1, 2}, {1, 3}}`; if given, similar S/N in a beam that is not "
        .. "next to the brightest also flags an event",
    },
  },
  returns = "table",
  example = "ws.coincide{[28] = found, [34] = found}:filter{multibeam = false}",
  run = function(beams, opt)
    local all = gather(beams):sort("snr", { descending = true })
    local state, c = tables.state(all), tables.state(all).columns
    local adjacent = adjacency(opt.adjacent, c.beam[1] ~= nil and type(c.beam[1]) or nil)
    c.event, c.nbeams, c.nbeams_similar, c.multibeam = {}, {}, {}, {}
    for event, members in ipairs(find_events(all, opt.slack_s)) do
      local best, similar, apart = members[1], 0, false
      for _, row in ipairs(members) do
        if c.snr[row] >= opt.snr_share * c.snr[best] then
          similar, apart = similar + 1, apart or not adjacent(c.beam[best], c.beam[row])
        end
      end
      for _, row in ipairs(members) do
        c.event[row], c.nbeams[row], c.nbeams_similar[row] = event, #members, similar
        c.multibeam[row] = apart or similar > opt.max_beams
      end
    end
    -- These come early, so that a terminal shows them.
    local order = { "time_s", "dm", "snr", "width_s", "beam", table.unpack(ADDED) }
    lists.append(order, state.names)
    return tables.from_columns(c, #all, order, state.inputs)
  end,
}
