-- The Earth's own motion, which smears a fast pulsar in a long observation.
local barycentre = require "ws.fold.barycentre"
local results = require "ws.fold.result"
local sites = require "ws.fold.sites"

local MOST_ACCEL_M_S2 = 0.04 -- its spin at the equator, and its orbit
local PARTS = 1024

---@class ws.EarthMotion
---@field delays_s number[] that make time uniform, in equal parts of the data; none if they are unknown or tiny
---@field accel_m_s2 number that they take out, at the middle
---@field unknown_m_s2 number the most that is left

---The delays leave out the Doppler shift at the middle, so periods stay topocentric.
---@param h table
---@param site? string|table
---@return ws.EarthMotion
return function(h, site)
  local delay = barycentre.delay(h, site and sites.given(site))
  local motion = { delays_s = {}, accel_m_s2 = 0.0, unknown_m_s2 = delay and 0.0 or MOST_ACCEL_M_S2 }
  if not delay or h.barycentric or MOST_ACCEL_M_S2 / results.LIGHT_M_S * h.length_s ^ 2 / 8 < h.tsamp_s / 2 then
    return motion
  end
  local middle_s = h.start_s + h.length_s / 2
  local at_middle_s, rate, change = delay(middle_s), barycentre.rate(delay, middle_s)
  for i = 1, PARTS do
    local after_s = ((i - 0.5) / PARTS - 0.5) * h.length_s
    motion.delays_s[i] = delay(middle_s + after_s) - at_middle_s - (rate - 1) * after_s
  end
  motion.accel_m_s2 = -change * results.LIGHT_M_S
  return motion
end
