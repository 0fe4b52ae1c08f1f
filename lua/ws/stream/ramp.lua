-- At the end of a dedispersed series, sweeps run off the data and fewer channels are summed. Unless the channels
-- were cleaned to zero mean, the series then ramps down, which swamps a picture or a spectrum.
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local streams = require "ws.stream"

---@param stream userdata
---@return number? time_s where the ramp starts; nil if the stream has none
local function ramp_start_s(stream)
  local own, input, constant = streams.values(stream), streams.with_channels(stream)
  local h = streams.values(input)
  if not own.dm or h.dm or streams.state(input).cleaning then
    return nil
  end
  local sweep_s = own.dm * dispersion.band_sweep_s(h, constant)
  local start_s = h.start_s + h.length_s - math.ceil(sweep_s / h.tsamp_s) * h.tsamp_s
  return sweep_s > h.tsamp_s / 2 and start_s < own.start_s + own.length_s - own.tsamp_s / 2 and start_s or nil
end

---@param stream any
---@return userdata steady the stream without its ramp, if enough is left
---@return string? remark what to tell the user
return function(stream)
  local start_s, h = ramp_start_s(stream), streams.values(stream)
  if not start_s then
    return stream, nil
  elseif start_s - h.start_s < 16 * h.tsamp_s then
    return stream, "it falls because sweeps run off the data: slice after :dedisperse, or :clean before it"
  end
  local message = "without the last %s, where sweeps run off the data; :clean before :dedisperse keeps it"
  return stream:slice { to_s = start_s }, message:format(format.duration(h.start_s + h.length_s - start_s))
end
