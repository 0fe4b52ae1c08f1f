-- Times and periods as they are at the solar system's barycentre.
local c = require "ws.c.fold"
local sites = require "ws.fold.sites"

local barycentre = {}

local RATE_STEP_S = 20

---@class ws.SkyPosition
---@field ra_deg? number
---@field dec_deg? number
---@field parallax_mas? number

---A function of the time from the observation's start, which gives what to add to that time, and to the header's
---`mjd_s`, for TDB at the barycentre. Otherwise nil, and what is unknown.
---@param h table a header or its values
---@param site? ws.Site the header's telescope if not given
---@param position? ws.SkyPosition the header's if not given
---@return (fun(time_s: number): number)?
---@return string?
function barycentre.delay(h, site, position)
  if h.barycentric then
    return function()
      return 0
    end
  end
  site = site or sites.named(h.telescope)
  position = position or { ra_deg = h.ra_deg, dec_deg = h.dec_deg }
  if not (site and position.ra_deg and position.dec_deg) then
    return nil, site and "the position" or "the site"
  end
  local sighting = { x_m = site.x_m, y_m = site.y_m, z_m = site.z_m, mjd_day = h.mjd_day, mjd_s = h.mjd_s }
  sighting.ra_deg, sighting.dec_deg, sighting.parallax_mas = position.ra_deg, position.dec_deg, position.parallax_mas
  if not (h.mjd_day >= 36934 and h.mjd_day < 88069) then -- from 1960, when UTC began, until ERFA's ephemeris ends
    return nil, "the date"
  end
  return function(time_s)
    return c.barycentric_delay(sighting, time_s)
  end
end

---Barycentric seconds in one of the telescope's at a time, and how fast that changes.
---@param delay fun(time_s: number): number
---@param time_s number
---@return number
---@return number
function barycentre.rate(delay, time_s)
  local before, now, after = delay(time_s - RATE_STEP_S), delay(time_s), delay(time_s + RATE_STEP_S)
  return 1 + (after - before) / (2 * RATE_STEP_S), (after - 2 * now + before) / RATE_STEP_S ^ 2
end

return barycentre
