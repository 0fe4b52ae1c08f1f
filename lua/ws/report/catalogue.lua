-- A catalogue's report: the statistics, the list, and the brightest bursts' fits.
local catalogue = require "ws.catalogue"
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local output = require "ws.plot.output"
local overview = require "ws.catalogue.overview"
local page = require "ws.review.page"
local sections = require "ws.report.sections"

local LARGE = output.page("png", { 7.3, 7 }, 150)

---@param stream userdata
---@param fit ws.BurstFit
---@param row integer
---@return string url
local function draw(stream, fit, row)
  local target = require("ws.plot.output").page("png", { 5, 5.8 }, 110)
  local fig = require("ws.burst").figure(stream, fit, { polarisation = true, residuals = true }, target)
  fig.title = "Row " .. row
  return require("ws.review.page").inline(require("ws.plot.figure").render(fig, target))
end

---@param t table
---@param figures integer
---@return string html
return function(t, figures)
  local entries = catalogue.entries_of(t)
  local statistics, rows = overview.statistics(entries), overview.brightest(entries, figures)
  local html = { page.element("p", table.concat(statistics.notes, "; ") .. ".") }
  statistics.title, statistics.notes = nil, nil
  html[#html + 1] = page.image(figure.render(statistics, LARGE), "The bursts' statistics")
  html[#html + 1] = sections.candidates(t, nil, function(review)
    local _, by_number = lists.group(review.items, function(item) return item.row.candidate end)
    for i, url in ipairs(overview.each(entries, rows, draw)) do
      by_number[entries[rows[i]].candidate][1].figure = url
    end
  end)
  return page.document(overview.title(entries) or "Bursts", html)
end
