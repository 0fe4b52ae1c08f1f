-- The parts that reports share, as HTML.
local burst_figure = require("ws.burst.figure").whole
local figure = require "ws.plot.figure"
local fold_figure = require "ws.fold.figure"
local format = require "ws.format"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local output = require "ws.plot.output"
local page = require "ws.report.page"
local streams = require "ws.stream"
local tables = require "ws.table"
local verdict = require "ws.search.verdict"
local waterfall = require "ws.plot.waterfall"
local words = require "ws.plot.words"

local sections = { MAX_ROWS = 2000, WIDE = output.page("png", { 7.3, 4 }, 150) }

local LARGE, TALL = output.page("png", { 7.3, 6.5 }, 150), output.page("png", { 4.6, 5.4 }, 120)
local FOLD = output.page("png", { 10, 6 }, 110)
sections.PERIOD_PATTERNS = { period_s = "%.10g", period_bary_s = "%.10g", freq_hz = "%.10g", dm = "%.2f", snr = "%.1f" }
lists.merge(sections.PERIOD_PATTERNS, { sigma = "%.1f", duty_cycle = "%.3g", dm_error = "%.2g", score = "%.2f" })
local PERIODS_REJECTED = lists.split "period_s freq_hz dm snr beam id reason"
local PULSE_PATTERNS = { time_s = "%.6f", dm = "%.2f", snr = "%.1f", mjd = "%.11f" }
local PULSE_LEFT_OUT = lists.places(lists.split [[
  ref_freq_mhz mjd_inf search_snr source significance smearing_s local_snr zero_dm_snr linear_snr narrow_share]])
local REJECTED = { "time_s", "dm", "snr", "width_s", "beam", "freq_lo_mhz", "freq_hi_mhz", "id", "reason" }
local MAX_REJECTED = 50

---@param heading string
---@param rows string[][] labels and texts
---@return string
function sections.facts(heading, rows)
  local html = { page.element("h2", heading), "<dl>" }
  for _, row in ipairs(rows) do
    html[#html + 1] = page.element("dt", row[1]) .. page.element("dd", row[2])
  end
  return table.concat(html, "\n") .. "\n</dl>"
end

---Facts about a stream's file and stages.
---@param stream userdata
---@return string[][]
function sections.observation(stream)
  local lineage = streams.lineage(stream)
  local source = table.remove(lineage, 1)
  local stages = lists.map(lists.map(lineage, streams.state), "label")
  local rows = headers.summary(streams.values(source))
  table.insert(rows, 1, { "file", streams.state(source).label })
  rows[#rows + 1] = stages[1] and { "stages", table.concat(stages, ", ") }
  return rows
end

---@param device string
---@return string[] fact
function sections.run(device)
  return { "run", ("whistler %s, on %s"):format(require "ws.version", device) }
end

---@param covered table
---@param trials integer
---@return string[] fact
function sections.dms(covered, trials)
  local count = format.count(trials, "trial")
  return { "DMs searched", ("%.6g to %.6g, in %s"):format(covered.min_dm, covered.max_dm, count) }
end

---The observation, a search's own facts, and what was masked.
---@param found table
---@param searched string[][]
---@return string
function sections.coverage(found, searched)
  local rows, covered = lists.append(sections.observation(found.stream), searched), found.coverage
  local bad = format.count(covered.bad_samples, "bad sample")
  rows[#rows + 1] = { "masked", ("%.3g%% of samples; %s"):format(100 * covered.masked_share, bad) }
  rows[#rows + 1] = sections.run(found.device)
  return sections.facts("Coverage", rows)
end

---A sortable list of the table's rows.
---@param found table
---@param patterns table<string, string> formats of the columns that need their own
---@param left_out table<string, any>
---@param figures integer|table<integer, any> how many of the first rows have one, or which
---@param heading? string
---@return string
function sections.list(found, patterns, left_out, figures, heading)
  local state, names, html = tables.state(found), {}, { page.element("h2", heading or "Candidates") }
  html[#html + 1] = '<div class="list"><table>\n<thead><tr><th aria-sort="ascending"><button>#</button></th>'
  for _, name in ipairs(state.names) do
    names[#names + 1] = not left_out[name] and name or nil
    html[#html + 1] = not left_out[name] and "<th>" .. page.element("button", name) .. "</th>" or nil
  end
  html[#html + 1] = "</tr></thead>\n<tbody>"
  for i = 1, math.min(#found, sections.MAX_ROWS) do
    local has_figure = type(figures) == "number" and i <= figures or type(figures) == "table" and figures[i]
    local cells = { "<td>", has_figure and ('<a href="#candidate-%d">%d</a>'):format(i, i) or i, "</td>" }
    for _, name in ipairs(names) do
      local value = state.columns[name][i]
      local pattern = math.type(value) == "float" and (patterns[name] or "%.5g") or "%s"
      cells[#cells + 1] = page.element("td", value == value and pattern:format(value) or "")
    end
    html[#html + 1] = "<tr>" .. table.concat(cells) .. "</tr>"
  end
  html[#html + 1] = "</tbody></table></div>"
  if #found > sections.MAX_ROWS then
    local note = ("Only the first %d of %d are listed here."):format(sections.MAX_ROWS, #found)
    html[#html + 1] = page.element("p", note, 'class="note"')
  end
  return table.concat(html, "\n")
end

---@param found table
---@param figures integer
---@return string
function sections.pulses(found, figures)
  return sections.list(found, PULSE_PATTERNS, PULSE_LEFT_OUT, figures)
end

---The brightest of the rows that were rejected, and the count of them all.
---@param rejected table
---@return string?
function sections.rejected(rejected)
  local counts, names = verdict.counts_text(rejected.reason), {}
  local periodic = tables.state(rejected).columns.period_s
  for _, name in ipairs(periodic and PERIODS_REJECTED or REJECTED) do
    names[#names + 1] = tables.state(rejected).columns[name] and name or nil
  end
  local heading = #rejected > MAX_REJECTED and ("Rejected: the brightest %d"):format(MAX_REJECTED) or "Rejected"
  local patterns = periodic and sections.PERIOD_PATTERNS or PULSE_PATTERNS
  return counts
    and sections.list(rejected:head(MAX_REJECTED):select(names), patterns, {}, 0, heading)
    .. page.element("p", counts .. ".", 'class="note"')
end

---The figure that the list's row links to.
---@param row integer
---@param png string
---@return string
function sections.candidate(row, png)
  return ('<figure id="candidate-%d">%s</figure>'):format(row, page.image(png, "Candidate " .. row))
end

---@param fold table
---@param row integer
---@param title string
---@return string
function sections.fold(fold, row, title)
  local fig = fold_figure(fold, FOLD)
  fig.title = title
  return sections.candidate(row, figure.render(fig, FOLD))
end

---@param by_row table<integer, string> from sections.fold
---@return string?
function sections.folds(by_row)
  local figures = {}
  for row = 1, sections.MAX_ROWS do
    figures[#figures + 1] = by_row[row]
  end
  return figures[1] and ('<h2>Folds</h2>\n<div class="figures wide">\n%s\n</div>'):format(table.concat(figures, "\n"))
end

---The waterfall with its mask; nothing for a time series.
---@param stream userdata
---@param heading string
---@return string?
function sections.mask(stream, heading)
  local h = streams.values(stream)
  if h.nchan > 1 and h.nsamp > 1 then
    local png = figure.render(waterfall.figure(stream, { mask = true }, LARGE), LARGE)
    return page.element("h2", heading) .. "\n" .. page.image(png, "Waterfall and mask")
  end
end

---@param searched userdata
---@return userdata stream
---@return number? dispersion_constant
local function data_for(searched)
  local stream, constant = streams.with_channels(searched)
  -- Cleaning may clip a bright burst, and would hide the interference that a false one came from.
  while streams.CLEANING[streams.state(stream).steps[#streams.state(stream).steps].stage] do
    stream = streams.state(stream).input --[[@as userdata]]
  end
  return stream, constant
end

---@param html string[]
---@param found table
---@param count integer
---@param stream_of fun(row: table): userdata what was searched
function sections.add_figures(html, found, count, stream_of)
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

return sections
