-- Where telescopes are.
local c = require "ws.c.fold"
local check = require "ws.check"

local sites = {}

---@class ws.Site
---@field name string
---@field x_m number ITRF
---@field y_m number
---@field z_m number

-- ITRF coordinates in metres, from PINT's and tempo2's lists, by the names that they, TEMPO and PRESTO use.
-- Where one-letter codes disagree, they are TEMPO's. Dishes a microsecond apart count as one site.
---@type [string, number, number, number][]
local KNOWN = {
  { "Acre AcreRoad", 3573741.1, -269156.7, 5258407.3 },
  { "Algonquin ARO AR", 918091.647, -4346129.702, 4562012.861 },
  { "Arecibo AO AOUTC 3", 2390487.08, -5564731.357, 1994720.633 },
  { "ATA HCRO AT", -2524263.18, -4123529.78, 4147966.36 },
  { "ATCA Narrabri", -4752329.7, 2790505.934, -3200483.747 },
  { "Cambridge cam", 3919982.8, 2652.0, 5013849.8 },
  { "CCERA", 1081906.0, -4358005.6, 4514986.2 },
  { "CHIME CH y", -2059166.313, -3621302.972, 4814304.113 },
  { "Darnhall", 3828714.5, -169459.0, 5080647.7 },
  { "DE601 eflfr", 4034101.9, 487012.4, 4900230.2 },
  { "DE602 uwlfr", 4152568.4, 828788.8, 4754361.9 },
  { "DE603 tblfr", 3940296.1, 816722.5, 4932394.2 },
  { "DE604 polfr", 3796380.3, 877613.8, 5032712.3 },
  { "DE605 julfr", 4005681.4, 450968.3, 4926457.9 },
  { "DE609 ndlfr", 3727218.1, 655108.8, 5117002.8 },
  { "Defford", 3923069.1, -146804.4, 5009320.6 },
  { "DRAO DR", -2058897.6, -3621371.3, 4814353.6 },
  { "DSS-43 Tidbinbilla tid43", -4460892.6, 2682358.9, -3674756.0 },
  { "Effelsberg EFF EF EB LEAP effix EffelsbergAsterix g", 4033947.146, 486990.898, 4900431.067 },
  { "FAST FA k", -1668557.0, 5506838.0, 2744934.0 },
  { "FI609 filfr", 2136819.2, 810039.6, 5935299.1 },
  { "FR606 frlfr", 4324017.1, 165545.2, 4670271.1 },
  { "GB140 G1 GB43m GB140ft a", 882872.57, -4924552.73, 3944154.92 },
  { "GB20m G2 GB20 NRAO20 GB20mXYZ", 883772.797, -4924385.598, 3944042.499 },
  { "GB300 G3 9", 881856.6, -4925311.9, 3943459.7 },
  { "GB85-3 G8 b", 882315.3, -4925191.4, 3943414.0 },
  { "GBT GB GreenBank 1", 882589.289, -4924872.368, 3943729.418 },
  { "GEO600 geohf", 3856309.9, 666599.0, 5019641.4 },
  { "geocentre geocenter COE geo geoNoGPS geoGPS coeGPS geocenterGPS o 0", 0, 0, 0 },
  { "GMRT uGMRT GM r", 1657059.36, 5797913.14, 2073026.71 },
  { "Goldstone GS", -2353621.22, -4641341.52, 3677052.352 },
  { "GRAO", 6346273.5, -33779.7, 634844.9 },
  { "Hamburg", 3788815.6, 1131748.3, 5035101.2 },
  { "Hanford LHO H1", -2161414.9, -3834695.2, 4600350.2 },
  { "Hartebeesthoek HartRAO hart", 5085442.78, 2668263.483, -2768697.034 },
  { "HAWC", -767864.4, -5987810.7, 2064148.6 },
  { "HESS", 5622462.4, 1665449.2, -2505096.8 },
  { "Hobart HO hob 4", -3950077.96, 2522377.31, -4311667.52 },
  { "IAR1 IAR2", 2765357.1, -4449629.0, -3625726.5 },
  { "IE613 ielfr", 3801692.3, -528984.3, 5076957.6 },
  { "Jodrell Lovell JB JBO JodrellBank 8", 3822625.769, -154105.255, 5086486.256 },
  { "Jodrell42ft JB42ft jb42", 3822294.8, -153862.3, 5085987.1 },
  { "JodrellM4 jbm4", 3822252.6, -153995.7, 5086051.4 },
  { "JodrellMkII JBMkII jbmk2 J2 h", 3822846.8, -153802.3, 5086285.9 },
  { "KAGRA K1 LCGT", -3777336.0, 3484898.4, 3765313.7 },
  { "KAT-7 K7", 5109943.105, 2003650.736, -3239908.32 },
  { "Knockin", 3859711.5, -201995.1, 5056134.3 },
  { "LaPalma lap MAGIC LST", 5327021.7, -1719555.6, 3051967.9 },
  { "Livingston LLO L1", -74276.0, -5496283.7, 3224257.0 },
  { "LOFAR LF t", 3826577.462, 461022.624, 5064892.526 },
  { "LV614 irlfr", 3183249.8, 1276801.4, 5359469.7 },
  { "LWA-SV LS", -1531155.544, -5045324.305, 3579583.895 },
  { "LWA1 LWA LW x", -1602196.6, -5042313.47, 3553971.51 },
  { "MeerKAT MK m", 5109360.133, 2006852.586, -3238948.127 },
  { "Molonglo MOST UTMOST MO e", -4483311.64, 2648815.92, -3671909.31 },
  { "MWA MW u", -2559454.08, 5095372.14, -2849057.18 },
  { "Nancay NRT NCY NC NUPPI ncyobs OP obspm w f", 4324165.81, 165927.11, 4670132.83 },
  { "Nanshan NS UAO", 228310.702, 4631922.905, 4367064.059 },
  { "NenuFAR", 4323980.285, 165608.799, 4670302.65 },
  { "NorthernCross BO d", 4461242.882, 919559.835, 4449633.22 },
  { "Ooty ORT OR", 1442712.95, 6087044.73, 1251052.35 },
  { "Parkes PKS Murriyang PK 7", -4554231.5, 2816759.1, -3454036.3 },
  { "PicoVeleta PV v", 5088964.0, -301689.8, 3825017.0 },
  { "PL610 bolfr", 3738462.9, 1148244.0, 5021710.4 },
  { "PL611 lalfr", 3850981.4, 1438994.5, 4860498.7 },
  { "PL612 balfr", 3551482.3, 1334203.2, 5110157.1 },
  { "Princeton PR 5", 1288748.4, -4694221.8, 4107418.8 },
  { "PS1 PS p", -5461997.8, -2412559.0, 2243024.0 },
  { "Quabbin QU 2", 1430913.3, -4495711.4, 4278114.0 },
  { "SE607 onlfr", 3370272.1, 712125.6, 5349990.9 },
  { "SRT Sardinia SR SardiniaRadioTelescope z", 4865182.766, 791922.689, 4035137.174 },
  { "Tabley Pickmere", 3817176.6, -162921.2, 5089462.0 },
  { "Tianma SHAO SH s", -2826711.951, 4679231.627, 3274665.675 },
  { "UK608 uklfr", 4008462.3, -100376.9, 4943716.6 },
  { "UTR-2", 3307865.2, 2487350.5, 4836939.8 },
  { "Virgo V1", 4546374.1, 842989.7, 4378577.0 },
  { "VLA JVLA VL VLAsite V2 c 6", -1601192.0, -5041981.4, 3554871.4 },
  { "Warkworth Warkworth30m Warkworth12m wark30m wark12m", -5115425.6, 477880.3, -3767042.8 },
  { "WSRT Westerbork WS WT WE i", 3828445.659, 445223.6, 5064921.568 },
}

-- Endings of names that only choose a clock, an old survey of the site, or a LOFAR station's antennas.
local ENDINGS = { "pre2021$", "[ad]fb$", "roach$", "rch$", "[lh]b[ah]$" }

local GEODETIC = {
  { "lon_deg", "number", required = true, min = -360, max = 360 },
  { "lat_deg", "number", required = true, min = -90, max = 90 },
  { "height_m", "number", default = 0, min = -1e4, max = 1e5 },
}

---@param name string
---@return string
local function plain(name)
  return (name:lower():gsub("[%s_]", ""):gsub("(.)%-", "%1"))
end

local BY_NAME, NAMES = {}, {}
for i, known in ipairs(KNOWN) do
  NAMES[i] = known[1]:match "%S+"
  for alias in known[1]:gmatch "%S+" do
    BY_NAME[plain(alias)] = { name = NAMES[i], x_m = known[2], y_m = known[3], z_m = known[4] }
  end
end

---A telescope by any of its names, or by TEMPO's code.
---@param name string
---@return ws.Site?
function sites.named(name)
  local wanted = plain(name)
  local number = wanted:find "^[1-3]%d$" and tonumber(wanted) -- TEMPO's polycos number its letters from 10
  wanted = number and ("abcdefghijklmnopqrstuvwxyz"):sub(number - 9, number - 9) or wanted
  for _, ending in ipairs(ENDINGS) do
    wanted = wanted:gsub(ending, "")
  end
  return BY_NAME[wanted]
end

---Whether that is what TEMPO or tempo2 calls the barycentre.
---@param name string
---@return boolean
function sites.is_barycentre(name)
  name = plain(name)
  return name == "@" or name == "-1" or name == "ssb" or name == "bat" or name:find "^bary" ~= nil
end

-- Where tempo2 and PINT do not know a site by its first name.
local CODES = {
  ["DSS-43"] = "tid43",
  GB20m = "gb20",
  ["GB85-3"] = "gb853",
  geocentre = "coe",
  Jodrell42ft = "jb42",
  JodrellMkII = "jbmk2",
  LaPalma = "lap",
  LV614 = "lv614hba",
  ["LWA-SV"] = "lwa_sv",
  Molonglo = "most",
  NorthernCross = "northern_cross",
  Ooty = "ort",
  PicoVeleta = "pv",
  Tianma = "shao",
  Warkworth = "wark30m",
}

local CLOCKS = { effix = true, leap = true, ncyobs = true, nuppi = true, aoutc = true }

---What a file of arrival times calls a telescope. A name that also chooses a clock is kept.
---@param name string
---@return string?
function sites.code(name)
  local site = sites.named(name)
  if site and (CLOCKS[plain(name)] or not BY_NAME[plain(name)] and not tonumber(name)) then
    return name:lower()
  end
  return sites.is_barycentre(name) and "@" or site and (CODES[site.name] or site.name:lower())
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
  local site = sites.named(given)
  if not site then
    local message = "no site is called %s; give ITRF x,y,z in metres, or one of %s"
    check.fail(message, check.describe(given), table.concat(NAMES, ", "))
  end
  return site --[[@as ws.Site]]
end

return sites
