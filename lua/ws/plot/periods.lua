-- The overview of periodic sources: period against DM, by S/N.
local axes = require "ws.plot.axes"
local c = require "ws.c.canvas"
local format = require "ws.format"
local lists = require "ws.lists"
local streams = require "ws.stream"
local tables = require "ws.table"
local words = require "ws.plot.words"

local periods = {}

local NUMBERED = 10
local FAINT_SNR = 6
local GREY = 0xaaaaaa

---The least, the greatest and the least positive of all the lists' values.
---@param ... number[]
---@return number, number, number
local function extent(...)
  local all = {}
  for _, list in ipairs { ... } do
    lists.append(all, list)
  end
  return c.extent(all)
end

---@param snr number
---@return number points
local function radius_for(snr)
  return math.min(2 + 3.5 * math.log(math.max(snr / FAINT_SNR, 0.6), 10), 8)
end

---Numbers the brightest by their rows, but only the first of those at one place, as from several beams.
---@param panel ws.Panel
---@param found table
local function add_numbers(panel, found)
  local placed = {}
  for i, row in ipairs(found:head(NUMBERED)) do
    local x, y = axes.share(panel.x, row.period_s), axes.share(panel.y, row.dm)
    local crowded = lists.find(placed, function(at) return math.abs(at[1] - x) + math.abs(at[2] - y) < 0.03 end)
    if x >= 0 and y >= 0 and not crowded then
      local text = (row.candidate or i) .. ((row.name or "") ~= "" and " " .. row.name or "")
      panel[#panel + 1] = { kind = "text", x = row.period_s, y = row.dm, text = text, away = radius_for(row.snr) + 2 }
      placed[#placed + 1] = { x, y }
    end
  end
end

---Two empty panels that hold every row, and all that was searched.
---@param found table
---@param rejected table
---@param covered table
---@param opt table
---@return ws.Panel by_dm
---@return ws.Panel by_snr
local function panels(found, rejected, covered, opt)
  local _, longest, shortest = extent(found.period_s, rejected.period_s, { covered.min_period_s, covered.max_period_s })
  local low_dm, high_dm, least_dm = extent(found.dm, rejected.dm, { covered.min_dm, covered.max_dm })
  local _, brightest, faintest = extent(found.snr, rejected.snr, { FAINT_SNR, 2 * FAINT_SNR })
  if shortest > longest then
    shortest, longest, low_dm, high_dm = 1e-3, 10, 0, 100
  end
  local x, margin = { log = true, from = shortest / 1.4, to = longest * 1.4 }, math.max(0.05 * (high_dm - low_dm), 0.5)
  local y = { label = opt.y_label or words.DM, from = low_dm - margin, to = high_dm + margin }
  if opt.log_y and least_dm <= high_dm then
    y.log, y.from, y.to = true, math.max(least_dm, high_dm / 1e3) / 1.2, 1.2 * high_dm
  end
  return { row = 2, x = lists.merge({ label = opt.x_label or "Period (s)" }, x), y = y },
    { x = x, y = { label = "S/N", log = true, from = math.max(faintest, 2) / 1.3, to = 1.5 * brightest } }
end

---@param found table with `period_s`, `dm` and `snr`; its `extra` may have `coverage`, `rejected` and `stream`
---@param opt table
---@param target ws.PlotTarget
---@return ws.Figure
function periods.overview(found, opt, target)
  local extra = tables.state(found).extra --[[@as table]]
  local rejected = extra.rejected or { period_s = {}, dm = {}, snr = {} }
  local by_dm, by_snr = panels(found, rejected, extra.coverage or {}, opt)
  local fig = { rows = { 1, 3 }, notes = { format.count(#found, "source") }, by_dm, by_snr }
  fig.title = extra.stream and words.title(streams.values(extra.stream), tables.state(found).inputs)
  if rejected.dm[1] then
    by_dm[1] = { kind = "dots", x = rejected.period_s, y = rejected.dm, radius = 1.2, colour = GREY }
    by_snr[1] = { kind = "dots", x = rejected.period_s, y = rejected.snr, radius = 1.2, colour = GREY }
    fig.notes[2] = ("small grey dots: %d rejected"):format(#rejected.dm)
  end
  local shades = lists.map(found.snr, function(snr) return math.log(math.max(snr, 2), 10) end)
  local low, high = extent(shades, { math.log(FAINT_SNR, 10), math.log(2 * FAINT_SNR, 10) })
  local dots = { kind = "dots", x = found.period_s, shade = shades, low = low, high = high + 0.05, log_bar = true }
  local bar = #found > 0 and not target.cells and "S/N" or nil
  by_snr[#by_snr + 1] = lists.merge({ y = found.snr, radius = 1.8 }, dots)
  dots.size, dots.bar = lists.map(found.snr, radius_for), bar
  by_dm[#by_dm + 1] = lists.merge({ y = found.dm, radius = 1 }, dots)
  add_numbers(by_dm, found)
  return fig
end

periods.pulsars, periods.folds, periods.batch = periods.overview, periods.overview, periods.overview

return periods
