-- What ws.integrate and ws.ode share: a kernel with one work item for each problem, whose parameters are
-- numbers or arrays that broadcast together.
local check = require "ws.check"
local kernels = require "ws.kernel"
local lists = require "ws.lists"
local origin = require "ws.kernel.origin"
local signature = require "ws.kernel.signature"

---@class ws.Batch
---@field title string
---@field shape integer[] of the problems; empty if there is one
---@field args string[]
---@field values table<string, any>
---@field prologue string[] C that gives each parameter its value
local Batch = {}
Batch.__index = Batch

local batch = {}

local PARAMETER_TYPES = { float32 = "double", float64 = "double", int64 = "long", bool = "bool" }

---The options of both, after their own.
---@param own ws.Parameter[]
---@return ws.Parameter[]
function batch.options(own)
  local shared = kernels.options {
    { "params", "record", help = "by name, each a number or an array with a value for each problem; arrays broadcast" },
    { "tables", "record", help = "arrays by name, which every problem may index" },
    kernels.DEVICE,
  }
  return lists.append(own, shared)
end

---@param title string
---@param name string
---@param value any
---@return ws.Array
function batch.as_array(title, name, value)
  if check.is(value, "record") then
    return ws.array(value)
  elseif not check.is(value, "array") then
    check.fail("%s: %s must be a number, a list or an array, not %s", title, name, check.describe(value))
  end
  return value
end

---@param shape integer[]
function Batch:broadcast(shape)
  local before = table.concat(self.shape, ", ")
  while #self.shape < #shape do
    table.insert(self.shape, 1, 1)
  end
  for axis, length in ipairs(shape) do
    local at = #self.shape - #shape + axis
    if length ~= 1 and self.shape[at] ~= 1 and self.shape[at] ~= length then
      check.fail("%s: the shapes [%s] and [%s] do not broadcast", self.title, before, table.concat(shape, ", "))
    end
    self.shape[at] = length == 1 and self.shape[at] or length
  end
end

---@param declaration string
---@param name string
---@param value any nil for an array to be made
function Batch:add(declaration, name, value)
  self.args[#self.args + 1], self.values[name] = declaration, value
end

---Adds an array, and returns the C for one problem's element of it.
---@param name string
---@param array ws.Array|nil nil for a result
---@param inner? string[] the lengths of further axes, which each problem has whole
---@return string
function Batch:add_each(name, array, inner)
  inner = inner or {}
  local shape = array and array.shape or self.shape
  local lengths, indices, kept, outer = "", "", {}, array and #shape - #inner or #shape
  for axis = 1, outer do
    local at = #self.shape - outer + axis
    if shape[axis] == self.shape[at] then
      lengths, indices = ("%s[axis__%d]"):format(lengths, at), ("%s[index__%d]"):format(indices, at)
      kept[#kept + 1] = shape[axis]
    end
  end
  if not kept[1] then
    lengths, indices, kept = "[1]", "[0]", { 1 }
  end
  for i, length in ipairs(inner) do
    lengths, kept[#kept + 1] = ("%s[%s]"):format(lengths, length), shape[outer + i]
  end
  local c_type = array and "const " .. signature.C_TYPES[array.dtype] or "double"
  self:add(("%s %s%s"):format(c_type, name, lengths), name, array and array:reshape(kept))
  return name .. indices
end

---@param name string
---@param value number|ws.Array
function Batch:add_parameter(name, value)
  if type(value) == "number" then
    return self:add("double " .. name, name, value)
  elseif not PARAMETER_TYPES[value.dtype] then
    check.fail("%s: %s must be real, not %s", self.title, name, value.dtype)
  end
  local element = self:add_each(name .. "__each", value)
  table.insert(self.prologue, ("const %s %s = %s;"):format(PARAMETER_TYPES[value.dtype], name, element))
end

---@param title string
---@param opt table with `params` and `tables`
---@param own table<string, any> further parameters
---@param reserved string[] the names that the user's C is given
---@param shape? integer[] to broadcast with as well
---@return ws.Batch
function batch.new(title, opt, own, reserved, shape)
  local self = setmetatable({ title = title, shape = {}, args = {}, values = {}, prologue = {} }, Batch)
  local taken = " " .. table.concat(reserved, " ") .. " "
  for _, given in ipairs { opt.params or {}, opt.tables or {}, opt.constants or {} } do
    for name, value in pairs(given) do
      if type(name) ~= "string" or not name:find "^[%a_][%w_]*$" or taken:find(" " .. name .. " ") then
        check.fail("%s: %s cannot name a value: it is taken, or no name in C", title, check.describe(name))
      end
      taken, own[name] = taken .. name .. " ", given == opt.params and value or nil
    end
  end
  local names = lists.sorted_names(own)
  self:broadcast(shape or {})
  for _, name in ipairs(names) do
    if type(own[name]) ~= "number" then
      own[name] = batch.as_array(title, name:match "^(.-)_*$", own[name])
      self:broadcast(own[name].shape)
    end
  end
  for _, name in ipairs(names) do
    self:add_parameter(name, own[name])
  end
  for _, name in ipairs(lists.sorted_names(opt.tables or {})) do
    local array, lengths = batch.as_array(title, name, opt.tables[name]), ""
    for axis in ipairs(array.shape) do
      lengths = ("%s[%s__%d]"):format(lengths, name, axis)
    end
    self:add(("const %s %s%s"):format(signature.C_TYPES[array.dtype], name, lengths), name, array)
  end
  return self
end

---Runs the template, which counts its failures in failed__[0], and warns of them. Returns the results.
---@param opt table
---@param definition table the parts
---@param template ws.KernelTemplate
---@param warning string follows "3 of 100"
---@return ws.Array ...
function Batch:run(opt, definition, template, warning)
  local over, count = {}, 1
  for axis, length in ipairs(self.shape[1] and self.shape or { 1 }) do
    over[axis], self.values["axis__" .. axis] = ("index__%d < axis__%d"):format(axis, axis), length
    count = count * length
  end
  self:add("long failed__[1]", "failed__")
  definition.name, definition.prologue = self.title, table.concat(self.prologue, "\n")
  definition.args, definition.over = table.concat(self.args, ", "), table.concat(over, ", ")
  definition.helpers, definition.checked, definition.fast = opt.helpers, opt.checked, opt.fast
  definition.constants = definition.constants or opt.constants
  local state = kernels.prepare(self.title, definition, origin.callers(), template)
  local results = { kernels.run(state, self.values, opt.device) }
  local failed = table.remove(results)[1]
  if failed > 0 then
    ws.warn(("%s: %d of %d %s"):format(self.title, failed, count, warning))
  end
  return table.unpack(results)
end

return batch
