-- Making arrays.
local array = require "ws.array"
local arrays = require "ws.c.array"
local check = require "ws.check"
local declare = require "ws.declare"
local values = require "ws.c.array_values"

local DEVICE = { "device", "string", default = "cpu", help = "where to keep it: cpu, gpu, gpu:N or auto" }

---@param rows ws.Array[]
---@param dtype string?
---@param device string
---@return ws.Array
local function stack(rows, dtype, device)
  local shape = rows[1].shape
  for i, row in ipairs(rows) do
    if table.concat(row.shape, " ") ~= table.concat(shape, " ") or not dtype and row.dtype ~= rows[1].dtype then
      check.fail("ws.array: array %d of the list differs from the first in shape or dtype", i)
    end
  end
  local stacked = arrays.new({ #rows, table.unpack(shape) }, dtype or rows[1].dtype, device)
  for i, row in ipairs(rows) do
    stacked[i] = row
  end
  return stacked
end

declare.define {
  name = "array",
  help = "Make an array from nested lists, a table's column, another array, or a list of arrays to stack. "
    .. "A complex number is {re =, im =}.",
  args = { { "values", "record|array", help = "the elements" } },
  options = { { "dtype", array.DTYPES, help = "the elements' type; float64 for Lua's numbers if not given" }, DEVICE },
  returns = "array",
  example = 'ws.array({{1, 2, 3}, {4, 5, 6}}, {dtype = "float32"})',
  run = function(given, opt)
    if check.is(given, "array") then
      return arrays.move(arrays.copy(given, opt.dtype or given.dtype), opt.device)
    elseif check.is(given[1], "array") and check.is(given, "array[]") then
      return stack(given, opt.dtype, opt.device)
    end
    return arrays.move(values.from_lists(given, opt.dtype), opt.device)
  end,
}

declare.define {
  name = "zeros",
  help = "Make an array of zeros.",
  args = { { "shape", "integer[]|integer", help = "the length of each axis" } },
  options = { { "dtype", array.DTYPES, default = "float64", help = "the elements' type" }, DEVICE },
  returns = "array",
  example = 'ws.zeros({1024, 64}, {dtype = "float32"})',
  run = function(shape, opt)
    return array.zeros(shape, opt.dtype, opt.device)
  end,
}

declare.define {
  name = "range",
  help = "Make an array of evenly spaced values, with both ends included as in Lua's for loop.",
  args = { { "from", "number", help = "the first value" }, { "to", "number", help = "the value not to pass" } },
  options = {
    { "step", "number", default = 1, help = "from one value to the next" },
    { "dtype", array.DTYPES, default = "float64", help = "the elements' type" },
    DEVICE,
  },
  returns = "array",
  example = "ws.range(0, 1, {step = 0.25})",
  run = function(from, to, opt)
    -- The slack keeps an end that rounding puts just out of reach, as in 0.3 / 0.1.
    local count = math.tointeger(((to + 0.0 - from) / opt.step + 1e-9) // 1 + 1)
    if not count then
      check.fail("ws.range cannot go from %g to %g in steps of %g", from, to, opt.step)
    end
    local range = values.count(from, opt.step, math.max(count --[[@as integer]], 0))
    return arrays.move(opt.dtype == range.dtype and range or arrays.copy(range, opt.dtype), opt.device)
  end,
}
