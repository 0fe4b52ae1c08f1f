-- Seismic traces in SEG-Y files.
local c = require "ws.c.segy"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local session = require "ws.c.session"
local suggest = require "ws.suggest"

-- EBCDIC's codes for ASCII 32 to 126.
local EBCDIC = "404f7f7b5b6c507d4d5d5c4e6b604b61f0f1f2f3f4f5f6f7f8f97a5e4c7e6e6f7cc1c2c3c4c5c6c7c8c9d1d2d3d4d5d6"
  .. "d7d8d9e2e3e4e5e6e7e8e94ae05a5f6d79818283848586878889919293949596979899a2a3a4a5a6a7a8a9c0bbd0a1"
local LINES, COLUMNS = 40, 80
local MAX_SHORT = 32767 -- many readers take the header's 16 bits as signed
local FIELD_NAMES = "`" .. table.concat(c.FIELDS, "`, `") .. "`"

local to_ebcdic, to_ascii = {}, {}
for code = 32, 126 do
  local stored = string.char(tonumber(EBCDIC:sub(2 * code - 63, 2 * code - 62), 16))
  to_ebcdic[string.char(code)], to_ascii[stored] = stored, string.char(code)
end

---@param page string in EBCDIC, whose space is ASCII's @, or in ASCII
---@return string
local function decode_text(page)
  local is_ebcdic = select(2, page:gsub("[@\128-\255]", "")) > select(2, page:gsub("[ -?]", ""))
  local text, lines = (is_ebcdic and page:gsub(".", to_ascii) or page):gsub("[^ -~]", " "), {}
  for i = 1, LINES do
    lines[i] = text:sub((i - 1) * COLUMNS + 1, i * COLUMNS):match "^(.-) *$"
  end
  return table.concat(lines, "\n")
end

---@param text string
---@return string
local function encode_text(text)
  local next_line, lines = text:gmatch "[^\r\n]+", { [LINES - 1] = "SEG Y REV1", [LINES] = "END TEXTUAL HEADER" }
  for i = 1, LINES do
    local line = (lines[i] or next_line() or ""):gsub("^C[ %d]%d ?", ""):gsub("[^ -~]", "?")
    lines[i] = ("C%2d %-76.76s"):format(i, line)
  end
  return (table.concat(lines):gsub(".", to_ebcdic))
end

local Segy, states, new = declare.sealed_class {
  name = "segy",
  help = "An open SEG-Y file of seismic traces. It can go to the workers of `ws.map`.",
  fields = {
    { "path", "string", help = "the file" },
    { "ntraces", "integer", help = "how many traces it has" },
    { "nsamp", "integer", help = "samples in each" },
    { "tsamp_s", "number", help = "the sample interval" },
    { "format", "string", help = "how samples are stored, such as `ibm32`, `float32` or `int16`" },
    { "text", "string", help = "the 40 lines of its text header" },
  },
}

---@param path string
---@param name string by which the user knows it
---@return table
local function open(path, name)
  local identity, reader, values = files.identity(path), c.open(path)
  values.path, values.text = name, decode_text(values.text)
  return new { values = values, identity = identity, reader = reader }
end

function Segy.__pack(segy)
  return { path = segy.path, identity = states[segy].identity }
end

function Segy.__unpack(data)
  if not files.is_unchanged(data.identity) then
    check.fail("%s has changed since it was opened", data.path)
  end
  return open(data.identity.path, data.path)
end

function Segy.__tostring(segy)
  local traces = format.count(segy.ntraces, "trace")
  return ("%s: %s of %d %s samples, %g ms apart")
    :format(format.printable(segy.path), traces, segy.nsamp, segy.format, 1e3 * segy.tsamp_s)
end

local EXAMPLE = 'ws.save_segy({samples = ws.zeros{3, 500}, cdp_x_m = {0, 12.5, 25}}, "line.sgy", {tsamp_s = 0.004})\n'

declare.define {
  name = "open_segy",
  help = "Open a SEG-Y file of any size, in either byte order, with IBM or IEEE floats or integers. Its traces must "
    .. "be of one length.",
  args = { { "path", "path", help = "the file" } },
  returns = "segy",
  example = EXAMPLE:gsub("line", "survey") .. 'print(ws.open_segy("survey.sgy").ntraces)',
  run = function(path)
    local segy = open(path, path)
    local first_s = states[segy].values.first_tsamp_s
    if first_s > 0 and first_s ~= segy.tsamp_s then
      local message = "%s: using the file header's sample interval of %g ms, though the first trace says %g ms"
      session.warn(message:format(path, 1e3 * segy.tsamp_s, 1e3 * first_s))
    end
    return segy
  end,
}

declare.define {
  name = "segy:read",
  help = "Read a range of traces as a record: `samples`, a float32 array [trace, sample], and a float64 array for each "
    .. "of " .. FIELD_NAMES .. ". Scalars are applied and feet become metres; coordinates that are angles are NaN.",
  options = {
    { "from", "integer", default = 1, min = 1, help = "the first trace" },
    { "to", "integer", min = 1, help = "the last; the file's last if not given" },
    { "samples", "boolean", default = true, help = "false gives the headers alone" },
  },
  returns = "record",
  example = EXAMPLE:gsub("line", "shots") .. 'print(ws.open_segy("shots.sgy"):read{from = 2, to = 3}.cdp_x_m)',
  run = function(segy, opt)
    local to = opt.to or segy.ntraces
    if opt.from > to or to > segy.ntraces then
      check.fail("%s has traces 1 to %d, so %d to %d cannot be read", segy.path, segy.ntraces, opt.from, to)
    end
    require "ws.array"
    return c.read(states[segy].reader, opt.from - 1, to - opt.from + 1, opt.samples)
  end,
}

---@param traces any
---@param nsamp integer? of the traces before
---@return table<string, ws.Array> fields
local function fields_of(traces, nsamp)
  local shape = check.is(traces, "record") and check.is(traces.samples, "array") and traces.samples.shape or {}
  if #shape ~= 2 or shape[1] == 0 or traces.samples.dtype:find "complex" then
    check.fail "ws.save_segy: traces are a record whose `samples` is a real array [trace, sample]"
  elseif shape[2] < 1 or shape[2] > MAX_SHORT or shape[2] ~= (nsamp or shape[2]) then
    check.fail("ws.save_segy: traces must be of one length, of 1 to %d samples, and one has %d", MAX_SHORT, shape[2])
  end
  local fields = {}
  for _, name in ipairs(c.FIELDS) do
    local value = traces[name] == nil and (name == "trace_id" and 1 or 0) or traces[name] ---@type any
    value = check.is(value, "number[]") and ws.array(value) or value
    if not (type(value) == "number" or check.is(value, "array") and #value == shape[1] and #value.shape == 1) then
      check.fail("ws.save_segy: %s must be a number, or one for each of the %d traces", name, shape[1])
    end
    fields[name] = ws.zeros(shape[1]):assign(value)
  end
  for name in pairs(traces) do
    if name ~= "samples" and not fields[name] then
      check.fail("ws.save_segy: there is no field %s%s", check.describe(name), suggest.hint(tostring(name), c.FIELDS))
    end
  end
  return fields
end

declare.define {
  name = "save_segy",
  help = "Write traces as SEG-Y of revision 1, in IEEE floats, with coordinates to the centimetre.",
  args = {
    {
      "traces",
      "record|function",
      help = "as `segy:read` gives, where a field may be left out or be one number. For more than memory holds, a "
        .. "function that returns block 1, 2, ... of them, and then nil",
    },
    { "path", "path", help = "where to write" },
  },
  options = {
    { "tsamp_s", "number", required = true, min = 1e-6, max = MAX_SHORT / 1e6, help = "in whole microseconds" },
    { "text", "string", default = "", help = "for the text header, which keeps 38 lines of 76 characters" },
  },
  example = EXAMPLE:sub(1, -2),
  run = function(traces, path, opt)
    local interval_us = math.floor(opt.tsamp_s * 1e6 + 0.5)
    if math.abs(interval_us - opt.tsamp_s * 1e6) > 1e-3 then
      check.fail("ws.save_segy: tsamp_s must be whole microseconds, and %.9g is not", opt.tsamp_s)
    end
    local writer <close> = c.create(path)
    local text, written, nsamp = encode_text(opt.text), 0, nil
    for index = 1, type(traces) == "function" and math.maxinteger or 1 do
      local block = type(traces) == "table" and traces or traces(index)
      if block == nil and written > 0 then
        break
      end
      local fields = fields_of(block, nsamp)
      c.write(writer, text, interval_us, written, block.samples, fields)
      written, nsamp = written + #block.samples, block.samples.shape[2]
    end
    files.replace(path, nil, c.commit, writer)
  end,
}
