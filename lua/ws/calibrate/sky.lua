-- The angle from a feed's receptors to north on the sky.
local c = require "ws.c.polarisation"
local check = require "ws.check"
local lists = require "ws.lists"
local session = require "ws.c.session"
local sites = require "ws.fold.sites"
local streams = require "ws.stream"

-- Dishes whose feeds turn with the parallactic angle, by their names in ws.fold.sites.
local ALTAZ = lists.places(lists.split [[Algonquin Arecibo ATA ATCA Cambridge Darnhall Defford DSS-43 Effelsberg GB20m
  GBT GMRT Goldstone Jodrell Jodrell42ft JodrellM4 JodrellMkII KAT-7 Knockin MeerKAT Nanshan Parkes PicoVeleta SRT
  Tabley Tianma VLA Warkworth]])
-- FAST turns its feed cabin, and ASKAP its dishes, as an equatorial mount would.
local EQUATORIAL = lists.places(lists.split "ASKAP FAST GB140 GB85-3 Hartebeesthoek IAR1 Ooty WSRT")

---@param stream userdata
---@param opt {mount: string?, site: (string|table)?, feed_angle_deg: number?}
---@return {angle_deg: number, site_m: number[]?, celestial: boolean} step
return function(stream, opt)
  local h, feed = streams.values(stream), c.feed(stream)
  local site = opt.site and sites.given(opt.site) or sites.named(h.telescope)
  local name = site and site.name or h.telescope:upper()
  local mount = opt.mount or (feed.celestial or EQUATORIAL[name]) and "equatorial"
    or (ALTAZ[name] or opt.site) and "altaz"
  local step = { angle_deg = opt.feed_angle_deg or feed.orientation_deg + feed.feed_angle_deg }
  local lacking = not mount and ("the mount of %s is"):format(name == "" and "the telescope" or check.describe(name))
    or mount == "altaz" and (not site and "the site is" or not (h.ra_deg and h.dec_deg) and "the source's position is")
  if lacking and opt.mount then
    check.fail("stream:calibrate: there is no parallactic angle, since %s unknown", lacking)
  elseif lacking then
    local message = "position angles are not corrected for the parallactic angle, since %s unknown; "
      .. "see the options mount and site of :calibrate"
    session.warn(message:format(lacking))
  elseif mount == "altaz" and site then
    step.site_m = { site.x_m, site.y_m, site.z_m }
  end
  step.celestial = not lacking
  return step
end
