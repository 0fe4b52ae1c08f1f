-- A catalogue's report: the statistics, the list, and the brightest bursts' figures.
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local output = require "ws.plot.output"
local overview = require "ws.catalogue.overview"
local page = require "ws.report.page"
local sections = require "ws.report.sections"
local tables = require "ws.table"

local LARGE = output.page("png", { 7.3, 7 }, 150)
local PATTERNS = { time_s = "%.6f", dm = "%.2f", dm_error = "%.2g", snr = "%.1f", mjd_bary = "%.10f" }
local LISTED = lists.places(lists.split [[
  time_s snr dm dm_error fwhm_s fluence_jy_ms components waiting_time_s structure_dm scattering_s freq_lo_mhz
  freq_hi_mhz peak_flux_jy energy_erg mjd_bary drift_mhz_s scintillation_mhz rm_rad_m2 linear_fraction
  circular_fraction beam error]])

---@param t table
---@param entries ws.Measured[] for each row
---@param figures integer
---@return string html
return function(t, entries, figures)
  local left_out, statistics = {}, overview.statistics(entries)
  for name, values in pairs(tables.state(t).columns) do
    left_out[name] = not (LISTED[name] and lists.find(values, function(value)
      return value == value and value ~= ""
    end))
  end
  local rows = overview.brightest(table.move(entries, 1, sections.MAX_ROWS, 1, {}), figures)
  local html = { page.element("p", table.concat(statistics.notes, "; ") .. ".") }
  statistics.title, statistics.notes = nil, nil
  html[#html + 1] = page.image(figure.render(statistics, LARGE), "The bursts' statistics")
  html[#html + 1] = sections.list(t, PATTERNS, left_out, lists.places(rows), "Bursts")
  html[#html + 1] = ('<h2>Figures of the brightest %d</h2>\n<div class="figures">'):format(#rows)
  lists.append(html, overview.each(entries, rows, function(stream, fit, row)
    local target = require("ws.plot.output").page("png", { 5, 5.8 }, 110)
    local fig = require("ws.burst").figure(stream, fit, { polarisation = true, residuals = true }, target)
    fig.title = "#" .. row
    return require("ws.report.sections").candidate(row, require("ws.plot.figure").render(fig, target))
  end))
  html[#html + 1] = "</div>"
  return page.document(overview.title(entries) or "Bursts", html)
end
