-- Figures of tables and arrays.
local c = require "ws.c.canvas"
local check = require "ws.check"
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local marks = require "ws.plot.marks"
local tables = require "ws.table"
local words = require "ws.plot.words"

local columns = {}

local BLUE = figure.COLOURS[1]

---@param values number[]
---@return boolean
local function is_ordered(values)
  local rising = values[1] and values[1] < values[#values]
  for i = 2, #values do
    if not (rising and values[i] > values[i - 1] or not rising and values[i] < values[i - 1]) then
      return false
    end
  end
  return true
end

---@param t table
---@param name string
---@return number[]
local function numbers(t, name)
  local values = tables.column(t, name)
  if values[1] ~= nil and type(values[1]) ~= "number" then
    check.fail("table:plot: column '%s' does not hold numbers", name)
  end
  return values
end

---The columns asked for, or else the first two that hold numbers.
---@param t table
---@param opt table
---@return string? x nil for the row's number
---@return string[] y
local function chosen_columns(t, opt)
  local state, ys = tables.state(t), type(opt.y) == "string" and { opt.y } or opt.y or {}
  local spare, taken = {}, lists.places(ys)
  for _, name in ipairs(state.names) do
    local first = state.columns[name][1]
    spare[#spare + 1] = not taken[name] and name ~= opt.x and (first == nil or type(first) == "number") and name or nil
  end
  local x = opt.x or (ys[1] or spare[2]) and table.remove(spare, 1) or nil
  if not (ys[1] or spare[1]) then
    check.fail "table:plot: the table has no column of numbers to plot"
  end
  return x, ys[1] and ys or { spare[1] }
end

---@param opt table
---@param x_label string
---@param y_label string
---@return ws.Panel
local function new_panel(opt, x_label, y_label)
  local x = { label = opt.x_label or x_label, log = opt.log_x }
  return { x = x, y = { label = opt.y_label or y_label, log = opt.log_y } }
end

---A column's errors: those asked for, or else the column with "error" before or after its unit.
---@param t table
---@param name string?
---@param given string|boolean?
---@return number[]?
local function errors_of(t, name, given)
  if type(given) == "string" then
    return numbers(t, given)
  end
  local state = tables.state(t)
  for _, other in ipairs(given ~= false and state.names or {}) do
    if other ~= name and other:gsub("_error", "", 1) == name and type(state.columns[other][1]) == "number" then
      return tables.column(t, other)
    end
  end
  return given and check.fail("table:plot: column '%s' has no column of errors; name one", name or "x") or nil
end

---@param t table
---@param opt table
---@return ws.Figure
local function histogram(t, opt)
  local x_name, y_names = chosen_columns(t, opt)
  local names = opt.x and { opt.x } or not opt.y and { x_name } or y_names
  names[1] = names[1] or y_names[1]
  local panel = new_panel(opt, names[2] and "" or words.label(names[1]), opt.cumulative and "Number above" or "Number")
  panel.y.from = not opt.log_y and 0 or nil
  for i, name in ipairs(names) do
    panel[i] = marks.histogram(numbers(t, name), opt)
    panel[i].colour, panel[i].name = figure.COLOURS[(i - 1) % #figure.COLOURS + 1], names[2] and words.label(name)
  end
  return { panel }
end

---@param t table
---@param opt table
---@return ws.Figure
function columns.table(t, opt)
  if opt.style == "histogram" or not opt.style and (opt.bins or opt.cumulative) then
    return histogram(t, opt)
  end
  local x_name, y_names = chosen_columns(t, opt)
  local x = x_name and numbers(t, x_name) or lists.up_to(#t)
  local measured = errors_of(t, y_names[1], opt.y_error)
  local style = opt.style or (measured or not is_ordered(x)) and "points" or #t <= 40 and "both" or "line"
  local panel = new_panel(opt, x_name and words.label(x_name) or "Row", y_names[2] and "" or words.label(y_names[1]))
  for i, name in ipairs(y_names) do
    local y, colour = numbers(t, name), figure.COLOURS[(i - 1) % #figure.COLOURS + 1]
    local across, upward = errors_of(t, x_name, opt.x_error), errors_of(t, name, opt.y_error)
    panel[#panel + 1] = across and marks.error_bars(x, y, "x", across, opt.log_x)
    panel[#panel + 1] = upward and marks.error_bars(x, y, "y", upward, opt.log_y)
    panel[#panel + 1] = style ~= "points" and { kind = "line", x = x, y = y, colour = colour } or nil
    panel[#panel + 1] = style ~= "line" and { kind = "dots", x = x, y = y, colour = colour } or nil
    panel[#panel].name = y_names[2] and words.label(name)
  end
  return { panel }
end

---@param array any
---@param opt table
---@return ws.Figure
local function series(array, opt)
  local places = opt.x and (check.is(opt.x, "array") and opt.x.size or #opt.x)
  if places and places ~= #array then
    check.fail("array:plot: x has %d values, and the array has %d", places, #array)
  end
  local x, panel = opt.x or { first = 1, step = 1, count = #array }, new_panel(opt, opt.x and "" or "Index", "Value")
  local parts = array.dtype:find "complex" and { array:real(), array:imag() } or { array }
  for i, part in ipairs(parts) do
    local kind, name = opt.style == "points" and "dots" or "line", parts[2] and (i == 1 and "real" or "imaginary")
    panel[#panel + 1] = { kind = kind, x = x, y = part, colour = figure.COLOURS[i], name = name }
    panel[#panel + 1] = opt.style == "both" and { kind = "dots", x = x, y = part, colour = figure.COLOURS[i] } or nil
  end
  return { panel }
end

---The outer edges of an image's elements along one axis.
---@param range number[]? the centres of the first and last
---@param count integer
---@return number, number
local function edges(range, count)
  local first, last = table.unpack(range or { 1, count })
  if range and (#range ~= 2 or count > 1 and first == last or math.abs(first + 0.0) + math.abs(last + 0.0) > 1e300) then
    check.fail "array:plot: x_range and y_range each take two different numbers, as in {0, 1.5}"
  end
  local half = count > 1 and (last + 0.0 - first) / (count - 1) / 2 or 0.5
  return first - half, last + half
end

---@param array any
---@param opt table
---@return ws.Figure
function columns.array(array, opt)
  local shape, placed = array.shape, opt.x_range or opt.y_range or opt.y_down
  if #shape > 2 then
    check.fail("array:plot draws one or two axes, and this array has %d: slice it, or take a mean", #shape)
  elseif array.size == 0 then
    check.fail "array:plot: the array is empty"
  elseif #shape == 1 and placed then
    check.fail "array:plot: x_range, y_range and y_down are for arrays of two axes"
  elseif #shape == 1 or not placed and (shape[1] == 1 or shape[2] == 1) then
    return series(array:reshape(-1), opt)
  elseif opt.x or opt.log_x or opt.log_y or opt.style then
    check.fail "array:plot: x, log_x, log_y and style are for arrays of one axis"
  end
  local complex = array.dtype:find "complex"
  local values = (complex and array:abs() or array):transpose()
  local image = { kind = "image", values = values, low = opt.low, high = opt.high }
  image.x0, image.x1 = edges(opt.x_range, shape[1])
  image.y0, image.y1 = edges(opt.y_range, shape[2])
  image.bar = complex and "|Value|" or "Value"
  local x = { label = opt.x_label or opt.x_range and "Axis 1" or "Index along axis 1", from = image.x0, to = image.x1 }
  local y = { label = opt.y_label or opt.y_range and "Axis 2" or "Index along axis 2", from = image.y0, to = image.y1 }
  if opt.y_down then
    y.from, y.to = y.to, y.from
  end
  return { { x = x, y = y, image } }
end

---Bands over the runs of channels that are mostly masked.
---@param panel ws.Panel
---@param key "x"|"y" the frequency axis
---@param freqs number[]
---@param shares number[]
---@param width number of a channel
function columns.shade_masked(panel, key, freqs, shares, width)
  local first
  for i = 1, #freqs + 1 do
    if (shares[i] or 0) > 0.5 then
      first = first or i
    elseif first then
      local low, high = math.min(freqs[first], freqs[i - 1]), math.max(freqs[first], freqs[i - 1])
      table.insert(panel, 1, { kind = "band", [key .. "0"] = low - width / 2, [key .. "1"] = high + width / 2 })
      first = nil
    end
  end
end

---Whether values span so wide a range that the largest would flatten the rest.
---@param values number[]
---@return boolean
function columns.needs_log(values)
  local least, most, least_positive = c.extent(values)
  return least >= 0 and most > 30 * least_positive
end

---@param t table
---@return string?
local function title_of(t)
  local state = tables.state(t)
  return words.title(state.extra.header, state.inputs)
end

---@param t table
---@param opt table
---@return ws.Figure
function columns.bandpass(t, opt)
  local freqs, shares, width = t.freq_mhz, t.masked_share, tables.state(t).extra.header.chan_width_mhz
  local low, high = c.extent(freqs)
  local fig = { title = title_of(t), rows = { 3, 2 } }
  local masked = #t > 0 and ws.array(shares):mean() or 0
  local shown = { { t.mean, "Mean" }, { t.std, "Std. dev." } }
  shown[3] = masked > 0 and { ws.array(shares) * 100, "Masked (%)" } or nil
  for row, column in ipairs(shown) do
    local log = row < 3 and (opt.log_y or opt.log_y == nil and columns.needs_log(column[1]))
    local x = { from = low <= high and low - width / 2 or nil, to = low <= high and high + width / 2 or nil }
    fig[row] = { row = row, x = x, y = { label = column[2], log = log } }
    fig[row][1] = { kind = "line", x = freqs, y = column[1], steps = true, colour = BLUE }
    columns.shade_masked(fig[row], "x", freqs, shares, width)
  end
  fig[#fig].x.label = opt.x_label or words.FREQUENCY
  fig[1].y.label = opt.y_label or fig[1].y.label
  if masked > 0 then
    fig.rows[3], fig[3].y.from, fig[3].y.to = 1.5, -8, 108
    fig.notes = { ("%.3g%% of samples masked"):format(100 * masked), "grey: channels masked most of the time" }
  end
  return fig
end

---@param t table
---@param opt table
---@return ws.Figure
function columns.timeseries(t, opt)
  local panel = new_panel(opt, "Time (s)", "Mean power")
  panel.x.from, panel.x.to = t.time_s[1], t.time_s[#t]
  panel[1] = { kind = "line", x = t.time_s, y = t.power, colour = BLUE, width = 0.5 }
  return { title = title_of(t), panel }
end

---@param t table
---@param opt table
---@return ws.Figure
function columns.spectrum(t, opt)
  local panel = new_panel(opt, "Fluctuation frequency (Hz)", "Power (white noise = 1)")
  panel.x.log, panel.y.log = opt.log_x ~= false, opt.log_y ~= false
  local _, most = c.extent(t.power)
  panel.y.from = panel.y.log and most > 1 and 0.1 or nil -- noise dips without limit
  panel[1] = { kind = "line", x = t.freq_hz, y = t.power, colour = BLUE, width = 0.5 }
  return { title = title_of(t), panel }
end

return columns
