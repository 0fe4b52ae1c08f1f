-- Writes NAME.run.json for a run that wrote files.
---@diagnostic disable: duplicate-set-field
-- luacheck: ignore 122
local c = require "ws.c.io_log"
local calls = require "ws.record.calls"
local facts = require "ws.record.facts"
local files = require "ws.files"
local forward = require "ws.record.forward"
local io_log = require "ws.record.io_log"
local lists = require "ws.lists"
local out_files = require "ws.record.out_files"
local sandbox = require "ws.c.sandbox"
local session = require "ws.c.session"
local system = require "ws.c.system"
local watch = require "ws.record.watch"

---@class ws.Usage what some lines at the prompt used
---@field facts table<any, true>
---@field read table<string, true> by path
---@field written table<string, true>
---@field warnings string[]

local recorder = {}

local SUFFIX = ".run.json"
local MAX_EMBEDDED_BYTES = 4 << 20 -- of tables in all, so that a record can be checked without them
local EMBEDDED = { csv = true, cand = true, singlepulse = true, inf = true }
local MAX_CLOCK_READINGS = 100

local run ---@type {recipe: ws.Recipe, started: integer, started_s: number, options: table?, path: string?}?
local writes_recorded = 0

---So that a rerun can seed its random numbers from the same time.
local function watch_clock()
  local time, readings = os.time, 0
  function os.time(date)
    local now = forward("time", time, date)
    if not date and readings < MAX_CLOCK_READINGS then
      readings = readings + 1
      facts.add("clock_readings", { reading = readings, time = now })
    end
    return now
  end
end

local function record_at_exit()
  local exit = os.exit
  function os.exit(status, close)
    recorder.finish(math.tointeger(status) or status == false and 1 or 0)
    exit(status, close)
  end
end

---@param recipe ws.Recipe
---@param path? string where the record goes, even if nothing else is written
function recorder.start(recipe, path)
  run = { recipe = recipe, started = os.time(), started_s = system.now(), path = path }
  watch.start "hashing"
  if not path then
    watch_clock()
  end
  record_at_exit()
end

---The script's options, with their defaults. Its `out` also names the record.
---@param options table<string, any>
function recorder.note_options(options)
  if run and not run.options then -- a recipe may run another
    run.options = calls.plain(options)
  end
end

---@param path string
---@return string
local function stem(path)
  return (path:gsub("([^/])%.[^./]*$", "%1"))
end

---The --out NAME that the outputs start with; or else the first of those nearest the root, tables first.
---@param outputs table[]
---@param out any
---@return string
local function choose_name(outputs, out)
  local place = type(out) == "string" and sandbox.find(out, "write")
  local best, best_rank = nil, math.huge
  for _, output in ipairs(outputs) do
    local name = output.name
    local rank = 2 * #name:gsub("[^/]", "") + (name:lower():find "%.csv$" and 0 or 1)
    if place and name == place.name then
      return stem(name)
    elseif place and name:sub(1, #place.name) == place.name and not name:find("/", #place.name + 1, true) then
      return place.name
    elseif rank < best_rank then
      best, best_rank = stem(name), rank
    end
  end
  return best --[[@as string]]
end

---@param outputs table[]
---@return ws.RecordedOutput[]
local function describe_outputs(outputs)
  local list, room = {}, MAX_EMBEDDED_BYTES
  for i, output in ipairs(outputs) do
    list[i] = { path = output.name, bytes = output.bytes, hash = output.hash }
    list[i].spots = require("ws.record.samples").spots(output.path, output.bytes)
    if output.bytes <= room and EMBEDDED[files.extension(output.name)] then
      local read, text = pcall(system.read_file, output.path, output.bytes)
      list[i].text, room = read and c.hash_text(text) == output.hash and text or nil, room - output.bytes
    end
  end
  return list
end

---@param path string
---@param inputs ws.RecordedInput[]
---@param outputs table[]
---@param usage? ws.Usage
---@return table
local function describe(path, inputs, outputs, usage)
  ---@cast run -?
  local stored, others = require "ws.record.stored", {}
  for kind, list in pairs(facts.all()) do
    for _, fact in ipairs(list) do
      if not usage or usage.facts[fact] or kind == "devices" then
        others[kind] = lists.append(others[kind] or {}, { fact })
      end
    end
  end
  local function take(kind)
    local list = others[kind] or {}
    others[kind] = nil
    return list
  end
  run.recipe.modules = take "modules"
  local record = {
    format = stored.FORMAT,
    version = stored.VERSION,
    whistler = require "ws.version",
    started = os.date("!%Y-%m-%dT%H:%M:%SZ", run.started),
    seconds = math.floor(1000 * (system.now() - run.started_s)) / 1000,
    path = path,
    folder = sandbox.real_path "." or "/",
    recipe = run.recipe,
    options = run.options and next(run.options) and run.options,
    seeds = take "seeds",
    inputs = inputs,
    outputs = describe_outputs(outputs),
    searches = take "searches",
    calls = take "calls",
    warnings = usage and usage.warnings or session.warnings_since(0),
    versions = c.versions(),
    devices = take "devices",
    settings = require("ws.settings").change(),
  }
  table.insert(record.seeds, 1, { call = "math.random", seed = 0 })
  record.facts = next(others) and others
  return record
end

---`coherent --out crab` and then `search --out crab` want one name. The earlier record is renamed after a
---result of its own that this run leaves in place.
---@param path string
---@param outputs table[]
local function keep_earlier_record(path, outputs)
  local stored, paths = require "ws.record.stored", require "ws.record.paths"
  local replaced, read, earlier = lists.places(lists.map(outputs, "name")), pcall(stored.read, path)
  local kept
  for _, output in ipairs(read and earlier.outputs or {}) do
    local now = paths.moved(output.path, earlier, path)
    now = out_files.kept[now] or now
    if replaced[now] then
      return
    end
    kept = kept or system.stat(now) and paths.folder(path) .. "/" .. paths.name(now) .. SUFFIX
  end
  if kept and kept ~= path then
    out_files.write_record(kept, system.read_file(path, system.stat(path).bytes))
    session.warn(("the earlier %s is now %s"):format(paths.name(path), paths.name(kept)))
  end
end

---@param name string
---@param outputs table[]
---@param status integer
---@param message? string
---@param usage? ws.Usage
local function write(name, outputs, status, message, usage)
  ---@cast run -?
  local path, inputs = run.path or name .. SUFFIX, io_log.inputs(usage and usage.read)
  system.check_writable(path) -- once paused, the I/O log protects no input
  local _ <close> = io_log.pause()
  local record = describe(path, inputs, outputs, usage)
  record.status, record.error = status, message
  out_files.write_record(path, require("ws.record.stored").encode(record), function()
    return not run.path and keep_earlier_record(path, outputs)
  end)
end

---The outputs written since the last record, and all of them.
---@return table[] fresh
---@return table[] all
local function take_outputs()
  local fresh, all, before = {}, io_log.outputs(), writes_recorded
  for _, output in ipairs(all) do
    fresh[#fresh + 1] = output.serial > before and output or nil
    writes_recorded = math.max(writes_recorded, output.serial)
  end
  return fresh, all
end

---After the script, whether or not it succeeded.
---@param status integer
---@param message? string its error
function recorder.finish(status, message)
  local outputs = run and take_outputs() or {}
  if run and (outputs[1] or run.path) then
    write(choose_name(outputs, run.options and run.options.out), outputs, status, message)
  end
end

---After a line at the prompt. Its record holds the files that share its NAME, and the lines that those depend on.
---@param script fun(outputs: table[]): string, ws.Usage
function recorder.after_line(script)
  io_log.warn_of_growth()
  if not run then
    return
  end
  local before = writes_recorded
  local outputs, all = take_outputs()
  if outputs[1] then
    local name = choose_name(outputs)
    for _, output in ipairs(all) do
      outputs[#outputs + 1] = output.serial <= before and stem(output.name) == name and output or nil
    end
    local text, usage = script(outputs)
    run.recipe.prompt = text
    write(name, outputs, 0, nil, usage)
  end
end

---What a line wrote before it failed gets no record.
function recorder.skip_line()
  take_outputs()
end

return recorder
