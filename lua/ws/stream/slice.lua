-- Stages that choose what to keep of a stream: a part of it, averages, or Stokes parameters.
local c = require "ws.c.stream"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local streams = require "ws.stream"

---@param h table
---@param opt table
---@return integer first from 0
---@return integer count
local function samples_within(h, opt)
  local function nearest_boundary(time_s)
    return math.floor(math.max(0, math.min(h.nsamp, (time_s - h.start_s) / h.tsamp_s + 0.5)))
  end
  local first = opt.from_s and nearest_boundary(opt.from_s) or 0
  local last = opt.to_s and nearest_boundary(opt.to_s) or h.nsamp
  if last <= first then
    local end_s = h.start_s + h.length_s
    local message = "stream:slice: no samples from %.9g to %.9g s; the stream runs from %.9g to %.9g s, in steps of %s"
    check.fail(message, opt.from_s or h.start_s, opt.to_s or end_s, h.start_s, end_s, format.duration(h.tsamp_s))
  end
  return first, last - first
end

local slice = streams.stage("slice", function(input, step)
  return streams.derive(input, step, c.slice)
end)

declare.define {
  name = "stream:slice",
  help = "Keep a range of time, of frequency, or both. A range that overhangs the data is trimmed.",
  options = {
    { "from_s", "number", help = "from the start of the observation, even in a slice; to the nearest sample" },
    { "to_s", "number", help = "where the slice ends, and the next could begin" },
    { "from_mhz", "number", help = "lowest channel centre to keep" },
    { "to_mhz", "number", help = "highest channel centre to keep" },
  },
  returns = "stream",
  example = "obs:slice{from_s = 1.9, to_s = 2.5}",
  run = function(stream, opt)
    c.need_samples(stream)
    local h = streams.values(stream)
    local step = { stage = "slice", first_channel = 0, nchan = h.nchan }
    step.first, step.count = samples_within(h, opt)
    if opt.from_mhz or opt.to_mhz then
      streams.need_channels(stream, "slicing in MHz")
      local from_mhz, to_mhz = opt.from_mhz or -math.huge, opt.to_mhz or math.huge
      local first, last = streams.channels_within(h, from_mhz, to_mhz)
      if not first then
        local message = "stream:slice: no channels from %.9g to %.9g MHz; the band is %.9g to %.9g MHz"
        check.fail(message, opt.from_mhz or 0, to_mhz, h.freq_lo_mhz, h.freq_hi_mhz)
      end
      step.first_channel, step.nchan = first - 1, last - first + 1
    end
    return slice(stream, step)
  end,
}

local downsample = streams.stage("downsample", function(input, step)
  return streams.derive(input, step, c.downsample, { label = ("downsample %dx%d"):format(step.time, step.channels) })
end)

declare.define {
  name = "stream:downsample",
  help = "Average neighbouring samples and channels. A remainder is dropped.",
  options = {
    { "time", "integer", default = 1, min = 1, max = (1 << 31) - 1, help = "samples to average into one" },
    { "channels", "integer", default = 1, min = 1, max = (1 << 31) - 1, help = "channels to average into one" },
  },
  returns = "stream",
  example = "obs:downsample{time = 4, channels = 2}",
  run = function(stream, opt)
    if opt.channels > 1 then
      streams.need_channels(stream, "averaging channels")
    end
    opt.stage = "downsample"
    return downsample(stream, opt)
  end,
}

local stokes = streams.stage("stokes", function(input, step)
  return streams.derive(input, step, c.stokes, { label = "stokes " .. step.parameters })
end)

declare.define {
  name = "stream:stokes",
  help = "Give Stokes I, Q, U and V, in the PSR/IEEE convention, to `:read` and `:save`. Searches and plots take I. "
    .. "It means the same before or after any other stage.",
  args = { { "parameters", { "IQUV", "I" }, default = "IQUV", help = "`I` drops every product but total intensity" } },
  returns = "stream",
  example = 'obs:stokes "I"',
  run = function(stream, parameters)
    return stokes(stream, { stage = "stokes", parameters = parameters })
  end,
}
