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
local files = require "ws.files"
local format = require "ws.format"
local headers = require "ws.stream.header"

---@class ws.StreamState
---@field steps table[]
---@field input? userdata
---@field inputs string[] every file that it was made from, masks included
---@field label string what it prints for its last step
---@field plan? table the plan that dedispersed it
---@field values? table
---@field header? table

local streams = {}

local VERSION = 1

local with_stokes = require("ws.c.coherent").with_stokes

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
  if state.plan then
    values.dms = table.move(state.plan.dm, 1, #state.plan, 1, {})
  end
  return values
end

---The header as a plain table, for the library's own use. Do not change it.
---@param stream userdata
---@return table
function streams.values(stream)
  local state = streams.state(stream)
  state.values = state.values or read_values(stream)
  return state.values
end

---@param input userdata
---@param step table
---@param make fun(input: userdata, step: table): userdata
---@param more? {label: string?, plan: table?, file: string?} a better label, a new plan, a further input file
---@return userdata
function streams.derive(input, step, make, more)
  more = more or {}
  local before, stream = streams.state(input), make(input, step)
  local state = { input = input, label = more.label or step.stage, plan = more.plan or before.plan }
  state.steps = table.move(before.steps, 1, #before.steps, 1, {})
  state.steps[#state.steps + 1] = step
  state.inputs = more.file and { more.file, table.unpack(before.inputs) } or before.inputs
  return (debug.setuservalue(stream, state, 1))
end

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
---@return userdata
function streams.rebuild(description)
  if (description.version or VERSION) > VERSION then
    check.fail("this stream was described by a newer whistler, in version %s of the format", description.version)
  end
  local stream
  for _, step in ipairs(description) do
    declare.load_until(stages, step.stage)
    if not stages[step.stage] then
      check.fail("this whistler has no stage named %s", check.describe(step.stage))
    end
    stream = stages[step.stage](stream, format.copy(step))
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
        return format.copy(describe(stream))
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

---@param paths string[]
---@param step table ws.open's options
---@return userdata
local function open(paths, step)
  local stream = c.open(paths, step)
  step.stage, step.files = "open", {}
  local paired = c.companions(stream)
  for i, name in ipairs(paired[1] and paired or paths) do
    step.files[i] = files.identity(name)
  end
  table.sort(step.files, function(a, b)
    return a.path < b.path
  end)
  local label = #paths == 1 and paths[1] or ("%s and %s"):format(paths[1], format.count(#paths - 1, "more file"))
  return streams.source(stream, step, label)
end

streams.stage("open", function(_, step)
  local paths = {}
  for i, file in ipairs(step.files) do
    files.identity(file.path)
    if not files.is_unchanged(file) then
      check.fail("%s has changed since it was opened; open it again", file.path)
    end
    paths[i] = file.path
  end
  return open(paths, step)
end)

declare.define {
  name = "open",
  help = "Open an observation: a SIGPROC filterbank or time series, a PRESTO `.dat` or `.inf`, search-mode "
    .. "PSRFITS, or voltages as PSRDADA, GUPPI raw, VDIF or Mark 5B.",
  args = { { "path", "path|path[]", help = "a file, or a list of consecutive parts in any order" } },
  options = {
    { "signed", "boolean", help = "whether samples are signed. Options overrule a header, or fill its gaps" },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels; SIGPROC and Mark 5B" },
    { "tsamp_s", "number", above = 0, help = "time from one sample to the next" },
    { "fch1_mhz", "number", above = 0, help = "centre of the first stored channel" },
    { "foff_mhz", "number", help = "signed step to the next channel" },
    { "pol_type", { "AABB", "AABBCRCI", "IQUV", "AA+BB" }, help = "what the polarisation products are" },
    { "sideband", "string", help = "of voltages: `upper`, `lower`, or `U` or `L` for each recorded signal" },
    { "npol", "integer", min = 1, max = 2, help = "polarisations; VDIF and Mark 5B" },
    { "pol_order", { "fastest", "slowest" }, help = "how polarisation varies among the recorded signals" },
    { "freqs_mhz", "number[]", help = "each recorded signal's centre; VDIF and Mark 5B. Equal ones are polarisations" },
    { "nbits", "integer", min = 1, max = 2, help = "bits a sample; Mark 5B" },
    { "mjd", "number", above = 0, help = "the start of PSRDADA or GUPPI raw; for Mark 5B, any date within 500 days" },
    { "antenna", "integer", min = 1, max = 1 << 20, help = "which to read, if GUPPI raw has several" },
  },
  returns = "stream",
  example = 'obs = ws.open "beam.fil"',
  run = function(path, opt)
    local paths = type(path) == "string" and { path } or path
    if #paths == 0 then
      check.fail "ws.open was given an empty list of files"
    end
    if opt.foff_mhz == 0 then
      check.fail "ws.open: foff_mhz must not be 0"
    end
    return open(paths, opt)
  end,
}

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
    local before, after = 0, h.nchan
    while before < after do
      local middle = (before + after + 1) // 2
      if (h.freqs_mhz[middle] < limit) == rising then
        before = middle
      else
        after = middle - 1
      end
    end
    return before
  end
  local first, last = count_before(rising and low or high) + 1, count_before(rising and high or low)
  if first <= last then
    return first, last
  end
end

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

declare.define {
  name = "stream:read",
  help = "Compute every sample, as float32 total intensity in [time, channel] order, or complex64 voltages "
    .. "in [time, polarisation, channel] order. Slice a long stream first.",
  returns = "array",
  example = "obs:slice{to_s = 0.5}:read()",
  run = function(stream)
    require "ws.array"
    return c.read(with_stokes(stream))
  end,
}

declare.define {
  name = "stream:save",
  help = "Write the samples as a filterbank (`.fil`), search-mode PSRFITS (`.fits` or `.sf`), "
    .. "a time series (`.tim`, or PRESTO's `.dat` with its "
    .. "`.inf`), voltages (`.dada`) or an array (`.npy`).",
  args = { { "path", "path", help = "the file; it appears whole or not at all" } },
  options = {
    { "nbits", "integer", min = 1, max = 32, help = "bits a sample, except in .npy and .dat; by default its own" },
  },
  example = 'obs:slice{to_s = 1}:save "first_second.fil"',
  run = function(stream, path, opt)
    files.refuse_input(path, streams.state(stream).inputs)
    if not (streams.is_convolved(stream) and require("ws.coherent.save").in_pieces(stream, path, opt.nbits)) then
      c.save(with_stokes(stream), path, opt.nbits or 0)
    end
  end,
}

return streams
