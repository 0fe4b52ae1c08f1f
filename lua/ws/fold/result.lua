-- What folding returns.
local barycentre = require "ws.fold.barycentre"
local c = require "ws.c.fold"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local measures = require "ws.polarisation.measure"
local session = require "ws.c.session"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local results = {}

results.LIGHT_M_S = 299792458

---@type table[]
local FIELDS = {
  { "period_s", "number", help = "topocentric, at the middle of what was folded" },
  { "period_error_s", "number", optional = true, help = "one standard deviation; errors exist for what was refined" },
  { "period_dot", "number", help = "its derivative, in s/s" },
  { "period_dot_error", "number", optional = true, help = "its error" },
  { "accel_m_s2", "number", help = "the same as an acceleration, positive if the period lengthens" },
  { "accel_error_m_s2", "number", optional = true, help = "its error" },
  { "jerk_m_s3", "number", help = "the acceleration's derivative" },
  { "jerk_error_m_s3", "number", optional = true, help = "its error" },
  { "dm", "number", help = "topocentric, like the period" },
  { "dm_error", "number", optional = true, help = "its error" },
  { "snr", "number", help = "matched-filter S/N of the Gaussian pulse that fits best" },
  { "width_s", "number", help = "that pulse's FWHM, as observed" },
  { "duty_cycle", "number", help = "`width_s / period_s`" },
  { "phase", "number", help = "of its peak, from 0 to 1 across the profile" },
  { "mjd", "number", help = "the middle of what was folded, in UTC" },
  { "period_bary_s", "number", optional = true, help = "at the barycentre, if the site and position are known" },
  { "period_dot_bary", "number", optional = true, help = "its derivative" },
  { "nbin", "integer", help = "bins in a turn" },
  { "nsubint", "integer", help = "sub-integrations" },
  { "nchan", "integer", help = "sub-bands" },
  { "band_fill", "number", help = "how evenly the pulse fills the live band, from 0 to 1; NaN if that cannot be told" },
  { "time_fill", "number", help = "and the time" },
}

results.COLUMNS = check.names(FIELDS)
results.STOKES_COLUMNS = check.names(lists.append(FIELDS, lists.copy(measures.FIELDS)))

---@class ws.FoldState
---@field values table<string, number>
---@field fit table as ws.c.fold gives it
---@field cube userdata
---@field stream userdata
---@field target ws.FoldTarget
---@field device? string
---@field stokes? boolean

local Fold, states, new = declare.sealed_class {
  name = "fold",
  help = "Data folded at a pulsar's period.",
  fields = FIELDS,
}

---@param fold table
---@return ws.FoldState
function results.state(fold)
  return states[fold]
end

function Fold.__pack(fold)
  local state = states[fold]
  return { state.values, state.fit, c.dump(state.cube), state.stream, state.target, state.device, state.stokes }
end

function Fold.__unpack(data)
  local values, fit, dump, stream, target, device = table.unpack(data, 1, 6)
  local state = { values = values, fit = fit, cube = c.undump(dump), stream = stream }
  state.target, state.device, state.stokes = target, device, data[7]
  return new(state)
end

---@param period_s number
---@param err_s number?
---@return string
local function period_text(period_s, err_s)
  local scale, unit = period_s < 1 and 1e3 or 1, period_s < 1 and " ms" or " s"
  return (err_s and words.measured(period_s * scale, err_s * scale) or ("%.12g"):format(period_s * scale)) .. unit
end

---@param value number
---@param err number?
---@return string
local function derivative_text(value, err)
  if not err then
    return ("%.5g"):format(value + 0.0 == 0 and 0 or value)
  end
  local exponent = math.floor(math.log(math.max(math.abs(value), err), 10))
  return ("(%s)e%d"):format(words.measured(value / 10 ^ exponent, err / 10 ^ exponent), exponent)
end

---Labels and texts for the fold's measurements.
---@param fold table
---@return string[][]
function results.summary(fold)
  local f = states[fold].values
  local rows = {
    { "period", period_text(f.period_s, f.period_error_s) },
    { "derivative", derivative_text(f.period_dot, f.period_dot_error) .. " s/s" },
    { "acceleration", words.measured(f.accel_m_s2, f.accel_error_m_s2) .. " m/s²" },
    { "DM", words.measured(f.dm, f.dm_error) },
    { "FWHM", ("%s, %.3g%% of a turn"):format(words.duration(f.width_s), 100 * f.duty_cycle) },
    { "epoch", ("MJD %.8f"):format(f.mjd) },
  }
  if f.jerk_m_s3 ~= 0 or f.jerk_error_m_s3 then
    table.insert(rows, 4, { "jerk", words.measured(f.jerk_m_s3, f.jerk_error_m_s3) .. " m/s³" })
  end
  if f.period_bary_s then
    table.insert(rows, 2, { "barycentric period", period_text(f.period_bary_s, f.period_error_s) })
  end
  return lists.append(rows, measures.summary(f))
end

---Every file that the fold was made from.
---@param fold table
---@return string[]
function results.inputs(fold)
  local inputs, file = streams.state(states[fold].stream).inputs, states[fold].target.file
  return file and { file, table.unpack(inputs) } or inputs
end

---The ephemeris's pulsar, or else the header's source.
---@param fold table
---@return string
function results.source(fold)
  local name = states[fold].target.name
  return name and name ~= "" and name or streams.values(states[fold].stream).source
end

---@param fold table
---@return string
function results.title(fold)
  local title = words.title({ source = results.source(fold) }, streams.state(states[fold].stream).inputs)
  local number = states[fold].target.number
  return number and ("%s · candidate %d"):format(title, number) or title
end

function Fold.__tostring(fold)
  return format.block(("fold of S/N %.1f"):format(fold.snr), results.summary(fold))
end

---@param fit table
---@param axis string
---@param scale number
---@return number?
local function error_of(fit, axis, scale)
  return fit.errors[axis] and fit.errors[axis] * fit.units[axis] * scale
end

---@param fit table
---@return table<string, number>
local function measurements(fit)
  local period_s = 1 / (fit.freq_hz + (fit.offsets.freq - 3 * fit.offsets.fddot) * fit.units.freq)
  local freq_error = error_of(fit, "freq", period_s ^ 2)
  local period_dot = 0 - (fit.freq_dot + fit.offsets.fdot * fit.units.fdot) * period_s ^ 2
  return {
    period_s = period_s,
    period_error_s = freq_error and freq_error * math.sqrt(1 + (3 * (fit.errors.fddot or 0) / fit.errors.freq) ^ 2),
    period_dot = period_dot,
    period_dot_error = error_of(fit, "fdot", period_s ^ 2),
    accel_m_s2 = results.LIGHT_M_S * period_dot / period_s,
    accel_error_m_s2 = error_of(fit, "fdot", results.LIGHT_M_S * period_s),
    jerk_m_s3 = 0 - results.LIGHT_M_S * (fit.freq_ddot + fit.offsets.fddot * fit.units.fddot) * period_s,
    jerk_error_m_s3 = error_of(fit, "fddot", results.LIGHT_M_S * period_s),
    dm = fit.dm,
    dm_error = error_of(fit, "sweep", 1),
    snr = fit.snr,
    width_s = fit.duty * period_s,
    duty_cycle = fit.duty,
    phase = fit.phase,
  }
end

---@param fold table of Stokes parameters
---@return ws.StokesProfiles
function results.stokes_profiles(fold)
  local state = states[fold]
  local h, cube = streams.values(state.stream), ws.zeros({ 4, fold.nchan, fold.nbin }, { dtype = "float32" })
  for p = 1, 4 do
    cube[p]:assign((c.profiles(state.cube, "frequency", p - 1)))
  end
  return {
    cube = cube,
    freqs_mhz = state.fit.freqs_mhz,
    chan_width_mhz = h.chan_width_mhz * h.nchan / fold.nchan,
    removed_rm = fold.nchan == h.nchan and measures.removed_rm(state.stream) or 0,
    title = results.title(fold),
    inputs = results.inputs(fold),
  }
end

---@param cube userdata filled
---@param shape {nbin: integer, nsubint: integer, nband: integer}
---@param stream userdata
---@param target ws.FoldTarget
---@param fill {band: number, time: number}
---@param stokes? boolean
---@return table
function results.new(cube, shape, stream, target, fill, stokes)
  local h, fit = streams.values(stream), c.fit(cube)
  local values, middle_s = measurements(fit), h.start_s + h.length_s / 2
  values.mjd = headers.mjd_at(h, middle_s)
  values.nbin, values.nsubint, values.nchan = shape.nbin, shape.nsubint, shape.nband
  values.band_fill, values.time_fill = fill.band, fill.time
  local delay = barycentre.delay(h, target.site, target.position)
  if delay then
    local rate, change = barycentre.rate(delay, middle_s)
    values.period_bary_s = values.period_s * rate
    values.period_dot_bary = values.period_dot + values.period_s * change / rate
  end
  local state = { values = values, fit = fit, cube = cube, stream = stream, target = target, stokes = stokes }
  local fold = new(lists.merge(state, { device = session.open_device() }))
  if stokes and fit.snr > c.NOISE_SNR then
    lists.merge(values, (require("ws.polarisation.profile").measure(results.stokes_profiles(fold), {})))
  end
  return fold
end

results.row = declare.define {
  name = "fold:row",
  help = "The measurements as a row for ws.table, with NaN for those that it lacks.",
  returns = "record",
  example = "ws.table{obs:fold{period_s = 0.1, dm = 30}:row()}",
  run = function(fold)
    local columns = states[fold].stokes and results.STOKES_COLUMNS or results.COLUMNS
    local row = setmetatable({}, { __order = columns })
    for _, name in ipairs(columns) do
      row[name] = states[fold].values[name] or (0 / 0)
    end
    return row
  end,
}

return results
