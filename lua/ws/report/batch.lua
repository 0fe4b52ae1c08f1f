-- A batch's report: what failed, the overview, the list, every group's coverage, and the best candidates' figures.
local batch = require "ws.batch.result"
local figure = require "ws.plot.figure"
local format = require "ws.format"
local groups = require "ws.batch.groups"
local page = require "ws.review.page"
local periods = require "ws.plot.periods"
local plots = require "ws.plot.search"
local sections = require "ws.report.sections"
local tables = require "ws.table"
local words = require "ws.plot.words"

local DAY_S = 86400
local GREY = 0xaaaaaa

---@param more ws.BatchExtra
---@return number from_mjd
---@return number span_s
---@return number max_dm
local function covered(more)
  local from_mjd, to_mjd, max_dm = math.huge, 0, 1
  for i, group in ipairs(more.list) do
    local h, coverage = group.header, more.results[i].coverage
    from_mjd, to_mjd = math.min(from_mjd, h.mjd), math.max(to_mjd, h.mjd + h.length_s / DAY_S)
    max_dm = math.max(max_dm, coverage and coverage.max_dm or 0)
  end
  return from_mjd, (to_mjd - from_mjd) * DAY_S, max_dm
end

---Beams and DMs against time. Events in too many beams are grey.
---@param found table
---@param more ws.BatchExtra
---@return ws.Figure
local function overview(found, more)
  local from_mjd, span_s, max_dm = covered(more)
  local one_night = span_s < DAY_S
  local all = found:with {
    since_s = function(row)
      return one_night and (row.mjd - from_mjd) * DAY_S or row.time_s
    end,
  }
  local label = one_night and ("Time from MJD %.6f (s)"):format(from_mjd) or "Time in its group (s)"
  span_s = one_night and span_s or more.groups:sort("length_s", { descending = true })[1].length_s
  local beams = more.groups:sort("beam").beam
  local upper = { x = plots.covering(0, span_s, all.since_s) }
  upper.y = plots.covering(beams[1] - 1, beams[#beams] + 1, beams, "Beam")
  local lower = { row = 2, x = plots.covering(0, span_s, all.since_s, label) }
  lower.y = plots.covering(0, max_dm, all.dm, words.DM)
  for _, multibeam in ipairs { true, false } do
    local some = all:filter { multibeam = multibeam }
    for panel, y in pairs(#some > 0 and { [upper] = some.beam, [lower] = some.dm } or {}) do
      local dots = { kind = "dots", x = some.since_s, y = y, radius = 1.8 }
      dots.colour = multibeam and GREY or figure.COLOURS[1]
      dots.size, dots.unit_size = ws.array(some.snr):sqrt(), math.sqrt(7)
      panel[#panel + 1] = dots
    end
  end
  return { rows = { 2, 3 }, notes = { "area shows S/N; grey is in too many beams" }, upper, lower }
end

---@param result ws.GroupResult
---@return string
local function outcome_text(result)
  local c = result.coverage
  if not c then
    return "not searched"
  end
  local text = "%s; searched %.6g to %.6g s, DM %.6g to %.6g; %.3g%% masked"
  local count = format.count(result.count, "candidate")
  return text:format(count, c.from_s, c.to_s, c.min_dm, c.max_dm, 100 * c.masked_share)
end

---@param html string[]
---@param more ws.BatchExtra
local function add_groups(html, more)
  html[#html + 1] = "<h2>Coverage</h2>\n<dl>"
  for i, group in ipairs(more.list) do
    local h = group.header
    local lines = {
      page.element("dt", ("group %d, beam %d"):format(more.groups.group_id[i], group.beam)),
      "<dd>",
      page.element("div", ("%s · %s · MJD %.6f"):format(groups.files_text(group), h.source, h.mjd)),
      page.element("div", outcome_text(more.results[i]), 'class="note"'),
    }
    for _, list in ipairs { group.warnings, more.results[i].warnings, { more.results[i].error } } do
      for _, message in ipairs(list) do
        lines[#lines + 1] = page.element("div", message, 'class="warning"')
      end
    end
    html[#html + 1] = table.concat(lines) .. "</dd>"
  end
  html[#html + 1] = "</dl>"
end

---@param found table
---@param figures integer
---@return string html
return function(found, figures)
  local more = tables.state(found).extra --[[@as ws.BatchExtra]]
  local html = { page.element("p", batch.summary(found) .. ".") }
  for _, failure in ipairs(more.failures) do
    html[#html + 1] = page.warning("Not searched: " .. failure.error)
  end
  if more.how.periodic and #found + #more.rejected > 0 then
    local fig = periods.overview(found, {}, sections.WIDE)
    html[#html + 1] = page.image(figure.render(fig, sections.WIDE), "Candidates in period and DM")
  elseif #found > 0 then
    html[#html + 1] = page.image(figure.render(overview(found, more), sections.WIDE), "Candidates in time, beam and DM")
  end
  html[#html + 1] = sections.candidates(found, more.rejected, figures)
  add_groups(html, more)
  return page.document("Batch of " .. format.count(#more.list, "group"), html)
end
