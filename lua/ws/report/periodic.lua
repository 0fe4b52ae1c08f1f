-- A periodicity search's report: the overview, the list, the folds' figures, what was covered, and the mask.
local figure = require "ws.plot.figure"
local fold_figure = require "ws.fold.figure"
local output = require "ws.plot.output"
local page = require "ws.report.page"
local periods = require "ws.plot.periods"
local pulsars = require "ws.periodic.pulsars"
local sections = require "ws.report.sections"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local OVERVIEW, FOLD = output.page("png", { 7.3, 4.4 }, 150), output.page("png", { 10, 6 }, 110)
local PATTERNS = { period_s = "%.10g", period_bary_s = "%.10g", dm = "%.2f", snr = "%.1f", sigma = "%.1f" }
PATTERNS.duty_cycle, PATTERNS.dm_error = "%.3g", "%.2g"
local LEFT_OUT = { mjd = true, search_snr = true, period_error_s = true, accel_error_m_s2 = true, folded = true }

---@param found table
---@return string
local function coverage(found)
  local covered, opt = found.coverage, found.options
  local range = pulsars.periods_text(covered, words.duration)
  local method = opt.method == "ffa" and "fast folding" or ("FFT, with up to %d harmonics"):format(opt.harmonics)
  return sections.coverage(found, {
    { "times searched", ("%.6g to %.6g s"):format(covered.from_s, covered.to_s) },
    { "periods searched", ("%s, by %s"):format(range, method) },
    sections.dms(covered, covered.dm_trials),
    { "accelerations searched", opt.max_accel_m_s2 > 0 and ("within %g m/s²"):format(opt.max_accel_m_s2) or "none" },
  })
end

---@param row table
---@param number integer
---@return string
local function heading(row, number)
  local name = row.name and row.name ~= "" and row.name
  local harmonic = name and (row.harmonic or "") ~= "" and row.harmonic ~= "1" and (" (%s)"):format(row.harmonic)
  return ("#%d%s%s"):format(number, name and " · " .. name or "", harmonic or "")
    .. (row.zero_dm and " · undispersed, like interference" or "")
end

---@param found table
---@param most integer
---@return table<integer, string> figures by row
---@return string[] in_order
local function figures_of(found, most)
  local by_row, in_order = {}, {}
  for i, fold in ipairs(found.folds) do
    if fold and #in_order < most and i <= sections.MAX_ROWS then
      local fig = fold_figure(fold, FOLD)
      fig.title = heading(found[i], i)
      by_row[i] = sections.candidate(i, figure.render(fig, FOLD))
      in_order[#in_order + 1] = by_row[i]
    end
  end
  return by_row, in_order
end

---@param found table
---@param figures integer how many of the folds to draw
---@return string html
return function(found, figures)
  local searched, by_row, in_order = streams.with_channels(found.stream), figures_of(found, figures)
  local html = { page.element("p", tostring(found):match "[^\n]*" .. ".") }
  if #found > 0 then
    local overview = periods.overview(found, {}, OVERVIEW)
    overview.title = nil -- the page has it
    html[#html + 1] = page.image(figure.render(overview, OVERVIEW), "Candidates in period and DM")
    html[#html + 1] = sections.list(found, PATTERNS, LEFT_OUT, by_row)
  end
  if in_order[1] then
    html[#html + 1] = ('<h2>Folds</h2>\n<div class="figures wide">\n%s\n</div>'):format(table.concat(in_order, "\n"))
  end
  html[#html + 1] = coverage(found)
  html[#html + 1] = sections.mask(searched, "The data as searched, and the mask")
  return page.document(words.title(streams.values(searched), streams.state(searched).inputs), html)
end
