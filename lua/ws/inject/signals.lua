-- What describes a burst or a pulsar to be injected.
local c = require "ws.c.inject"
local check = require "ws.check"
local files = require "ws.files"
local lists = require "ws.lists"

local signals = {}

local MAX_PULSARS = 100

local SHARED = {
  { "dm", "number", min = -1e6, max = 1e6 },
  { "snr", "number", required = true, min = 0, max = 1e9 },
  { "freq_lo_mhz", "number" },
  { "freq_hi_mhz", "number" },
  { "scattering_s", "number", default = 0, min = 0 },
}

local FIELDS = {
  pulses = lists.append({
    { "time_s", "number", required = true },
    { "width_s", "number", default = 1e-3, min = 0 },
    { "drift_mhz_s", "number", default = 0 },
    { "centre_mhz", "number", min = 0, max = 1e7 },
    { "bandwidth_mhz", "number", min = 1e-6, max = 1e7 },
    { "scintle_mhz", "number", min = 1e-6, max = 1e7 },
    { "components", "integer", min = 1, max = c.MAX_COMPONENTS },
    { "spacing_s", "number", min = 0, max = 1e6 },
    { "step_mhz", "number", min = -1e7, max = 1e7 },
  }, SHARED),
  pulsars = lists.append({
    { "period_s", "number", min = 1e-9 },
    { "par", "path" },
    { "orbit", "record" },
    { "duty_cycle", "number", default = 0.05, min = 0, max = 0.5 },
    { "phase", "number", default = 0.5, min = 0, max = 1 },
    { "accel_m_s2", "number", default = 0 },
    { "jerk_m_s3", "number" },
  }, SHARED),
}

---@type ws.Parameter
signals.PULSES = {
  "pulses",
  "record[]|table",
  help = "bursts, each with `time_s`, `dm` and `snr`, and perhaps `width_s` (0.001), `freq_lo_mhz`, `freq_hi_mhz`, "
    .. "`scattering_s`, `drift_mhz_s`, a Gaussian spectrum's `centre_mhz` and `bandwidth_mhz`, `scintle_mhz`, and "
    .. "`components` that are `spacing_s` and `step_mhz` apart",
}

---@type ws.Parameter
signals.PULSARS = {
  "pulsars",
  "record[]|table",
  help = "pulsars, each with the folded `snr`, either `period_s` and `dm` or a `par` file, and perhaps "
    .. "`duty_cycle` (0.05), `phase` (0.5), `accel_m_s2`, `jerk_m_s3`, `orbit`, "
    .. "`freq_lo_mhz`, `freq_hi_mhz` and `scattering_s`",
}

---A table's other columns, such as a candidate's `mjd`, are no misspellings, and NaN is its missing value.
---@param row table
---@param fields ws.Parameter[]
---@return table
local function known_columns(row, fields)
  local known = {}
  for _, field in ipairs(fields) do
    local value = row[field[1]]
    known[field[1]] = value == value and value or nil
  end
  return known
end

-- Each of these means nothing without the other.
local NEEDS = { { "centre_mhz", "bandwidth_mhz" }, { "step_mhz", "bandwidth_mhz" }, { "step_mhz", "components" },
  { "spacing_s", "components" } }

---@param title string
---@param signal table
local function complete_shape(title, signal)
  for _, pair in ipairs(NEEDS) do
    if signal[pair[1]] and not signal[pair[2]] then
      check.fail("%s: %s needs %s", title, pair[1], pair[2])
    end
  end
  signal.centre_mhz = signal.centre_mhz or signal.bandwidth_mhz and (signal.freq_lo_mhz + signal.freq_hi_mhz) / 2
  signal.spacing_s = signal.spacing_s or signal.components and 2 * signal.width_s
end

---An ephemeris and an orbit become text, so that a stream's description needs no file.
---@param title string
---@param pulsar table
local function complete_motion(title, pulsar)
  if pulsar.par and (pulsar.period_s or pulsar.orbit or pulsar.jerk_m_s3 or pulsar.accel_m_s2 ~= 0) then
    check.fail("%s: par gives the period and the motion; leave out period_s, accel_m_s2, jerk_m_s3 and orbit", title)
  elseif pulsar.par then
    local read = require("ws.fold.par").read(pulsar.par)
    pulsar.par, pulsar.ephemeris, pulsar.period_s = files.base_name(pulsar.par), read.text, 1 / read.numbers.F0
  end
  check.value(title, { "period_s", "number" }, pulsar.period_s, true)
  pulsar.orbit = pulsar.orbit and require("ws.fold.motion").orbit_text(pulsar.orbit --[[@as table]], title)
end

---The signals with every value filled in, as floats, so that equal signals are described alike.
---@param owner string
---@param kind "pulses"|"pulsars"
---@param given? table
---@param h {dm: number?, freq_lo_mhz: number, freq_hi_mhz: number}
---@return table[]
function signals.checked(owner, kind, given, h)
  local list, most = {}, kind == "pulses" and c.MAX_INJECTED or MAX_PULSARS
  if given and #given > most then
    check.fail("%s takes at most %d %s, not %d", owner, most, kind, #given)
  end
  local is_table = check.is(given, "table")
  for i, row in ipairs(given or {}) do
    local title = ("%s: %s[%d]"):format(owner, kind, i)
    local signal = check.options(title, FIELDS[kind], is_table and known_columns(row, FIELDS[kind]) or row)
    if kind == "pulsars" then
      complete_motion(title, signal)
    end
    signal.dm = check.value(title, { "dm", "number" }, signal.dm or h.dm, not signal.par)
    signal.freq_lo_mhz, signal.freq_hi_mhz = signal.freq_lo_mhz or h.freq_lo_mhz, signal.freq_hi_mhz or h.freq_hi_mhz
    complete_shape(title, signal)
    for name, value in pairs(signal) do
      signal[name] = type(value) == "number" and value + 0.0 or value
    end
    list[i] = signal
  end
  return list
end

return signals
