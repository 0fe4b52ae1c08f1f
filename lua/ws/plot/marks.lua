-- Layers that are worked out from lists of numbers: error bars and histograms.
local figure = require "ws.plot.figure"
local lists = require "ws.lists"

local marks = {}

local PALE = 0x8fb8d4
local MOST_BINS = 60

---@param x number[]
---@param y number[]
---@param along "x"|"y"
---@param errors number[]
---@param log? boolean on such an axis, a bar that would reach 0 stops at a tenth of its value
---@return table layer
function marks.error_bars(x, y, along, errors, log)
  local spans, places = {}, {}
  for i, value in ipairs(along == "x" and x or y) do
    local reach, place = math.abs(errors[i]), (along == "x" and y or x)[i]
    if reach < math.huge then
      lists.append(spans, { log and math.max(value - reach, value / 10) or value - reach, value + reach, 0 / 0 })
      lists.append(places, { place, place, 0 / 0 })
    end
  end
  return { kind = "line", x = along == "x" and spans or places, y = along == "x" and places or spans, colour = PALE }
end

---How many values are at least as large as each.
---@param sorted number[]
---@param layer table
local function survival(sorted, layer)
  for i, value in ipairs(sorted) do
    lists.append(layer.x, { sorted[i - 1] or value, value })
    lists.append(layer.y, { #sorted - i + 1, #sorted - i + 1 })
  end
end

---Leaves out values that are not finite, or that a logarithmic axis cannot show.
---@param values number[]
---@param opt {bins: integer?, log_x: boolean?, log_y: boolean?, cumulative: boolean?}
---@return table layer
function marks.histogram(values, opt)
  local kept, layer = {}, { kind = "line", x = {}, y = {}, colour = figure.COLOURS[1], width = 1 }
  for _, value in ipairs(values) do
    kept[#kept + 1] = math.abs(value + 0.0) < 1e300 and (value > 0 or not opt.log_x) and value + 0.0 or nil
  end
  table.sort(kept)
  if opt.cumulative or not kept[1] then
    survival(kept, layer)
    return layer
  end
  local function place(value)
    return opt.log_x and math.log(value) or value
  end
  local bins = opt.bins or math.min(math.ceil(2 * (#kept) ^ 0.4), MOST_BINS)
  local low, high, counts = place(kept[1]), place(kept[#kept]), {}
  local step = high > low and (high - low) / bins or 1
  low = high > low and low or low - (bins // 2 + 0.5) * step
  for _, value in ipairs(kept) do
    local bin = math.min(math.floor((place(value) - low) / step) + 1, bins)
    counts[bin] = (counts[bin] or 0) + 1
  end
  local empty = opt.log_y and 0.5 or 0
  for bin = 0, bins do
    local edge = opt.log_x and math.exp(low + bin * step) or low + bin * step
    lists.append(layer.x, { edge, edge })
    lists.append(layer.y, { counts[bin] or empty, counts[bin + 1] or empty })
  end
  return layer
end

return marks
