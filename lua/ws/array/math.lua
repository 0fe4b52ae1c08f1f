-- Element-wise functions, comparisons and reductions.
require "ws.array"
local compute = require "ws.c.array_math"
local declare = require "ws.declare"

local OPERAND = "a number, list or array, broadcast against the others"

---@param name string
---@param help string
---@param example string
---@param args ws.Parameter[]
local function define_map(name, help, example, args)
  local run = compute.operation(name:match("%w+$"):upper())
  declare.define { name = name, help = help, args = args, returns = "array", example = example, run = run }
end

for name, what in pairs {
  abs = "The absolute value of each element",
  abs2 = "The squared absolute value of each element, which is the power of a spectrum",
  angle = "The phase of each element, in radians",
  conj = "The complex conjugate of each element",
  sqrt = "The square root of each element",
  exp = "The exponential of each element",
  log = "The natural logarithm of each element",
  log10 = "The base-10 logarithm of each element",
  sin = "The sine of each element, an angle in radians",
  cos = "The cosine of each element, an angle in radians",
  tan = "The tangent of each element, an angle in radians",
  floor = "Each element rounded down",
  ceil = "Each element rounded up",
  round = "Each element rounded to the nearest whole number, and halves to the even one",
  isnan = "Whether each element is NaN",
  isfinite = "Whether each element is neither NaN nor infinite",
} do
  define_map("array:" .. name, what .. ".", ("ws.array{0.5, 1, 2}:%s()"):format(name), {})
end

for name, what in pairs {
  lt = "Whether each element is less than",
  le = "Whether each element is at most",
  gt = "Whether each element is greater than",
  ge = "Whether each element is at least",
  eq = "Whether each element equals",
  ne = "Whether each element differs from",
  minimum = "The lesser of each element and",
  maximum = "The greater of each element and",
} do
  local example = ("ws.array{1, 2, 3}:%s(2)"):format(name)
  define_map("array:" .. name, what .. " the other value.", example, { { "other", "any", help = OPERAND } })
end

define_map("complex", "Join real and imaginary parts.", "ws.complex(0, ws.range(0, 3)):exp()", {
  { "re", "any", help = OPERAND },
  { "im", "any", help = OPERAND },
})

define_map("where", "Choose, element by element, between two values.", "ws.where(ws.range(1, 4):gt(2), 1, 0 / 0)", {
  { "condition", "any", help = "a bool array, such as a:gt(0)" },
  { "if_true", "any", help = OPERAND },
  { "if_false", "any", help = OPERAND },
})

for name, what in pairs {
  sum = "The sum, or the count of true elements",
  mean = "The mean",
  std = "The standard deviation",
  min = "The least element",
  max = "The greatest element",
  argmin = "The first position of the least element",
  argmax = "The first position of the greatest element",
  median = "The median",
} do
  declare.define {
    name = "array:" .. name,
    help = what .. ". A number for the whole array, or an array along one axis.",
    options = {
      { "axis", "integer", help = "the axis to reduce, from 1, or from -1 for the last; all of them if not given" },
      { "skip_nan", "boolean", default = false, help = "leave out NaN, which otherwise wins" },
      { "keepdims", "boolean", default = false, help = "keep the axis, with length 1, for broadcasting" },
      name == "std" and { "ddof", "number", default = 0, min = 0, help = "divide by the count less this" } or nil,
    },
    returns = "array|number",
    example = ("obs:read():%s{axis = 1}"):format(name),
    run = function(self, opt)
      return compute.reduce(self, name, opt.axis, opt)
    end,
  }
end
