-- The phase that a .par file predicts at the telescope: the spin's Taylor series and the glitch terms of Edwards,
-- Hobbs & Manchester (2006, MNRAS 372, 1549).
local barycentre = require "ws.fold.barycentre"
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local orbit = require "ws.fold.orbit"
local par = require "ws.fold.par"
local sites = require "ws.fold.sites"

local DAY_S, YEAR_S = 86400, 365.25 * 86400
-- IAU 2006 Resolution B3: how TCB gains on TDB, and from when.
local TCB_GAIN = 1.550519768e-8 / (1 - 1.550519768e-8)
local TCB_START, TDB_START_S = { day = 43144, seconds = 32.184 }, -6.55e-5

local since = par.since

---The Taylor series of phase at `from_s` after PEPOCH, so that later sums are of small numbers.
---@param given table<string, number>
---@param from_s number
---@return number[] derivatives from the phase itself, at 0
local function spin_at(given, from_s)
  local last, derivatives = 0, {}
  for n = 1, 99 do
    last = given["F" .. n] and n or last
  end
  for order = 0, last + 1 do
    local sum = 0
    for n = last + 1, order, -1 do
      sum = sum * from_s / (n + 1 - order) + (given["F" .. n - 1] or 0)
    end
    derivatives[order] = order == 0 and sum % 1 or sum
  end
  return derivatives
end

---@param read ws.Par
---@return {epoch: ws.Epoch, get: fun(name: string): number}[]
local function glitches_of(read)
  local glitches = {}
  for key, epoch in pairs(read.epochs) do
    local label = key:match "^GLEP(_%d+)$"
    local function get(name)
      return read.numbers[name .. label] or 0
    end
    glitches[#glitches + 1] = label and { epoch = epoch, get = get, label = label }
  end
  return lists.sort_by(glitches, "label")
end

---@param get fun(name: string): number
---@param after_s number
---@return number turns
local function glitch_phase(get, after_s)
  local decay_s = get "GLTD" * DAY_S
  local recovery = decay_s > 0 and get "GLF0D" * decay_s * (1 - math.exp(-after_s / decay_s)) or 0
  return get "GLPH" + after_s * (get "GLF0" + after_s / 2 * (get "GLF1" + after_s / 3 * get "GLF2")) + recovery
end

---Phase as a function of TDB seconds from a moment, at the barycentre and infinite frequency.
---@param read ws.Par
---@param day integer
---@param seconds number
---@return fun(time_s: number): number
local function phase_from(read, day, seconds)
  local gain, glitches = par.is_tcb(read) and TCB_GAIN or 0, glitches_of(read)
  if gain > 0 then
    seconds = seconds - TDB_START_S + gain * since(TCB_START, day, seconds - TDB_START_S)
  end
  local derivatives = spin_at(read.numbers, since(read.epochs.PEPOCH or { day = day, seconds = 0 }, day, seconds))
  local orbit_delay = orbit(read, day, seconds)
  return function(time_s)
    time_s = time_s * (1 + gain)
    time_s = time_s - orbit_delay(time_s)
    local phase = 0
    for order = #derivatives, 0, -1 do
      phase = phase * time_s / (order + 1) + derivatives[order]
    end
    for _, glitch in ipairs(glitches) do
      local after_s = since(glitch.epoch, day, seconds) + time_s
      phase = phase + (after_s > 0 and glitch_phase(glitch.get, after_s) or 0)
    end
    return phase
  end
end

---@param read ws.Par
---@param day integer
---@param seconds number
---@return number?
local function dm_at(read, day, seconds)
  local given, epoch = read.numbers, read.epochs.DMEPOCH or read.epochs.PEPOCH
  local years, change = epoch and since(epoch, day, seconds) / YEAR_S or 0, 0
  local is_taylor = (read.texts.DM_SERIES or ""):upper() ~= "POLY"
  for n = 9, 1, -1 do
    change = (change + (given["DM" .. n] or 0)) * years / (is_taylor and n or 1)
  end
  local first
  for key in pairs(given) do
    local label = key:match "^DMX(_%d+)$"
    local from, to = label and read.epochs["DMXR1" .. label], label and read.epochs["DMXR2" .. label]
    if from and to and since(from, day, seconds) >= 0 and since(to, day, seconds) <= 0 then
      first = first and first < key and first or key
    end
  end
  return given.DM and given.DM + change + (given[first] or 0)
end

---Phase as a function of the time from the header's start, for what arrives at one frequency.
---@param read ws.Par
---@param h table
---@param delay fun(time_s: number): number
---@param dispersion_s number the delay at that frequency
---@return fun(time_s: number): number
local function phase_at_site(read, h, delay, dispersion_s)
  local phase, rate = phase_from(read, h.mjd_day, h.mjd_s), barycentre.rate(delay, h.start_s + h.length_s / 2)
  return function(time_s)
    return phase(time_s + delay(time_s) - dispersion_s * rate ^ 2) -- the frequency is shifted too
  end
end

---The phase of the file's reference arrival, which is to be phase 0; 0 if it has none. One without a site is at the
---barycentre, as in PINT.
---@param read ws.Par
---@param data table the header, whose position serves if the file has none
---@return number
local function zero_phase(read, data)
  local epoch, code, freq_mhz = read.epochs.TZRMJD, read.texts.TZRSITE or "@", read.numbers.TZRFRQ or 0
  if not epoch or epoch.day == 0 then
    return 0
  end
  local h = { mjd_day = epoch.day, mjd_s = epoch.seconds, start_s = 0, length_s = 0, telescope = code }
  h.ra_deg, h.dec_deg = data.ra_deg, data.dec_deg
  h.barycentric = sites.is_barycentre(code)
  if h.barycentric and par.is_tcb(read) then
    h.mjd_s = h.mjd_s + TDB_START_S - TCB_GAIN / (1 + TCB_GAIN) * since(TCB_START, epoch.day, epoch.seconds)
  end
  local delay, unknown = barycentre.delay(h, nil, par.position(read, epoch.day))
  if not delay then
    local message = "%s: phase 0 cannot be placed, since %s of its reference arrival (TZRSITE %s, TZRMJD %d) is not "
      .. "known; correct that, or remove TZRMJD to count phase from PEPOCH"
    check.fail(message, read.path, unknown, format.printable(check.describe(code)), epoch.day)
  end
  ---@cast delay -?
  local dm = freq_mhz > 0 and (dm_at(read, epoch.day, epoch.seconds) or 0) / freq_mhz ^ 2 or 0
  return phase_at_site(read, h, delay, dispersion.CONSTANT * dm)(0)
end

---@param path string
---@param h table
---@param site ws.Site?
---@param text? string the file's, if it has been read
---@return ws.FoldTarget
return function(path, h, site, text)
  local read, middle_s = par.read(path, text), h.start_s + h.length_s / 2
  if not read.epochs.PEPOCH and (read.numbers.F1 or 0) ~= 0 then
    check.fail("%s gives a derivative of the spin, but no PEPOCH", path)
  end
  local position = par.position(read, h.mjd)
  local delay, unknown = barycentre.delay(h, site, position)
  if not delay then
    local hint = unknown == "the site" and ": give site, or --site" or ""
    check.fail("%s needs barycentring, and %s of the observation is not known%s", path, unknown, hint)
  end
  ---@cast delay -?
  local dm = dm_at(read, h.mjd_day, h.mjd_s + middle_s)
  local dispersion_s = dispersion.CONSTANT * (h.barycentric and h.dm or dm or 0) / h.ref_freq_mhz ^ 2
  local pieces, zero = chebyshev.pieces(phase_at_site(read, h, delay, dispersion_s), h), zero_phase(read, h)
  local whole = (pieces[1][1] - zero) // 1
  for _, piece in ipairs(pieces) do
    piece[1] = piece[1] - whole - zero
    if not (check.is({ table.unpack(piece) }, "number[]") and piece[2] > 0) then
      check.fail("%s predicts no spin above 0 Hz at MJD %.5f; check its derivatives and epochs", path, h.mjd)
    end
  end
  return {
    pieces = pieces,
    period_s = 1 / pieces[#pieces // 2 + 1][2],
    dm = dm and dm * barycentre.rate(delay, middle_s),
    name = read.texts.PSRJ or read.texts.PSRB,
    position = position,
    par = read.text,
  }
end
