-- Masking channels by frequency or by number.
local c = require "ws.c.stream"
local channel_list = require "ws.stream.channel_list"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local peers = require "ws.c.peers"
local ranges = require "ws.stream.ranges"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"

---@param text string
---@param stream userdata
---@return ws.Range[]
---@return string? file
local function ranges_in_text(text, stream)
  local h, list = streams.values(streams.recorded(stream)), ranges.parse(text)
  local numbered, file = not list and channel_list.find(text), nil
  if numbered then
    list = {}
    for i, freq_mhz in ipairs(channel_list.frequencies(numbered, h)) do
      list[i] = { freq_mhz, freq_mhz }
    end
    return list, numbered.file and files.identity(numbered.file).path
  elseif not list and not system.stat(text) then
    check.fail("the mask %s is neither a file nor ranges in MHz such as 1200-1210,1525-1560", check.describe(text))
  elseif not list then
    list, file = ranges.read(text), files.identity(text).path
  end
  ---@cast list -?
  if channel_list.resembled_by(list, file and files.read_text(file, ranges.MAX_FILE_BYTES) or text, h) then
    session.warn(("the mask %s is taken as MHz; %s"):format(check.describe(text), channel_list.HINT))
  end
  return list, file
end

---@param items any[]
---@return ws.Range[]
local function ranges_in_list(items)
  if #items == 2 and check.is(items, "number[]") then
    local message = 'stream:mask: {%g, %g} could be a range or two frequencies; write "%g-%g" or "%g, %g"'
    check.fail(message, items[1], items[2], items[1], items[2], items[1], items[2])
  end
  local all = {}
  for i, item in ipairs(items) do
    local where = "stream:mask, item " .. i
    local list = type(item) == "string" and ranges.parse(item)
      or check.is(item, "number") and { { item, where = where } }
      or check.is(item, "number[]") and #item == 2 and { { item[1], item[2], where = where } }
    if not list then
      check.fail('%s: expected a range such as {1200, 1210} or "1200-1210", not %s', where, check.describe(item))
    end
    table.move(list --[[@as table]], 1, #list, #all + 1, all)
  end
  return all
end

---The channels whose centres are in the range, or else the one that holds its middle.
---@param h table
---@param range ws.Range
---@return integer? first
---@return integer? last
local function channels_of(h, range)
  local from, to = range[1], range[2] or range[1]
  local first, last = streams.channels_within(h, from, to)
  if not first then
    local middle = (from + to) / 2
    first, last = streams.channels_within(h, middle - h.chan_width_mhz / 2, middle + h.chan_width_mhz / 2)
  end
  if not first and not range[2] and (range.by_comma or from % 1 == 0 and from <= h.nchan) then
    local message = "%s: %g MHz is outside the band. A mask is in MHz, with a point for decimals; "
      .. "%s, or use :mask{channels = {...}}"
    check.fail(message, range.where, from, channel_list.HINT)
  end
  return first, last
end

---@param h table
---@param list ws.Range[]
---@return integer[][] spans of channels
local function spans_of_ranges(h, list)
  local spans = {}
  for _, range in ipairs(list) do
    local first, last = channels_of(h, range)
    spans[#spans + 1] = first and { first, last }
  end
  if #spans == 0 and #list > 0 then
    local message = "the mask lies outside the band, %.8g to %.8g MHz, so it masks nothing"
    session.warn(message:format(h.freq_lo_mhz, h.freq_hi_mhz))
  end
  return spans
end

---@param h table
---@param spec table
---@return integer[][] spans
local function spans_of_numbers(h, spec)
  local spans = {}
  local given = check.options("stream:mask", { { "channels", "integer[]", required = true } }, spec)
  for i, channel in ipairs(given.channels) do
    channel = check.value("stream:mask", { "a channel's number", "integer", min = 1, max = h.nchan }, channel)
    spans[i] = { channel, channel }
  end
  return spans
end

---@param spans integer[][]
---@return integer[] channels each once, in order
local function channels_in(spans)
  table.sort(spans, function(a, b)
    return a[1] < b[1]
  end)
  local channels = {}
  for _, span in ipairs(spans) do
    for channel = math.max(span[1], (channels[#channels] or 0) + 1), span[2] do
      channels[#channels + 1] = channel
    end
  end
  return channels
end

---@param input userdata
---@param step table
---@param file? string
---@return userdata
local function mask(input, step, file)
  local label = "mask " .. format.count(#step.channels, "channel")
  return streams.derive(input, step, c.mask, { label = label, file = file })
end

streams.stage("mask", mask)

local rfifind = streams.stage("rfifind", function(input, step)
  local now = files.identity(step.file.path)
  if now.bytes ~= step.file.bytes or now.modified_ns ~= step.file.modified_ns then
    check.fail("%s has changed since it was applied; mask the stream again", now.path)
  end
  local function make(stream)
    return peers.rfifind(stream, now.path)
  end
  return streams.derive(input, step, make, { label = "rfifind mask", file = now.path })
end)

declare.define {
  name = "stream:mask",
  help = "Leave out the channels whose centres lie in some ranges. They read as 0, and searches ignore them.",
  args = {
    {
      "ranges",
      "path|record",
      help = 'MHz as `"1200-1210,1525-1560"` or `{{1200, 1210}, {1525, 1560}}`; `{from_mhz =, to_mhz =}`; '
        .. "the name of a file of ranges, or of an rfifind mask; channel numbers or their file after `presto:`, "
        .. "`heimdall:`, `channels0:`, `channels1:` or `killfile:`; "
        .. "or `{channels = {1, 2}}`, counting from 1 in the order of `freqs_mhz`",
    },
  },
  returns = "stream",
  example = 'obs:mask "1300-1320,1400-1405"',
  run = function(stream, spec)
    streams.need_channels(stream, "stream:mask")
    local h, list, file = streams.values(stream), nil, nil
    if type(spec) == "string" and system.stat(spec) and peers.is_rfifind(spec) then
      return rfifind(stream, { stage = "rfifind", file = files.identity(spec) })
    elseif type(spec) == "string" then
      list, file = ranges_in_text(spec, stream)
    elseif check.is(spec, "list") then
      list = ranges_in_list(spec)
    elseif spec.from_mhz or spec.to_mhz then
      local edges = check.options("stream:mask", { { "from_mhz", "number" }, { "to_mhz", "number" } }, spec)
      local from = edges.from_mhz or math.min(h.freq_lo_mhz, edges.to_mhz)
      list = ranges_in_list { { from, edges.to_mhz or math.max(h.freq_hi_mhz, from) } }
    end
    local channels = channels_in(list and spans_of_ranges(h, list) or spans_of_numbers(h, spec))
    return mask(stream, { stage = "mask", channels = channels }, file)
  end,
}
