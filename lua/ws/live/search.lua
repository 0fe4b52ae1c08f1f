-- A search that goes forward a window at a time, and gives each row as soon as it is final.
local c = require "ws.c.search"
local c_coherent = require "ws.c.coherent"
local c_live = require "ws.c.live"
local c_stream = require "ws.c.stream"
local candidates = require "ws.search.candidates"
local dispersion = require "ws.dispersion"
local judge = require "ws.live.judge"
local lists = require "ws.lists"
local pace = require "ws.live.pace"
local pieces = require "ws.search.pieces"
local profile = require "ws.profile"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"
local unsmeared = require "ws.search.unsmeared"
local workers = require "ws.c.workers"

local search = {}

local AHEAD_S = 8 -- of data that may wait in memory, beyond the lag that is allowed
local BLOCK_SHARE = 0.15 -- of the latency, that coherent dedispersion may wait unremarked
local CUTOUT_WIDTHS, LEAST_CUTOUT_S = 8, 0.1 -- to each side of a sweep

---@class ws.LiveSearch
---@field stream userdata
---@field recorded userdata its first stage that has intensities
---@field opt table
---@field handle userdata
---@field signals? userdata
---@field pace? ws.Pace
---@field judge? function
---@field whole? table all the windows so far, as one piece without rows
---@field skipped {from_s: number, to_s: number}[]
---@field kept? string[][] the rows that were listed and those rejected, packed
---@field count integer of those listed
---@field backlog_s number
---@field finished? boolean
local Search = {}
Search.__index = Search

---@param stream userdata
---@param opt table
---@param keep boolean whether `result` will be called
---@return ws.LiveSearch
function search.start(stream, opt, keep)
  local pipe = streams.values(stream).pipe
  local own = lists.merge({ ahead_s = AHEAD_S + (opt.max_lag_s or 0) }, opt)
  local self = { stream = stream, opt = opt, skipped = {}, kept = keep and { {}, {} } or nil, count = 0, backlog_s = 0 }
  self.recorded = lists.find(streams.lineage(stream), function(stage) return not streams.values(stage).voltages end)
  self.handle, self.pace = c.plan_search(stream, own), pipe and pace.new(pipe, own)
  self.signals = pipe and c_live.catch_signals()
  setmetatable(self, Search)
  local started, fault = pcall(c.start_search, self.handle, 0)
  if not started then
    self:__close()
    error(fault, 0)
  end
  return self
end

---Lets the writer go.
function Search:stop()
  c.close_search(self.handle)
  workers.status ""
end

function Search:__close()
  self:stop()
  if self.signals then
    c_live.release_signals(self.signals)
  end
end

-- A day's rows must take little memory.
local TEXTS, WHOLE = { "id", "source", "reason" }, "source_rows"
local NUMBERS = lists.append({ "mjd", "ref_freq_mhz", "mjd_inf" }, c.COLUMNS)
local NAMES = lists.append(lists.append({ WHOLE }, TEXTS), NUMBERS)
local LAYOUT = "j" .. ("z"):rep(#TEXTS) .. ("n"):rep(#NUMBERS)

---@param row table
---@return string
local function pack(row)
  return LAYOUT:pack(table.unpack(lists.take(row, NAMES)))
end

---@param packed string
---@return table
local function unpack_row(packed)
  local row, values = {}, { LAYOUT:unpack(packed) }
  for i, name in ipairs(NAMES) do
    row[name] = values[i]
  end
  return row
end

---@param part table the first window's result
function Search:begin(part)
  local covered = part.coverage
  self.judge = judge.new(streams.values(self.stream), covered.max_dm - covered.min_dm, self.opt)
  self.whole, part.max_width_s = part, self.opt.max_width_s
  if part.window_s > c.WINDOW_SHARE * self.opt.latency_s then
    local message = "a window cannot be shorter than %.3g s with these samples, so rows may take %.2g s, and not %g"
    session.warn(message:format(part.window_s, part.window_s / c.WINDOW_SHARE, self.opt.latency_s))
  end
  local blocks = c_coherent.convolution(self.stream)
  if blocks and blocks.length_s > BLOCK_SHARE * self.opt.latency_s then
    local message = "voltages are dedispersed in blocks of %.2g s, which add to the latency: ask for more channels"
    session.warn(message:format(blocks.length_s))
  end
end

---@param part table without its rows
function Search:add(part)
  local gap = { from_s = self.whole.coverage.to_s, to_s = part.coverage.from_s }
  if gap.to_s > gap.from_s then
    table.insert(self.skipped, gap)
    session.warn(("%.1f to %.1f s was skipped to keep up, and NOT searched"):format(gap.from_s, gap.to_s))
  end
  pieces.append(self.whole, part)
  self.whole.coverage.whole_sweep_dm = part.coverage.whole_sweep_dm -- a pipe's length is found late
end

---Waits for the next window, and searches it.
---@return table[] listed the rows that are now final, by time
---@return table[] rejected
function Search:step()
  local started_s, swamped = system.now(), self.whole and #self.whole.coverage.swamped or 0
  local part = c.search_window(self.handle, self.backlog_s > (self.opt.max_lag_s or math.huge))
  pieces.finish_columns(self.stream, part.columns)
  local measured = pieces.rows(part)
  for name in pairs(part.columns) do
    part.columns[name] = {}
  end
  self.finished, self.backlog_s = part.finished, part.tally.samples > 0 and part.backlog_s or 0
  ; (self.whole and self.add or self.begin)(self, part)
  local storm = self.whole.coverage.swamped[swamped + 1]
  if storm then
    session.warn(("from %.1f s, a storm of interference makes too many peaks to search fully"):format(storm.from_s))
  end
  local verdicts = measured[1] and { self.judge(measured) } or { {}, {} }
  for i, packed in ipairs(self.kept or {}) do
    lists.append(packed, lists.map(verdicts[i], pack))
  end
  self.count = self.count + #verdicts[1]
  if self.pace then
    self.pace:note(part, math.max(system.now() - started_s - part.idle_s, 1e-6), self.count)
  end
  return verdicts[1], verdicts[2]
end

---The samples around a row's sweep, as they were recorded or detected. A pipe's can be read only until the next step.
---@param row table
---@return userdata? stream
function Search:cutout(row)
  local source = self.recorded
  local h, margin_s = streams.values(source), math.max(CUTOUT_WIDTHS * row.width_s, LEAST_CUTOUT_S)
  local top_s = row.time_s + row.dm * dispersion.sweep_s(h.freq_hi_mhz, row.ref_freq_mhz)
  local bottom_s = row.time_s + row.dm * dispersion.sweep_s(h.freq_lo_mhz, row.ref_freq_mhz)
  local from_s = math.max(top_s - margin_s, self.skipped[1] and self.skipped[#self.skipped].to_s or 0)
  local to_s = math.min(bottom_s + margin_s, self.whole.coverage.to_s)
  local first = math.max(math.floor((from_s - h.start_s) / h.tsamp_s), 0)
  local count = math.floor((to_s - h.start_s) / h.tsamp_s + 0.5) - first
  local step = { stage = "slice", first = first, count = count, first_channel = 0, nchan = h.nchan }
  step.excerpt = h.pipe and true
  return count > 0 and streams.derive(source, step, c_stream.slice, { label = "cut-out" }) or nil
end

---@return string? fault what ended the data early
function Search:fault()
  return (c_stream.pipe(self.stream) or {}).fault
end

---Once it has finished: stops, and gives the search's warnings and the rows that were given, by falling S/N.
---@return table? candidates if they were kept
function Search:result()
  self:stop()
  local whole = pieces.join { self.whole }
  if not self.kept then
    return nil
  end
  for _, step in ipairs(whole.steps) do
    profile.add_part(step.step, step.seconds)
  end
  local listed, rejected = lists.map(self.kept[1], unpack_row), lists.map(self.kept[2], unpack_row)
  lists.sort_by(listed, "-snr", "time_s", "dm")
  whole.coverage.skipped = self.skipped
  return candidates.of_judged(listed, lists.sort_by(rejected, "-snr", "time_s", "dm"), {
    coverage = whole.coverage,
    stream = self.stream,
    options = self.opt,
    device = session.open_device(),
    profile = whole.steps,
    peaks = whole.tally.peaks,
    memory_bytes = whole.memory_bytes,
    cached = false,
    unsmeared_dm = unsmeared(listed, streams.values(self.stream)),
  })
end

return search
