-- A periodicity search's report: the overview, the list, the folds' figures, what was covered, and the mask.
local figure = require "ws.plot.figure"
local page = require "ws.review.page"
local periods = require "ws.plot.periods"
local pulsars = require "ws.periodic.pulsars"
local sections = require "ws.report.sections"
local streams = require "ws.stream"
local words = require "ws.plot.words"

---@param found table
---@return string
local function coverage(found)
  local covered, opt = found.coverage, found.options
  local range = pulsars.periods_text(covered, words.duration)
  local method = opt.method == "ffa" and "fast folding" or ("FFT, with up to %d harmonics"):format(opt.harmonics)
  method = opt.method == "both" and method .. ", and fast folding" or method
  local parts = opt.segments > 1 and (", whole and in up to %d segments"):format(opt.segments) or ""
  return sections.coverage(found, {
    { "times searched", ("%.6g to %.6g s"):format(covered.from_s, covered.to_s) .. parts },
    { "periods searched", ("%s, by %s"):format(range, method) },
    sections.dms(covered, covered.dm_trials),
    { "accelerations searched", opt.max_accel_m_s2 > 0 and ("within %g m/s²"):format(opt.max_accel_m_s2) or "none" },
    { "jerks searched", opt.max_jerk_m_s3 > 0 and ("within %g m/s³"):format(opt.max_jerk_m_s3) or "none" },
  })
end

---@param found table
---@param figures integer how many of the folds to draw
---@return string html
return function(found, figures)
  local searched = streams.with_channels(found.stream)
  local html = { page.element("p", tostring(found):match "[^\n]*" .. ".") }
  if #found > 0 then
    local overview = periods.overview(found, {}, sections.WIDE)
    overview.title = nil -- the page has it
    html[#html + 1] = page.image(figure.render(overview, sections.WIDE), "Candidates in period and DM")
  end
  html[#html + 1] = sections.candidates(found, found.rejected, figures)
  html[#html + 1] = coverage(found)
  html[#html + 1] = sections.mask(searched, "The data as searched, and the mask")
  return page.document(words.title(streams.values(searched), streams.state(searched).inputs), html)
end
