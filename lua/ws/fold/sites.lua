-- Where telescopes are.
local c = require "ws.c.fold"
local check = require "ws.check"

local sites = {}

---@class ws.Site
---@field name string
---@field x_m number ITRF
---@field y_m number
---@field z_m number
---@field code? string what TEMPO calls it

-- Names, TEMPO's code, and ITRF coordinates in metres as PINT's list of observatories gives them.
---@type [string, string?, number, number, number][]
local KNOWN = {
  { "Algonquin ARO", nil, 918091.647, -4346129.702, 4562012.861 },
  { "Arecibo AO", "3", 2390487.08, -5564731.357, 1994720.633 },
  { "ATA HCRO", nil, -2524263.18, -4123529.78, 4147966.36 },
  { "ATCA Narrabri", nil, -4752329.7, 2790505.934, -3200483.747 },
  { "CHIME", "y", -2059166.313, -3621302.972, 4814304.113 },
  { "DSS-43 Tidbinbilla", nil, -4460892.6, 2682358.9, -3674756.0 },
  { "Effelsberg EFF", "g", 4033947.146, 486990.898, 4900431.067 },
  { "FAST", "k", -1668557.0, 5506838.0, 2744934.0 },
  { "GB140", "a", 882872.57, -4924552.73, 3944154.92 },
  { "GB20m", nil, 883772.797, -4924385.598, 3944042.499 },
  { "GBT GB GreenBank", "1", 882589.289, -4924872.368, 3943729.418 },
  { "GMRT uGMRT", "r", 1657059.36, 5797913.14, 2073026.71 },
  { "Goldstone", nil, -2353621.22, -4641341.52, 3677052.352 },
  { "Hartebeesthoek HartRAO", nil, 5085442.78, 2668263.483, -2768697.034 },
  { "Hobart", "4", -3950077.96, 2522377.31, -4311667.52 },
  { "Jodrell Lovell JB JBO JodrellBank", "8", 3822625.769, -154105.255, 5086486.256 },
  { "KAT-7", nil, 5109943.105, 2003650.736, -3239908.32 },
  { "LOFAR", "t", 3826577.462, 461022.624, 5064892.526 },
  { "LWA1", "x", -1602196.6, -5042313.47, 3553971.51 },
  { "LWA-SV", nil, -1531155.544, -5045324.305, 3579583.895 },
  { "MeerKAT", "m", 5109360.133, 2006852.586, -3238948.127 },
  { "Molonglo MOST UTMOST", "e", -4483311.64, 2648815.92, -3671909.31 },
  { "MWA", "u", -2559454.08, 5095372.14, -2849057.18 },
  { "Nancay NRT NCY", "f", 4324165.81, 165927.11, 4670132.83 },
  { "Nanshan", nil, 228310.702, 4631922.905, 4367064.059 },
  { "NenuFAR", nil, 4323980.285, 165608.799, 4670302.65 },
  { "NorthernCross", "d", 4461242.882, 919559.835, 4449633.22 },
  { "Ooty ORT", nil, 1442712.95, 6087044.73, 1251052.35 },
  { "Parkes PKS Murriyang", "7", -4554231.5, 2816759.1, -3454036.3 },
  { "SRT Sardinia", "z", 4865182.766, 791922.689, 4035137.174 },
  { "Tianma SHAO", "s", -2826711.951, 4679231.627, 3274665.675 },
  { "VLA JVLA", "6", -1601192.0, -5041981.4, 3554871.4 },
  { "WSRT Westerbork", "i", 3828445.659, 445223.6, 5064921.568 },
  { "geocentre geocenter COE", "0", 0, 0, 0 },
}

local GEODETIC = {
  { "lon_deg", "number", required = true, min = -360, max = 360 },
  { "lat_deg", "number", required = true, min = -90, max = 90 },
  { "height_m", "number", default = 0, min = -1e4, max = 1e5 },
}

---@param name string
---@return string
local function plain(name)
  return (name:lower():gsub("[%s_-]", ""))
end

---A telescope by any of its names, or by TEMPO's code.
---@param name string
---@return ws.Site?
function sites.named(name)
  local wanted = plain(name)
  for _, known in ipairs(KNOWN) do
    for alias in (known[1] .. " " .. (known[2] or "")):gmatch "%S+" do
      if plain(alias) == wanted then
        return { name = known[1]:match "%S+", code = known[2], x_m = known[3], y_m = known[4], z_m = known[5] }
      end
    end
  end
end

---Whether that is what TEMPO or tempo2 calls the barycentre.
---@param name string
---@return boolean
function sites.is_barycentre(name)
  name = plain(name)
  return name == "@" or name == "ssb" or name == "bat" or name:find "^bary" ~= nil
end

---@param xyz any[]
---@return ws.Site
local function from_itrf(xyz)
  local radius_m = #xyz == 3 and check.is(xyz, "number[]") and math.sqrt(xyz[1] ^ 2 + xyz[2] ^ 2 + xyz[3] ^ 2)
  if not radius_m or math.abs(radius_m - 6.37e6) > 1e5 then
    check.fail "a site's three numbers are ITRF x, y and z in metres, and must lie on the Earth's surface"
  end
  return { name = "the given site", x_m = xyz[1], y_m = xyz[2], z_m = xyz[3] }
end

---What a user gave: a name, ITRF coordinates as a list or as text, or {lon_deg =, lat_deg =, height_m =}.
---@param given string|table
---@return ws.Site
function sites.given(given)
  if type(given) == "table" and not given[1] then
    local place = check.options("site", GEODETIC, given)
    return from_itrf { c.from_geodetic(place.lon_deg, place.lat_deg, place.height_m) }
  elseif type(given) == "table" then
    return from_itrf(given)
  end
  local numbers = {}
  for word in given:gmatch "[^%s,]+" do
    numbers[#numbers + 1] = tonumber(word) or word
  end
  if #numbers > 1 and type(numbers[1]) == "number" then
    return from_itrf(numbers)
  end
  local site, names = sites.named(given), {}
  for i, known in ipairs(KNOWN) do
    names[i] = known[1]:match "%S+"
  end
  if not site then
    local message = "no site is called %s; give ITRF x,y,z in metres, or one of %s"
    check.fail(message, check.describe(given), table.concat(names, ", "))
  end
  return site --[[@as ws.Site]]
end

return sites
