-- Lays a figure's panels out in a grid, and draws them. A figure is plain data.
local axes = require "ws.plot.axes"
local c = require "ws.c.canvas"
local lists = require "ws.lists"

---@class ws.Figure
---@field title? string
---@field notes? string[] small print under the title
---@field columns? number[] relative widths
---@field rows? number[] relative heights, from the top
---@field [integer] ws.Panel

---Layers are drawn in order. Each has a `kind`:
---  line, dots, image: as src/bind/canvas.c takes them. A `guide` does not widen the axes, a `name` goes in the
---                     legend, alone if `unmarked`, and `bar` is the label of a colour bar
---  band: {x0, x1} or {y0, y1}, shaded right across the panel; or both, and a `colour`
---  text: {x, y, text}
---@class ws.Panel
---@field row? integer
---@field last_row? integer
---@field column? integer
---@field legend_left? boolean
---@field x ws.Axis
---@field y ws.Axis
---@field [integer] table

---@class ws.View
---@field left number
---@field top number
---@field width number
---@field height number
---@field beside? boolean close to a panel on its left
---@field x ws.Axis
---@field y ws.Axis

---A canvas and the measures of things on it.
---@class ws.Sheet
---@field canvas userdata
---@field cells? boolean
---@field grey? boolean
---@field width number
---@field height number
---@field size number of labels
---@field small number of numbers and notes
---@field line number from one line of text to the next
---@field tick number
---@field pad number between a tick and its number
---@field gap number between panels
---@field edge number around the figure
---@field bar number a colour bar's width
---@field bar_room number that with its numbers and label
---@field x_spacing number the least room for a tick
---@field y_spacing number

local figure = {}

-- Okabe and Ito's colours, which stay apart with any colour vision.
figure.COLOURS = { 0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9 }
local LEGEND_MARKS = { dots = "● ", band = "■ " }
local FAINT_INK, SHADE = 0x666666, 0xdcdcdc
local CELL_FAINT_INK, CELL_SHADE = 0x8a8a8a, 0x5f5f5f

local PAGE = { size = 9, small = 8, line = 12, tick = 3.5, pad = 2.5, gap = 7, edge = 7, bar = 8, bar_room = 57 }
PAGE.x_spacing, PAGE.y_spacing = 42, 22
local CELLS = { size = 1, small = 1, line = 1, tick = 1, pad = 0, gap = 0, edge = 0, bar = 2, bar_room = 9 }
CELLS.x_spacing, CELLS.y_spacing, CELLS.cells = 9, 2.2, true

---@param sheet ws.Sheet
---@param text string
---@param size number
---@return string
local function shortened(sheet, text, size)
  text = c.printable(text:sub(1, 1000))
  local room = sheet.width - 2 * sheet.edge
  while #text > 4 and c.text_width(sheet.canvas, text, size) > room do
    text = text:sub(1, utf8.offset(text, -2) - 1) .. "…"
  end
  return text
end

---Returns where the panels may start.
---@param sheet ws.Sheet
---@param fig ws.Figure
---@return number
local function draw_heading(sheet, fig)
  local lines, top = {}, sheet.edge
  for _, note in ipairs(fig.notes or {}) do
    local joined = lines[1] and lines[#lines] .. " · " .. note
    local fits = joined and c.text_width(sheet.canvas, joined, sheet.small) <= sheet.width - 2 * sheet.edge
    lines[#lines + (fits and 0 or 1)] = fits and joined or note
  end
  if fig.title and fig.title ~= "" then
    c.text(sheet.canvas, sheet.edge, top, shortened(sheet, fig.title, sheet.size + 1), { size = sheet.size + 1 })
    top = top + sheet.line + sheet.pad
  end
  for _, line in ipairs(lines) do
    local lettering = { size = sheet.small, colour = sheet.cells and CELL_FAINT_INK or FAINT_INK }
    c.text(sheet.canvas, sheet.edge, top, shortened(sheet, line, sheet.small), lettering)
    top = top + sheet.line
  end
  return top + sheet.pad
end

---Shares out the room from `from` to `to`, less what each track needs before and after it.
---@param sheet ws.Sheet
---@param tracks {weight: number, before: number, after: number, start: number?, length: number?}[]
---@param from number
---@param to number
local function share_out(sheet, tracks, from, to)
  local free, weights = to - from - sheet.gap * (#tracks - 1), 0
  for _, track in ipairs(tracks) do
    free, weights = free - track.before - track.after, weights + track.weight
  end
  for _, track in ipairs(tracks) do
    local length = math.max(1, free * track.weight / weights)
    track.start, track.length = from + track.before, sheet.cells and math.floor(length + 0.5) or length
    from = track.start + track.length + track.after + sheet.gap
    free, weights = free - track.length, weights - track.weight
  end
end

---@param weights number[]?
---@return table[]
local function new_tracks(weights)
  local tracks = {}
  for i, weight in ipairs(weights or { 1 }) do
    tracks[i] = { weight = weight, before = 0, after = 0 }
  end
  return tracks
end

---@param sheet ws.Sheet
---@param fig ws.Figure
---@param top number
---@return ws.View[] views one for each panel
---@return table[] columns
local function lay_out(sheet, fig, top)
  local rows, columns, views = new_tracks(fig.rows), new_tracks(fig.columns), {}
  for i, panel in ipairs(fig) do
    local first, last = rows[panel.row or 1], rows[panel.last_row or panel.row or 1]
    views[i] = { x = axes.with_range(panel.x, panel, "x"), y = axes.with_range(panel.y, panel, "y") }
    first.before = math.max(first.before, sheet.cells and panel.y.label and 1 or 0)
    last.after = math.max(last.after, axes.depth(sheet, panel.x))
  end
  share_out(sheet, rows, top, sheet.height - sheet.edge / 3)
  columns[#columns].after = sheet.cells and 1 or sheet.edge
  for i, panel in ipairs(fig) do
    local view, column, last = views[i], columns[panel.column or 1], rows[panel.last_row or panel.row or 1]
    view.top = rows[panel.row or 1].start
    view.height = last.start + last.length - view.top
    local apart = sheet.cells and column ~= columns[1] and 1 or 0
    column.before = math.max(column.before, axes.tick_upward(sheet, view.y, view.height) + apart)
    if lists.find(panel, rawget, "bar") then
      columns[#columns].after = sheet.bar_room
    end
  end
  share_out(sheet, columns, sheet.edge / 2, sheet.width - sheet.edge / 2)
  for i, panel in ipairs(fig) do
    local column = columns[panel.column or 1]
    views[i].left, views[i].width = column.start, column.length
    views[i].beside = column ~= columns[1] and not panel.y.label
    axes.tick_across(sheet, views[i].x, column.length)
  end
  return views, columns
end

local LAYERS = {} ---@type table<string, fun(sheet: ws.Sheet, view: ws.View, layer: table)>

function LAYERS.line(sheet, view, layer)
  c.line(sheet.canvas, view, layer)
end

function LAYERS.dots(sheet, view, layer)
  layer.grey = sheet.grey
  c.dots(sheet.canvas, view, layer)
end

function LAYERS.image(sheet, view, layer)
  layer.grey = sheet.grey
  layer.low, layer.high = c.image(sheet.canvas, view, layer)
end

function LAYERS.band(sheet, view, layer)
  local function ends(axis, a, b)
    a, b = a and axes.share(axis, a) or 0, b and axes.share(axis, b) or 1
    return math.max(math.min(a, b), 0), math.min(math.max(a, b), 1)
  end
  local left, right = ends(view.x, layer.x0, layer.x1)
  local bottom, top = ends(view.y, layer.y0, layer.y1)
  local thinnest = sheet.cells and 1 or 0.3
  if left <= right and bottom <= top then
    c.fill(sheet.canvas, {
      left = view.left + left * view.width,
      top = view.top + (1 - top) * view.height,
      width = math.max((right - left) * view.width, thinnest),
      height = math.max((top - bottom) * view.height, thinnest / 2),
      colour = layer.colour or sheet.cells and CELL_SHADE or SHADE,
    })
  end
end

function LAYERS.text(sheet, view, layer)
  local x, y = axes.share(view.x, layer.x), axes.share(view.y, layer.y)
  local side, away = x < 0.9 and 1 or -1, sheet.cells and 1 or layer.away
  local lettering = { size = sheet.small, along = side == 1 and 0 or 1, down = 0.5 }
  x, y = view.left + x * view.width + side * away, view.top + (1 - y) * view.height
  c.text(sheet.canvas, x, y, layer.text, lettering)
end

---@param sheet ws.Sheet
---@param view ws.View
---@param panel ws.Panel
local function draw_legend(sheet, view, panel)
  local y = view.top + 2 * sheet.pad
  for _, layer in ipairs(panel) do
    if layer.name then
      local lettering = { size = sheet.small, colour = layer.colour, along = panel.legend_left and 0 or 1 }
      local x = panel.legend_left and view.left + sheet.small or view.left + view.width - sheet.small
      c.text(sheet.canvas, x, y, (layer.unmarked and "" or LEGEND_MARKS[layer.kind] or "— ") .. layer.name, lettering)
      y = y + sheet.line
    end
  end
end

---@param sheet ws.Sheet
---@param beside ws.View
---@param left number
---@param layer table
local function draw_bar(sheet, beside, left, layer)
  local view = { left = left, top = beside.top, width = sheet.bar, height = beside.height, x = { from = 0, to = 1 } }
  view.y = axes.with_range({ label = layer.bar, from = layer.low, to = layer.high }, {}, "y")
  local ramp = {}
  for i = 1, 256 do
    ramp[i] = { i - 0.5 }
  end
  local image = { values = ramp, y0 = view.y.from, y1 = view.y.to, low = 0, high = #ramp, grey = sheet.grey }
  c.image(sheet.canvas, view, image)
  if layer.log_bar then
    view.y = { label = layer.bar, from = 10 ^ view.y.from, to = 10 ^ view.y.to, log = true }
  end
  local room = sheet.bar_room - sheet.bar - math.max(sheet.gap, 1)
  local needed = axes.tick_upward(sheet, view.y, view.height)
  if not sheet.cells then
    room = math.min(room, needed)
    c.frame(sheet.canvas, view)
  end
  axes.draw_upward(sheet, view, "r", room)
end

---Where the last of the panels that start at `top` ends.
---@param views ws.View[]
---@param top number
---@return number
local function right_edge(views, top)
  local edge = 0
  for _, view in ipairs(views) do
    edge = view.top == top and math.max(edge, view.left + view.width) or edge
  end
  return edge
end

---Draws the figure and returns the canvas's bytes.
---@param fig ws.Figure
---@param target ws.PlotTarget
---@return string
function figure.render(fig, target)
  local canvas <close> = target.cells and c.cells(target.width, target.height, target.true_colour)
    or c.page(target.format, target.width, target.height, target.pixels)
  local own = { canvas = canvas, width = target.width, height = target.height, grey = target.grey }
  local sheet = setmetatable(own, { __index = target.cells and CELLS or PAGE }) --[[@as ws.Sheet]]
  local views, columns = lay_out(sheet, fig, draw_heading(sheet, fig))
  for i, panel in ipairs(fig) do
    local view = views[i]
    c.clip(canvas, view)
    for _, layer in ipairs(panel) do
      LAYERS[layer.kind](sheet, view, layer)
    end
    draw_legend(sheet, view, panel)
    c.clip(canvas, nil)
    c.frame(canvas, view)
    axes.draw_across(sheet, view)
    axes.draw_upward(sheet, view, "l", columns[panel.column or 1].before)
    local barred = lists.find(panel, rawget, "bar")
    if barred then
      draw_bar(sheet, view, right_edge(views, view.top) + math.max(sheet.gap, 1), barred)
    end
  end
  return c.finish(canvas)
end

return figure
