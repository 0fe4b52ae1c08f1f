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
local REACH_WIDTHS = 3 -- of the index: two, and one for the errors
local MAX_BUCKETS = 16 -- of the index, that the widest candidate reaches over to each side
local DAY_S = 86400
local SIGMAS = 3 -- of a DM's error
local SIMILAR_WIDTHS = 5 -- the ratio up to which errors are allowed for
local SIMILAR_BAND = 1 / 3 -- of a row's band, that another must share to count against it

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
---@return table[] rejected the tables that searches keep apart, likewise
local function gather(beams)
  if check.is(beams, "table") then
    if not tables.state(beams).columns.beam then
      check.fail "ws.coincide: one table needs a column 'beam'; or give a table for each, as in ws.coincide{a, b}"
    end
    check_columns(beams, "the table")
    return tables.concatenate { beams }, { check.is(beams, "batch") and #beams.rejected > 0 and beams.rejected or nil }
  end
  local names, parts, rejected = {}, {}, {}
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
    if check.is(t, "candidates") and #t.rejected > 0 then
      rejected[#rejected + 1] = t.rejected:with { beam = #t > 0 and parts[i][1].beam or name }
    end
  end
  return tables.concatenate(parts), rejected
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

---Makes the function that gives a row's time at a frequency, and the one that says whether two rows are one pulse.
---@param all table
---@param slack_s number
---@return fun(row: integer, freq: number): number
---@return fun(narrow: integer, broad: integer): boolean
local function tracks(all, slack_s)
  local c, times = tables.state(all).columns, common_times(all)
  local lo, hi = c.freq_lo_mhz, c.freq_hi_mhz
  local function arrival(row, freq)
    return times[row] + c.dm[row] * dispersion.sweep_s(freq, c.ref_freq_mhz[row])
  end
  -- A wrong DM turns a track about the middle of its band.
  local function error_s(row, freq)
    local dm_error = c.dm_error and tonumber(c.dm_error[row]) or 0
    return dm_error > 0 and dm_error * dispersion.sweep_s(freq, (lo[row] + hi[row]) / 2) or 0
  end
  local function follows(a, b, freq)
    -- By the sharper, or a burst would match whatever wide interference lies around it.
    local least_s, most_s = math.min(c.width_s[a], c.width_s[b]), math.max(c.width_s[a], c.width_s[b])
    local alike = most_s <= SIMILAR_WIDTHS * least_s and lo[a] < hi[b] and lo[b] < hi[a]
    local errors_s = alike and SIGMAS * math.sqrt(error_s(a, freq) ^ 2 + error_s(b, freq) ^ 2) or 0
    return math.abs(arrival(a, freq) - arrival(b, freq)) <= 2 * least_s + slack_s + errors_s
  end
  return arrival, function(narrow, broad)
    return follows(narrow, broad, lo[narrow]) and follows(narrow, broad, hi[narrow])
  end
end

---Two rows are compared across the narrower of their bands, since outside it that one's track is unknown.
---@param all table
---@param listed integer how many rows come before the rejected, which are not compared with each other
---@param slack_s number
---@return table<integer, integer[]> matches for each row, the later ones of other beams
local function find_matches(all, listed, slack_s)
  local c, indexes, matches = tables.state(all).columns, {}, {}
  local arrival, is_same = tracks(all, slack_s)
  local band_lo, band_hi, widest_s, bands = math.huge, -math.huge, 0, {}
  for row, width_s in ipairs(c.width_s) do
    band_lo, band_hi = math.min(band_lo, c.freq_lo_mhz[row]), math.max(band_hi, c.freq_hi_mhz[row])
    widest_s, bands[row], matches[row] = math.max(widest_s, width_s), c.freq_hi_mhz[row] - c.freq_lo_mhz[row], {}
  end
  local bucket_s = math.max((REACH_WIDTHS * widest_s + slack_s) / MAX_BUCKETS, 1e-6)
  for row = 1, #all do
    local probe = probe_mhz(band_lo, band_hi, c.freq_lo_mhz[row], c.freq_hi_mhz[row])
    indexes[probe] = indexes[probe]
      or select(2, lists.group(lists.up_to(#all), function(each) return arrival(each, probe) // bucket_s end))
    local bucket, steps = arrival(row, probe) // bucket_s, (REACH_WIDTHS * c.width_s[row] + slack_s) // bucket_s + 1
    for step = -steps, steps do
      for _, other in ipairs(indexes[probe][bucket + step] or {}) do
        local is_broader = bands[other] > bands[row] or bands[other] == bands[row] and other > row
        if is_broader and math.min(row, other) <= listed and c.beam[other] ~= c.beam[row] and is_same(row, other) then
          table.insert(matches[math.min(row, other)], math.max(row, other))
        end
      end
    end
  end
  return matches
end

---The brightest row left takes the brightest match of each other beam, so events cannot chain along a storm.
---@param all table the listed rows and then the rejected, each by falling S/N
---@param listed integer
---@param slack_s number
---@return integer[][] events each one's rows
local function find_events(all, listed, slack_s)
  local matches, beams, taken, events = find_matches(all, listed, slack_s), all.beam, {}, {}
  for row = 1, listed do
    if not taken[row] then
      local members, seen = { row }, { [beams[row]] = true }
      table.sort(matches[row])
      for _, other in ipairs(matches[row]) do
        if not taken[other] and not seen[beams[other]] then
          members[#members + 1], seen[beams[other]], taken[other] = other, true, other <= listed
        end
      end
      events[#events + 1] = members
    end
  end
  return events
end

---The rows of an event that have about its highest S/N in a row's band. A packet that crosses a burst is not one.
---@param c table<string, any[]>
---@param members integer[]
---@param row integer
---@param snr_share number
---@return integer[] similar
---@return integer best
local function similar_rows(c, members, row, snr_share)
  local lo, hi, peers, similar = c.freq_lo_mhz, c.freq_hi_mhz, {}, {}
  for _, other in ipairs(members) do
    local shared = math.min(hi[row], hi[other]) - math.max(lo[row], lo[other])
    peers[#peers + 1] = (other == row or shared >= SIMILAR_BAND * (hi[row] - lo[row])) and other or nil
  end
  local best = lists.least(peers, function(other) return -c.snr[other] end)
  for _, other in ipairs(peers) do
    similar[#similar + 1] = c.snr[other] >= snr_share * c.snr[best] and other or nil
  end
  return similar, best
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
    .. "S/N) and `multibeam`, which is true for likely interference. What a search rejected in another beam "
    .. "counts as seen there.",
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
      help = "two sweeps match if, across the narrower band, they are within this plus twice the lesser width "
        .. "and their errors",
    },
    {
      "adjacent",
      "list",
      help = "pairs of neighbouring beams, as `{{1, 2}, {1, 3}}`; if given, similar S/N in a beam that is not "
        .. "next to the brightest also flags an event",
    },
    { "rejected", "table", help = "rejected rows, with a column `beam`, if the tables are not searches' own results" },
  },
  returns = "table",
  example = "ws.coincide{[28] = found, [34] = found}:filter{multibeam = false}",
  run = function(beams, opt)
    local given, rejected = gather(beams)
    rejected[#rejected + 1] = opt.rejected and #opt.rejected > 0 and gather(opt.rejected) or nil
    local falling = { descending = true }
    local all = given:sort("snr", falling)
    local both = rejected[1] and tables.concatenate { all, tables.concatenate(rejected):sort("snr", falling) }
    local state, c, seen = tables.state(all), tables.state(all).columns, tables.state(both or all).columns
    local adjacent = adjacency(opt.adjacent, c.beam[1] ~= nil and type(c.beam[1]) or nil)
    c.event, c.nbeams, c.nbeams_similar, c.multibeam = {}, {}, {}, {}
    for event, members in ipairs(find_events(both or all, #all, opt.slack_s)) do
      for _, row in ipairs(members) do
        if row <= #all then
          local similar, best = similar_rows(seen, members, row, opt.snr_share)
          local apart = lists.find(similar, function(other) return not adjacent(seen.beam[best], seen.beam[other]) end)
          c.event[row], c.nbeams[row], c.nbeams_similar[row] = event, #members, #similar
          c.multibeam[row] = apart ~= nil or #similar > opt.max_beams
        end
      end
    end
    -- These come early, so that a terminal shows them.
    local order = { "time_s", "dm", "snr", "width_s", "beam", table.unpack(ADDED) }
    lists.append(order, state.names)
    return tables.from_columns(c, #all, order, state.inputs)
  end,
}
