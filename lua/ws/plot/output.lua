-- Where a figure goes: a file, a notebook or the terminal.
local check = require "ws.check"
local figure = require "ws.plot.figure"
local files = require "ws.files"
local show = require "ws.show"
local system = require "ws.c.system"
local terminal = require "ws.plot.terminal"

---@class ws.PlotTarget
---@field format? string
---@field cells? boolean a terminal without pictures, where a figure keeps only its main panels
---@field width number points, or cells
---@field height number
---@field pixels? number per point
---@field across integer about how many pixels a panel may have
---@field down integer
---@field grey? boolean
---@field true_colour? boolean

local output = {}

local POINTS_AN_INCH = 72
local VECTOR_DPI, PNG_DPI = 300, 150
local XTERM_SIXELS = 1000 -- it cuts off a larger picture
local MOST_COLUMNS, MOST_ROWS = 160, 48

---@param format string
---@param size number[] inches
---@param dpi number
---@return ws.PlotTarget
function output.page(format, size, dpi)
  local target = { format = format, pixels = dpi / POINTS_AN_INCH }
  target.width, target.height = size[1] * POINTS_AN_INCH, size[2] * POINTS_AN_INCH
  target.across, target.down = math.ceil(0.6 * size[1] * dpi), math.ceil(0.55 * size[2] * dpi)
  return target
end

---@param graphics ws.Graphics
---@param size number[] inches
---@return ws.PlotTarget target
---@return integer rows that the figure takes
local function on_screen(graphics, size)
  local columns, rows = system.terminal_size(1)
  columns, rows = math.max(columns or 100, 30), math.min(math.max((rows or 32) - 2, 14), MOST_ROWS)
  if graphics.protocol == "blocks" then
    columns = math.min(columns, MOST_COLUMNS)
    rows = math.min(rows, math.max(22, math.floor(0.4 * columns)))
    local target = { cells = true, width = columns, height = rows, true_colour = graphics.true_colour }
    target.across, target.down = columns - 16, 2 * (rows - 7)
    return target, rows
  end
  -- At seven rows to the inch, the figure's text is about as large as the terminal's.
  local dpi = math.min(columns * graphics.cell_width / size[1], (rows / size[2]) * graphics.cell_height)
  local most_pixels = graphics.protocol == "sixel" and XTERM_SIXELS or math.huge
  dpi = math.min(dpi, 7 * graphics.cell_height, most_pixels / math.max(size[1], size[2]))
  local target = output.page(graphics.protocol == "sixel" and "sixel" or "png", size, dpi)
  return target, math.ceil(size[2] * dpi / graphics.cell_height - 1e-6)
end

---@param path string
---@param size number[]
---@param dpi number?
---@return ws.PlotTarget
local function in_file(path, size, dpi)
  local format = files.extension(path)
  if format ~= "png" and format ~= "pdf" and format ~= "svg" then
    check.fail("%s: a plot is written as .png, .pdf or .svg", path)
  end
  return output.page(format, size, dpi or format == "png" and PNG_DPI or VECTOR_DPI)
end

---@param path string?
---@param opt table the options that every plot has
---@param inputs string[] files that must not be replaced
---@param build fun(target: ws.PlotTarget): ws.Figure
function output.show(path, opt, inputs, build)
  local size, graphics = { opt.width_in, opt.height_in }, not (path or show.notebook) and terminal.graphics()
  local target, rows
  if graphics then
    target, rows = on_screen(graphics, size)
  else
    target = path and in_file(path, size, opt.dpi) or output.page("png", size, opt.dpi or PNG_DPI)
  end
  target.grey = opt.colormap == "grey"
  local fig = build(target)
  fig.title = opt.title or fig.title
  fig.notes = opt.notes and fig.notes or nil
  local bytes = figure.render(fig, target)
  if graphics then
    assert(io.stdout:write(terminal.encode(graphics, bytes, rows --[[@as integer]])))
    io.stdout:flush()
  elseif path then
    files.write(path, bytes, inputs)
  else
    show.notebook.figure(bytes, size[1], fig.title)
  end
end

return output
