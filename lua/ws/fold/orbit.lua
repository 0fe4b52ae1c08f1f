-- The delay that a pulsar's orbit adds to its pulses, by the timing models of Blandford & Teukolsky (1976, ApJ 205,
-- 580), Damour & Deruelle (1986, Ann. Inst. H. Poincaré 44, 263) and Lange et al. (2001, MNRAS 326, 274). Each keeps
-- its own approximations, since a .par file's values were fitted with them.
local check = require "ws.check"
local par = require "ws.fold.par"

local TURN, DAY_S, YEAR_S = 2 * math.pi, 86400, 365.25 * 86400
local SUN_S = 4.925490947e-6 -- G M / c^3
local SHORTEST_S, MOST_SPEED = 10, 0.05 -- of light
local RAD_PER_MAS = math.rad(1 / 3.6e6)

---In seconds and radians. Lists hold a value at the epoch and then its derivatives.
---@class ws.Orbit
---@field model "BT"|"DD"|"ELL1"
---@field epoch ws.Epoch of periastron, or for ELL1 of the ascending node
---@field turns number[]
---@field size number[] the projected semi-major axis, in light seconds
---@field eccentricity number[]
---@field omega number[] the longitude of periastron, apart from
---@field advance number its change for each radian of true anomaly
---@field eps1 number[]
---@field eps2 number[]
---@field shapiro fun(ecos: number, sine: number, angle: number): number
---@field get fun(key: string): number

---@param derivatives number[]
---@param time_s number
---@return number
local function taylor(derivatives, time_s)
  local sum = 0
  for n = #derivatives, 1, -1 do
    sum = sum * time_s / n + derivatives[n]
  end
  return sum
end

---TEMPO counts these in small units, and other programs do not. No real orbit's value could be either.
---@param value number
---@param unit number
---@param least number
---@return number
local function unscaled(value, unit, least)
  return math.abs(value) > least and value * unit or value
end

---By the range and shape, or the harmonic amplitudes of Freire & Wex (2010, MNRAS 409, 199).
---T2 takes its shape from KIN only if it has the line `SINI KIN`.
---@param read ws.Par
---@param model string
---@return fun(ecos: number, sine: number, angle: number): number
local function shapiro_of(read, model)
  local given = read.numbers
  local h3, tilt = given.H3 or 0, (read.texts.SINI or (read.texts.BINARY or ""):upper() ~= "T2") and given.KIN or 0
  local ratio = given.STIG or h3 ~= 0 and given.H4 and given.H4 / h3 or 0
  local range, shape = SUN_S * (given.M2 or 0), given.SINI or math.sin(math.rad(tilt))
  shape = given.SHAPMAX and 1 - math.exp(-given.SHAPMAX) or shape
  if h3 ~= 0 and (ratio == 0 or model == "ELL1" and not given.STIG) then
    return function(_, _, angle)
      local sum = 0
      for k = 3, ratio == 0 and 3 or math.min(math.max(given.NHARM or 4, 4), 100) do
        sum = sum + 4 / k * h3 * ratio ^ (k - 3) * math.cos(k * (angle - TURN / 4))
      end
      return sum
    end
  elseif h3 ~= 0 then
    range, shape = h3 / ratio ^ 3, 2 * ratio / (1 + ratio ^ 2)
  end
  return function(ecos, sine, angle)
    local delay_s = -2 * range * math.log(math.max(1 - ecos - shape * sine, 1e-9))
    if h3 ~= 0 and model == "ELL1" then -- whose orbit has absorbed the first two harmonics
      return delay_s - 2 * range * (math.log(1 + ratio ^ 2) + 2 * ratio * sine - ratio ^ 2 * math.cos(2 * angle))
    end
    return delay_s
  end
end

---The orbits since the epoch, from their frequency or period.
---@param get fun(key: string): number
---@param given table<string, number>
---@return number[]
local function turns_of(get, given)
  local freq_hz = given.FB0 or (1 / (get "PB" * DAY_S))
  local period_dot = unscaled(get "PBDOT", 1e-12, 1e-7) + unscaled(get "XPBDOT", 1e-12, 1e-7)
  local turns = { 0, freq_hz, given.FB1 or -period_dot * freq_hz ^ 2 }
  for n = 99, 2, -1 do
    turns[n + 2] = given["FB" .. n] or turns[n + 3] and 0
  end
  return turns
end

---Proper motion turns our view of the orbit (Kopeikin 1996, ApJ 467, L93). T2 has the IAU's angles, and DDK those of
---Damour & Taylor (1992).
---@param orbit ws.Orbit
---@param read ws.Par
local function add_proper_motion(orbit, read)
  local get, tilt, node = orbit.get, math.rad(orbit.get "KIN"), math.rad(orbit.get "KOM")
  if (read.texts.BINARY or ""):upper() ~= "DDK" then
    tilt, node = TURN / 2 - tilt, TURN / 4 - node
  end
  local east, north = get "PMRA" + get "PMELONG", get "PMDEC" + get "PMELAT"
  east, north = east * RAD_PER_MAS / YEAR_S, north * RAD_PER_MAS / YEAR_S
  local turning = (east * math.cos(node) + north * math.sin(node)) / math.sin(tilt)
  orbit.size[2] = orbit.size[2] + orbit.size[1] * (north * math.cos(node) - east * math.sin(node)) / math.tan(tilt)
  orbit.omega[2] = orbit.omega[2] + turning
end

---@param read ws.Par
---@return ws.Orbit
local function orbit_of(read)
  local given, name = read.numbers, (read.texts.BINARY or "T2"):upper()
  local function get(key)
    return given[key] or 0
  end
  local is_circular = name:find "^ELL1"
    or name == "T2" and read.epochs.TASC and (not read.epochs.T0 or given.EPS1 or given.EPS2)
  local model = is_circular and "ELL1" or name:find "^BT" and "BT" or "DD"
  local start = is_circular and "TASC" or "T0"
  if not (read.epochs[start] and given.A1 and (given.FB0 or get "PB") > 0) then
    check.fail("%s: the orbit needs A1, %s, and PB or FB0 above 0", read.path, start)
  end
  local orbit = { model = model, epoch = read.epochs[start], turns = turns_of(get, given), get = get }
  local function changing(key, rate)
    return { get(key), unscaled(get(rate), 1e-12, 1e-7) }
  end
  orbit.size, orbit.eccentricity = changing("A1", "XDOT"), changing("ECC", "EDOT")
  orbit.shapiro = shapiro_of(read, model)
  orbit.eps1, orbit.eps2 = changing("EPS1", "EPS1DOT"), changing("EPS2", "EPS2DOT")
  local advance = math.rad(get "OMDOT") / YEAR_S
  orbit.omega = { is_circular and 0 or math.rad(get "OM"), model == "BT" and advance or 0 }
  orbit.advance = model == "DD" and advance / (TURN * orbit.turns[2]) or 0
  if given.KIN and given.KOM and (read.texts.K96 or "Y"):upper():find "^[YT1]" then
    add_proper_motion(orbit, read)
  end
  local e = is_circular and math.sqrt(get "EPS1" ^ 2 + get "EPS2" ^ 2) or get "ECC"
  if not (e >= 0 and e < 1) or is_circular and e == 0 and get "ECC" ~= 0 then
    local keys = is_circular and "EPS1 and EPS2" or "ECC"
    check.fail("%s: the orbit's eccentricity must be from 0 to below 1, and given as %s", read.path, keys)
  elseif orbit.turns[2] > 1 / SHORTEST_S
    or TURN * math.abs(given.A1) * orbit.turns[2] / math.sqrt(1 - e) > MOST_SPEED then
    check.fail("%s: the orbit is too fast for a pulsar; PB is in days, and A1 in light seconds", read.path)
  end
  return orbit
end

---Solves Kepler's equation by Newton's method, from Danby's (1987) start.
---@param mean number from 0 to a turn
---@param e number
---@return number
local function eccentric_anomaly(mean, e)
  local anomaly = mean + (mean < math.pi and 0.85 or -0.85) * e
  for _ = 1, 40 do
    local step = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
    anomaly = anomaly - step
    if math.abs(step) < 1e-14 then
      break
    end
  end
  return anomaly
end

---To first order in the eccentricity.
---@param orbit ws.Orbit
---@param time_s number of arrival at the barycentre, from the orbit's epoch
---@return number
local function circular_delay(orbit, time_s)
  local angle, size = TURN * (taylor(orbit.turns, time_s) % 1), taylor(orbit.size, time_s)
  local eps1, eps2, rate = taylor(orbit.eps1, time_s), taylor(orbit.eps2, time_s), TURN * orbit.turns[2]
  local turned = angle + taylor(orbit.omega, time_s)
  local delay_s = size * (math.sin(turned) + (eps2 * math.sin(2 * angle) - eps1 * math.cos(2 * angle)) / 2)
  local speed, bend = rate * size * math.cos(angle), -rate ^ 2 * size * math.sin(angle)
  return delay_s * (1 - speed + speed ^ 2 + delay_s * bend / 2) + orbit.shapiro(0, math.sin(angle), angle)
end

---@param orbit ws.Orbit
---@param time_s number
---@return number
local function eccentric_delay(orbit, time_s)
  local turns, size, get = taylor(orbit.turns, time_s), taylor(orbit.size, time_s), orbit.get
  local e, omega = taylor(orbit.eccentricity, time_s), taylor(orbit.omega, time_s)
  local anomaly = eccentric_anomaly(TURN * (turns % 1), e)
  local sine, cosine, root = math.sin(anomaly), math.cos(anomaly), math.sqrt(1 - e * e)
  local true_anomaly = math.atan(root * sine, cosine - e)
  true_anomaly = anomaly + (true_anomaly - anomaly + math.pi) % TURN - math.pi
  omega = omega + orbit.advance * (TURN * (turns // 1) + true_anomaly)
  local e_r, e_theta = e * (1 + unscaled(get "DR", 1e-6, 1e-3)), e * (1 + unscaled(get "DTH", 1e-6, 1e-3))
  local alpha, beta = size * math.sin(omega), size * math.cos(omega) * math.sqrt(1 - e_theta ^ 2) + get "GAMMA"
  -- The Roemer and Einstein delays, and their derivatives by the anomaly.
  local delay_s = alpha * (cosine - e_r) + beta * sine
  local slope, bend = beta * cosine - alpha * sine, -beta * sine - alpha * cosine
  local rate = TURN * orbit.turns[2] / (1 - e * cosine)
  if orbit.model == "BT" then
    return delay_s * (1 - rate * (slope - get "GAMMA" * cosine))
  end
  -- The orbit runs on the pulsar's own time, which is earlier by the delay itself.
  local second_order = slope ^ 2 + delay_s / 2 * (bend - e * sine / (1 - e * cosine) * slope)
  local angle = omega + true_anomaly
  local aberration_s = unscaled(get "A0", 1e-6, 1e-3) * (math.sin(angle) + e * math.sin(omega))
    + unscaled(get "B0", 1e-6, 1e-3) * (math.cos(angle) + e * math.cos(omega))
  return delay_s * (1 - rate * slope + rate ^ 2 * second_order) + aberration_s
    + orbit.shapiro(e * cosine, (1 - e * cosine) * math.sin(angle), angle)
end

---The delay as a function of the time from a moment, at the barycentre and in the file's own time scale.
---@param read ws.Par
---@param day integer
---@param seconds number
---@return fun(time_s: number): number
return function(read, day, seconds)
  local orbit = read.has_orbit and orbit_of(read)
  local from_s = orbit and par.since(orbit.epoch, day, seconds)
  return function(time_s)
    return orbit and (orbit.model == "ELL1" and circular_delay or eccentric_delay)(orbit, from_s + time_s) or 0
  end
end
