-- A search's report: what was covered, the overview, the mask, the list, and the best candidates' figures.
local burst_figure = require "ws.burst.figure"
local figure = require "ws.plot.figure"
local format = require "ws.format"
local output = require "ws.plot.output"
local page = require "ws.report.page"
local sections = require "ws.report.sections"
local streams = require "ws.stream"
local tables = require "ws.table"
local words = require "ws.plot.words"

local report = {}

local WIDE, TALL = output.page("png", { 7.3, 4 }, 150), output.page("png", { 4.6, 5.4 }, 120)
report.WIDE = WIDE
local PATTERNS = { time_s = "%.6f", dm = "%.2f", snr = "%.1f", mjd = "%.11f" }
local LEFT_OUT = { ref_freq_mhz = true, mjd_inf = true, search_snr = true }

---@param html string[]
---@param found table
---@param searched userdata the stream before it was dedispersed
local function add_coverage(html, found, searched)
  local covered, rows = found.coverage, sections.observation(found.stream)
  local times = ("%.6g to %.6g s"):format(covered.from_s, covered.to_s)
  rows[#rows + 1] = { "times searched", ("%s, at %.7g MHz"):format(times, streams.values(searched).ref_freq_mhz) }
  local dms = ("%.6g to %.6g"):format(covered.min_dm, covered.max_dm)
  rows[#rows + 1] = { "DMs searched", ("%s, in %s"):format(dms, format.count(covered.trials, "trial")) }
  rows[#rows + 1] = { "widths searched", "up to " .. words.duration(found.options.max_width_s) }
  local bad = format.count(covered.bad_samples, "bad sample")
  rows[#rows + 1] = { "masked", ("%.3g%% of samples; %s"):format(100 * covered.masked_share, bad) }
  rows[#rows + 1] = sections.run(found.device)
  html[#html + 1] = sections.facts("Coverage", rows)
end

---@param html string[]
---@param covered table
local function add_warnings(html, covered)
  local function warn(text)
    html[#html + 1] = page.element("p", text, 'class="warning"')
  end
  if covered.whole_sweep_dm < covered.max_dm then
    warn(("Above DM %.6g, only part of a sweep fits in the data."):format(covered.whole_sweep_dm))
  end
  local intervals = {}
  for i, interval in ipairs(covered.swamped) do
    intervals[i] = ("%.6g to %.6g s"):format(interval.from_s, interval.to_s)
  end
  if intervals[1] then
    warn(("Swamped by peaks, and not searched: %s."):format(table.concat(intervals, ", ")))
  end
end

---@param html string[]
---@param found table
---@param figures integer
function report.add_list(html, found, figures)
  html[#html + 1] = sections.list(found, PATTERNS, LEFT_OUT, function(i)
    return i <= figures
  end)
end

---@param searched userdata
---@return userdata stream
---@return number? dispersion_constant
local function data_for(searched)
  local stream, constant = streams.with_channels(searched)
  -- Cleaning may clip a bright burst, and would hide the interference that a false one came from.
  while streams.state(stream).steps[#streams.state(stream).steps].stage == "clean" do
    stream = streams.state(stream).input --[[@as userdata]]
  end
  return stream, constant
end

---@param html string[]
---@param found table
---@param count integer
---@param stream_of fun(row: table): userdata what was searched
function report.add_figures(html, found, count, stream_of)
  html[#html + 1] = ('<h2>Figures of the first %d</h2>\n<div class="figures">'):format(count)
  for i = 1, count do
    local row = tables.row(found, i) --[[@as table]]
    local stream, constant = data_for(stream_of(row))
    row.dispersion_constant = constant
    local fig = burst_figure(stream, row, {}, TALL)
    fig.title = ("#%d · S/N %.1f · DM %.2f"):format(i, row.snr, row.dm)
    fig.title = row.group_id and ("%s · beam %s"):format(fig.title, row.beam) or fig.title
    fig.notes = { ("time 0 is %.5f s"):format(row.time_s), "width " .. words.duration(row.width_s) }
    fig.notes[3] = streams.values(stream).nchan > 1 and "before cleaning" or nil
    html[#html + 1] = sections.candidate(i, figure.render(fig, TALL))
  end
  html[#html + 1] = "</div>"
end

---@param found table
---@param figures integer
---@return string html
function report.page(found, figures)
  for _, name in ipairs { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz" } do
    tables.column(found, name)
  end
  figures = math.min(figures, #found, sections.MAX_ROWS)
  local searched = streams.with_channels(found.stream)
  local h, html = streams.values(searched), { page.element("p", tostring(found):match "[^\n]*" .. ".") }
  add_warnings(html, found.coverage)
  local overview = require("ws.plot.search").candidates(found, {}, WIDE)
  overview.title, overview.notes = nil, { table.unpack(overview.notes, 3) } -- the page says the rest
  html[#html + 1] = page.image(figure.render(overview, WIDE), "Candidates in time and DM")
  if #found > 0 then
    report.add_list(html, found, figures)
  end
  add_coverage(html, found, searched)
  html[#html + 1] = sections.mask(searched, "The data as searched, and the mask")
  if figures > 0 then
    -- A search of voltages has a stream for each coherent DM.
    report.add_figures(html, found, figures, tables.state(found).extra.stream_of or function()
      return found.stream
    end)
  end
  return page.document(words.title(h, tables.state(found).inputs), html)
end

return report
