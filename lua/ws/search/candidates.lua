-- A search's result: a table of candidates that also knows what was covered.
local calls = require "ws.record.calls"
local format = require "ws.format"
local tables = require "ws.table"

local candidates = {}

local MAX_INTERVALS_SHOWN = 3

---@param found table
---@return table
local function extra(found)
  return tables.state(found).extra --[[@as table]]
end

local field = tables.extra_field

local Candidates = tables.class {
  name = "candidates",
  help = "A table with one row a burst, by falling S/N. Its columns are `time_s`, `dm`, `snr`, `width_s`, "
    .. "`freq_lo_mhz`, `freq_hi_mhz`, `mjd`, `ref_freq_mhz`, `mjd_inf`, `band_share` and `search_snr`.",
  fields = {
    field(
      "coverage",
      "record",
      "what was searched: `from_s`, `to_s`, `min_dm`, `max_dm`, `trials`, `masked_share`, `bad_samples`, "
      .. "`whole_sweep_dm` (above which no sweep fits in the data) and `swamped` (a list of `{from_s, to_s}` "
      .. "with too many peaks to search)"
    ),
    field("stream", "stream", "the stream that was searched"),
    field("options", "record", "the search's options, defaults included"),
    field("device", "string", "where it ran"),
    field("profile", "table", "its steps: `step`, `seconds`, and the least `bytes` and `operations` each needs"),
    field("peaks", "integer", "peaks of the fast search, before they were clustered"),
    field("memory_bytes", "integer", "working memory that it took on the device"),
    field("cached", "boolean", "whether an earlier search was reused; if so, `profile` is that one's"),
  },
}
Candidates.__derived_keep_class = true

---@param swamped {from_s: number, to_s: number}[]
---@return string
local function intervals_text(swamped)
  local parts = {}
  for i = 1, math.min(#swamped, MAX_INTERVALS_SHOWN) do
    parts[i] = ("%.6g to %.6g s"):format(swamped[i].from_s, swamped[i].to_s)
  end
  parts[#parts + 1] = #swamped > #parts and ("and %d more"):format(#swamped - #parts) or nil
  return table.concat(parts, ", ")
end

---@param c table
---@return string
local function coverage_text(c)
  local dms = c.trials == 1 and ("DM %.6g"):format(c.min_dm)
    or ("DM %.6g to %.6g in %d trials"):format(c.min_dm, c.max_dm, c.trials)
  local lines = { ("searched %.6g to %.6g s, %s; %.3g%% masked"):format(c.from_s, c.to_s, dms, 100 * c.masked_share) }
  lines[1] = lines[1] .. (c.bad_samples > 0 and "; " .. format.count(c.bad_samples, "bad sample") or "")
  if c.whole_sweep_dm < c.max_dm then
    lines[#lines + 1] = ("above DM %.6g, only part of a sweep fits in the data"):format(c.whole_sweep_dm)
  end
  lines[#lines + 1] = c.swamped[1] and "swamped, and not searched: " .. intervals_text(c.swamped)
  return table.concat(lines, "\n  ")
end

function Candidates.__set_aside(found)
  local bad = extra(found).coverage.bad_samples
  return bad > 0 and format.count(bad, "bad sample") .. " left out" or nil
end

function Candidates.__tostring(found)
  local title = ("%s with S/N %g or more"):format(format.count(#found, "candidate"), extra(found).options.min_snr)
  title = title .. "\n  " .. coverage_text(extra(found).coverage)
  return #found == 0 and title or require("ws.table.show").rows(title, tables.state(found))
end

---@param state ws.TableState
---@return table
function candidates.new(state)
  local search = state.extra --[[@as table]] -- a batch makes these without the declared functions
  calls.note("stream:pulses", table.pack(search.stream, search.options), search.coverage)
  return tables.new(state, Candidates)
end

return candidates
