-- ws.measure: every candidate's burst, on the scheduler, as one table.
local bursts = require "ws.burst"
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local fields = require "ws.burst.fields"
local fits = require "ws.burst.fit"
local format = require "ws.format"
local lists = require "ws.lists"
local measure_all = require "ws.catalogue.tasks"
local session = require "ws.c.session"
local sources = require "ws.catalogue.sources"
local streams = require "ws.stream"
local tables = require "ws.table"

local DAY_S = 86400
local MOST_NAMED = 10
local FIRST = lists.split "time_s snr dm dm_error fwhm_s fluence_jy_ms components waiting_time_s"
local COPIED = { "id", "beam", "group_id", "file", "file_time_s" }

---One candidate.
---@class ws.Measured
---@field candidate integer its number in the list
---@field given table its row there
---@field stream? userdata
---@field guess? table
---@field fit? ws.BurstFit
---@field windows? string[] weights along its sweep, which spare its figure the cleaning
---@field error? string
---@field waiting_time_s? number
---@field moment_s? number

---@param t table
---@return ws.Measured[] for each of its rows
local function entries_of(t)
  local all = tables.state(t).extra.entries
  return lists.map(tables.column(t, "candidate"), function(number)
    return all[number] or {}
  end)
end

local Catalogue = tables.class {
  name = "catalogue",
  help = "A table with the fields of a burst for each candidate, in order of time. `candidate` is its number in the "
    .. "list that was measured, and `id`, `beam`, `group_id` and `file` are from there. `waiting_time_s` is from the "
    .. "observation's previous burst. A row that could not be measured has NaN, and `error` says why.",
  fields = {
    {
      "bursts",
      "any[]",
      help = "each row's burst, or false",
      get = function(t)
        return lists.map(entries_of(t), function(entry)
          return entry.fit and bursts.new(entry.stream, entry.fit) or false
        end)
      end,
    },
    {
      "sub_bursts",
      "table",
      help = "a row for each component of those bursts, with their `candidate` and `id`, and `component` from 1",
      get = function(t)
        local rows = {}
        for _, entry in ipairs(entries_of(t)) do
          for i, part in ipairs(entry.fit and entry.fit.values.parts or {}) do
            local own = { candidate = entry.candidate, id = tostring(entry.given.id or ""), component = i }
            rows[#rows + 1] = lists.merge(own, fields.row(part, fields.COMPONENT))
          end
        end
        local names = lists.append({ "candidate", "id", "component" }, fields.COMPONENT)
        return tables.from_rows(rows, names, tables.state(t).inputs)
      end,
    },
  },
}
Catalogue.__derived_keep_class, Catalogue.__key_column = true, "candidate"

---@param entries ws.Measured[]
---@param test fun(values: table): any
---@return ws.Measured[]
local function those(entries, test)
  local chosen = {}
  for _, entry in ipairs(entries) do
    chosen[#chosen + 1] = entry.fit and test(entry.fit.values) and entry or nil
  end
  return chosen
end

---Only a narrow or a bright burst can show that its channels are dedispersed, and the rest then follow it.
---@param entries ws.Measured[] all
---@param by_stream ws.Measured[][]
---@param opt table
local function agree_on_smearing(entries, by_stream, opt)
  local again, count, dm = {}, 0, 0
  for _, own in ipairs(by_stream) do
    local narrow = those(own, function(b) return b.unsmeared end)
    local rest = those(own, function(b) return not b.unsmeared end)
    again[#again + 1] = rest[1] and 10 * #narrow >= #rest and own or nil
    count, dm = count + #narrow, narrow[1] and narrow[1].fit.values.dm or dm
  end
  if again[1] then
    measure_all(entries, again, lists.merge({ unsmeared = true }, opt))
  end
  if count > 0 then
    session.warn(bursts.unsmeared_warning(count, dm))
  end
end

---An error in DM moves a burst's time at the top of the band, so bursts near the usual DM are timed at that one.
---@param own ws.Measured[] one stream's; put in order of time
---@param opt table
local function add_waiting_times(own, opt)
  local h, measured = streams.values(own[1].stream), those(own, function() return true end)
  local dms = lists.map(lists.map(lists.map(measured, "fit"), "values"), "dm")
  table.sort(dms)
  local delay, usual = fits.barycentric_delay(h, opt), dms[#dms // 2 + 1]
  for _, entry in ipairs(own) do
    local b = entry.fit and entry.fit.values
    local is_usual = b and math.abs(b.dm - usual) < 5 + 0.05 * math.abs(usual)
    local time_s = b and fits.time_at(b, is_usual and usual or b.dm, h, opt.dispersion_constant) or entry.guess.time_s
    entry.moment_s = time_s + (delay and delay(time_s) or 0)
  end
  lists.sort_by(own, "moment_s", "candidate")
  for i, entry in ipairs(lists.sort_by(measured, "moment_s", "candidate")) do
    entry.waiting_time_s = i > 1 and entry.moment_s - measured[i - 1].moment_s or nil
  end
end

---@param entries ws.Measured[]
---@param by_stream ws.Measured[][]
---@param opt table
local function give_warnings(entries, by_stream, opt)
  local failed, strayed = {}, {}
  for _, entry in ipairs(entries) do
    strayed[#strayed + 1] = entry.fit and fits.has_strayed(entry.fit.values, entry.given) and entry.candidate or nil
    failed[#failed + 1] = entry.error and entry or nil
  end
  if failed[1] then
    local count = format.count(#failed, "candidate")
    session.warn(("%s not measured, the first being number %d: %s"):format(count, failed[1].candidate, failed[1].error))
  end
  if strayed[1] then
    local numbers = table.concat(strayed, ", ", 1, math.min(#strayed, MOST_NAMED))
    local message = "%s fitted as far brighter or wider than the search found, perhaps to interference: number %s%s"
    session.warn(message:format(format.count(#strayed, "candidate"), numbers, strayed[MOST_NAMED + 1] and "..." or ""))
  end
  local clipped = #those(entries, fits.is_clipped)
  if clipped > 0 then
    local message = "the digitiser is saturated in %s, whose peaks come from the fit; see saturated_share"
    session.warn(message:format(format.count(clipped, "burst")))
  end
  local unknown = by_stream[1] and select(2, fits.barycentric_delay(streams.values(by_stream[1][1].stream), opt))
  if unknown then
    session.warn(("there are no barycentric times, since %s is unknown"):format(unknown))
  end
end

---@param entry ws.Measured
---@return table
local function row_of(entry)
  local row = lists.pick(entry.given, COPIED)
  lists.merge(row, fields.row(entry.fit and entry.fit.values or {}, fields.NAMES))
  row.candidate, row.waiting_time_s, row.error = entry.candidate, entry.waiting_time_s or (0 / 0), entry.error or ""
  if type(row.file_time_s) == "number" then
    row.file_time_s = row.file_time_s + row.time_s - (entry.guess and entry.guess.time_s or 0)
  end
  return row
end

---@param obs userdata|table
---@param given table|string
---@param opt table
---@return table
local function measure(obs, given, opt)
  local list = type(given) == "string" and ws.load(given) or check.is(given, "table") and given or ws.table(given)
  ---@cast list table
  local title = type(given) == "string" and given or "ws.measure: the list of candidates"
  for _, name in ipairs { "time_s", not opt.dm and "dm" or nil } do
    if not check.is(list, "table") or #list > 0 and not tables.state(list).columns[name] then
      check.fail("%s: has no column '%s'", title, name)
    end
  end
  local stream_of, entries, placed = sources.streams(obs, opt.prepare), {}, {}
  opt.prepare = nil
  for number, row in ipairs(list:totable()) do
    local entry, stream, why = { candidate = number, given = row }, stream_of(row)
    if stream then
      local constant
      entry.stream, constant = streams.with_channels(stream)
      streams.need_intensities(entry.stream)
      opt.dispersion_constant = opt.dispersion_constant or constant
      local ok, guess = pcall(fits.guess, row, entry.stream, opt)
      entry.guess, entry.moment_s = ok and guess or nil, ok and guess.time_s or nil
      why = not ok and tostring(guess) or nil
    end
    entries[number], entry.error, placed[#placed + 1] = entry, why, entry.guess and entry
  end
  if entries[1] and not placed[1] then
    check.fail("%s: no candidate can be measured; of the first, %s", title, entries[1].error)
  end
  local by_stream = lists.group(lists.sort_by(placed, "moment_s", "candidate"), "stream")
  for _, own in ipairs(by_stream) do
    fits.check_options(own[1].stream, opt)
  end
  table.sort(by_stream, function(a, b)
    local apart = DAY_S * (streams.values(a[1].stream).mjd - streams.values(b[1].stream).mjd)
    return apart < 0 or apart == 0 and a[1].candidate < b[1].candidate
  end)
  measure_all(entries, by_stream, opt)
  agree_on_smearing(entries, by_stream, opt)

  local ordered, inputs = {}, lists.append({}, tables.state(list).inputs)
  for _, own in ipairs(by_stream) do
    add_waiting_times(own, opt)
    lists.append(ordered, own)
    lists.append(inputs, streams.state(own[1].stream).inputs)
  end
  for _, entry in ipairs(entries) do
    ordered[#ordered + 1] = not entry.guess and entry or nil
  end
  give_warnings(entries, by_stream, opt)
  local names = lists.distinct(lists.append(lists.append(lists.copy(FIRST), fields.NAMES), { "candidate" }))
  for _, name in ipairs(COPIED) do
    names[#names + 1] = tables.state(list).columns[name] and name or nil
  end
  local state = tables.state(tables.from_rows(lists.map(ordered, row_of), lists.append(names, { "error" }), inputs))
  state.extra = { entries = entries }
  return tables.new(state, Catalogue)
end

declare.define {
  name = "measure",
  help = "Measure every candidate as `ws.burst` does, on every worker. Each keeps the components that are nearest to "
    .. "it, so none is counted twice.",
  args = {
    { "obs", "stream|groups", help = "the observation, or the groups of a batch" },
    { "candidates", "path|table|record[]", help = "a search's or a batch's, or any table with `time_s` and `dm`" },
  },
  options = lists.append({
    { "prepare", "function", help = "takes each observation and returns it masked, say, or calibrated" },
  }, bursts.OPTIONS),
  returns = "catalogue",
  example = 'ws.measure(obs, found, {sefd_jy = 30, distance_mpc = 972}):save "bursts.csv"',
  run = measure,
}

define_plot {
  class = "catalogue",
  help = "Draw the bursts' strengths and bands against time, and how their waiting times, widths, DMs and strengths "
    .. "are distributed. With `gallery`, draw the brightest bursts themselves. With `x` or `y`, it is drawn like any "
    .. "table.",
  options = lists.append({
    { "gallery", "integer", min = 1, max = 100, help = "how many bursts to draw" },
  }, require("ws.plot").COLUMNS),
  size = { 9, 8 },
  example = 'ws.measure(obs, found):plot("gallery.png", {gallery = 12})',
  figure = function(t, opt)
    if opt.x or opt.y or opt.style then
      return require("ws.plot.columns").table(t, opt)
    end
    return require("ws.catalogue.overview")[opt.gallery and "gallery" or "statistics"](entries_of(t), opt.gallery)
  end,
}

return { entries_of = entries_of }
