-- The array class: its fields, indexing, operators and views.
local check = require "ws.check"
local declare = require "ws.declare"
local arrays = require "ws.c.array"
local compute = require "ws.c.array_math"
local values = require "ws.c.array_values"

---@class ws.Array
---@field shape integer[]
---@field size integer
---@field dtype string
---@field device string
---@field [integer] any
---@field [string] any its methods
---@operator add(any): ws.Array
---@operator sub(any): ws.Array
---@operator mul(any): ws.Array
---@operator div(any): ws.Array
---@operator mod(any): ws.Array

local array = {}

array.DTYPES = { "bool", "int64", "float32", "float64", "complex64", "complex128" }

---@param shape integer[]|integer
---@param dtype string
---@param device string
---@return ws.Array
function array.zeros(shape, dtype, device)
  return compute.assign(arrays.new(shape, dtype, device), 0)
end

---@param key any
---@return integer
local function position(key)
  local at = type(key) == "number" and math.tointeger(key)
  if not at then
    check.fail("an array's index must be a whole number, not %s; see help 'array:slice'", check.describe(key))
  end
  return at --[[@as integer]]
end

local metatable = declare.class {
  name = "array",
  help = "Numbers of one type along one or more axes, on the CPU or a GPU. a[i] counts from 1 along the first axis.",
  fields = {
    { "shape", "integer[]", help = "the length of each axis", get = arrays.shape },
    { "size", "integer", help = "the number of elements", get = arrays.size },
    { "dtype", "string", help = "the elements' type: " .. table.concat(array.DTYPES, ", "), get = arrays.dtype },
    { "device", "string", help = "where the elements are: cpu or gpu:N", get = arrays.device },
  },
  index = function(self, key)
    -- As with a Lua list, there is nil past the end, which is where ipairs stops.
    if type(key) ~= "string" and position(key) <= #self then
      return arrays.pick(self, 1, key)
    end
  end,
}

function metatable.__newindex(self, key, value)
  compute.assign(arrays.pick(self, 1, position(key), true), value)
end

function metatable.__len(self)
  return arrays.length(self, 1)
end

function metatable.__pairs(self)
  return ipairs(self)
end

function metatable.__tostring(self)
  return require "ws.array.text" (self)
end

function metatable.__lt()
  check.fail "Lua's < and > give one answer, not an array: use a:lt(b), a:le(b), a:gt(b) or a:ge(b)"
end

metatable.__le = metatable.__lt

local OPERATORS = { unm = "NEG", band = "AND", bor = "OR", bxor = "XOR", bnot = "NOT" }
for _, event in ipairs { "add", "sub", "mul", "div", "pow", "mod", "idiv" } do
  OPERATORS[event] = event:upper()
end
for event, key in pairs(OPERATORS) do
  metatable["__" .. event] = compute.operation(key)
end

declare.define {
  name = "array:slice",
  help = "A view of part of one axis, sharing the array's memory. Negative positions count from the end.",
  options = {
    { "axis", "integer", default = 1, help = "the axis to cut" },
    { "from", "integer", help = "the first position to keep" },
    { "to", "integer", help = "the last position to keep" },
    { "step", "integer", help = "keep every so many; a negative step runs backwards" },
    { "at", "integer", help = "take this one position instead, and drop the axis" },
  },
  returns = "array",
  example = "obs:read():slice{axis = 2, from = 3, to = 10}",
  run = function(self, opt)
    if not opt.at then
      return arrays.slice(self, opt.axis, opt.from, opt.to, opt.step or 1)
    elseif opt.from or opt.to or opt.step then
      check.fail "array:slice takes either at, or from, to and step"
    end
    return arrays.pick(self, opt.axis, opt.at)
  end,
}

declare.define {
  name = "array:reshape",
  help = "The same elements in another shape, the last axis varying fastest. A view, unless they are scattered.",
  args = { { "shape", "integer[]|integer", help = "the new lengths; one may be -1, for whatever is left" } },
  returns = "array",
  example = "ws.range(1, 12):reshape{3, 4}",
  run = arrays.reshape,
}

declare.define {
  name = "array:transpose",
  help = "A view with the axes in another order.",
  args = { { "axes", "integer[]", optional = true, help = "the order to take them in; reversed if not given" } },
  returns = "array",
  example = "obs:read():transpose()",
  run = arrays.transpose,
}

declare.define {
  name = "array:real",
  help = "A view of the real parts.",
  returns = "array",
  example = "ws.fft{1, 2, 3}:real()",
  run = function(self)
    return arrays.part(self, false) or self
  end,
}

declare.define {
  name = "array:imag",
  help = "A view of the imaginary parts, or zeros if the array is real.",
  returns = "array",
  example = "ws.fft{1, 2, 3}:imag()",
  run = function(self)
    return arrays.part(self, true) or array.zeros(arrays.shape(self), arrays.dtype(self), arrays.device(self))
  end,
}

declare.define {
  name = "array:copy",
  help = "A copy with memory of its own, perhaps of another type. Conversion to int64 rounds toward zero.",
  options = { { "dtype", array.DTYPES, help = "the copy's type" } },
  returns = "array",
  example = 'obs:read():copy{dtype = "float64"}',
  run = function(self, opt)
    return arrays.copy(self, opt.dtype or self.dtype)
  end,
}

declare.define {
  name = "array:assign",
  help = "Overwrite every element, and return the array. Views of the same memory change with it.",
  args = { { "value", "any", help = "a number, list or array, broadcast to this shape" } },
  returns = "array",
  example = "obs:read():slice{axis = 2, from = 3, to = 5}:assign(0)",
  run = compute.assign,
}

declare.define {
  name = "array:to",
  help = "The array on a device: itself if it is there already, and otherwise a copy.",
  args = { { "device", "string", optional = true, help = "cpu, gpu or gpu:N; the settings' if not given" } },
  returns = "array",
  example = "obs:read():to():mean()",
  run = function(self, device)
    return arrays.move(self, device or ws.device())
  end,
}

declare.define {
  name = "array:totable",
  help = "The elements as nested Lua lists. A complex number is {re =, im =}.",
  returns = "list",
  example = "ws.range(1, 3):totable()",
  run = function(self)
    return values.to_lists(self)
  end,
}

declare.define {
  name = "array:save",
  help = "Write the array as a NumPy `.npy` file, which ws.load reads back.",
  args = { { "path", "path", help = "the file; it appears whole or not at all" } },
  example = 'obs:read():mean{axis = 1}:save "bandpass.npy"',
  run = function(self, path)
    if require("ws.files").extension(path) ~= "npy" then
      check.fail("%s: an array is saved as .npy; for CSV, make a table with ws.table{x = a:totable()}", path)
    end
    require("ws.files").replace(path, nil, require("ws.c.array_files").save, self, path)
  end,
}

return array
