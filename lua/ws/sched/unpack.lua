-- Rebuilds a serialised value, which takes over the arrays in it.
local check = require "ws.check"
local declare = require "ws.declare"
local serialised = require "ws.sched.serialised"

local FLOATS_AT_ONCE = 64
local FLOATS = "<" .. ("d"):rep(FLOATS_AT_ONCE)
local LIKE_GLOBALS = { __index = _G }
local unpack = string.unpack

---@class ws.Unpacker
---@field [integer] any tables and functions, by number
---@field payload ws.Serialised
---@field text string
---@field at integer
---@field to_device? boolean
---@field variables? table upvalues and environments, by number

local READERS = {} ---@type table<string, fun(from: ws.Unpacker): any>

---@param from ws.Unpacker
---@param layout string of one value
---@return any
local function read(from, layout)
  local value
  value, from.at = unpack(layout, from.text, from.at)
  return value
end

---@param from ws.Unpacker
---@return any
local function get(from)
  return READERS[read(from, "c1")](from)
end

---@param from ws.Unpacker
---@param value any
---@return any
local function remember(from, value)
  from[#from + 1] = value
  return value
end

for letter, layout in pairs { i = "<i8", d = "<d", s = "<s4" } do
  READERS[letter] = function(from)
    return read(from, layout)
  end
end

function READERS.n()
  return nil
end

function READERS.t()
  return true
end

function READERS.f()
  return false
end

function READERS.R(from)
  return from[read(from, "<I4")]
end

function READERS.T(from)
  local t, length, keys = remember(from, {}), read(from, "<I4"), read(from, "<I4")
  for i = 1, length do
    t[i] = get(from)
  end
  for _ = 1, keys do
    local key = get(from)
    t[key] = get(from)
  end
  return setmetatable(t, get(from))
end

function READERS.L(from)
  local t, length = remember(from, {}), read(from, "<I4")
  for first = 1, length, FLOATS_AT_ONCE do
    local count = math.min(FLOATS_AT_ONCE, length - first + 1)
    table.move({ unpack(FLOATS:sub(1, count + 1), from.text, from.at) }, 1, count, first, t)
    from.at = from.at + 8 * count
  end
  return t
end

function READERS.A(from)
  local array = from.payload[1 + read(from, "<I4")]
  return remember(from, read(from, "B") == 1 and from.to_device and array:to() or array)
end

function READERS.M(from)
  local name = read(from, "s1")
  return declare.metatable_of(name) or check.fail("this process has no class named '%s'", name)
end

function READERS.O(from)
  local metatable = READERS.M(from)
  return remember(from, metatable.__unpack(get(from)))
end

function READERS.N(from)
  local module, field = require(read(from, "<s2")), read(from, "<s2")
  return field == "" and module or module[field]
end

function READERS.D(from)
  local title = read(from, "<s2")
  return (declare.find(title) or check.fail("%s uses something that cannot go to another process", title)).call
end

---@param from ws.Unpacker
---@param number integer
---@return table
local function get_environment(from, number)
  local is_global, environment = read(from, "B") == 1, from.variables[number]
  if not environment then
    environment = setmetatable({}, is_global and LIKE_GLOBALS or nil)
    from.variables[number] = rawset(environment, "_G", environment)
  end
  for name in get, from do
    environment[name] = get(from)
  end
  return environment
end

function READERS.F(from)
  local f = remember(from, assert(load(read(from, "<s4"), "task", "b")))
  from.variables = from.variables or {}
  for i = 1, debug.getinfo(f, "u").nups do
    local kind, number = read(from, "c1"), read(from, "<I4")
    if kind == "E" then
      debug.setupvalue(f, i, get_environment(from, number))
    elseif kind == "J" then
      debug.upvaluejoin(f, i, table.unpack(from.variables[number]))
    else
      from.variables[number] = { f, i }
      debug.setupvalue(f, i, get(from))
    end
  end
  return f
end

---@param payload ws.Serialised
---@param to_device? boolean arrays that were on a GPU go to this process's device, and not to the host
---@return any
return function(payload, to_device)
  return get { payload = payload, text = payload[1], at = serialised.body_start(payload), to_device = to_device }
end
