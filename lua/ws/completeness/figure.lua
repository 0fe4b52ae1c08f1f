-- The recovered fraction against S/N for each DM, and the 90% limit against DM.
local c = require "ws.c.canvas"
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local tables = require "ws.table"
local words = require "ws.plot.words"

local GREY = 0x888888
local MOST_DMS = 6 -- panels

---Dots joined by a line, with error bars.
---@param panel ws.Panel
---@param points {x: number[], y: number[], low: number[], high: number[]}
---@param index integer
---@param name? string
local function add_series(panel, points, index, name)
  local colour, x, y = figure.COLOURS[(index - 1) % #figure.COLOURS + 1], {}, {}
  for i, place in ipairs(points.x) do
    lists.append(x, { place, place, 0 / 0 })
    lists.append(y, { points.low[i], points.high[i], 0 / 0 })
  end
  panel[#panel + 1] = { kind = "line", x = x, y = y, colour = colour, width = 0.5 }
  panel[#panel + 1] = { kind = "line", x = points.x, y = points.y, colour = colour, name = name }
  panel[#panel + 1] = { kind = "dots", x = points.x, y = points.y, colour = colour, radius = 1.6 }
end

---@param t table
---@param dm number
---@param widths number[]
---@return ws.Panel
local function fraction_panel(t, dm, widths)
  local snrs = lists.distinct(t.snr)
  local log = snrs[#snrs] > 8 * snrs[1]
  local x = { from = snrs[1] / 1.08, to = snrs[#snrs] * 1.08, log = log }
  local panel = { x = x, y = { label = ("DM %.4g"):format(dm), from = -0.06, to = 1.06 } }
  panel[1] = { kind = "line", x = { x.from, x.to }, y = { 0.9, 0.9 }, dashed = true, colour = GREY, width = 0.5 }
  for i, width_s in ipairs(widths) do
    local cells = t:filter { dm = dm, width_s = width_s }
    add_series(panel, { x = cells.snr, y = cells.fraction, low = cells.fraction_lo, high = cells.fraction_hi }, i)
  end
  return panel
end

---A bar whose end the S/N that were tried do not enclose runs to the last of them.
---@param ends number[]
---@param limits number[]
---@param last number
---@return number[]
local function bar_ends(ends, limits, last)
  local list = {}
  for i, value in ipairs(ends) do
    list[i] = value ~= value and limits[i] == limits[i] and last or value
  end
  return list
end

---@param limits table
---@param widths number[]
---@param snrs number[]
---@param rows integer
---@return ws.Panel
local function limit_panel(limits, widths, snrs, rows)
  local panel = { column = 2, last_row = rows, x = { label = words.DM }, y = { label = "S/N for 90% recovery" } }
  local stagger = 0.015 * (limits.dm[#limits] - limits.dm[1]) -- or the bars would hide each other
  for i, width_s in ipairs(widths) do
    local at, x = limits:filter { width_s = width_s }, {}
    for row, dm in ipairs(at.dm) do
      x[row] = dm + stagger * (i - (#widths + 1) / 2)
    end
    local low, high = bar_ends(at.snr_90_lo, at.snr_90, snrs[1]), bar_ends(at.snr_90_hi, at.snr_90, snrs[#snrs])
    add_series(panel, { x = x, y = at.snr_90, low = low, high = high }, i, words.duration(width_s))
  end
  local least, most = math.huge, 0
  for _, layer in ipairs(panel) do
    local low, high = c.extent((layer --[[@as table]]).y)
    least, most = math.min(least, low), math.max(most, high)
  end
  if least < most then
    panel.y.from, panel.y.to = least - 0.05 * (most - least), most + 0.06 * (#widths + 1) * (most - least) -- the legend
  end
  return panel
end

---@param t table
---@return ws.Figure
return function(t)
  local state = tables.state(t)
  local dms, widths = lists.distinct(t.dm), lists.distinct(t.width_s)
  local rows = math.min(#dms, MOST_DMS)
  local fig = { title = words.title(state.extra.header, state.inputs), rows = {}, columns = { 3, 2 } }
  fig.notes = { tostring(t):match "[^\n]*", "left: fraction recovered", "colours: widths", "bars: 68% intervals" }
  for row = 1, rows do
    fig[row], fig.rows[row] = fraction_panel(t, dms[1 + (row - 1) * (#dms - 1) // math.max(rows - 1, 1)], widths), 1
    fig[row].row = row
  end
  fig[rows].x.label = "Injected S/N"
  fig[rows + 1] = limit_panel(state.extra.limits, widths, lists.distinct(t.snr), rows)
  return fig
end
