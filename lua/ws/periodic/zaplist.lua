-- A zaplist as the ranges of frequency that it removes from one observation.
local barycentre = require "ws.fold.barycentre"
local birdies = require "ws.periodic.birdies"
local check = require "ws.check"
local lists = require "ws.lists"
local sites = require "ws.fold.sites"

local zaplist = {}

local MAX_RANGES = 1000000
local MOST_DOPPLER = 1.05e-4
local DEFAULT_BINS = 4

---The least and greatest factors, during the observation, from a frequency in the other frame to one in the data's.
---@param h table
---@param site? string|table
---@return number
---@return number
local function doppler_range(h, site)
  local at_telescope = setmetatable({ barycentric = false }, { __index = h })
  local delay = barycentre.delay(at_telescope, site and sites.given(site))
  if not delay then
    return 1 - MOST_DOPPLER, 1 + MOST_DOPPLER
  end
  local power = h.barycentric and -1 or 1
  local first, last = barycentre.rate(delay, h.start_s) ^ power, barycentre.rate(delay, h.start_s + h.length_s) ^ power
  return math.min(first, last), math.max(first, last)
end

---@param ranges {from_hz: number, to_hz: number}[]
---@return {from_hz: number, to_hz: number}[]
local function merged(ranges)
  local apart = {}
  for _, range in ipairs(lists.sort_by(ranges, "from_hz")) do
    local last = apart[#apart]
    if last and range.from_hz <= last.to_hz then
      last.to_hz = math.max(last.to_hz, range.to_hz)
    else
      apart[#apart + 1] = range
    end
  end
  return apart
end

---Ranges in the data's own frame, in order and apart, each at least a Fourier bin wide.
---@param given string|table as for birdies.read
---@param h table a header or its values
---@param site? string|table the header's telescope if not given
---@return {from_hz: number, to_hz: number}[]
function zaplist.read(given, h, site)
  local ranges, bin_hz, least, most = {}, 1 / h.length_s, doppler_range(h, site)
  for _, birdie in ipairs(birdies.read(given)) do
    local low, high = 1.0, 1.0
    if birdie.barycentric ~= (h.barycentric or false) then
      low, high = least, most
    end
    if birdie.harmonics > MAX_RANGES - #ranges then
      local name = type(given) == "string" and given or "the zaplist"
      check.fail("%s has over %d frequencies and harmonics", name, MAX_RANGES)
    end
    for n = 1, birdie.harmonics do
      local half_hz = math.max((birdie.width_hz or DEFAULT_BINS * bin_hz) * (birdie.growing and n or 1.0), bin_hz) / 2
      local freq_hz = n * (birdie.freq_hz + 0.0)
      ranges[#ranges + 1] = { from_hz = math.max(low * freq_hz - half_hz, 0), to_hz = high * freq_hz + half_hz }
    end
  end
  return merged(ranges)
end

return zaplist
