-- Fourier transforms, with NumPy's conventions.
require "ws.array"
local compute = require "ws.c.array_math"
local declare = require "ws.declare"
local values = require "ws.c.array_values"

for name, help in pairs {
  fft = "The discrete Fourier transform along one axis, from zero frequency up and then the negative ones.",
  ifft = "The inverse of ws.fft.",
  rfft = "The Fourier transform of real values along one axis: the n // 2 + 1 frequencies from zero up.",
  irfft = "The inverse of ws.rfft. Give n if the series had an odd length.",
} do
  declare.define {
    name = name,
    help = help,
    args = { { "values", "array|list", help = "transformed on the device that holds them" } },
    options = {
      { "axis", "integer", default = -1, help = "the axis to transform; -1 is the last" },
      { "n", "integer", min = 1, help = "the transform's length, for which the input is cut or padded with zeros" },
      { "norm", { "backward", "ortho", "forward" }, default = "backward", help = "the direction that divides by n" },
    },
    returns = "array",
    example = ("ws.%s(obs:read(), {axis = 1})"):format(name),
    run = function(given, opt)
      local array = type(given) == "table" and values.from_lists(given) or given
      return compute.fft(array, name, opt.axis, opt.n or 0, opt.norm)
    end,
  }
end

---@param name string
---@param bins fun(n: integer): ws.Array
local function define_frequencies(name, bins)
  declare.define {
    name = name .. "freq",
    help = ("The frequency of each element of ws.%s's result, in Hz."):format(name),
    args = { { "n", "integer", min = 1, help = "the transform's length" } },
    options = { { "tsamp_s", "number", default = 1, above = 0, help = "the time between samples" } },
    returns = "array",
    example = ("ws.%sfreq(8, {tsamp_s = 0.001})"):format(name),
    run = function(n, opt)
      return bins(n) / (n * opt.tsamp_s)
    end,
  }
end

define_frequencies("fft", function(n)
  local bins = values.count(0, 1, n)
  if n > 1 then
    bins:slice { from = -(n // 2) }:assign(values.count(-(n // 2), 1, n // 2))
  end
  return bins
end)

define_frequencies("rfft", function(n)
  return values.count(0, 1, n // 2 + 1)
end)
