-- Reads a pulsar's .par file, as TEMPO, tempo2, PINT and the ATNF catalogue write them.
local c = require "ws.c.fold"
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"

local par = { OBLIQUITY_ARCSEC = 84381.406, JD_OF_MJD_0 = 2400000.5 }

---@class ws.Epoch
---@field day integer
---@field seconds number

---@class ws.Par
---@field path string
---@field text string
---@field has_orbit? boolean
---@field numbers table<string, number> by the keys' usual names
---@field epochs table<string, ws.Epoch>
---@field texts table<string, string>

local MAX_BYTES, MAX_KEY = 16 << 20, 40
local SWITCHED_OFF = { N = true, J2000 = true } -- as in COORD J2000

local ALIASES = {
  PSR = "PSRJ",
  NAME = "PSRJ",
  RA = "RAJ",
  DEC = "DECJ",
  LAMBDA = "ELONG",
  BETA = "ELAT",
  PMLAMBDA = "PMELONG",
  PMBETA = "PMELAT",
  DM0 = "DM",
  F = "F0",
  P = "P0",
  PDOT = "P1",
  TZRFREQ = "TZRFRQ",
  E = "ECC",
  X = "A1",
  A1DOT = "XDOT",
  ECCDOT = "EDOT",
  FB = "FB0",
  STIGMA = "STIG",
  VARSIGMA = "STIG",
  NHARMS = "NHARM",
  DTHETA = "DTH",
}

local MODELS = "ELL1 ELL1H BT BTX DD DDH DDS DDK T2"
local ORBITAL = "PB X?PBDOT FB%d%d? A1 XDOT ECC EDOT OM OMDOT EPS[12] EPS[12]DOT GAMMA M2 SINI SHAPMAX H[34] STIG "
  .. "NHARM DR DTH [AB]0 KIN KOM"

-- Patterns of keys, by what their values are.
local KINDS = {
  texts = "PSRJ PSRB RAJ DECJ UNITS EPHVER TEMPO1 ECL TZRSITE DM_SERIES BINARY K96",
  epochs = "PEPOCH POSEPOCH DMEPOCH TZRMJD GLEP_%d+ DMXR[12]_%d+ T0 TASC",
  numbers = "F%d%d? P[01] DM%d? DMX_%d+ ELONG ELAT RAJD DECJD PMRA PMDEC PMELONG PMELAT PX TZRFRQ "
    .. "GLPH_%d+ GLF[012]_%d+ GLF0D_%d+ GLTD_%d+ " .. ORBITAL,
  -- Nothing here changes a fold by more than the barycentring's own error.
  ignored = table.concat({
    -- how the solution was fitted
    "START FINISH NTOA TRES CHI2R? CHI2_R DMDATA DMRES MODE WEIGHT NITS NPRNT TRACK NOTRACK INFO RES IBOOT ROBUST",
    "REFPHS NSPAN TSPAN PHOFF CONSTRAIN DMX DMXEP_%d+ DMXF[12]_%d+ AVERAGERES",
    "CONSTRAINT_EFACTOR DMXFIX DMVAR[12] NDDM GAIN PHIMIN DCOVFILE MEAN HEAD TOAS? WHITE_NOISE_MODEL",
    -- clocks, planets and the solar wind
    "CLK CLOCK CLK_CORR_CHAIN EPHEM TIMEEPH T2CMETHOD DIA?LATEFREQ PLANET_SHAPIRO2? CORRECT_TROPOSPHERE NO_SS_SHAPIRO",
    "NE_SW[%w_]* NE1AU SOLARN0 SWM SWP SWEPOCH SWX[%w_]+ IPM PMRV EOP_FILE EPH_FILE EPHEM_FILE",
    -- instruments' offsets, the profile's change with frequency, and noise
    "%u*JUMP[%w_]* FD%d+ T?[2N]?E[FQ][%u]* T?N?ECORR DMEFAC DMEQUAD TN[%w_]+ RNAMP RNIDX",
    -- what catalogues add
    "RM RM_%u+ W[15]0 S%d+G? SPINDX SI414 TAU_SC DIST[%w_]* ASSOC%u* SURVEY TYPE OSURVEY DATE NGLT G[LB] PMTOT VTRANS",
    "AGE[%w_]* BSURF[%w_]* B_LC EDOTD2 EDOT_I P1_I R_LUM%d* DMSINB [XYZ][XYZ]",
    "[BJ]NAME PMEPOCH PM[LB] BINCOMP MASSFN M[IE][ND]MASS UPRMASS",
    "MTOT",
  }, " "),
}

---@param key string
---@param patterns string
---@return boolean
local function matches(key, patterns)
  for pattern in patterns:gmatch "%S+" do
    if key:find("^" .. pattern .. "$") then
      return true
    end
  end
  return false
end

---@param key string
---@return string?
local function kind_of(key)
  for _, kind in ipairs { "texts", "epochs", "numbers", "ignored" } do
    if matches(key, KINDS[kind]) then
      return kind
    end
  end
end

---A finite decimal number, perhaps with Fortran's D for E, or a catalogue's error in brackets.
---@param text string
---@return number?
function par.number(text)
  local plain = text:gsub("%(%d+%)", ""):gsub("[Dd]", "e")
  local value = plain:find "^[%d.eE+-]+$" and tonumber(plain)
  return value and value - value == 0 and value + 0.0 or nil
end

---An MJD or a Julian date, without rounding it to one number.
---@param text string
---@return ws.Epoch?
function par.epoch(text)
  local mjd = par.number(text)
  if not mjd or math.abs(mjd) > 1e7 then
    return nil
  end
  local day, fraction = text:match "^(%d+)(%.%d+)$"
  day, fraction = tonumber(day) or math.floor(mjd), tonumber(fraction) or mjd % 1
  if mjd > par.JD_OF_MJD_0 then
    day, fraction = day - 2400001 + math.floor(fraction + 0.5), (fraction + 0.5) % 1
  end
  return { day = day, seconds = fraction * 86400 }
end

---Seconds from an epoch to a moment.
---@param epoch ws.Epoch
---@param day number
---@param seconds number
---@return number
function par.since(epoch, day, seconds)
  return (day - epoch.day) * 86400 + (seconds - epoch.seconds)
end

---An MJD to a hundredth of a nanosecond.
---@param day number
---@param seconds number
---@return string
function par.mjd_text(day, seconds)
  local carry, fraction = ("%.16f"):format(seconds % 86400 / 86400):match "^(%d*)(.*)"
  return ("%.0f%s"):format(day + seconds // 86400 + (tonumber(carry) or 0), fraction)
end

---TEMPO counts P1 in units of 1e-15, and catalogues do not. No real pulsar's value could be either.
---@param p1 number
---@param freq_hz number
---@return number
function par.f1_from_p1(p1, freq_hz)
  return -p1 * (math.abs(p1) > 1e-8 and 1e-15 or 1) * freq_hz ^ 2
end

local PARSERS = { numbers = par.number, epochs = par.epoch, texts = tostring }

---@param read ws.Par
---@param unmodelled string[]
local function refuse(read, unmodelled)
  local listed = table.concat(unmodelled, ", ", 1, math.min(#unmodelled, 6)) .. (unmodelled[7] and ", ..." or "")
  local message = "%s has terms that whistler does not model (%s). Make polycos or a predictor from it, with "
    .. "TEMPO, tempo2 or PINT, and fold with that (polyco, or --polyco)"
  check.fail(message, read.path, format.printable(listed))
end

---Returns the line's key if that is not modelled.
---@param read ws.Par
---@param line string
---@param number integer
---@return string?
local function read_line(read, line, number)
  local typed, text, more = line:gsub("#.*", ""):match "^%s*([^%s=]+)[%s=]*(%S*)%s*(%S*)"
  local key = typed and (ALIASES[typed:upper()] or typed:upper())
  if not key or key == "C" or key:find "^@" then
    return nil
  end
  local kind = #key <= MAX_KEY and kind_of(key)
  if not kind then
    local is_off = SWITCHED_OFF[text:upper()] or par.number(text) == 0 and (par.number(more) or 0) == 0
    return not is_off and key:sub(1, 20) or nil
  elseif key == "SINI" and text:upper() == "KIN" then
    read.texts.SINI = "KIN"
    return nil
  elseif kind == "ignored"
    or key == "EDOT" and math.abs(par.number(text) or 0) > 1e20 then -- a catalogue's is the spin-down power
    return nil
  elseif key == "BINARY" and not matches(text:upper(), MODELS) then
    return ("BINARY " .. text):sub(1, 20)
  end
  local value = key == "TZRFRQ" and text:lower() == "inf" and 0 or PARSERS[kind](text)
  if not value then
    check.fail("%s, line %d: %s must be a number, not %s", read.path, number, key, check.describe(text))
  elseif kind == "numbers" and read.numbers[key] and read.numbers[key] ~= value
    or (key == "T0" or key == "TASC") and par.since(read.epochs[key] or value, value.day, value.seconds) ~= 0 then
    check.fail("%s, line %d: %s is given twice; a .par file describes one pulsar", read.path, number, key)
  end
  read[kind][key] = value
end

---Whether a key is one of an orbit's.
---@param key string
---@return boolean
function par.is_orbital(key)
  return matches(ALIASES[key:upper()] or key:upper(), ORBITAL .. " BINARY T0 TASC")
end

---@param text string
---@param path string
---@param needs_spin? boolean
---@return ws.Par
function par.parse(text, path, needs_spin)
  text = text:gsub("\u{a0}", " "):gsub("\u{2212}", "-") -- as pasted from a paper or a web page
  local read, unmodelled = { path = path, text = text, numbers = {}, epochs = {}, texts = {} }, {}
  for number, line in files.lines(text) do
    unmodelled[#unmodelled + 1] = read_line(read, line, number)
  end
  local given = read.numbers
  if needs_spin and (given.F0 or given.P0 or 0) <= 0 then
    check.fail("%s has no F0 or P0 above 0: is it a pulsar's .par file?", path)
  elseif unmodelled[1] then
    refuse(read, unmodelled)
  end
  read.has_orbit = read.texts.BINARY ~= nil or (given.A1 or 0) ~= 0 or (given.PB or given.FB0 or 0) ~= 0
  return read
end

---@param path string
---@param text? string the file's, if it has been read
---@return ws.Par
function par.read(path, text)
  local read = par.parse(text or files.read_text(path, MAX_BYTES), path, true)
  local given = read.numbers
  given.F0 = given.F0 or (1 / given.P0)
  if given.P1 and not given.F1 then
    given.F1 = par.f1_from_p1(given.P1, given.F0)
  end
  return read
end

---Whether the file's times are in TCB rather than TDB.
---@param read ws.Par
---@return boolean
function par.is_tcb(read)
  local units, version = (read.texts.UNITS or ""):upper(), (read.texts.EPHVER or ""):upper()
  if units ~= "" and units ~= "TDB" and units ~= "TCB" and units ~= "SI" then
    check.fail("%s: UNITS must be TDB or TCB, not %s", read.path, check.describe(units))
  end
  return units == "TCB" or units == "SI" or units == "" and (version == "5" or version == "TEMPO2")
end

---@param read ws.Par
---@param key string
---@param most number
---@return number?
local function angle(read, key, most)
  local value = read.texts[key] and c.parse_angle(read.texts[key])
  if value and (value ~= value or math.abs(value) > most) then
    check.fail("%s: %s is not a position: %s", read.path, key, check.describe(read.texts[key]))
  end
  return value
end

local OBLIQUITIES = { IAU1976 = 84381.448, IERS1992 = 84381.412, DE403 = 84381.412, IERS2003 = 84381.4059 }

---Where the pulsar is on a day, with its proper motion; nil if the file does not say.
---@param read ws.Par
---@param mjd number
---@return ws.SkyPosition?
function par.position(read, mjd)
  local given, epoch = read.numbers, read.epochs.POSEPOCH or read.epochs.PEPOCH
  local deg_per_mas_yr = epoch and (mjd - epoch.day - epoch.seconds / 86400) / 365.25 / 3.6e6 or 0
  local function moved(lon_deg, lat_deg, along, up)
    local across = math.max(math.cos(math.rad(lat_deg)), 1e-9)
    return lon_deg + (along or 0) * deg_per_mas_yr / across, lat_deg + (up or 0) * deg_per_mas_yr
  end
  local hours = angle(read, "RAJ", 24)
  local ra_deg, dec_deg = hours and 15 * hours or given.RAJD, angle(read, "DECJ", 90) or given.DECJD
  if given.ELONG and given.ELAT and not (ra_deg and dec_deg) then
    local lon_deg, lat_deg = moved(given.ELONG, given.ELAT, given.PMELONG, given.PMELAT)
    local obliquity = OBLIQUITIES[(read.texts.ECL or ""):upper()] or par.OBLIQUITY_ARCSEC
    ra_deg, dec_deg = c.from_ecliptic(lon_deg, lat_deg, obliquity)
  end
  if ra_deg and dec_deg then
    ra_deg, dec_deg = moved(ra_deg, dec_deg, given.PMRA, given.PMDEC)
    if not (check.is(ra_deg, "number") and math.abs(dec_deg) <= 90) then
      check.fail("%s: its position, with any proper motion, is not on the sky", read.path)
    end
    return { ra_deg = ra_deg % 360, dec_deg = dec_deg, parallax_mas = given.PX }
  end
end

return par
