-- Masks as channel numbers, which programs count in different ways. They number the channels as recorded.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local ranges = require "ws.stream.ranges"
local system = require "ws.c.system"

local channel_list = {}

local COUNTINGS = {
  presto = { first = 0, from_lowest = true },
  heimdall = { first = 0 },
  channels0 = { first = 0 },
  channels1 = { first = 1 },
  killfile = { first = 0, weights = true },
}
local PEER_FLAGS = { ["-ignorechan"] = "presto", ["-zapchan"] = "presto", ["-zap_chans"] = "heimdall" }

channel_list.HINT = "for channel numbers, start with presto: (0 is the lowest), heimdall:, channels0: or channels1: "
  .. "(in the file's order)"

---The counting that a text shows by a peer's own flag.
---@param text string
---@return string?
local function flagged(text)
  return PEER_FLAGS[("\n" .. text:lower()):gsub("#[^\n]*", ""):match "%s(%-[%a_]+)%s+%d" or ""]
end

---@class ws.ChannelList
---@field counting string
---@field text string
---@field where string
---@field file? string

---What `spec` lists, if it says that it is channel numbers.
---@param spec string
---@return ws.ChannelList?
function channel_list.find(spec)
  local prefix, rest = spec:match "^(%w+):(.*)$"
  local counting = prefix and COUNTINGS[prefix:lower()] and prefix:lower()
  local source = counting and check.value("stream:mask", { "the list", "path" }, rest) or spec
  local is_file = system.stat(source) ~= nil
  local text = is_file and files.read_text(source, ranges.MAX_FILE_BYTES) or source
  counting = counting or flagged(text) or is_file and files.extension(source) == "zapchans" and "presto"
  if counting and not is_file and not flagged(text) and text:find "[%a/]" then
    check.fail("the mask %s is neither a file nor channel numbers such as 0:10,25", check.describe(source))
  end
  local where = is_file and source or check.describe(spec)
  return counting and { counting = counting, text = text, where = where, file = is_file and source or nil } or nil
end

---Each "5", "0:10", "0-10" or "0:10:2" as its first number, last number and step.
---@param list ws.ChannelList
---@return number[][]
local function read_spans(list)
  local spans = {}
  for number, line in files.lines(list.text:lower()) do
    local text = line:match "^[^#]*":gsub("%-zap_chans%s+(%d+)%s+(%d+)", " %1:%2 "):gsub("%-ignorechan", " ")
    text = text:gsub("%-zapchan", " "):gsub("[\"'\\]", " "):gsub("\u{2013}", "-"):gsub("%s+", " ")
    text = text:gsub("(%d) ?[-:] ?", "%1:")
    local is_title = not spans[1] and list.file and text:find "^ ?%a" and not text:find "%f[%w]%d"
    for word in (is_title and "" or text):gmatch "[^ ,;]+" do
      local from, to, step = (word .. "::"):match "^([^:]+):([^:]*):([^:]*):?:?$"
      local span = { tonumber(from or ""), tonumber(to == "" and from or to or ""), tonumber(step ~= "" and step or 1) }
      if not (span[1] and span[2] and span[3] and check.is(span, "integer[]") and span[3] > 0) then
        local where = list.file and ("%s, line %d"):format(list.where, number) or list.where
        local found = format.printable(check.describe(word))
        check.fail("%s: expected channel numbers such as 0:10,25, not %s", where, found)
      end
      spans[#spans + 1] = { math.min(span[1], span[2]), math.max(span[1], span[2]), span[3] }
    end
  end
  return spans
end

---A kill file has a weight for each channel: 0 to mask it, or 1.
---@param list ws.ChannelList
---@param weights number[][]
---@param nchan integer
---@return number[][]
local function zero_weights(list, weights, nchan)
  local spans = {}
  for i, weight in ipairs(weights) do
    if #weights ~= nchan or weight[1] < 0 or weight[2] > 1 then
      check.fail("%s: a kill file has a 0 or a 1 for each of the %d channels", list.where, nchan)
    end
    spans[#spans + 1] = weight[1] == 0 and { i - 1, i - 1, 1 } or nil
  end
  return spans
end

---The centres of the listed channels, in MHz.
---@param list ws.ChannelList
---@param h table the recording's header
---@return number[]
function channel_list.frequencies(list, h)
  local counting, spans, freqs, seen = COUNTINGS[list.counting], read_spans(list), {}, {}
  local reversed = counting.from_lowest and h.freqs_mhz[1] > h.freqs_mhz[h.nchan]
  if counting.weights then
    spans = zero_weights(list, spans, h.nchan)
  elseif #spans == h.nchan and h.nchan > 2 and not list.text:find "[2-9]" then
    check.fail("%s: this is a 0 or a 1 for each channel; start with killfile: to mask the zeros", list.where)
  end
  for _, span in ipairs(spans) do
    local last = h.nchan - 1 + counting.first
    if span[1] < counting.first or span[2] > last then
      local wrong = span[1] < counting.first and span[1] or span[2]
      check.fail("%s: there is no channel %d; they run from %d to %d", list.where, wrong, counting.first, last)
    end
    for channel = span[1] - counting.first, span[2] - counting.first, span[3] do
      freqs[#freqs + 1] = not seen[channel] and h.freqs_mhz[reversed and h.nchan - channel or channel + 1] or nil
      seen[channel] = true
    end
  end
  return freqs
end

---Whether ranges that were taken as MHz look more like channel numbers.
---@param list ws.Range[]
---@param text string
---@param h table the recording's header
---@return boolean
function channel_list.resembled_by(list, text, h)
  local all_lone, any_low = #list > 1, false
  for _, range in ipairs(list) do
    local to = range[2] or range[1]
    if range[1] % 1 ~= 0 or to % 1 ~= 0 or math.max(range[1], to) > h.nchan then
      return false
    end
    all_lone, any_low = all_lone and not range[2], any_low or range[1] < h.freq_lo_mhz / 2
  end
  return list[1] ~= nil and not text:lower():find "mhz" and (all_lone or any_low or text:find "%d:%d" ~= nil)
end

return channel_list
