-- ws.burst: one burst's DM, time, width, band, scattering and fluence.
local c = require "ws.c.burst"
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local polarisation = require "ws.polarisation.measure"
local streams = require "ws.stream"
local tables = require "ws.table"
local words = require "ws.plot.words"

---@type table[]
local FIELDS = {
  { "snr", "number", help = "matched-filter S/N of the fitted pulse" },
  { "time_s", "number", help = "centre before scattering, at `ref_freq_mhz`, from the start of the observation" },
  { "time_error_s", "number", optional = true, help = "one standard deviation, like every error here" },
  { "mjd", "number", help = "the same moment, in topocentric UTC" },
  { "ref_freq_mhz", "number", help = "the observation's highest channel centre" },
  { "dm", "number", help = "the DM that gives the highest S/N, allowing for scattering" },
  { "dm_error", "number", optional = true, help = "its error; none for a time series, whose DM is given" },
  { "structure_dm", "number", optional = true, help = "the DM that makes the profile sharpest, if one does" },
  { "structure_dm_error", "number", optional = true, help = "its error" },
  { "fwhm_s", "number", help = "FWHM of the burst itself, without smearing, sampling or scattering" },
  { "fwhm_error_s", "number", optional = true, help = "its error" },
  { "fwhm_limit_s", "number", optional = true, help = "its upper limit at 2 sigma, only if the burst is unresolved" },
  { "width_s", "number", help = "FWHM as observed" },
  { "scattering_s", "number", optional = true, help = "1/e time of the tail, only if the data clearly show one" },
  { "scattering_error_s", "number", optional = true, help = "its error" },
  { "scattering_limit_s", "number", optional = true, help = "otherwise, its upper limit at 2 sigma" },
  { "scattering_freq_mhz", "number", help = "where those hold: the middle of the burst's band" },
  { "freq_lo_mhz", "number", help = "lower edge of the band in which the burst is seen" },
  { "freq_hi_mhz", "number", help = "upper edge" },
  { "fluence_jy_ms", "number", optional = true, help = "mean over that band, if `sefd_jy` was given" },
  { "fluence_error_jy_ms", "number", optional = true, help = "its error from noise alone, without the SEFD's" },
  { "misfit", "number", help = "factor by which red noise or a poor fit has widened the errors; 1 if neither has" },
}
lists.append(FIELDS, polarisation.FIELDS)

local Burst, states, new = declare.sealed_class { name = "burst", help = "What ws.burst measured.", fields = FIELDS }

---@param burst table
---@return table
local function row_of(burst)
  local row = setmetatable({}, { __order = check.names(FIELDS) })
  for _, field in ipairs(FIELDS) do
    row[field[1]] = burst[field[1]] or (0 / 0)
  end
  return row
end

declare.define {
  name = "burst:save",
  help = "Write the measurements as a table of one row.",
  args = { { "path", "path", help = "a `.csv` or `.npy` file" } },
  example = 'ws.burst(obs, found[1]):save "burst.csv"',
  run = function(burst, path)
    tables.from_rows({ row_of(burst) }, check.names(FIELDS), streams.state(states[burst].stream).inputs):save(path)
  end,
}

declare.define {
  name = "burst:row",
  help = "The measurements as a row for ws.table, with NaN for those that it lacks.",
  returns = "record",
  example = "ws.table{ws.burst(obs, found[1]):row()}",
  run = row_of,
}

---A time with its error, or its upper limit, in a unit that suits it.
---@param value number?
---@param err number?
---@param limit number?
---@return string
local function time_text(value, err, limit)
  if limit or not value then
    return limit and "< " .. words.duration(tonumber(("%.2g"):format(limit)) or limit) or "not measured"
  end
  local unit, scale = value < 1e-4 and " µs" or " ms", value < 1e-4 and 1e6 or 1e3
  return words.measured(value * scale, err and err * scale) .. unit
end

---@param b table
---@return string
local function fwhm_text(b)
  return time_text(b.fwhm_s, b.fwhm_error_s, b.fwhm_limit_s)
end

---@param b table
---@return string
local function scattering_text(b)
  return time_text(b.scattering_s, b.scattering_error_s, b.scattering_limit_s)
end

function Burst.__tostring(burst)
  local b = states[burst].values
  local time = words.measured(b.time_s, b.time_error_s)
  local fluence = b.fluence_jy_ms and words.measured(b.fluence_jy_ms, b.fluence_error_jy_ms)
  local rows = {
    { "time", ("%s s at %.7g MHz (MJD %.11f)"):format(time, b.ref_freq_mhz, b.mjd) },
    { "DM", words.measured(b.dm, b.dm_error) .. (b.dm_error and " by S/N" or ", as given") },
    { "FWHM", ("%s; %s as observed"):format(fwhm_text(b), words.duration(b.width_s)) },
    { "scattering", ("%s at %.6g MHz"):format(scattering_text(b), b.scattering_freq_mhz) },
    { "band", ("%.7g to %.7g MHz"):format(b.freq_lo_mhz, b.freq_hi_mhz) },
    { "fluence", fluence and fluence .. " Jy ms" or "needs sefd_jy" },
  }
  if b.structure_dm then
    rows[2][2] = ("%s; %s by structure"):format(rows[2][2], words.measured(b.structure_dm, b.structure_dm_error))
  end
  if b.misfit > 1.1 then
    rows[#rows + 1] = { "caution", ("errors widened %.2f times: red noise, or not one pulse"):format(b.misfit) }
  end
  return format.block(("burst of S/N %.1f"):format(b.snr), lists.append(rows, polarisation.summary(b)))
end

local GUESS = {
  { "time_s", "number", required = true },
  { "dm", "number", required = true, min = -1e6, max = 1e6 },
  { "width_s", "number", above = 0 },
  { "freq_lo_mhz", "number" },
  { "freq_hi_mhz", "number" },
}

---@param given table
---@param h table
---@return table
local function checked_guess(given, h)
  if given.sefd_jy then
    check.fail "ws.burst: sefd_jy goes in a table of its own, as in ws.burst(obs, found[1], {sefd_jy = 10})"
  end
  local guess = { dm = h.dm }
  for _, field in ipairs(GUESS) do
    -- A row may have any other columns, so only a name without its unit is taken for a slip.
    local stem = field[1]:match "^(.*)_"
    for _, slip in ipairs(stem and given[field[1]] == nil and { stem, stem .. "_ms" } or {}) do
      if given[slip] ~= nil then
        check.fail("ws.burst: the candidate has '%s'; did you mean '%s'?", slip, field[1])
      end
    end
    guess[field[1]] = guess[field[1]] or check.value("ws.burst", field, given[field[1]], field.required)
  end
  return guess
end

declare.define {
  name = "burst",
  help = "Measure a burst by fitting a scattered Gaussian pulse to its samples. Give it the observation as opened or "
    .. "masked, since cleaning may clip a bright burst. The burst is looked for within two widths of the given time, "
    .. "or within 50 ms if there is no `width_s`.",
  args = {
    { "obs", "stream", help = "the observation" },
    { "candidate", "record|burst", help = "a row of candidates, or `{time_s =, dm =}` with perhaps `width_s`" },
  },
  options = {
    { "sefd_jy", "number", above = 0, help = "system equivalent flux density toward the burst, to get its fluence" },
    { "npol", "integer", default = 2, min = 1, max = 2, help = "polarisations summed in the data, for the fluence" },
    dispersion.option "the plan's, or the usual one, unless given",
    table.unpack(polarisation.OPTIONS),
  },
  returns = "burst",
  example = "ws.burst(obs, found[1], {sefd_jy = 30})",
  run = function(obs, candidate, opt)
    local stream, constant = streams.with_channels(obs)
    local h = streams.values(stream)
    local guess = checked_guess(check.is(candidate, "burst") and states[candidate].values or candidate, h)
    guess.dispersion_constant = opt.dispersion_constant or constant
    local values, curve = c.measure(stream, guess)
    values.curve, values.dispersion_constant = curve, guess.dispersion_constant
    values.mjd, values.ref_freq_mhz = headers.mjd_at(h, values.time_s), h.ref_freq_mhz
    require("ws.polarisation.burst").complete(stream, values, opt)
    for _, name in ipairs { "fluence_jy_ms", "fluence_error_jy_ms" } do
      values[name] = opt.sefd_jy and values[name] and 1e3 * values[name] * opt.sefd_jy / math.sqrt(opt.npol)
    end
    return new { values = values, stream = stream }
  end,
}

define_plot {
  class = "burst",
  help = "Draw the burst's profile with its fit, its dedispersed waterfall and spectrum, and its DM-time plane.",
  options = {
    { "span_s", "number", above = 0, max = 1e6, help = "the time to show; 24 widths if not given" },
    { "nchan", "integer", min = 1, help = "average channels to at most this many rows; chosen by S/N if not given" },
    { "nsamp", "integer", min = 2, help = "average in time to about this many columns; chosen by S/N if not given" },
    { "polarisation", "boolean", default = true, help = "draw that instead, if it was measured" },
  },
  size = { 5, 6.2 },
  example = 'ws.burst(obs, found[1]):plot "burst.pdf"',
  inputs = function(burst)
    return streams.state(states[burst].stream).inputs
  end,
  figure = function(burst, opt, target)
    local b, stream = states[burst].values, states[burst].stream
    if opt.polarisation and b.linear_fraction then
      return require("ws.polarisation.figure").burst(stream, b, opt)
    end
    local fig = require "ws.burst.figure" (stream, b, opt, target)
    fig.title = words.title(streams.values(stream), streams.state(stream).inputs)
    fig.notes = {
      ("S/N %.1f"):format(b.snr),
      "DM " .. words.measured(b.dm, b.dm_error),
      "FWHM " .. fwhm_text(b),
      "τ " .. scattering_text(b),
      ("time 0 is %.5f s (MJD %.10f) at %.6g MHz"):format(b.time_s, b.mjd, b.ref_freq_mhz),
    }
    return fig
  end,
}
