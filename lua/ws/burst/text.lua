-- A burst's measurements in words.
local format = require "ws.format"
local lists = require "ws.lists"
local polarisation = require "ws.polarisation.measure"
local words = require "ws.plot.words"

local text = {}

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
local function fwhm(b)
  return time_text(b.fwhm_s, b.fwhm_error_s, b.fwhm_limit_s)
end

---@param b table
---@return string
local function scattering(b)
  return time_text(b.scattering_s, b.scattering_error_s, b.scattering_limit_s)
end

---@param b table
---@return string?
local function drift(b)
  return b.drift_mhz_s and words.measured(b.drift_mhz_s / 1e3, (b.drift_error_mhz_s or 0) / 1e3) .. " MHz/ms"
end

---@param b table a burst's or a component's
---@return string
local function spectrum(b)
  if not b.centre_mhz then
    return ""
  end
  local centre = words.measured(b.centre_mhz, b.centre_error_mhz)
  return ("; peaks at %s MHz, FWHM %s MHz"):format(centre, words.measured(b.bandwidth_mhz, b.bandwidth_error_mhz))
end

---@param b table
---@return string
local function dm(b)
  local fitted = words.measured(b.dm, b.dm_error)
  if not (b.dm_error and b.structure_dm) then
    return fitted .. (b.dm_error and " by S/N; less if it drifts" or ", as given")
  end
  return ("%s by S/N; %s by structure"):format(fitted, words.measured(b.structure_dm, b.structure_dm_error))
end

---@param b table
---@return string
local function flux(b)
  if not b.fluence_jy_ms then
    return "needs sefd_jy"
  end
  local fluence = words.measured(b.fluence_jy_ms, b.fluence_error_jy_ms)
  return ("%s Jy ms; peak %s Jy"):format(fluence, words.measured(b.peak_flux_jy, b.peak_flux_error_jy))
end

---@param b table
---@return string
function text.block(b)
  local time = words.measured(b.time_s, b.time_error_s)
  local rows = {
    { "time", ("%s s at %.7g MHz (MJD %.11f)"):format(time, b.ref_freq_mhz, b.mjd) },
    { "DM", dm(b) },
    { "FWHM", ("%s; %s as observed"):format(fwhm(b), words.duration(b.width_s)) },
    { "scattering", ("%s at %.6g MHz"):format(scattering(b), b.scattering_freq_mhz) },
    { "band", ("%.7g to %.7g MHz%s"):format(b.freq_lo_mhz, b.freq_hi_mhz, spectrum(b)) },
    { "fluence", flux(b) },
  }
  local function add(given, label, pattern, ...)
    rows[#rows + 1] = given and { label, pattern:format(...) } or nil
  end
  add(b.energy_erg, "energy", "%.3g ± %.1g erg", b.energy_erg, b.energy_error_erg or 0)
  for i, part in ipairs(b.parts[2] and b.parts or {}) do
    local offset = words.measured(1e3 * (part.time_s - b.time_s), 1e3 * (part.time_error_s or 0))
    add(true, "component " .. i, "%s ms, FWHM %s%s", offset, fwhm(part), spectrum(part))
  end
  add(drift(b), "drift", "%s", drift(b))
  local scintles = b.scintillation_mhz and words.measured(b.scintillation_mhz, b.scintillation_error_mhz)
  add(scintles, "scintillation", "%s MHz at %.0f MHz", scintles, b.scintillation_freq_mhz)
  lists.append(rows, polarisation.summary(b))
  add((b.saturated_share or 0) > 0.02, "caution", "%.0f%% of it is saturated", 100 * (b.saturated_share or 0))
  add(b.misfit > 1.1, "caution", "errors widened %.2f times: red noise, or a poor fit", b.misfit)
  return format.block(("burst of S/N %.1f"):format(b.snr), rows)
end

---The small print of its figure.
---@param b table
---@return string[]
function text.notes(b)
  local notes = { ("S/N %.1f"):format(b.snr), "DM " .. words.measured(b.dm, b.dm_error), "FWHM " .. fwhm(b) }
  notes[#notes + 1] = "τ " .. scattering(b)
  notes[#notes + 1] = drift(b) and "drift " .. drift(b)
  notes[#notes + 1] = ("time 0 is %.5f s (MJD %.10f) at %.6g MHz"):format(b.time_s, b.mjd, b.ref_freq_mhz)
  return notes
end

return text
