-- The :plot methods. The modules that draw are loaded when a plot is made.
local check = require "ws.check"
local define = require "ws.plot.method"
local dispersion = require "ws.dispersion"
local streams = require "ws.stream"
local tables = require "ws.table"

local LOW = { "low", "number", help = "the value with the first colour; chosen from the data if not given" }
local HIGH = { "high", "number", help = "the value with the last colour" }
local AXES = {
  { "log_x", "boolean", help = "a logarithmic horizontal axis" },
  { "log_y", "boolean", help = "a logarithmic vertical axis" },
  { "x_label", "string", help = "the horizontal axis's label" },
  { "y_label", "string", help = "the vertical axis's label" },
}
local STYLE = { "style", { "line", "points", "both" }, help = "how values are drawn" }
local COLUMNS = {
  { "x", "string", help = "the column along the bottom" },
  { "y", "string|string[]", help = "the column, or columns, up the side" },
  { "style", { "line", "points", "both", "histogram" }, help = "how values are drawn; a histogram is of `x`" },
  { "x_error", "string|boolean", help = "the column of error bars; one named like `dm_error` is used unless false" },
  { "y_error", "string|boolean", help = "likewise" },
  { "bins", "integer", min = 1, max = 100000, help = "a histogram's; chosen from the number of rows if not given" },
  { "cumulative", "boolean", help = "a histogram: draw how many values are at least as large" },
  table.unpack(AXES),
}

---@param title string
---@param opt table
local function check_limits(title, opt)
  if opt.low and opt.high and opt.low >= opt.high then
    check.fail("%s: low must be below high, and %g is not below %g", title, opt.low, opt.high)
  end
end

define {
  class = "stream",
  help = "Draw the waterfall: each channel in units of its noise, with masked and missing samples in grey. "
    .. "A time series is drawn as a line, and a stream of many trial DMs as its DM-time plane.",
  options = {
    { "dm", "number", help = "dedisperse the waterfall at this DM" },
    dispersion.option(),
    { "nchan", "integer", min = 1, help = "average channels to at most this many rows; 128 if not given" },
    { "nsamp", "integer", min = 2, max = 1 << 24, help = "average in time to at most this many columns" },
    { "whole", "boolean", default = false, help = "read all of a long stream, however long that takes" },
    LOW,
    HIGH,
  },
  example = 'obs:slice{from_s = 1.9, to_s = 2.5}:plot("waterfall.png", {dm = 300})',
  inputs = function(stream)
    return streams.state(stream).inputs
  end,
  figure = function(stream, opt, target)
    streams.need_intensities(stream)
    check_limits("stream:plot", opt)
    local h, fig = streams.values(stream), {}
    if opt.dm and (h.dm or h.dms) then
      check.fail "stream:plot: this stream is already dedispersed; give dm when plotting the stream before it"
    elseif h.nchan == 1 then
      fig = require("ws.plot.waterfall").series(stream, opt)
    elseif h.dms then
      fig = require "ws.plot.dm_time" (stream, opt, target)
    else
      fig = require("ws.plot.waterfall").figure(stream, opt, target)
    end
    fig.title = require("ws.plot.words").title(h, streams.state(stream).inputs)
    return fig
  end,
}

define {
  class = "array",
  help = "Draw an array of one axis as a line, or one of two as an image with its first axis along the bottom.",
  options = {
    { "x", "array|number[]", help = "positions along the bottom; 1, 2, ... if not given" },
    { "x_range", "number[]", help = "an image: the positions of its first and last elements along the bottom" },
    { "y_range", "number[]", help = "an image: the same, up the side" },
    { "y_down", "boolean", help = "an image: its second axis runs from the top down" },
    STYLE,
    LOW,
    HIGH,
    table.unpack(AXES),
  },
  example = 'obs:slice{to_s = 0.5}:read():plot "samples.png"',
  figure = function(array, opt)
    check_limits("array:plot", opt)
    return require("ws.plot.columns").array(array, opt)
  end,
}

define {
  class = "table",
  help = "Draw columns against each other: the first two that hold numbers, unless told. "
    .. "Values that are in order along the bottom are joined by a line.",
  options = COLUMNS,
  example = 'ws.table{dm = {10, 20, 30}, snr = {7, 12, 8}}:plot("curve.png", {x = "dm", y = "snr"})',
  figure = function(t, opt)
    return require("ws.plot.columns").table(t, opt)
  end,
}

---A kind of table with a figure of its own, which it draws while it has the columns and no others are asked for.
---@param class string
---@param module string
---@param needed string[]
---@param help string
---@param example string
local function define_table(class, module, needed, help, example)
  define {
    class = class,
    help = help .. " With `x`, `y` or `style`, it is drawn like any table.",
    options = COLUMNS,
    example = example,
    figure = function(t, opt, target)
      local own = not (opt.x or opt.y or opt.style)
      for _, name in ipairs(needed) do
        own = own and type((tables.state(t).columns[name] or { "" })[1] or 0) == "number"
      end
      return own and require(module)[class](t, opt, target) or require("ws.plot.columns").table(t, opt)
    end,
  }
end

define_table(
  "bandpass",
  "ws.plot.columns",
  { "freq_mhz", "mean", "std", "masked_share" },
  "Draw each channel's mean and standard deviation, and what was masked.",
  'obs:bandpass():plot "bandpass.png"'
)
define_table(
  "timeseries",
  "ws.plot.columns",
  { "time_s", "power" },
  "Draw power against time.",
  'obs:timeseries():plot "series.png"'
)
define_table(
  "spectrum",
  "ws.plot.columns",
  { "freq_hz", "power" },
  "Draw power against fluctuation frequency, on logarithmic axes.",
  'obs:spectrum():plot "spectrum.png"'
)
define_table(
  "plan",
  "ws.plot.search",
  { "dm", "downsample" },
  "Draw what blurs a pulse at each trial DM, and the number of trials up to it.",
  'plan:plot "plan.png"'
)
define_table(
  "candidates",
  "ws.plot.search",
  { "time_s", "dm", "snr", "width_s" },
  "Draw the candidates in time and DM, sized by S/N and coloured by width, with the first five numbered.",
  'found:plot "overview.png"'
)
for _, kind in ipairs {
  { "pulsars", "obs:dedisperse(30):periodic()" },
  { "batch", 'ws.group("*.fil"):periodic(function(obs) return obs:dedisperse(30) end)' },
  { "folds", "obs:fold_all{{period_s = 0.1, dm = 30}}" },
} do
  define_table(
    kind[1],
    "ws.plot.periods",
    { "period_s", "dm", "snr" },
    "Draw periodic sources by period and DM, sized and coloured by S/N, with the first ten numbered.",
    kind[2] .. ':plot "overview.png"'
  )
end

return { COLUMNS = COLUMNS }
