-- ws.completeness: injects bursts, searches for them with the user's pipeline, and counts those found.
local c = require "ws.c.inject"
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local lists = require "ws.lists"
local passes = require "ws.completeness.passes"
local result = require "ws.completeness.result"
local streams = require "ws.stream"
local tracks = require "ws.completeness.tracks"
local warnings = require "ws.warnings"

local MAX_BURSTS = 1000000
local DEFAULT_DM_SHARES = { 0.05, 0.3, 0.8 } -- of the range

---@param name string
---@param values number[]
---@param least number
---@return number[] sorted without repeats
local function axis(name, values, least)
  local list = {}
  for i, value in ipairs(lists.distinct(values)) do
    check.value("ws.completeness", { "each of " .. name, "number", min = least, max = 1e6 }, value)
    list[i] = value + 0.0
  end
  table.sort(list)
  return list[1] and list or check.fail("ws.completeness: %s is an empty list", name)
end

---Spread over those DMs of the range whose sweeps take up to half of the data.
---@param h table
---@param opt table
---@return number[]
local function default_dms(h, opt)
  local dms, highest = {}, math.max(math.min(opt.max_dm, h.length_s / 2 / tracks.sweep_s(h, 1)), opt.min_dm)
  for i, share in ipairs(DEFAULT_DM_SHARES) do
    dms[i] = h.dm or tonumber(("%.4g"):format(opt.min_dm + share * (highest - opt.min_dm)))
  end
  return dms
end

---@param h table
---@param cell table
---@param id integer
---@param opt table
---@return table
local function new_burst(h, cell, id, opt)
  local band_mhz = h.freq_hi_mhz - h.freq_lo_mhz
  local own_mhz = math.max(opt.band_fill * band_mhz, 1.01 * h.chan_width_mhz)
  local low_mhz = h.freq_lo_mhz + math.max(band_mhz - own_mhz, 0) * c.uniform(opt.seed, id, passes.DRAWS.band)
  local burst = { id = id, dm = cell.dm, width_s = cell.width_s, snr = cell.snr, scattering_s = opt.scattering_s }
  burst.freq_lo_mhz, burst.freq_hi_mhz = low_mhz, math.min(low_mhz + own_mhz, h.freq_hi_mhz)
  return burst
end

---@param h table
---@param opt table
---@return table[][] curves for each DM and width, its cells by rising S/N
---@return table[] bursts of all the cells
local function make_grid(h, opt)
  local dms, widths = axis("dms", opt.dms or default_dms(h, opt), 0), axis("widths_s", opt.widths_s, 0)
  local snrs, curves, bursts = axis("snrs", opt.snrs, 0.01), {}, {}
  if #dms * #widths * #snrs * opt.count > MAX_BURSTS then
    check.fail("ws.completeness: these lists and count make over %d bursts, the limit", MAX_BURSTS)
  end
  for _, point in ipairs(ws.grid { dm = dms, width_s = widths }) do
    local cells = {}
    for i, snr in ipairs(snrs) do
      cells[i] = { dm = point.dm, width_s = point.width_s, snr = snr, bursts = {} }
      for n = 1, opt.count do
        bursts[#bursts + 1] = new_burst(h, cells[i], #bursts + 1, opt)
        cells[i].bursts[n] = bursts[#bursts]
      end
    end
    curves[#curves + 1] = cells
  end
  return curves, bursts
end

---@param opt table
---@return fun(stream: userdata): any
local function pipeline_of(opt)
  local path, words, range = opt.recipe, opt.recipe_args, { min_dm = opt.min_dm, max_dm = opt.max_dm }
  if path and opt.pipeline then
    check.fail "ws.completeness takes a pipeline or a recipe, not both"
  elseif path then
    return function(stream)
      return require("ws.completeness.recipe").run(path, words or {}, stream)
    end
  end
  return opt.pipeline or function(stream)
    return stream:clean():dedisperse(ws.dm_plan(stream, range)):pulses()
  end
end

---Searches the data as they are and with each pass's bursts, on every worker.
---@param obs any a stream
---@param planned table[][]
---@param opt table
---@param each fun(found: table, pass: integer) gets pass 0, the plain data, first
local function search_passes(obs, planned, opt, each)
  local pipeline, seed, tasks = pipeline_of(opt), opt.seed, lists.append({ {} }, lists.map(planned, ws.table))
  local function search(bursts, index)
    local stream = index > 1 and obs:inject { pulses = bursts, seed = seed } or obs
    local found, caught = warnings.catch(pipeline, stream)
    return { columns = require("ws.completeness.match").needed(found), warnings = caught }
  end
  local caught = {} -- most warnings are the same in every pass
  ws.map(tasks, search, {
    on_failure = "raise",
    reissue = not (opt.pipeline or opt.recipe), -- the user's own may have side effects
    name = function(_, index)
      return index > 1 and "pass " .. index - 1 or "the search without bursts"
    end,
    each = function(done, index, failure)
      if failure then
        check.fail("%s", failure.error)
      end
      lists.append(caught, done.warnings)
      each(done.columns, index - 1)
    end,
  })
  warnings.give_once(caught)
end

declare.define {
  name = "completeness",
  help = "Measure the share of bursts that a pipeline finds, by injecting them into the data over a grid of S/N, DM "
    .. "and width. Each pass over the data holds many bursts, and passes are shared among the workers.",
  args = { { "obs", "stream", help = "the observation, before masking and cleaning" } },
  options = {
    { "pipeline", "function", help = "takes a stream and returns candidates; the default search unless given" },
    { "recipe", "path", help = "a Lua file to run in its place, up to where it saves or returns its candidates" },
    { "recipe_args", "string[]", help = "that recipe's options, as words" },
    { "snrs", "number[]", default = { 5, 6, 7, 8, 9, 10, 12, 20 }, help = "the ideal S/N to inject at" },
    { "dms", "number[]", help = "the DMs; three between `min_dm` and `max_dm` unless given" },
    { "widths_s", "number[]", default = { 0.0005, 0.002, 0.008 }, help = "the FWHMs, before smearing and sampling" },
    { "count", "integer", default = 20, min = 1, max = MAX_BURSTS, help = "bursts at each S/N, DM and width" },
    { "scattering_s", "number", default = 0, min = 0, help = "every burst's scattering, at the middle of the band" },
    { "band_fill", "number", default = 1, above = 0, max = 1, help = "the share of the band that each fills" },
    { "spacing_s", "number", above = 0, help = "least time between bursts; 256 widths, and at least 1024 samples" },
    { "seed", "integer", default = 0, help = "another gives other times" },
    { "min_dm", "number", default = 0, min = 0, help = "of the default search and the default `dms`" },
    { "max_dm", "number", default = 2000, min = 0, help = "likewise" },
  },
  returns = "completeness",
  example = [[
ws.completeness(obs, {snrs = {6, 12}, dms = {50}, widths_s = {0.002}, count = 4, pipeline = function(stream)
  return stream:clean():dedisperse(plan):pulses{min_snr = 8}
end})]],
  run = function(obs, opt)
    streams.need_intensities(obs)
    local h, match, own = streams.values(obs), require "ws.completeness.match", nil
    if not h.dm then
      streams.need_channels(obs, "ws.completeness")
    end
    local curves, bursts = make_grid(h, opt)
    local planned = passes.plan(h, bursts, opt)
    search_passes(obs, planned, opt, function(found, pass)
      local finder, reason_of = match.finder(h, found), match.reason_finder(h, found.rejected)
      own = own or finder
      for _, burst in ipairs(planned[pass] or {}) do
        local confused = own(burst) ~= nil
        local row = not confused and finder(burst) or {}
        burst.pass, burst.confused, burst.recovered, burst.id = pass, confused, row.dm ~= nil, nil
        burst.found_snr, burst.found_dm = row.snr, row.dm
        burst.reason = not (confused or burst.recovered) and reason_of(burst) or ""
      end
    end)
    return result.new(curves, { passes = #planned, header = h }, streams.state(obs).inputs)
  end,
}

define_plot {
  class = "completeness",
  help = "Draw the recovered fraction against S/N at each DM and width, and the S/N at which it reaches 90%.",
  size = { 7, 5 },
  example = 'ws.completeness(obs, {max_dm = 100, dms = {50}, widths_s = {0.002}, count = 1}):plot "completeness.png"',
  figure = function(t)
    return require "ws.completeness.figure" (t)
  end,
}
