-- The single-pulse search.
local c = require "ws.c.search"
local cached = require "ws.search.cached"
local candidates = require "ws.search.candidates"
local check = require "ws.check"
local declare = require "ws.declare"
local pieces = require "ws.search.pieces"
local profile = require "ws.profile"
local split = require "ws.search.split"
local streams = require "ws.stream"
local verdict = require "ws.search.verdict"
local warnings = require "ws.warnings"

local FLOOR_SHARE = 0.85 -- the fast search may see this little of the S/N that is then measured

---@class ws.Pulses: ws.Splittable
local pulses = { count = pieces.count, search = pieces.search }

---@param stream userdata
---@param opt table
---@param may_split boolean
---@return table
local function search(stream, opt, may_split)
  local count = may_split and pieces.count(stream, opt) or 1
  local _ <close> = setmetatable({}, { __close = pieces.rest })
  local parts = split.map(stream, count, function(index)
    return pieces.search(stream, opt, index, count)
  end)
  local result, caught = warnings.catch(pieces.join, parts)
  result.warnings = caught
  for _, step in ipairs(result.steps) do
    profile.add_part(step.step, step.seconds)
  end
  return result
end

---@param stream userdata
---@param opt table
---@param result table
---@param reused boolean
---@return table
local function as_candidates(stream, opt, result, reused)
  return candidates.new(pieces.rows(result), {
    coverage = result.coverage,
    stream = stream,
    options = opt,
    device = result.device,
    profile = result.steps,
    peaks = result.tally.peaks,
    memory_bytes = result.memory_bytes,
    cached = reused,
  })
end

function pulses.options(stream, given)
  local opt = check.options("stream:pulses", declare.find("stream:pulses").options, given)
  if not streams.state(stream).plan and streams.values(stream).nchan > 1 then
    streams.need_intensities(stream)
    check.fail "stream:pulses needs dedispersed data, as in obs:clean():dedisperse(ws.dm_plan(obs)):pulses()"
  elseif opt.floor_snr and opt.floor_snr > opt.min_snr then
    local message = "stream:pulses: floor_snr, %g, is above min_snr, %g, so bursts would be missed"
    check.fail(message, opt.floor_snr, opt.min_snr)
  end
  opt.floor_snr = opt.floor_snr
    or opt.min_snr < c.FLOOR_SNR and math.max(c.LOWEST_FLOOR_SNR, FLOOR_SHARE * opt.min_snr)
    or c.FLOOR_SNR
  if opt.zero_dm == nil then
    opt.zero_dm = (streams.state(stream).cleaning or {}).has_zero_dm or false
  end
  return opt
end

function pulses.join(stream, opt, parts)
  return as_candidates(stream, opt, pieces.join(parts), false)
end

---Searches, or recalls the same search.
---@param stream userdata
---@param opt table from `pulses.options`
---@param may_split boolean
---@return table result as `pieces.join` gives it
---@return boolean reused
function pulses.measure(stream, opt, may_split)
  local settings = opt.cache and { pieces.settings(opt) }
  local result, reused = cached(stream, settings, function()
    local result = search(stream, opt, may_split)
    return result, #result.columns.snr
  end)
  warnings.give_once(result.warnings)
  return result, reused
end

declare.define {
  name = "stream:pulses",
  help = "Search a dedispersed stream or a time series for single pulses, giving one candidate a burst. The "
    .. "same search with another `min_score`, or another `min_snr` of 6 or more, answers at once.",
  options = {
    { "min_snr", "number", default = 7, min = c.LOWEST_FLOOR_SNR, help = "least S/N to list" },
    {
      "min_score",
      "number",
      default = verdict.BELIEVED,
      min = 0,
      max = 1,
      help = "least score to list; the rest are kept apart as rejected, and 0 lists everything",
    },
    { "max_width_s", "number", default = 0.1, above = 0, help = "widest pulse to look for" },
    { "subbands", "boolean", default = true, help = "search parts of the band too, and fit each burst's band" },
    {
      "zero_dm",
      "boolean",
      help = "first subtract lasting zero-DM signals, as `:remove_zero_dm` does; by default, if the data are cleaned",
    },
    {
      "floor_snr",
      "number",
      min = c.LOWEST_FLOOR_SNR,
      help = "peaks of the fast search from here up are measured exactly; 6, or 0.85 of a `min_snr` below 6",
    },
    { "cache", "boolean", default = true, help = "reuse and keep results; false searches afresh, for timing" },
  },
  returns = "candidates",
  example = "found = obs:clean():dedisperse(plan):pulses{min_snr = 7}",
  run = function(stream, given)
    local opt = pulses.options(stream, given)
    return as_candidates(stream, opt, pulses.measure(stream, opt, true))
  end,
}

return pulses
