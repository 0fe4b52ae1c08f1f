-- A search's report: what was covered, the overview, the mask, the list, and the best candidates' figures.
local figure = require "ws.plot.figure"
local page = require "ws.review.page"
local sections = require "ws.report.sections"
local streams = require "ws.stream"
local tables = require "ws.table"
local words = require "ws.plot.words"

---@param html string[]
---@param covered table
local function add_warnings(html, covered)
  if covered.whole_sweep_dm < covered.max_dm then
    local message = "Above DM %.6g, only part of a sweep fits in the data."
    html[#html + 1] = page.warning(message:format(covered.whole_sweep_dm))
  end
  local intervals = {}
  for i, interval in ipairs(covered.swamped) do
    intervals[i] = ("%.6g to %.6g s"):format(interval.from_s, interval.to_s)
  end
  if intervals[1] then
    html[#html + 1] = page.warning(("Swamped by peaks, and not searched: %s."):format(table.concat(intervals, ", ")))
  end
end

---@param found table
---@param figures integer
---@return string html
return function(found, figures)
  for _, name in ipairs { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz" } do
    tables.column(found, name)
  end
  local covered, searched = found.coverage, streams.with_channels(found.stream)
  local h, html = streams.values(searched), { page.element("p", tostring(found):match "[^\n]*" .. ".") }
  add_warnings(html, covered)
  local overview = require("ws.plot.search").candidates(found, {}, sections.WIDE)
  overview.title, overview.notes = nil, { table.unpack(overview.notes, 3) } -- the page says the rest
  html[#html + 1] = page.image(figure.render(overview, sections.WIDE), "Candidates in time and DM")
  html[#html + 1] = sections.candidates(found, found.rejected, figures)
  html[#html + 1] = sections.coverage(found, {
    { "times searched", ("%.6g to %.6g s, at %.7g MHz"):format(covered.from_s, covered.to_s, h.ref_freq_mhz) },
    sections.dms(covered, covered.trials),
    { "widths searched", "up to " .. words.duration(found.options.max_width_s) },
  })
  html[#html + 1] = sections.mask(searched, "The data as searched, and the mask")
  return page.document(words.title(h, tables.state(found).inputs), html)
end
