-- Checks the values of a call against a kernel's signature, and lays them out for the launch.
local arrays = require "ws.c.array"
local check = require "ws.check"
local lists = require "ws.lists"
local suggest = require "ws.suggest"
local values = require "ws.c.array_values"

local arguments = {}

local SCALARS = {
  int = { "", "integer", min = -(1 << 31), max = (1 << 31) - 1 },
  long = { "", "integer" },
  bool = { "", "boolean" },
}

---@param sig ws.Signature
---@param argument ws.KernelArgument
---@param value any
---@return number
local function scalar(sig, argument, value)
  local parameter = SCALARS[argument.type]
  if not parameter and type(value) == "number" then
    return value + 0.0
  end
  local fault = check.fault(parameter or { "", "number" }, value)
  if fault then
    check.fail("%s: %s %s", sig.title, argument.name, fault)
  end
  return value == true and 1 or math.tointeger(value) or 0
end

---@param sig ws.Signature
---@param argument ws.KernelArgument
---@param value any
---@return ws.Array
local function array(sig, argument, value)
  local declared = ("%s: '%s' needs"):format(sig.title, argument.text)
  if check.is(value, "record") and not argument.written then
    require "ws.array"
    value = values.from_lists(value, argument.dtype)
  elseif not check.is(value, "array") then
    local hint = check.is(value, "record") and "; a list will do only if it is declared const" or ""
    check.fail("%s an array, not %s%s", declared, check.describe(value), hint)
  end
  if value.dtype ~= argument.dtype then
    check.fail('%s %s, not %s; convert it with :copy{dtype = "%s"}', declared,
      argument.dtype, value.dtype, argument.dtype)
  elseif #value.shape ~= #argument.lengths then
    check.fail("%s %d %s, and the shape given is [%s]", declared, #argument.lengths,
      #argument.lengths == 1 and "axis" or "axes", table.concat(value.shape, ", "))
  end
  return value
end

---Learns n from an axis that is declared as n, n + 1 or n - 1.
---@param sig ws.Signature
---@param bound table<string, any>
local function infer_sizes(sig, bound)
  for _, pattern in ipairs { "^([%a_][%w_]*)$", "^([%a_][%w_]*) ?([+-] ?%d+)$" } do
    for _, argument in ipairs(sig.arguments) do
      local shape = argument.lengths and bound[argument.name] and bound[argument.name].shape or {}
      for axis, length in ipairs(shape[1] and argument.lengths or {}) do
        local name, offset = length.text:match(pattern)
        if sig.named[name] and not bound[name] then
          bound[name] = scalar(sig, sig.named[name], shape[axis] - tonumber(((offset or "0"):gsub(" ", ""))))
        end
      end
    end
  end
end

---@param argument ws.KernelArgument
---@param bound table<string, any>
---@return integer[]
function arguments.shape(argument, bound)
  local shape = {}
  for axis, length in ipairs(argument.lengths) do
    shape[axis] = length.value(bound)
  end
  return shape
end

---Returns every argument's value by name, but for the arrays that the kernel writes and that were not given.
---@param sig ws.Signature
---@param given table<string, any>
---@param stand_ins? table<string, {shape: integer[]}> for arrays that do not exist yet
---@return table<string, any>
function arguments.bind(sig, given, stand_ins)
  local bound = stand_ins or {} ---@type table<string, any>
  for name in pairs(given) do
    if type(name) ~= "string" then
      check.fail("%s takes its arguments by name, as in kernel{x = x}", sig.title)
    elseif not sig.named[name] then
      check.fail("%s has no argument '%s'%s", sig.title, name, suggest.hint(name, lists.sorted_names(sig.named)))
    end
  end
  for _, argument in ipairs(sig.arguments) do
    if given[argument.name] ~= nil then
      bound[argument.name] = (argument.lengths and array or scalar)(sig, argument, given[argument.name])
    end
  end
  infer_sizes(sig, bound)
  for _, argument in ipairs(sig.arguments) do
    if not (bound[argument.name] or argument.written) then
      check.fail("%s needs a value for '%s'", sig.title, argument.text)
    end
  end
  for _, argument in ipairs(sig.arguments) do
    local found = argument.lengths and bound[argument.name] and table.concat(bound[argument.name].shape, ", ")
    local wanted = found and table.concat(arguments.shape(argument, bound), ", ")
    if found ~= wanted then
      check.fail("%s: '%s' needs the shape [%s] to fit the rest, not [%s]", sig.title, argument.text, wanted, found)
    end
  end
  return bound
end

---Makes the arrays that are missing, as zeros, and returns all that the kernel writes.
---@param sig ws.Signature
---@param bound table<string, any>
---@param device string
---@return ws.Array[]
function arguments.outputs(sig, bound, device)
  local outputs = {}
  for _, argument in ipairs(sig.arguments) do
    if argument.written then
      require "ws.array"
      bound[argument.name] = bound[argument.name]
        or arrays.new(arguments.shape(argument, bound), argument.dtype, device):assign(0)
      outputs[#outputs + 1] = bound[argument.name]
    end
  end
  return outputs
end

---In the order that source.lua gives the parameters.
---@param sig ws.Signature
---@param bound table<string, any>
---@return any[] slots
---@return table<integer, boolean> written
---@return table<string, integer> slot_of each argument
function arguments.slots(sig, bound)
  local slots, written, slot_of = { rank = #sig.indices }, {}, {}
  for axis, index in ipairs(sig.indices) do
    slots[axis] = index.length.value(bound)
  end
  for _, argument in ipairs(sig.arguments) do
    slots[#slots + 1] = bound[argument.name]
    written[#slots], slot_of[argument.name] = argument.written or nil, #slots
    for _, length in ipairs(argument.lengths or {}) do
      slots[#slots + 1] = not length.fixed and length.value(bound) or nil
    end
  end
  return slots, written, slot_of
end

return arguments
