-- The files that a run has read and written, and the devices that it used, in this process and in its tasks.
local c = require "ws.c.io_log"
local facts = require "ws.record.facts"
local lists = require "ws.lists"
local task_hooks = require "ws.task_hooks"
local sandbox = require "ws.c.sandbox"
local session = require "ws.c.session"
local system = require "ws.c.system"

---@class ws.FileEvent
---@field name string absolute, as the recipe named it
---@field path string absolute, without links
---@field bytes integer
---@field modified_ns? integer if it was read
---@field hash? string if it was written
---@field groups? string hashes of its chunks, if more of them have been read

local io_log = {}

local FINISHED_BELOW_BYTES = 1 << 20 -- an input with no more than this unread is hashed whole

local level ---@type "noting"|"hashing"|nil
local inputs, input_at = {}, {} ---@type table[], table<string, table>
local outputs, output_at = {}, {} ---@type table[], table<string, table>
local unhashed = {} ---@type table the places that Lua's io is writing, as a list and as a set
local opened = {} ---@type table<string, string> all that it has written: names by real path
local waiting = {} ---@type ws.FileEvent[] older than those that C holds
local protected = {} ---@type string[] real paths
local used = { read = {}, written = {} } ---@type table<string, table<string, true>>
local writes, devices_noted = 0, 0

---@param new "noting"|"hashing" only a record needs hashes
function io_log.start(new)
  level = new
  c.switch(level)
end

---Keeps outputs from replacing a file that the run uses, though it is none of the record's inputs.
---@param path string
function io_log.protect(path)
  local status = system.stat(path)
  if status then
    c.mark(status.path, false)
    protected[#protected + 1] = status.path
  end
end

---Until the result is closed, files are no part of the run.
---@return table
function io_log.pause()
  return setmetatable({ c.switch "off" }, { __close = c.restore })
end

---@return ws.FileEvent[]
local function take_events()
  local events = waiting
  waiting = {}
  for event in c.take_event do
    events[#events + 1] = event
  end
  return events
end

---For a file that does not go through ws_outfile. It is hashed when the task or the run ends.
---@param path string
function io_log.note_written(path)
  local place = level and sandbox.find(path, "write")
  if place and not unhashed[place.real] then
    c.mark(place.real, true)
    unhashed[#unhashed + 1], unhashed[place.real], opened[place.real] = place, true, place.name
    waiting = take_events()
    waiting[#waiting + 1] = { name = place.name, path = place.real, bytes = 0, hash = "" }
  end
end

---At the prompt, a file may be opened on one line and written on others.
function io_log.note_later_writes()
  for path, name in pairs(level == "hashing" and opened or {}) do
    local hashed, hash = pcall(c.hash_file, path, { 0, math.maxinteger })
    if hashed and hash ~= (output_at[path] or {}).hash then
      io_log.note_written(name)
    end
  end
end

---@param events ws.FileEvent[]
local function take_unhashed(events)
  for _, place in ipairs(unhashed) do
    local hashed, hash = pcall(c.hash_file, place.real, level == "hashing" and { 0, math.maxinteger } or {})
    local status = hashed and system.stat(place.real)
    events[#events + 1] = status and { name = place.name, path = place.real, bytes = status.bytes, hash = hash } or nil
  end
  unhashed = {}
end

local function note_devices()
  for device in function() return session.opened_device(devices_noted + 1) end do
    devices_noted = devices_noted + 1
    facts.add("devices", device)
  end
end

---A file that the run wrote first is no input. Of one that changed under it, the first state is kept.
---@param event ws.FileEvent
local function apply(event)
  local path = event.path
  c.mark(path, event.hash ~= nil)
  used[event.hash and "written" or "read"][path] = true
  if event.hash then
    if input_at[path] and not output_at[path] and level == "hashing" then
      session.warn(path .. " was read and then replaced, so this run's record will not verify")
    end
    local output = output_at[path] or { name = event.name, path = path }
    outputs[#outputs + 1] = not output_at[path] and output or nil
    writes = writes + 1
    output_at[path], output.bytes, output.hash, output.serial = output, event.bytes, event.hash, writes
    sandbox.allow(path, false)
  elseif not output_at[path] then
    local input = input_at[path] or { path = path, bytes = event.bytes, modified_ns = event.modified_ns, names = {} }
    inputs[#inputs + 1] = not input_at[path] and input or nil
    input_at[path] = input
    input.changed = input.changed or input.bytes ~= event.bytes or input.modified_ns ~= event.modified_ns or nil
    if event.groups then
      c.merge(event)
    else
      input.names[event.name] = true
    end
  end
end

---Brings the lists up to date with what this process has done.
local function settle()
  local events = take_events()
  take_unhashed(events)
  for _, event in ipairs(events) do
    apply(event)
  end
  note_devices()
end

---@param input table
---@return string hash
---@return integer[] ranges
---@return integer hashed_bytes
local function summary(input)
  local hash, ranges = c.summary(input)
  local hashed_bytes = 0
  for i = 1, #ranges, 2 do
    hashed_bytes = hashed_bytes + ranges[i + 1] - ranges[i]
  end
  return hash, ranges, hashed_bytes
end

---@param input table
---@return ws.RecordedInput
local function describe(input)
  local hash, ranges, hashed_bytes = summary(input)
  if hashed_bytes < input.bytes and input.bytes - hashed_bytes <= FINISHED_BELOW_BYTES then
    pcall(c.read_all, input.path, input.bytes)
    take_events()
    hash, ranges, hashed_bytes = summary(input)
  end
  local other_names = {}
  for name in pairs(input.names) do
    other_names[#other_names + 1] = name ~= input.path and name or nil
  end
  table.sort(other_names)
  return {
    path = input.path,
    other_names = other_names[1] and other_names,
    bytes = input.bytes,
    hash = hash,
    hashed_bytes = hashed_bytes,
    ranges = ranges,
    changed_during_run = input.changed,
  }
end

---The files that were written and still exist, in the order of their first writing.
---@return {name: string, path: string, bytes: integer, hash: string, serial: integer}[]
function io_log.outputs()
  settle()
  local list = {}
  for _, output in ipairs(outputs) do
    list[#list + 1] = output.hash ~= "" and system.stat(output.path) and output or nil
  end
  return list
end

---A recorder or a copy may still be writing an input, and a stream ends where its file did when it was opened.
function io_log.warn_of_growth()
  settle()
  for _, input in ipairs(inputs) do
    local now = not (input.grew or output_at[input.path]) and system.stat(input.path)
    if now and now.bytes > input.bytes then
      input.grew, input.changed = true, true
      local message = "%s grew from %d to %d bytes during the run, so its end may not have been read"
      session.warn(require("ws.format").printable(message:format(input.path, input.bytes, now.bytes)))
    end
  end
end

---@param only? table<string, true> by path
---@return ws.RecordedInput[]
function io_log.inputs(only)
  settle()
  local list = {}
  for _, input in ipairs(inputs) do
    list[#list + 1] = (not only or only[input.path]) and describe(input) or nil
  end
  return list
end

---The paths that were read, and those that were written, since the last call.
---@return table<string, true> read
---@return table<string, true> written
function io_log.take_used()
  settle()
  local taken = used
  used = { read = {}, written = {} }
  return taken.read, taken.written
end

task_hooks.register {
  module = "ws.record.io_log",
  formerly = "ws.record.ledger",
  send = function()
    settle()
    local read = lists.append(lists.map(inputs, "path"), protected)
    return { level = level, read = read, written = lists.map(outputs, "path") }
  end,
  receive = function(state)
    if state.level then
      io_log.start(state.level)
    end
    for _, path in ipairs(state.read) do
      c.mark(path, false)
    end
    for _, path in ipairs(state.written) do
      c.mark(path, true)
    end
  end,
  after = function()
    if not level then
      return nil
    end
    local events = take_events()
    take_unhashed(events)
    c.take_news(events)
    note_devices()
    local fresh = facts.take_fresh()
    fresh = level == "hashing" and fresh or nil
    return (events[1] or fresh) and { events, fresh or {} } or nil
  end,
  merge = function(hook_data)
    for _, event in ipairs(hook_data[1]) do
      apply(event)
    end
    for _, fact in ipairs(hook_data[2]) do
      facts.add(fact[1], fact[2])
    end
  end,
}

return io_log
