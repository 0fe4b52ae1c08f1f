-- found:explain: why a known burst is, or is not, among the candidates.
local c = require "ws.c.inject"
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local rfi = require "ws.c.rfi"
local search = require "ws.c.search"
local streams = require "ws.stream"
local suggest = require "ws.suggest"
local tables = require "ws.table"
local tracks = require "ws.completeness.tracks"

local LEAST_BAND_SHARE = 1 / 32 -- that the search needs
local MOSTLY = 0.5
local FILTER_LOSS = 0.04 -- of the fast search, beyond the plan's
local DOUBT = 1 -- by which two fits to one faint burst may differ in S/N
local CROSSING_WIDTHS = 3
local SWALLOWING = 5 -- a candidate this many times as wide as a burst, and centred elsewhere, is another burst
local OTHER_DM_ERRORS = 2
local WINDOW_WIDTHS = 15 -- of max_width_s, in the search's windows
local MASKS = { mask = true, rfifind = true }

local FIELDS = {
  {
    "reason",
    "string",
    help = "`found`, `rejected` (or blanked), `not covered`, `masked`, `under threshold`, `merged`, `filtered` "
      .. "(found, then dropped from this table) or `missed` (none of those)",
  },
  { "text", "string", help = "the same in words" },
  { "candidate", "integer", optional = true, help = "the row that it is, or was merged into" },
  { "rejected", "integer", optional = true, help = "the row of `found.rejected` that it is" },
  { "snr_before", "number", optional = true, help = "its S/N with no masks or cleaning" },
  { "snr_after", "number", optional = true, help = "its S/N in the data that were searched" },
  { "width_s", "number", optional = true, help = "the width that gave the higher of those" },
  { "masked_share", "number", optional = true, help = "of the samples along its track: masked, dead or missing" },
}

local Explanation, _, new = declare.sealed_class {
  name = "explanation",
  help = "What became of a known burst.",
  fields = FIELDS,
}

function Explanation.__tostring(explanation)
  return format.wrap(("%s: %s"):format(explanation.reason, explanation.text))
end

---@class ws.Inquiry
---@field found table
---@field burst table
---@field h table of the data that were dedispersed
---@field searched userdata those data
---@field stream any those data, dedispersed
---@field plan? table
---@field floor_snr number
---@field answer table

---@param found table
---@param row integer
---@return string
local function candidate_text(found, row)
  local pattern = "candidate %d, of S/N %.1f at %.4f s and DM %.6g"
  return pattern:format(row, found.snr[row], found.time_s[row], found.dm[row])
end

---@param q ws.Inquiry
---@param row table
---@param nearest_s number between their tracks
---@return boolean
local function swallows(q, row, nearest_s)
  local width_s = q.burst.width_s and tracks.observed_width_s(q.h, q.burst)
  return width_s ~= nil and row.width_s > SWALLOWING * width_s and nearest_s > width_s + q.burst.slack_s
end

---Whether a far wider row, at another DM, meets the burst in its own band and leaves it in the rest.
---@param q ws.Inquiry
---@param row table
---@return boolean
local function merely_crosses(q, row)
  local burst = q.burst
  local width_s = tracks.observed_width_s(q.h, { dm = burst.dm, width_s = burst.width_s or burst.slack_s })
  return row.width_s > SWALLOWING * (width_s + (burst.scattering_s or 0))
    and math.abs(row.dm - burst.dm) > OTHER_DM_ERRORS * (row.dm_error or 0)
    and select(2, tracks.apart_s(q.h, burst, burst, row)) > row.width_s + burst.slack_s
end

---The nearest candidate whose track follows the burst's.
---@param q ws.Inquiry
---@param found table
---@return integer?
local function same_burst(q, found)
  local nearest, least_s = nil, math.huge
  for i, row in ipairs(found) do
    local band = tracks.shared_band(q.burst, row)
    local nearest_s, apart_s = tracks.apart_s(q.h, band or q.burst, q.burst, row)
    local follows = band and tracks.follows(row.width_s / 2 + q.burst.slack_s, q.h, band, q.burst, row)
    if follows and not swallows(q, row, nearest_s) and not merely_crosses(q, row) and apart_s < least_s then
      nearest, least_s = i, apart_s
    end
  end
  return nearest
end

---Of the candidates whose tracks cross the burst's or run close to it, the one that gives it the most S/N.
---@param q ws.Inquiry
---@return integer? row
---@return number echo about that S/N
local function strongest_neighbour(q)
  local best, most, width_s = nil, 0, q.answer.width_s
  for i, row in ipairs(q.found) do
    local low_s, high_s = tracks.lag_s(q.h, q.burst, q.burst, row)
    local nearest_s = tracks.apart_s(q.h, q.burst, q.burst, row)
    local spread_s = math.sqrt(row.width_s ^ 2 + width_s ^ 2 + (low_s - high_s) ^ 2)
    local echo = row.snr * math.sqrt(2 * row.width_s * width_s) / spread_s
    if nearest_s <= CROSSING_WIDTHS * (row.width_s + width_s) and echo > most then
      best, most = i, echo
    end
  end
  return best, most
end

---@param q ws.Inquiry
---@return string? why
local function why_not_covered(q)
  local covered, burst, h = q.found.coverage, q.burst, q.h
  local before_data = covered.from_s <= h.start_s and burst.time_s + tracks.sweep_s(h, burst.dm) > h.start_s
  local dms = q.plan and q.plan.dm or { h.dm }
  local nearest = lists.least(dms, function(dm) return math.abs(dm - burst.dm) end)
  local between = not (q.plan and q.plan.options.loss) or burst.dm < covered.min_dm or burst.dm > covered.max_dm
  local off_s = tracks.sweep_s(h, math.abs(nearest - burst.dm))
  if burst.time_s >= covered.to_s or burst.time_s < covered.from_s and not before_data then
    return ("the search ran from %.6g to %.6g s"):format(covered.from_s, covered.to_s)
  elseif math.max(burst.freq_lo_mhz, h.freq_lo_mhz) >= math.min(burst.freq_hi_mhz, h.freq_hi_mhz) then
    return ("the band was %.6g to %.6g MHz"):format(h.freq_lo_mhz, h.freq_hi_mhz)
  elseif between and off_s > (burst.width_s or 0) + burst.slack_s then
    local range = ("DM %.6g to %.6g"):format(covered.min_dm, covered.max_dm)
    return ("the nearest trial is DM %.6g%s"):format(nearest, #dms > 1 and ", of " .. range or "")
  elseif (burst.width_s or 0) > q.found.options.max_width_s then
    return ("the widest pulse searched for was %s"):format(format.duration(q.found.options.max_width_s))
  end
  for _, lost in ipairs(covered.swamped) do
    if burst.time_s >= lost.from_s and burst.time_s <= lost.to_s then
      return ("from %.6g to %.6g s there were too many peaks to search"):format(lost.from_s, lost.to_s)
    end
  end
end

---The searched data with unit noise in each channel, as they were or with no masks and no cleaning. Steps up to an
---injection stay, because its signals depend on them.
---@param q ws.Inquiry
---@param cleaned boolean
---@return userdata
local function normalised(q, cleaned)
  local all, steps, fixed, is_normal = lists.copy(streams.state(q.searched).steps), {}, 0, false
  local window_s = math.max(rfi.WINDOW_S, WINDOW_WIDTHS * q.found.options.max_width_s)
  for i, step in ipairs(all) do
    fixed = step.stage == "inject" and i or fixed
  end
  for i, step in ipairs(all) do
    local cleans = streams.CLEANING[step.stage]
    step.window_s = cleans and i > fixed and step.window_s and math.max(step.window_s, window_s) or step.window_s
    if cleaned or i <= fixed or not (cleans or MASKS[step.stage]) then
      steps[#steps + 1] = step
      is_normal = cleans or is_normal and (step.stage == "slice" or MASKS[step.stage] ~= nil)
    end
  end
  local stream = streams.rebuild(steps) --[[@as any]]
  stream = is_normal and stream or stream:normalise { window_s = window_s }
  return cleaned and q.found.options.zero_dm and stream:remove_zero_dm() or stream
end

---@param q ws.Inquiry
---@return table after ws_track_result's fields
local function measure(q)
  local burst, options, answer = q.burst, q.found.options, q.answer
  local track = lists.copy(burst)
  local width_s = burst.width_s and tracks.observed_width_s(q.h, burst)
  track.min_width_s, track.max_width_s = (width_s or 0) / 2, math.min(2 * (width_s or math.huge), options.max_width_s)
  track.dispersion_constant = q.plan and q.plan.options.dispersion_constant or dispersion.CONSTANT
  if not options.subbands then
    track.freq_lo_mhz, track.freq_hi_mhz = 0, math.huge
  end
  local before, after = c.measure_track(normalised(q, false), track), c.measure_track(normalised(q, true), track)
  answer.snr_before, answer.snr_after, answer.masked_share = before.snr, after.snr, after.absent_share
  answer.width_s = (before.snr > after.snr and before or after).width_s
  return after
end

---@param q ws.Inquiry
---@param after table
---@return string
local function snr_text(q, after)
  local parts = { ("S/N %.1f before masks and cleaning, and %.1f after"):format(q.answer.snr_before, after.snr) }
  local function add(wanted, pattern, value)
    parts[#parts + 1] = wanted and pattern:format(value) or nil
  end
  add(after.absent_share >= 0.01, "%.0f%% of its track is masked, dead or missing", 100 * after.absent_share)
  add(after.outside_share >= 0.01, "%.0f%% of its sweep is off the ends of the data", 100 * after.outside_share)
  add(after.noise_ratio > 1, "the noise there is %.1f times white noise", after.noise_ratio)
  return table.concat(parts, "; ")
end

---The search's own measurement, however faint.
---@param q ws.Inquiry
---@return table? row
local function search_again(q)
  local options, burst, covered = q.found.options, q.burst, q.found.coverage
  local reach_s = options.max_width_s + burst.slack_s + q.h.tsamp_s
  local around = { from_s = burst.time_s - reach_s, to_s = math.max(burst.time_s, covered.from_s) + reach_s }
  local same = { min_snr = q.floor_snr, floor_snr = q.floor_snr, max_width_s = options.max_width_s }
  same.subbands, same.min_score = options.subbands, 0
  local again = q.stream:slice(around):pulses(same)
  return again[same_burst(q, again) or 0]
end

---For a burst whose track has about enough S/N.
---@param q ws.Inquiry
---@param snrs string
---@return string reason
---@return string text
local function why_absent(q, snrs)
  local options, snr, own = q.found.options, q.answer.snr_after, search_again(q)
  local neighbour, echo = strongest_neighbour(q)
  local kept = 1 - (q.plan and q.plan.options.loss or 0) - FILTER_LOSS
  if own and own.snr >= options.min_snr then
    return "filtered", ("the search found it with S/N %.1f, and this table has since lost that row"):format(own.snr)
  elseif own then
    local message = "the search measured S/N %.2f, and min_snr is %g; %s"
    return "under threshold", message:format(own.snr, options.min_snr, snrs)
  elseif neighbour and echo >= DOUBT then
    q.answer.candidate = neighbour
    return "merged", ("into %s; its own track has %s"):format(candidate_text(q.found, neighbour), snrs)
  elseif snr - DOUBT < options.min_snr then
    return "under threshold", ("%s, which the search's own fit left under min_snr, %g"):format(snrs, options.min_snr)
  elseif kept * snr - DOUBT < q.floor_snr then
    local message = "%s; the fast search may keep only %.0f%% of that, and floor_snr is %g"
    return "under threshold", message:format(snrs, 100 * kept, q.floor_snr)
  end
  return "missed", ("%s, yet the search did not list it"):format(snrs)
end

---@param q ws.Inquiry
---@return string reason
---@return string text
local function explain(q)
  q.answer.candidate = same_burst(q, q.found)
  if q.answer.candidate then
    return "found", "it is " .. candidate_text(q.found, q.answer.candidate)
  end
  q.answer.rejected = same_burst(q, q.found.rejected)
  if q.answer.rejected then
    local row = q.found.rejected[q.answer.rejected]
    local pattern = "%s. It is rejected row %d, of S/N %.1f at %.4f s and DM %.6g, with a score of %.2g"
    return "rejected", pattern:format(row.reason, q.answer.rejected, row.snr, row.time_s, row.dm, row.score)
  end
  local uncovered = why_not_covered(q)
  if uncovered then
    return "not covered", uncovered
  end
  local after, min_snr = measure(q), q.found.options.min_snr
  local before, snrs = q.answer.snr_before, snr_text(q, after)
  if 1 - after.outside_share < LEAST_BAND_SHARE then
    return "not covered", "its sweep lies off the ends of the data"
  elseif 1 - after.absent_share < LEAST_BAND_SHARE then
    return "masked", snrs
  elseif after.snr + DOUBT >= min_snr and (after.snr >= min_snr or after.absent_share < MOSTLY) then
    return why_absent(q, snrs)
  elseif after.absent_share >= MOSTLY or before >= min_snr and after.snr < MOSTLY * before then
    return "masked", snrs
  elseif after.outside_share >= MOSTLY then
    return "not covered", snrs
  end
  return "under threshold", ("%s; min_snr is %g"):format(snrs, min_snr)
end

local BURST = {
  { "time_s", "number", required = true, min = -1e12, max = 1e12 },
  { "dm", "number", required = true, min = -1e6, max = 1e6 },
  { "width_s", "number", min = 0 },
  { "scattering_s", "number", min = 0 },
  { "freq_lo_mhz", "number", above = 0 },
  { "freq_hi_mhz", "number", above = 0 },
  { "slack_s", "number", default = 0.002, min = 0, max = 10 },
}

---Other names are let through, because a burst may be a row of any table; but not a slip of one of ours.
---@param given table
---@param h table
---@return table
local function checked_burst(given, h)
  local burst, fallback = {}, { dm = h.dm, freq_lo_mhz = h.freq_lo_mhz, freq_hi_mhz = h.freq_hi_mhz }
  for _, field in ipairs(BURST) do
    burst[field[1]] = check.value("candidates:explain", field, given[field[1]] or fallback[field[1]], field.required)
  end
  for _, name in ipairs(getmetatable(given) and {} or lists.sorted_names(given)) do
    local meant = #name > 3 and burst[name] == nil and suggest.nearest(name, check.names(BURST))
    if meant and given[meant] == nil then
      check.fail("candidates:explain: unknown field '%s'; did you mean '%s'?", name, meant)
    end
  end
  return burst
end

declare.define {
  name = "candidates:explain",
  help = "Say why a known burst is absent from the candidates, or which of them it is.",
  args = {
    {
      "burst",
      "record",
      help = "`{time_s =, dm =}`, or a row of another table, with perhaps `width_s`, `freq_lo_mhz`, `freq_hi_mhz` "
        .. "and `slack_s` (0.002), by which its time may be off",
    },
  },
  returns = "explanation",
  example = "print(found:explain{time_s = 0.2, dm = 100})",
  run = function(found, given)
    for _, name in ipairs { "time_s", "dm", "snr", "width_s" } do
      tables.column(found, name)
    end
    local burst = checked_burst(given, streams.values((streams.with_channels(found.stream))))
    local stream_of = tables.state(found).extra.stream_of
    local stream = stream_of and stream_of { coherent_dm = math.max(burst.dm, 0) } or found.stream
    local answer = {}
    local q = { found = found, burst = burst, stream = stream, answer = answer, plan = streams.state(stream).plan }
    q.searched = streams.with_channels(stream)
    q.floor_snr = found.options.floor_snr or math.min(search.FLOOR_SNR, found.options.min_snr)
    q.h = streams.values(q.searched)
    answer.reason, answer.text = explain(q)
    return new { values = answer }
  end,
}
