-- The dispersion constant, its option, and the delays that follow from it.
local dispersion = {}

---In s MHz^2 per pc cm^-3.
---@type number
dispersion.CONSTANT = require("ws.c.search").DISPERSION_CONSTANT

---The limits catch a constant in other units.
---@param help? string where the value comes from if it is not given; without this, the usual one is the default
---@return ws.Parameter
function dispersion.option(help)
  return {
    "dispersion_constant",
    "number",
    default = not help and dispersion.CONSTANT or nil,
    min = 4000,
    max = 4300,
    help = "in s MHz^2 per pc cm^-3" .. (help and "; " .. help or ""),
  }
end

---Seconds by which a unit of DM delays `low_mhz` after `high_mhz`.
---@param low_mhz number
---@param high_mhz number
---@param constant? number
---@return number
function dispersion.sweep_s(low_mhz, high_mhz, constant)
  return (constant or dispersion.CONSTANT) * (low_mhz ^ -2 - high_mhz ^ -2)
end

---The same, from a stream's reference frequency to its lowest channel.
---@param h table the header
---@param constant? number
---@return number
function dispersion.band_sweep_s(h, constant)
  return dispersion.sweep_s(math.min(h.freqs_mhz[1], h.freqs_mhz[h.nchan]), h.ref_freq_mhz, constant)
end

---How near and how far apart two dispersed tracks come within a band. Whether two rows are one burst is
---judged from this between coherent trials or runs, and against an injection. src/table/coincide.c compares beams.
---@param low_s number by which one follows the other, at one edge of the band
---@param high_s number and at the other
---@return number nearest_s
---@return number farthest_s
function dispersion.apart_s(low_s, high_s)
  local a, b = math.abs(low_s), math.abs(high_s)
  return low_s * high_s <= 0 and 0 or math.min(a, b), math.max(a, b)
end

return dispersion
