-- Streams. A stream's description is a list of steps, each plain data such as {stage = "slice", first = 0, ...}
-- that says all that the stage was given. To add a stage, declare a method whose `run` returns
-- streams.derive(input, step, c_function), and tell streams.stage how to repeat that from the step alone:
--
--   streams.stage("zap", function(input, step) return streams.derive(input, step, c.zap) end)
--
-- The module must be listed in ws/init.lua. A source is a stage whose input is nil; see streams.source.
local c = require "ws.c.stream"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local headers = require "ws.stream.header"
local lists = require "ws.lists"

---@class ws.StreamState
---@field steps table[]
---@field input? userdata
---@field inputs string[] every file that it was made from, masks included
---@field label string what it prints for its last step
---@field plan? table the plan that dedispersed it
---@field cleaning? {window_s: number, has_zero_dm: boolean} if normalised; and if only spikes were taken from DM 0
---@field excerpt? boolean whether it is cut from what a pipe's ring holds, and so has a length
---@field values? table
---@field header? table

local streams = {}

local VERSION = 1

---@param stream userdata
---@return ws.StreamState
function streams.state(stream)
  return (debug.getuservalue(stream, 1))
end

---@param stream userdata
---@return table
local function read_values(stream)
  local state = streams.state(stream)
  local values = headers.complete(c.header(stream))
  values.pipe = not state.excerpt and state.steps[1].pipe or nil
  if state.plan then
    values.dms = lists.append({}, state.plan.dm)
  end
  return values
end

---The header as a plain table, for the library's own use. Do not change it.
---@param stream userdata
---@return table
function streams.values(stream)
  local state = streams.state(stream)
  local current = state.values and not state.values.pipe -- a pipe's length is found late
  state.values = current and state.values or read_values(stream)
  return state.values
end

---@param input userdata
---@param step table
---@param make fun(input: userdata, step: table): userdata
---@param more? {label: string?, plan: table?, cleaning: table?, file: string?} state that it changes; an input file
---@return userdata
function streams.derive(input, step, make, more)
  more = more or {}
  local before, stream = streams.state(input), make(input, step)
  local state = { input = input, label = more.label or step.stage, plan = more.plan or before.plan }
  state.cleaning = more.cleaning or before.cleaning
  state.excerpt = step.excerpt or before.excerpt
  state.steps = lists.append({}, before.steps)
  state.steps[#state.steps + 1] = step
  state.inputs = more.file and { more.file, table.unpack(before.inputs) } or before.inputs
  return (debug.setuservalue(stream, state, 1))
end

---The same samples, for `derive` to give another state.
---@param stream userdata
---@return userdata
function streams.copy(stream)
  local h = streams.values(stream)
  return c.slice(stream, { count = h.nsamp, nchan = h.nchan })
end

---The stages that are steps of cleaning.
streams.CLEANING = { clean = true, normalise = true, mask_outliers = true, blank_spikes = true, remove_zero_dm = true }

---Gives a stream that has no input its state.
---@param stream userdata
---@param step table with `files`, a list of ws.FileIdentity, which may be empty
---@param label string
---@return userdata
function streams.source(stream, step, label)
  local inputs = {}
  for i, file in ipairs(step.files) do
    inputs[i] = file.path
  end
  return (debug.setuservalue(stream, { steps = { step }, inputs = inputs, label = label }, 1))
end

local stages = {} ---@type table<string, function>

---Says how a stage is made again from its step, which must come out unchanged. Returns `repeat_step`.
---@generic F: fun(input: any, step: table): userdata
---@param name string
---@param repeat_step F
---@return F
function streams.stage(name, repeat_step)
  stages[name] = repeat_step
  return repeat_step
end

---The stream that a description describes. Raises if one of its files has changed since.
---@param description table a stream's `description`, or its list of steps
---@param stream? userdata what the steps are applied to, if they do not start with a source
---@return userdata
function streams.rebuild(description, stream)
  if (description.version or VERSION) > VERSION then
    check.fail("this stream was described by a newer whistler, in version %s of the format", description.version)
  end
  for _, step in ipairs(description) do
    declare.load_until(stages, step.stage)
    if not stages[step.stage] then
      check.fail("this whistler has no stage named %s", check.describe(step.stage))
    end
    stream = stages[step.stage](stream, lists.copy(step))
  end
  if not stream then
    check.fail "a stream's description needs at least one step"
  end
  return stream
end

---The stream that was opened, and after it each stream made from that one, up to this.
---@param stream userdata
---@return userdata[]
function streams.lineage(stream)
  local input = streams.state(stream).input
  local line = input and streams.lineage(input) or {}
  line[#line + 1] = stream
  return line
end

---The stream before it was dedispersed, and the dispersion constant of the plan that did so.
---@param stream userdata
---@return userdata
---@return number?
function streams.with_channels(stream)
  local plan = streams.state(stream).plan
  while streams.state(stream).plan do
    stream = streams.state(stream).input --[[@as userdata]]
  end
  return stream, plan and plan.options.dispersion_constant
end

---The steps from its dedispersion on; none if it was not dedispersed.
---@param stream userdata
---@return table[]
function streams.steps_from_dedispersion(stream)
  local before = streams.state((streams.with_channels(stream))).steps
  return { table.unpack(streams.state(stream).steps, #before + 1) }
end

---Whether voltages were dedispersed or detected on the way to this stream.
---@param stream userdata
---@return boolean
function streams.is_convolved(stream)
  for _, step in ipairs(streams.state(stream).steps) do
    if step.stage == "coherent" or step.stage == "detect" then
      return true
    end
  end
  return false
end

---Raises, saying how to get intensities, if the stream holds voltages.
streams.need_intensities = c.need_intensities

---The stream whose samples and channels other programs count: as opened or, of voltages, as detected.
---@param stream userdata
---@return userdata
function streams.recorded(stream)
  streams.need_intensities(stream)
  local input = streams.state(stream).input
  return input and not streams.values(input).voltages and streams.recorded(input) or stream
end

---Raises unless the stream's channels are still frequencies.
---@param stream userdata
---@param what string
function streams.need_channels(stream, what)
  if streams.state(stream).plan then
    check.fail("%s needs frequency channels, and this stream is dedispersed: do it before :dedisperse", what)
  end
end

---@param stream userdata
---@return table
local function describe(stream)
  return { version = VERSION, table.unpack(streams.state(stream).steps) }
end

---Text that is equal for two streams only if they hold the same samples.
---@param stream userdata
---@return string
function streams.key(stream)
  return format.literal(describe(stream))
end

local Stream = declare.class {
  name = "stream",
  help = "An observation and the stages after it. Making one reads only headers, and never changes another.",
  fields = {
    {
      "header",
      "header",
      help = "its size, band, times and source",
      get = function(stream)
        local state = streams.state(stream)
        state.header = state.header or headers.wrap(read_values(stream))
        return state.header
      end,
    },
    {
      "input",
      "stream",
      optional = true,
      help = "the stream that its last stage reads",
      get = function(stream)
        return streams.state(stream).input
      end,
    },
    {
      "description",
      "record",
      help = "its files and stages as plain data: a list of steps, with a `version`",
      get = function(stream)
        return lists.copy(describe(stream))
      end,
    },
    { "key", "string", help = "the description as text, equal for equal streams", get = streams.key },
  },
}

function Stream.__pack(stream)
  return { steps = streams.state(stream).steps, inputs = streams.state(stream).inputs }
end

function Stream.__unpack(data)
  local stream = streams.rebuild(data.steps)
  streams.state(stream).inputs = data.inputs
  return stream
end

function Stream.__newindex()
  check.fail "a stream cannot be changed; its methods return new streams"
end

function Stream.__tostring(stream)
  local rows, labels, state = headers.summary(streams.values(stream)), {}, streams.state(stream)
  while state.input do
    table.insert(labels, 1, state.label)
    state = streams.state(state.input)
  end
  local bytes = 0
  for _, file in ipairs(state.steps[1].files) do
    bytes = bytes + file.bytes
  end
  rows[#rows + 1] = #labels > 0 and { "stages", table.concat(labels, ", ") } or nil
  local size = state.steps[1].files[1] and ", " .. format.bytes(bytes) or ""
  local title = ("%s (%s%s)"):format(state.label, streams.values(stream).format, size)
  return format.block(format.printable(title), rows)
end

---The first and last channels, from 1, whose centres lie in a range. Nothing if none does.
---@param h table
---@param from_mhz number
---@param to_mhz number
---@return integer? first
---@return integer? last
function streams.channels_within(h, from_mhz, to_mhz)
  local slack = 1e-6 * h.chan_width_mhz
  local low, high = math.min(from_mhz, to_mhz) - slack, math.max(from_mhz, to_mhz) + slack
  local rising = h.freqs_mhz[1] <= h.freqs_mhz[h.nchan]
  local function count_before(limit)
    return lists.count_leading(h.freqs_mhz, function(freq)
      return (freq < limit) == rising
    end)
  end
  local first, last = count_before(rising and low or high) + 1, count_before(rising and high or low)
  if first <= last then
    return first, last
  end
end

declare.define {
  name = "stream:read",
  help = "Compute every sample, as float32 total intensity in [time, channel] order, Stokes parameters in "
    .. "[time, product, channel], or complex64 voltages in [time, polarisation, channel]. Slice a long stream first.",
  returns = "array",
  example = "obs:slice{to_s = 0.5}:read()",
  run = function(stream)
    require "ws.array"
    return c.read(stream)
  end,
}

return streams
