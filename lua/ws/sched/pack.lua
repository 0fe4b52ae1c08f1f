-- Serialises a value, with all that it refers to.
local c = require "ws.c.serialised"
local check = require "ws.check"
local declare = require "ws.declare"
local find_globals = require "ws.sched.globals"
local library = require "ws.sched.library"
local lists = require "ws.lists"
local serialised = require "ws.sched.serialised"

local FLOATS_AT_ONCE = 64
local FLOATS = "<" .. ("d"):rep(FLOATS_AT_ONCE)
local pack, math_type, names = string.pack, math.type, library.names

---@class ws.Packer
---@field [integer] string
---@field arrays any[]
---@field numbers table<any, integer|false> of what is already in; false while an object's own data go in
---@field count integer
---@field to_compare? boolean
---@field varies_by_version? boolean it holds whistler's own code or objects
---@field variable? string the outermost that is being packed, for messages
---@field code? {upvalues: table, count: integer, environments: table, globals: table}

local put ---@type fun(out: ws.Packer, value: any)

---@param out ws.Packer
---@param what string
local function refuse(out, what)
  local place = out.variable and ("'%s' is or holds "):format(out.variable) or "it holds "
  check.fail("%s%s, which cannot go to another process", place, what)
end

---@param out ws.Packer
---@param value any
local function remember(out, value)
  out.count = out.count + 1
  out.numbers[value] = out.count
end

---@param a any
---@param b any
---@return boolean
local function key_before(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  elseif type(a) == "boolean" then
    return b and not a
  end
  return (type(a) == "string" or type(a) == "number") and a < b
end

---@param out ws.Packer
---@param t table
---@param length integer
local function put_floats(out, t, length)
  out[#out + 1] = pack("<c1I4", "L", length)
  for first = 1, length, FLOATS_AT_ONCE do
    local last = math.min(first + FLOATS_AT_ONCE - 1, length)
    out[#out + 1] = pack(FLOATS:sub(1, last - first + 2), table.unpack(t, first, last))
  end
end

---@param out ws.Packer
---@param t table
---@param metatable table?
local function put_table(out, t, metatable)
  remember(out, t)
  local length, all_floats, keys = 0, true, {}
  while rawget(t, length + 1) ~= nil do
    length = length + 1
    all_floats = all_floats and math_type(t[length]) == "float"
  end
  for key in next, t do
    if math_type(key) ~= "integer" or key < 1 or key > length then
      keys[#keys + 1] = key
    end
  end
  if all_floats and length > 1 and #keys == 0 and not metatable then
    return put_floats(out, t, length)
  elseif out.to_compare then
    table.sort(keys, key_before)
  end
  out[#out + 1] = pack("<c1I4I4", "T", length, #keys)
  for i = 1, length do
    put(out, t[i])
  end
  for _, key in ipairs(keys) do
    put(out, key)
    put(out, t[key])
  end
  put(out, metatable)
end

---@param out ws.Packer
---@param name string
---@param value any
local function put_variable(out, name, value)
  local outer = out.variable
  out.variable = outer or name
  put(out, value)
  out.variable = outer
end

---@param environment table
---@param name string
---@return any
local function look_up(environment, name)
  return environment[name]
end

---Puts those of the function's globals that are not yet in. They get an environment of their own where they arrive.
---@param out ws.Packer
---@param environment table
---@param dump string
local function put_environment(out, environment, dump)
  local code = out.code --[[@as table]]
  local sent = code.environments[environment]
  if not sent then
    code.count = code.count + 1
    sent = { [0] = code.count, _G = true }
    code.environments[environment] = sent
  end
  local is_global = environment == _G or (debug.getmetatable(environment) or {}).__index == _G
  out[#out + 1] = pack("<c1I4B", "E", sent[0], is_global and 1 or 0)
  code.globals[dump] = code.globals[dump] or lists.sorted_names(find_globals(dump))
  for _, name in ipairs(code.globals[dump]) do
    local defined, value = pcall(look_up, environment, name)
    if defined and value ~= nil and not sent[name] then
      sent[name] = true
      put(out, name)
      put_variable(out, name, value)
    end
  end
  put(out, nil)
end

---@param out ws.Packer
---@param f function
local function put_closure(out, f)
  local info = debug.getinfo(f, "Su")
  if info.what == "C" then
    refuse(out, "a function made in C, such as an iterator")
  end
  local dump, code = string.dump(f), out.code --[[@as table]]
  local is_own = info.source:find "^=whistler/" ~= nil
  out.varies_by_version = out.varies_by_version or is_own
  remember(out, f)
  out[#out + 1] = pack("<c1s4", "F", dump)
  for i = 1, info.nups do
    local name, value = debug.getupvalue(f, i)
    local identity = debug.upvalueid(f, i)
    if name == "_ENV" and type(value) == "table" then
      put_environment(out, value, dump)
    elseif code.upvalues[identity] then
      out[#out + 1] = pack("<c1I4", "J", code.upvalues[identity])
    else
      code.count = code.count + 1
      code.upvalues[identity], out[#out + 1] = code.count, pack("<c1I4", "U", code.count)
      -- The library's own variables mean nothing to a user.
      put_variable(out, not is_own and name or nil --[[@as string]], value)
    end
  end
end

---@param out ws.Packer
---@param value any
---@param metatable table
local function put_object(out, value, metatable)
  out.numbers[value], out[#out + 1] = false, pack("<c1s1", "O", metatable.__class.name)
  out.varies_by_version = true
  put(out, metatable.__pack(value, out.to_compare))
  remember(out, value)
end

---@param out ws.Packer
---@param array any
local function put_array(out, array)
  remember(out, array)
  out.arrays[#out.arrays + 1] = c.packed(array)
  out[#out + 1] = pack("<c1I4B", "A", #out.arrays, (array.device == "cpu" or out.to_compare) and 0 or 1)
end

---@param t table
---@return boolean
local function is_class(t)
  return rawget(t, "__class") and debug.getregistry()[rawget(t, "__name") or ""] == t
end

---@param out ws.Packer
---@param value table|userdata|thread
local function put_compound(out, value)
  local metatable = debug.getmetatable(value)
  local class = metatable and is_class(metatable) and metatable.__class
  if class and class.name == "array" then
    put_array(out, value)
  elseif class and metatable.__pack then
    put_object(out, value, metatable)
  elseif type(value) ~= "table" and not (metatable and metatable.__plain) then
    local is_file = io.type(value --[[@as any]])
    refuse(out, is_file and "an open file" or type(value) == "thread" and "a coroutine" or check.describe(value))
  elseif type(value) == "table" and is_class(value) then
    out[#out + 1] = pack("<c1s1", "M", value.__class.name)
  else
    value = metatable and metatable.__plain and metatable.__plain(value) or value -- a table's row or column
    put_table(out, value --[[@as table]], debug.getmetatable(value))
  end
end

---@param out ws.Packer
---@param value any
local function put_reference(out, value)
  local is_function, number = type(value) == "function", out.numbers[value]
  if is_function and not out.code then
    out.code = { upvalues = {}, count = 0, environments = {}, globals = {} }
    library.refresh()
  end
  if number then
    out[#out + 1] = pack("<c1I4", "R", number)
  elseif number == false then
    refuse(out, check.describe(value) .. " that holds itself")
  elseif is_function and declare.title_of(value) then
    out[#out + 1] = pack("<c1s2", "D", declare.title_of(value))
  elseif names[value] then
    out[#out + 1] = pack("<c1s2s2", "N", names[value][1], names[value][2])
  elseif is_function then
    put_closure(out, value)
  else
    put_compound(out, value)
  end
end

function put(out, value)
  local kind = type(value)
  if kind == "number" then
    out[#out + 1] = math_type(value) == "integer" and pack("<c1i8", "i", value) or pack("<c1d", "d", value)
  elseif kind == "string" then
    out[#out + 1] = pack("<c1s4", "s", value)
  elseif kind == "nil" or kind == "boolean" then
    out[#out + 1] = value and "t" or value == nil and "n" or "f"
  else
    put_reference(out, value)
  end
end

---Raises if part of the value cannot travel.
---@param value any
---@param to_compare? boolean gives equal bytes for equal values in any run, but they cannot be unpacked
---@return ws.Serialised
return function(value, to_compare)
  local out = { arrays = {}, numbers = {}, count = 0, to_compare = to_compare }
  put(out, value)
  local result = serialised.new(out.arrays, table.concat(out))
  result.varies_by_version = to_compare and out.varies_by_version
  return result
end
