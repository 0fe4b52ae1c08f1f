-- A live search that keeps tables: each row is written and flushed when it is final.
local candidates = require "ws.search.candidates"
local check = require "ws.check"
local csv = require "ws.table.csv"
local declare = require "ws.declare"
local files = require "ws.files"
local hook = require "ws.live.hook"
local lists = require "ws.lists"
local live = require "ws.live"
local out_files = require "ws.record.out_files"
local session = require "ws.c.session"
local streams = require "ws.stream"
local workers = require "ws.c.workers"

---@param rows table[]
---@param names string[]
---@return string
local function encode(rows, names)
  local columns = {}
  for _, name in ipairs(names) do
    columns[name] = lists.map(rows, name)
  end
  return csv.encode { names = names, columns = columns, count = #rows, inputs = {} }
end

---@class ws.GrowingTable
---@field path? string none for standard output
---@field names string[]
---@field file file*
---@field unwritten string what a full disk has not taken
local Growing = {}
Growing.__index = Growing

---In one call to the system, so that a kill leaves whole rows. A full disk must stop neither the triggers nor,
---through a broken pipe, the recorder.
---@param text string
function Growing:write(text)
  if not self.path then
    workers.status ""
    local written, fault = self.file:write(text)
    if written then
      written, fault = self.file:flush()
    end
    return written or check.fail("cannot write the output: %s", fault)
  end
  local before, all = self.file:seek "end", self.unwritten .. text
  local written, fault = self.file:write(all)
  if not written and self.unwritten == "" then
    session.warn(("cannot write %s: %s. The search goes on, and its rows wait for room"):format(self.path, fault))
  end
  self.unwritten = written and "" or all:sub(self.file:seek "end" - before + 1)
end

---@param rows table[]
function Growing:add(rows)
  for _, row in ipairs(rows) do
    self:write(encode({ row }, self.names):match "\n(.*)")
  end
  if self.unwritten ~= "" then
    self:write ""
  end
end

function Growing:__close()
  if self.path then
    self.file:close()
  end
end

---@param path? string
---@param names string[]
---@param inputs string[]
---@return ws.GrowingTable
local function start_table(path, names, inputs)
  local self = setmetatable({ path = path, names = names, file = io.stdout, unwritten = "" }, Growing)
  if path then
    files.write(path, encode({}, names), inputs)
    self.file = assert(io.open(path, "ab"))
    self.file:setvbuf "no"
  else
    self:write(encode({}, names))
  end
  return self
end

---@param trials userdata
---@param options table
---@return table? candidates
---@return string? fault what ended the data early
local function search(trials, options)
  local name = options.out
  local running <close> = live.start(trials, options, true) -- closed last, so a first signal never costs the record
  local on_pulse = options.on_pulse and hook.start(options.on_pulse)
  local _ <close> = on_pulse and on_pulse.child --[[@as any]]
  local _ <close> = on_pulse
  options.out, options.on_pulse = nil, nil
  local inputs, names, with_reason = streams.state(trials).inputs, candidates.names(running.opt)
  local listed <close> = start_table(name and name .. ".csv", names, inputs)
  local rejected <close> = name and start_table(name .. ".rejected.csv", with_reason, inputs) or nil
  repeat
    local believed, others = running:step()
    listed:add(believed)
    if rejected then
      rejected:add(others)
    end
    if on_pulse then
      on_pulse:give(believed, running)
    end
  until running.finished
  if listed.unwritten ~= "" then
    io.stderr:write(listed.path, " lacks:\n", listed.unwritten)
  end
  if rejected then -- so that the sorted tables may replace them
    out_files.adopt(listed.path)
    out_files.adopt(rejected.path)
  end
  return running:result(), running:fault()
end

declare.define {
  name = "stream:live_search",
  help = "Search as `:each_pulse` does, and write each row as CSV as soon as it is final. Return all the candidates, "
    .. "and what ended the data if that was a fault.",
  options = lists.append(lists.append({}, live.OPTIONS), {
    { "out", "path", help = "add to NAME.csv and NAME.rejected.csv, and not to standard output" },
    { "on_pulse", "path", help = "a Lua file that returns a function, which is given each row and its cut-out" },
  }),
  returns = "candidates",
  example = 'found = obs:clean():dedisperse(plan):live_search{out = "live", latency_s = 2}',
  run = search,
}
