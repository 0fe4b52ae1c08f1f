-- Finds the lines at the prompt that a result depends on, so that its record holds no others.
--
-- A line needs the last line that changed each thing that it can reach: a global that it names, the tables, upvalues
-- and arrays behind that, a file, a module, or the random numbers. Changes are found by looking before and after.
local arrays = require "ws.c.array"
local check = require "ws.check"
local declare = require "ws.declare"
local facts = require "ws.record.facts"
local find_globals = require "ws.sched.globals"
local io_log = require "ws.record.io_log"
local library = require "ws.sched.library"
local lists = require "ws.lists"
local random = require "ws.record.random"
local sandbox = require "ws.record.sandbox"
local session = require "ws.c.session"

---@class ws.Line: ws.Usage
---@field needs table<ws.Line, true>

---@class ws.Reach what a line can reach
---@field things table<any, function|true> for those that it may change in place, what gives their state
---@field waiting any[] values yet to be looked into
---@field seen table<any, boolean>
---@field loads? boolean it may run code from a file

local dependencies = {}

local METATABLE, OPEN_FILES = {}, {}

local changed_by = setmetatable({}, { __mode = "k" }) ---@type table<any, ws.Line>
local script_line ---@type ws.Line? what ran before the prompt
local warnings_given = 0

---`ws` gains its functions as they are needed, which is no change, so those are left out.
---@param t table
---@return table
local function contents(t)
  local copy, is_library = { [METATABLE] = debug.getmetatable(t) }, t == ws
  for key, value in next, t do
    if not (is_library and type(value) == "function" and declare.title_of(value)) then
      copy[key] = value
    end
  end
  return copy
end

---@param before table
---@param after table
---@return table<any, true>
local function changed_keys(before, after)
  local keys = {}
  for key, a in next, before do
    local b = after[key]
    keys[key] = not (rawequal(a, b) and math.type(a) == math.type(b) or a ~= a and b ~= b) or nil
  end
  for key in next, after do
    keys[key] = keys[key] or before[key] == nil or nil
  end
  return keys
end

---For what cannot be looked into: any use counts as a change.
local function unknown_state()
  return { {} }
end

---@param reach ws.Reach
---@param value any
local function add(reach, value)
  local kind = type(value)
  if (kind == "table" or kind == "function" or kind == "userdata" or kind == "thread") and not reach.seen[value] then
    reach.seen[value], reach.waiting[#reach.waiting + 1] = true, value
  end
end

---@param reach ws.Reach
---@param name string
local function add_global(reach, name)
  reach.things["global " .. name] = true
  reach.loads = reach.loads or name == "require" or name == "dofile" or name == "loadfile"
  add(reach, name == "load" and _G or rawget(_G, name))
end

---@param reach ws.Reach
---@param f function
local function look_into_function(reach, f)
  local info = debug.getinfo(f, "Su")
  local dump = info.what ~= "C" and string.dump(f)
  local names = dump and find_globals(dump) or {}
  for name in pairs(names) do
    add_global(reach, name)
  end
  for _, module in ipairs(names.require and facts.all().modules or {}) do
    if module.name and dump and dump:find(module.name, 1, true) then
      reach.things["module " .. module.name] = true
      add(reach, package.loaded[module.name])
    end
  end
  for i = 1, info.nups do
    local name, value = debug.getupvalue(f, i)
    if not (name == "_ENV" and value == _G) then
      reach.things[debug.upvalueid(f, i)] = not dump and unknown_state or function()
        return { select(2, debug.getupvalue(f, i)) }
      end
      add(reach, value)
    end
  end
end

---@param reach ws.Reach
---@param value any
local function look_into(reach, value)
  if check.is(value, "array") then
    reach.things["array " .. arrays.version(value)] = function()
      return { arrays.version(value) }
    end
  elseif rawequal(value, _G) or type(value) == "thread" then
    for _, name in ipairs(lists.sorted_names(_G)) do
      reach.things["global " .. name] = true
      add(reach, rawget(_G, name))
    end
    reach.things[value] = type(value) == "thread" and unknown_state or nil
  elseif type(value) == "function" then
    local is_ours = library.names[value] or debug.getinfo(value, "S").source:find "^=whistler/"
    return not is_ours and look_into_function(reach, value)
  elseif check.class_of(value) or value == package or value == io.stdin or value == io.stdout or value == io.stderr then
    return
  elseif type(value) == "userdata" then
    reach.things[io.type(value) and OPEN_FILES or value] = unknown_state
  else
    reach.things[value] = function()
      return contents(value)
    end
    for key, item in next, contents(value) do
      add(reach, key)
      add(reach, item)
    end
  end
end

---Methods that the user added are used without being named, so every line reaches them.
---@param values any[]
---@return ws.Reach
local function reach_from(values)
  local reach = { things = {}, waiting = lists.append({ string, declare.by_user }, values), seen = {} }
  while reach.waiting[1] do
    look_into(reach, table.remove(reach.waiting))
  end
  return reach
end

---@return ws.Line
local function take_usage()
  local line = { needs = {}, facts = facts.take_used(), warnings = session.warnings_since(warnings_given) }
  line.read, line.written = io_log.take_used()
  warnings_given = session.count_warnings()
  return line
end

---Call this before a line runs, and what it returns afterwards.
---@param chunk function
---@return fun(): ws.Line
function dependencies.watch(chunk)
  script_line = script_line or take_usage()
  local reach, globals, draws, states = reach_from { chunk }, contents(_G), random.state(), {}
  local watched = reach.loads and reach_from { chunk, _G } or reach
  for thing, state_of in pairs(watched.things) do
    states[thing] = state_of ~= true and state_of() or nil
  end
  return function()
    if reach.things[OPEN_FILES] then
      io_log.note_later_writes()
    end
    local line, changes, loaded = take_usage(), {}, {}
    for _, module in ipairs(facts.all().modules or {}) do
      loaded[#loaded + 1] = line.facts[module] and sandbox.load_file_text(module.text, module.path) or nil
      changes[#changes + 1] = line.facts[module] and module.name and "module " .. module.name or nil
    end
    local used = reach_from(loaded).things
    for thing, before in pairs(states) do
      if (reach.things[thing] or used[thing]) and next(changed_keys(before, watched.things[thing]())) ~= nil then
        changes[#changes + 1] = thing
      end
    end
    for name in pairs(changed_keys(globals, contents(_G))) do
      changes[#changes + 1] = "global " .. tostring(name)
    end
    if random.state() ~= draws then
      used.random, changes[#changes + 1] = true, "random"
    end
    for path in pairs(line.read) do
      used["file " .. path], used[OPEN_FILES] = true, used[OPEN_FILES] or changed_by["file " .. path] and true
    end
    for path in pairs(line.written) do
      changes[#changes + 1] = "file " .. path
    end
    for _, things in ipairs { reach.things, used } do
      for thing in pairs(things) do
        line.needs[changed_by[thing] or line] = true
      end
    end
    for _, thing in ipairs(changes) do
      changed_by[thing] = line
    end
    return line
  end
end

---@param outputs {path: string}[]
---@return table<ws.Line, true> lines those that wrote them, and all that these need
---@return ws.Usage usage of those lines together
function dependencies.of(outputs)
  local lines, waiting, usage = {}, { script_line }, { facts = {}, read = {}, written = {}, warnings = {} }
  for _, output in ipairs(outputs) do
    waiting[#waiting + 1] = changed_by["file " .. output.path]
  end
  for _, line in ipairs(waiting) do
    if not lines[line] then
      lines[line] = true
      lists.append(usage.warnings, line.warnings)
      for needed in pairs(line.needs) do
        waiting[#waiting + 1] = needed
      end
      for _, kind in ipairs { "facts", "read" } do
        for key in pairs(line[kind]) do
          usage[kind][key] = true
        end
      end
    end
  end
  return lines, usage
end

return dependencies
