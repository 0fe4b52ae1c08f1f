-- What is measured of a burst, and of each of its components.
local check = require "ws.check"
local lists = require "ws.lists"
local polarisation = require "ws.polarisation.measure"
local tables = require "ws.table"

local fields = {}

fields.COMPONENT = lists.split [[
  time_s time_error_s fwhm_s fwhm_error_s centre_mhz centre_error_mhz bandwidth_mhz bandwidth_error_mhz snr]]

---@type table[]
fields.BURST = {
  { "snr", "number", help = "matched-filter S/N of the fitted pulse" },
  { "time_s", "number", help = "centre before scattering, at `ref_freq_mhz`, from the start of the observation" },
  { "time_error_s", "number", optional = true, help = "one standard deviation, like every error here" },
  { "mjd", "number", help = "the same moment, in topocentric UTC" },
  { "ref_freq_mhz", "number", help = "the observation's highest channel centre" },
  { "dm", "number", help = "the DM that fits all its components best, allowing for scattering" },
  { "dm_error", "number", optional = true, help = "its error; none if the DM was given, as a time series' is" },
  { "structure_dm", "number", optional = true, help = "the same, only if a drift cannot have passed for dispersion" },
  { "structure_dm_error", "number", optional = true, help = "its error, allowing for a component that was missed" },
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
  { "fluence_jy_ms", "number", optional = true, help = "mean over that band, given `sefd_jy` or a stream in Jy" },
  { "fluence_error_jy_ms", "number", optional = true, help = "its error from noise alone, without the SEFD's" },
  { "misfit", "number", help = "factor by which red noise or a poor fit has widened the errors; 1 if neither has" },
  { "peak_flux_jy", "number", optional = true, help = "peak of the fitted profile as observed, over the same band" },
  { "peak_flux_error_jy", "number", optional = true, help = "its error" },
  { "energy_erg", "number", optional = true, help = "isotropic energy within the receiver's band, given a distance" },
  { "energy_error_erg", "number", optional = true, help = "its error" },
  { "saturated_share", "number", optional = true, help = "of its signal, in samples at the digitiser's highest code" },
  { "mjd_inf", "number", help = "its time at infinite frequency, in topocentric UTC" },
  { "mjd_bary", "number", optional = true, help = "the same at the barycentre, in TDB, given site and position" },
  { "from_s", "number", help = "when its profile rises above a twentieth of its peak, counted like `time_s`" },
  { "to_s", "number", help = "when it last falls below that" },
  { "centre_mhz", "number", optional = true, help = "centre of a Gaussian spectrum, if the band shows one" },
  { "centre_error_mhz", "number", optional = true, help = "its error" },
  { "bandwidth_mhz", "number", optional = true, help = "that spectrum's FWHM" },
  { "bandwidth_error_mhz", "number", optional = true, help = "its error" },
  { "drift_mhz_s", "number", optional = true, help = "slope of its components' centres against their times" },
  { "drift_error_mhz_s", "number", optional = true, help = "its error" },
  { "scintillation_mhz", "number", optional = true, help = "scintillation bandwidth, if scintles are resolved" },
  { "scintillation_error_mhz", "number", optional = true, help = "its error" },
  { "scintillation_freq_mhz", "number", optional = true, help = "where that holds" },
  {
    "components",
    "table",
    help = "each one's `snr`, `time_s`, `fwhm_s`, `centre_mhz` and `bandwidth_mhz`, with errors; in a row, how many",
  },
  { "neighbours", "integer", help = "components of other bursts that were fitted with it" },
  { "unsmeared", "boolean", help = "whether it was fitted as coherently dedispersed, whatever the header says" },
}
lists.append(fields.BURST, lists.copy(polarisation.FIELDS))

fields.NAMES = check.names(fields.BURST)

---@param values table
---@param names string[]
---@return table row with NaN for what is lacking
function fields.row(values, names)
  local row = setmetatable({}, { __order = names })
  for _, name in ipairs(names) do
    local value = values[name]
    row[name] = name == "components" and #(values.parts or {}) or name == "unsmeared" and value == true
      or name ~= "unsmeared" and (value or (0 / 0))
  end
  return row
end

---@param values table
---@return table
function fields.components(values)
  return tables.from_rows(lists.map(values.parts, fields.row, fields.COMPONENT), fields.COMPONENT)
end

return fields
