-- A stream's bandpass, time series and fluctuation spectrum, as tables. Each is a class of its own, so that it
-- can plot itself, and keeps the stream's header in `extra.header`.
local c = require "ws.c.summary"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local session = require "ws.c.session"
local streams = require "ws.stream"
local tables = require "ws.table"

local MAX_ROWS = 1 << 20
local BATCH_SAMPLES = 1 << 18

---Declares a kind of table, and returns a function that makes one from a stream and its columns.
---@param name string
---@param names string[]
---@param help string
---@return fun(stream: userdata, ...: ws.Array): table
local function summary(name, names, help)
  local metatable = tables.class { name = name, help = help }
  metatable.__derived_keep_class = true
  return function(stream, ...)
    local state = { names = names, columns = {}, count = #(...), inputs = streams.state(stream).inputs }
    for i, values in ipairs { ... } do
      state.columns[names[i]] = values:totable()
    end
    state.extra = { header = streams.values(stream) }
    return tables.new(state, metatable)
  end
end

local new_bandpass = summary(
  "bandpass",
  { "freq_mhz", "mean", "std", "masked_share" },
  "A table with a row for each channel: `freq_mhz`, `mean`, `std`, and the `masked_share` of samples left out."
)
local new_timeseries = summary(
  "timeseries",
  { "time_s", "power" },
  "A table of `time_s`, at the middle of each row's samples, and `power`, their mean over the band."
)
local new_spectrum = summary(
  "spectrum",
  { "freq_hz", "power" },
  "A table of fluctuation frequency `freq_hz` and `power`, scaled so that white noise averages 1."
)

declare.define {
  name = "stream:bandpass",
  help = "Each channel's mean and standard deviation over the whole stream, leaving out masked samples.",
  returns = "bandpass",
  example = "obs:bandpass()",
  run = function(stream)
    streams.need_channels(stream, "stream:bandpass")
    local header = streams.values(stream)
    local count, mean, std = c.bandpass(stream)
    return new_bandpass(stream, ws.array(header.freqs_mhz), mean, std, 1 - count / header.nsamp)
  end,
}

---The header of a stream whose channels can be averaged into one series.
---@param stream userdata
---@param what string
---@return table
local function series_header(stream, what)
  local header = streams.values(stream)
  if header.dms and header.nchan > 1 then
    check.fail("%s needs one series, and this stream has %d trial DMs: dedisperse at one DM", what, header.nchan)
  end
  return header
end

---@param a integer
---@param b integer
---@return integer
local function divide_up(a, b)
  return -(-a // b)
end

declare.define {
  name = "stream:timeseries",
  help = "The mean over the unmasked channels at each time. It does not dedisperse: use :dedisperse first for that.",
  options = {
    { "max_rows", "integer", default = MAX_ROWS, min = 1, help = "a longer stream is averaged in time to fit" },
  },
  returns = "timeseries",
  example = "obs:timeseries{max_rows = 100}",
  run = function(stream, opt)
    local header = series_header(stream, "stream:timeseries")
    local factor = divide_up(header.nsamp, opt.max_rows)
    local power = c.band_means(stream, "timeseries", 0, header.nsamp, factor)
    if factor > 1 then
      session.note(("timeseries: each row is the mean of %d samples, to stay within max_rows"):format(factor))
    end
    local starts = ws.range(0, #power - 1) * factor
    local middles = (starts + (starts + factor):minimum(header.nsamp)) / 2
    return new_timeseries(stream, header.start_s + middles * header.tsamp_s, power)
  end,
}

---The summed power spectra of consecutive segments, and the sum of their squared deviations.
---@param stream userdata
---@param first integer sample, from 0
---@param segments integer
---@param length integer
---@return ws.Array
---@return number
local function summed_power(stream, first, segments, length)
  local series = c.band_means(stream, "spectrum", first, segments * length, 1):reshape { segments, length }
  series = series - series:mean { axis = 2, skip_nan = true, keepdims = true }
  series = ws.where(series:isnan(), 0, series)
  return ws.rfft(series):abs2():sum { axis = 1 }, series:abs2():sum()
end

declare.define {
  name = "stream:spectrum",
  help = "The power spectrum of the band-averaged time series, in which pulsars and mains hum are lines. "
    .. "For power against radio frequency, use :bandpass.",
  options = {
    {
      "max_rows",
      "integer",
      default = MAX_ROWS,
      min = 2,
      max = 1 << 40,
      help = "a stream of more than twice as many samples is cut into equal segments, whose spectra are averaged",
    },
  },
  returns = "spectrum",
  example = "obs:spectrum{max_rows = 512}",
  run = function(given, opt)
    local stream, remark = require "ws.stream.ramp" (given)
    local header = series_header(stream, "stream:spectrum")
    if remark then
      session.warn("spectrum: " .. remark)
    end
    if header.nsamp < 2 then
      check.fail "stream:spectrum needs at least 2 samples"
    end
    local length = header.nsamp // divide_up(header.nsamp, 2 * opt.max_rows)
    local segments = header.nsamp // length
    local batch, power, squares = divide_up(BATCH_SAMPLES, length), ws.zeros(length // 2 + 1), 0
    for done = 0, segments - 1, batch do
      local more_power, more_squares = summed_power(stream, done * length, math.min(batch, segments - done), length)
      power, squares = power + more_power, squares + more_squares
    end
    if segments > 1 then
      local each = format.duration(length * header.tsamp_s)
      session.note(("spectrum: the mean of %d segments of %s, to stay within max_rows"):format(segments, each))
    end
    local freqs_hz = ws.rfftfreq(length, { tsamp_s = header.tsamp_s })
    return new_spectrum(stream, freqs_hz:slice { from = 2 }, power:slice { from = 2 } / (squares > 0 and squares or 1))
  end,
}
