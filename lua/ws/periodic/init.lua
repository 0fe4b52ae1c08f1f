-- The periodicity search.
local blanking = require "ws.periodic.blanking"
local c = require "ws.c.periodic"
local cached = require "ws.search.cached"
local check = require "ws.check"
local declare = require "ws.declare"
local earth = require "ws.periodic.earth"
local lists = require "ws.lists"
local measure = require "ws.periodic.measure"
local profile = require "ws.profile"
local pulsars = require "ws.periodic.pulsars"
local segments = require "ws.periodic.segments"
local session = require "ws.c.session"
local steadied = require "ws.periodic.steadied"
local streams = require "ws.stream"
local system = require "ws.c.system"
local tables = require "ws.table"
local verdict = require "ws.periodic.verdict"
local warn_of_coverage = require "ws.search.coverage"
local warnings = require "ws.warnings"
require "ws.periodic.explain"

local SHORTEST_S = { both = 0.001, fft = 0.001, ffa = 0.1 }
local USUAL_LONGEST_S = 10
local ANY_PERIOD_S = 1e6 -- leaves the longest to the length of the data
local USUAL_TURNS = 8 -- of the longest period
local USUAL_SIGMA = 3
local STEPS = {
  { "dedisperse", "dedispersing_s" },
  { "search", "searching_s" },
  { "rescore", "rescoring_s" },
  { "sift", "sifting_s" },
}

---@param stream userdata
---@param opt table
local function complete(stream, opt)
  opt.min_period_s = opt.min_period_s or SHORTEST_S[opt.method]
  if opt.max_period_s == ANY_PERIOD_S then
    opt.max_period_s = math.max(USUAL_LONGEST_S, streams.values(stream).length_s / USUAL_TURNS)
  end
  if not streams.state(stream).plan and streams.values(stream).nchan > 1 then
    streams.need_intensities(stream)
    check.fail "stream:periodic needs dedispersed data, as in obs:clean():dedisperse(ws.dm_plan(obs)):periodic()"
  elseif opt.min_period_s >= opt.max_period_s then
    check.fail("stream:periodic: min_period_s, %g, is not below max_period_s, %g", opt.min_period_s, opt.max_period_s)
  elseif opt.harmonics & (opt.harmonics - 1) ~= 0 then
    check.fail("stream:periodic: harmonics must be 1, 2, 4, 8, 16 or 32, not %d", opt.harmonics)
  elseif opt.segments & (opt.segments - 1) ~= 0 then
    check.fail("stream:periodic: segments must be 1, 2, 4, 8 and so on, not %d", opt.segments)
  end
end

---@param stream userdata
---@param opt table
---@return string[]
local function inputs_of(stream, opt)
  local inputs = { table.unpack(streams.state(stream).inputs) }
  for _, given in pairs { opt.zaplist, opt.catalogue } do
    inputs[#inputs + 1] = type(given) == "string" and require("ws.files").identity(given).path or nil
  end
  return inputs
end

---Any `min_sigma` from the usual one up shares a search.
---@param stream userdata
---@param searches integer as a ws.Segment's
---@param opt table
---@param spared_s number the longest period that cleaning must leave alone
---@param zaps table[]
---@param motion ws.EarthMotion
---@return {sources: table[], coverage: table, work: table, warnings: string[]}
---@return boolean reused
local function search(stream, searches, opt, spared_s, zaps, motion)
  local request = { fft = opt.method ~= "ffa", ffa = opt.method ~= "fft", spared_s = spared_s + 0.0 }
  request.exhaustive, request.searches = opt.exhaustive, searches
  request.min_sigma = math.min(opt.min_sigma, USUAL_SIGMA) + 0.0
  request.max_accel_m_s2 = math.max(opt.max_accel_m_s2, motion.unknown_m_s2) + 0.0
  for _, name in ipairs { "min_period_s", "max_period_s", "max_jerk_m_s3", "accel_loss", "harmonics" } do
    request[name] = opt[name] + 0.0
  end
  local kept, reused = cached(stream, opt.cache and { request, zaps, motion.delays_s }, function()
    local result, caught = warnings.catch(function()
      local sources, coverage, work = c.search(stream, request, zaps, motion.delays_s)
      warn_of_coverage(work.too_sparse, coverage.masked_share)
      return { sources = sources, coverage = coverage, work = work }
    end)
    for _, step in ipairs(STEPS) do
      profile.add_part(step[1], result.work[step[2]])
    end
    result.warnings = caught
    return result, #result.sources
  end)
  warnings.give_once(kept.warnings)
  return lists.copy(kept), reused
end

---@param whole table a search's `coverage`, `work` and `reused`
---@param part table another's
local function add_work(whole, part)
  whole.reused = whole.reused and part.reused
  for name, seconds in pairs(part.work) do
    whole.work[name] = name:find "_s$" and whole.work[name] + seconds or whole.work[name]
  end
end

---@param segment ws.Segment
---@param opt table
---@param spared_s number
---@param known? ws.Catalogue
---@return {rows: table[], blanked: string[], coverage: table, work: table, reused: boolean}
local function search_and_fold(segment, opt, spared_s, known)
  local h = streams.values(measure.spectra_of(segment.stream))
  local zaps = opt.zaplist and require("ws.periodic.zaplist").read(opt.zaplist, h, opt.site) or {}
  local motion, results = earth(h, opt.site), {}
  local rows, blanked = blanking.rows(segment.stream, opt.site, function(stream)
    local result, reused = search(stream, segment.searches, opt, spared_s, zaps, motion)
    local work, started_s = result.work, system.now()
    local rows = measure.rows(measure.spectra_of(stream), result.sources, opt, {
      tells_dm = not (h.dm or opt.keep_zero_dm) and h.nchan > 1 and result.coverage.max_dm > verdict.LEAST_DM,
      least_sigma = math.min(opt.min_sigma, USUAL_SIGMA),
      min_period_s = opt.method == "ffa" and 0 or opt.min_period_s,
      length_s = h.length_s,
      id_suffix = segment.suffix,
    }, { accel_m_s2 = motion.accel_m_s2, sought = work.tried_accels, jerks = work.tried_jerks })
    work.folding_s = system.now() - started_s
    profile.add_part("fold", work.folding_s)
    results[#results + 1] = { coverage = result.coverage, work = work, reused = reused }
    return rows
  end)
  local first = lists.merge(results[1], { rows = rows, blanked = blanked })
  for i = 2, #results do
    add_work(first, results[i])
  end
  local steady, steady_opt = steadied.search_of(segment, opt, first.work.redness)
  local again = steady and blanking.if_room("red noise", search_and_fold, steady, steady_opt, steadied.LONGEST_S)
  if again then
    steadied.merge(rows, again.rows, h)
    add_work(first, again)
  end
  measure.describe(rows, h, opt.site, known)
  for _, row in ipairs(rows) do
    row.from_s, row.to_s = first.coverage.from_s, first.coverage.to_s
  end
  return first
end

---@param whole table as search_and_fold gives it
---@param part table the same, of a segment
local function add_segment(whole, part)
  lists.append(whole.rows, part.rows)
  lists.append(whole.blanked, part.blanked)
  for _, name in ipairs { "trials", "chances" } do
    whole.coverage[name] = whole.coverage[name] + part.coverage[name]
  end
  add_work(whole, part)
end

---@param work table
---@return table
local function steps_of(work)
  local steps = {}
  for i, step in ipairs(STEPS) do
    steps[i] = { step = step[1], seconds = work[step[2]] }
  end
  steps[#steps + 1] = { step = "fold", seconds = work.folding_s }
  return tables.from_rows(steps, { "step", "seconds" })
end

declare.define {
  name = "stream:periodic",
  help = "Search a dedispersed stream or a time series for pulsars, giving one row a source, at its fundamental. "
    .. "The best are folded and refined.",
  options = {
    { "method", { "both", "fft", "ffa" }, default = "both", help = "sums of Fourier harmonics, fast folding, or both" },
    { "min_period_s", "number", above = 0, help = "shortest period; 0.001 unless given, or 0.1 by the FFA alone" },
    {
      "max_period_s",
      "number",
      default = ANY_PERIOD_S,
      above = 0,
      help = "longest period; the default stands for 1/8 of the data, or at least 10",
    },
    { "max_accel_m_s2", "number", default = 0, min = 0, help = "largest acceleration, of either sign" },
    { "max_jerk_m_s3", "number", default = 0, min = 0, help = "largest change of acceleration, of either sign" },
    {
      "accel_loss",
      "number",
      default = 0.05,
      min = 0.001,
      max = 0.3,
      help = "worst share of S/N lost between two accelerations, or two jerks, before rescoring; more is faster",
    },
    {
      "exhaustive",
      "boolean",
      default = false,
      help = "keep every harmonic within `accel_loss`; several times slower",
    },
    {
      "segments",
      "integer",
      default = 1,
      min = 1,
      max = 256,
      help = "search halves, quarters... too, down to so many",
    },
    { "harmonics", "integer", default = 16, min = 1, max = 32, help = "most that the FFT search sums; a power of two" },
    { "min_sigma", "number", default = USUAL_SIGMA, min = -30, help = "least significance, allowing for all trials" },
    { "min_score", "number", default = 0.5, min = 0, max = 1, help = "least score; 0 lists every source" },
    { "folds", "integer", default = 32, min = 0, max = 2000, help = "how many of the best to fold and refine" },
    { "keep_zero_dm", "boolean", default = false, help = "do not reject a source for lacking dispersion" },
    { "zaplist", "path|table|any[]", help = "known interference: a zaplist or list of birdies, or frequencies in Hz" },
    { "catalogue", "path|table", help = "known pulsars, by which to name the rows" },
    { "site", "string|record", help = "the telescope, if the header does not name one that is known; as for `:fold`" },
    { "cache", "boolean", default = true, help = "reuse and keep the search; false searches afresh, for timing" },
  },
  returns = "pulsars",
  example = "psr = obs:clean():dedisperse(ws.dm_plan(obs, {max_dm = 100})):periodic{max_accel_m_s2 = 50}",
  run = function(stream, opt)
    local spared_s = opt.max_period_s == ANY_PERIOD_S and USUAL_LONGEST_S or opt.max_period_s
    complete(stream, opt)
    local known = opt.catalogue and require("ws.periodic.catalogue").read(opt.catalogue)
    local parts, device = segments.of(stream, opt.segments), session.open_device()
    local whole = search_and_fold(parts[1], opt, spared_s, known)
    for i = 2, #parts do
      add_segment(whole, search_and_fold(parts[i], opt, spared_s, known))
    end
    return pulsars.new(segments.sift(whole.rows, opt), inputs_of(stream, opt), {
      coverage = whole.coverage,
      blanked = whole.blanked,
      stream = stream,
      options = lists.copy(opt),
      device = device,
      profile = steps_of(whole.work),
      groups = whole.work.groups,
      memory_bytes = whole.work.device_bytes,
      cached = whole.reused,
    })
  end,
}
