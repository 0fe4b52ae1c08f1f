-- A panel's axes: their ranges, the room that their labels need, and drawing them.
local c = require "ws.c.canvas"
local lists = require "ws.lists"
local ticks = require "ws.plot.ticks"

---@class ws.Axis
---@field label? string an axis without one has ticks but no numbers, as when it is shared with a neighbour
---@field from? number at the left or bottom; found from the lines and dots if not given
---@field to? number
---@field log? boolean
---@field on_top? boolean an x axis in the empty place above its panel; pages only
---@field names? string[] of the values 1, 2, ... on a y axis, in place of numbers
---@field ticks? ws.Ticks

local axes = {}

local MARGIN = 0.05
local LARGEST, SMALLEST = 1e300, 1e-300

---@param layers table[]
---@param key "x"|"y"
---@param log boolean?
---@return number low
---@return number high
local function data_range(layers, key, log)
  local low, high = math.huge, -math.huge
  for _, layer in ipairs(layers) do
    if (layer.kind == "line" or layer.kind == "dots") and not layer.guide then
      local least, most, least_positive = c.extent(layer[key])
      low, high = math.min(low, log and least_positive or least), math.max(high, most)
    end
  end
  if low > high then
    return log and 1 or 0, log and 10 or 1
  end
  return math.max(low, log and SMALLEST or -LARGEST), math.min(high, LARGEST)
end

---An end that was worked out from the data may be NaN or infinite, and no ticks could be found for it.
---@param value? number
---@param log? boolean
---@return number?
local function usable(value, log)
  return value and value >= (log and SMALLEST or -2 * LARGEST) and value <= 2 * LARGEST and value or nil
end

---A copy of the axis with both its ends, which differ.
---@param axis ws.Axis
---@param layers table[]
---@param key "x"|"y"
---@return ws.Axis
function axes.with_range(axis, layers, key)
  local from, to = usable(axis.from, axis.log), usable(axis.to, axis.log) ---@type any, any
  if not (from and to) then
    local low, high = data_range(layers, key, axis.log)
    low, high = from or low, math.max(to or high, from or low)
    if axis.log then
      local margin = math.min(high / low, 1e60) ^ MARGIN
      from, to = from or low / margin, to or high * margin
    else
      from, to = from or low - MARGIN * (high - low), to or high + MARGIN * (high - low)
    end
  end
  if math.abs(to - from) <= math.max(1e-14 * math.abs(from), SMALLEST) then
    local margin = math.abs(from) > SMALLEST and MARGIN * math.abs(from) or 1
    from, to = from - margin, to + margin
  end
  from, to = from + 0.0, to + 0.0
  return { label = axis.label, log = axis.log, on_top = axis.on_top, names = axis.names, from = from, to = to }
end

---How far along the axis a value lies, from 0 to 1.
---@param axis ws.Axis
---@param value number
---@return number
function axes.share(axis, value)
  if axis.log then
    return math.log(value / axis.from) / math.log(axis.to / axis.from)
  end
  return (value - axis.from) / (axis.to - axis.from)
end

---@param sheet ws.Sheet
---@param axis ws.Axis
---@return number
local function widest_label(sheet, axis)
  local widest = 0
  for _, label in ipairs(axis.ticks.labels) do
    widest = math.max(widest, c.text_width(sheet.canvas, label, sheet.small))
  end
  return widest
end

---@param sheet ws.Sheet
---@param axis ws.Axis
---@param width number
function axes.tick_across(sheet, axis, width)
  local most = math.min(9, math.floor(width / sheet.x_spacing) + 1)
  repeat
    axis.ticks, most = ticks.choose(axis, most), most - 1
    local major = axis.ticks.major
    local apart = math.abs(axes.share(axis, major[#major]) - axes.share(axis, major[1])) / (#major - 1) * width
  until most < 2 or widest_label(sheet, axis) + sheet.small <= apart
end

---Chooses the ticks, and returns the room that the axis needs beside its panel.
---@param sheet ws.Sheet
---@param axis ws.Axis
---@param height number
---@return number
function axes.tick_upward(sheet, axis, height)
  axis.ticks = ticks.choose(axis, math.min(8, math.floor(height / sheet.y_spacing) + 1))
  if axis.names and height >= #axis.names * sheet.small then
    axis.ticks = { major = lists.up_to(#axis.names), labels = axis.names, minor = {}, factor = "" }
  end
  if not axis.label then
    return sheet.cells and 2 or 0
  end
  return sheet.tick + sheet.pad + widest_label(sheet, axis) + (sheet.cells and 0 or sheet.line + sheet.pad)
end

---The room that an axis needs under its panel.
---@param sheet ws.Sheet
---@param axis ws.Axis
---@return number
function axes.depth(sheet, axis)
  local lines = axis.label == "" and 1 or 2
  return axis.label and not axis.on_top and sheet.tick + lines * sheet.line + sheet.pad or sheet.cells and 1 or 0
end

---@param sheet ws.Sheet
---@param axis ws.Axis
---@param extent number of the axis on the sheet
---@param mark fun(share: number, length: number, label: string?)
local function each_tick(sheet, axis, extent, mark)
  local function inside(value)
    return math.max(1e-6, math.min(axes.share(axis, value), 1 - 1e-6))
  end
  local crowded = sheet.cells or #axis.ticks.minor * (axis.log and 3 or 5) > extent
  for _, value in ipairs(crowded and {} or axis.ticks.minor) do
    mark(inside(value), sheet.tick / 2)
  end
  for i, value in ipairs(axis.ticks.major) do
    mark(inside(value), sheet.tick, axis.label and axis.ticks.labels[i])
  end
end

---@param sheet ws.Sheet
---@param view ws.View
function axes.draw_across(sheet, view)
  local axis, canvas = view.x, sheet.canvas
  local outward, down = axis.on_top and -1 or 1, axis.on_top and 1 or 0
  local edge = view.top + (axis.on_top and 0 or view.height)
  local numbers = edge + outward * (sheet.tick + sheet.pad)
  local free_from = -math.huge
  each_tick(sheet, axis, view.width, function(share, length, label)
    local x = view.left + share * view.width
    c.tick(canvas, x, edge, axis.on_top and "t" or "b", length)
    local half = label and c.text_width(canvas, label, sheet.small) / 2
    if label and x - half >= math.max(free_from, view.beside and view.left - sheet.pad or 0) then
      c.text(canvas, math.min(x, sheet.width - half), numbers, label, { size = sheet.small, along = 0.5, down = down })
      free_from = x + half + sheet.small / 3
    end
  end)
  if axis.label then
    local label = axis.label .. axis.ticks.factor
    local lettering = { size = sheet.size, along = 0.5, down = down }
    c.text(canvas, view.left + view.width / 2, numbers + outward * sheet.line, label, lettering)
  end
end

---A terminal cannot turn text, so there the label goes above the panel.
---@param sheet ws.Sheet
---@param view ws.View
---@param side "l"|"r"
---@param room number from the panel to the far side of the label
function axes.draw_upward(sheet, view, side, room)
  local axis, canvas, outward = view.y, sheet.canvas, side == "l" and -1 or 1
  local edge, along = view.left + (side == "r" and view.width or 0), side == "l" and 1 or 0
  each_tick(sheet, axis, view.height, function(share, length, label)
    local y = view.top + (1 - share) * view.height
    c.tick(canvas, edge, y, side, length)
    if label then
      local lettering = { size = sheet.small, along = along, down = 0.5 }
      c.text(canvas, edge + outward * (sheet.tick + sheet.pad), y, label, lettering)
    end
  end)
  if axis.label and sheet.cells then
    c.text(canvas, edge + outward * room, view.top - 1, axis.label .. axis.ticks.factor, { along = 1 - along })
  elseif axis.label then
    local lettering = { size = sheet.size, along = 0.5, down = 1 - along, upward = true }
    local x, y = edge + outward * (room - sheet.pad), view.top + view.height / 2
    c.text(canvas, x, y, axis.label .. axis.ticks.factor, lettering)
  end
end

return axes
