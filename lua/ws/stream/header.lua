-- A stream's `.header`, and the summary that a stream prints.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"

local headers = {}

local DAY_S = 86400
local UNIX_EPOCH_MJD = 40587

local FIELDS = {
  { "format", "string", help = "the file's format" },
  { "source", "string", help = "the source's name" },
  { "telescope", "string", help = "empty if unknown" },
  { "beam", "integer", optional = true, help = "the beam's number" },
  { "ra_deg", "number", optional = true, help = "J2000 right ascension" },
  { "dec_deg", "number", optional = true, help = "J2000 declination" },
  { "mjd", "number", help = "start of the observation's first sample (UTC), whatever was sliced" },
  { "mjd_day", "integer", help = "the same moment without rounding: its day" },
  { "mjd_s", "number", help = "and its seconds into that day" },
  { "barycentric", "boolean", help = "whether times are those at the solar system's barycentre, and not UTC" },
  { "start_s", "number", help = "from `mjd` to this stream's first sample" },
  { "length_s", "number", optional = true, help = "`nsamp * tsamp_s`" },
  { "nsamp", "integer", optional = true, help = "time samples; unknown for a pipe" },
  { "pipe", "string", optional = true, help = "the name of the pipe that it comes from" },
  { "tsamp_s", "number", help = "time from one sample to the next" },
  { "nchan", "integer", help = "channels; once dedispersed, trial DMs" },
  { "freqs_mhz", "number[]", help = "channel centres, in stored order" },
  { "chan_width_mhz", "number", help = "a channel's width" },
  { "freq_lo_mhz", "number", help = "the band's lower edge" },
  { "freq_hi_mhz", "number", help = "the band's upper edge" },
  { "ref_freq_mhz", "number", help = "the observation's highest channel centre, to which times refer" },
  { "voltages", "string", optional = true, help = "`real` or `complex`, if the samples are not intensities" },
  { "sidebands", "string[]", optional = true, help = "`upper` or `lower`, for each channel of voltages" },
  { "npol", "integer", help = "polarisations of voltages, or the file's products" },
  { "nbits", "integer", help = "bits a sample in the file; 32 once a stage has computed new values" },
  { "coherent_dm", "number", help = "the DM at which channels are dedispersed within themselves; usually 0" },
  { "dm", "number", optional = true, help = "a time series' own DM" },
  { "dms", "number[]", optional = true, help = "a dedispersed stream's trials" },
}

local VALUES = {} -- a key that users cannot name

local Header = declare.class {
  name = "header",
  help = "What is known about a stream.",
  fields = FIELDS,
  values = function(header)
    return header[VALUES]
  end,
}
Header.__order = check.names(FIELDS)

function Header.__pairs(header)
  return next, header[VALUES]
end

function Header.__pack(header)
  return header[VALUES]
end

function Header.__unpack(values)
  return headers.wrap(values)
end

function Header.__newindex()
  check.fail "a header cannot be changed"
end

---The MJD of a time counted from the observation's start. Rounding only once keeps it within 0.4 us.
---@param values table
---@param time_s number
---@return number
function headers.mjd_at(values, time_s)
  return values.mjd_day + (values.mjd_s + time_s) / DAY_S
end

---Adds to the C header's values those that follow from them.
---@param values table
---@return table
function headers.complete(values)
  values.mjd = headers.mjd_at(values, 0)
  values.length_s = values.nsamp * values.tsamp_s
  return values
end

---The read-only object that users see. It takes over `values`.
---@param values table
---@return table
function headers.wrap(values)
  if values.pipe then
    values.nsamp, values.length_s = nil, nil
  end
  return setmetatable({ [VALUES] = values }, Header)
end

---@param value number hours or degrees
---@param decimals integer
---@return string
local function sexagesimal(value, decimals)
  local scale = 10 ^ decimals
  local seconds = math.floor(math.abs(value) * 3600 * scale + 0.5) / scale
  local pattern = ("%%02.0f:%%02.0f:%%0%d.%df"):format(decimals + 3, decimals)
  return pattern:format(seconds // 3600, seconds // 60 % 60, seconds % 60)
end

---@param h table
---@return string
local function source_text(h)
  local parts = { h.source ~= "" and h.source or "unnamed" }
  parts[#parts + 1] = h.telescope ~= "" and h.telescope or nil
  parts[#parts + 1] = h.beam and "beam " .. h.beam
  return format.printable(table.concat(parts, ", "))
end

---@param h table
---@return string
local function position_text(h)
  if not (h.ra_deg and h.dec_deg) then
    return "unknown"
  end
  local sign = h.dec_deg < 0 and "-" or "+"
  return ("%s %s%s (J2000)"):format(sexagesimal(h.ra_deg / 15, 2), sign, sexagesimal(h.dec_deg, 1))
end

---@param h table
---@return string
local function start_text(h)
  local known, date = pcall(os.date, "!%Y-%m-%d %H:%M:%S", (h.mjd_day - UNIX_EPOCH_MJD) * DAY_S + h.mjd_s // 1)
  local note = h.barycentric and " (barycentric)" or known and (" (%s UTC)"):format(date) or ""
  return ("MJD %.11f"):format(h.mjd) .. note
end

---@param h table
---@return string
local function band_text(h)
  local edges = ("%.8g to %.8g MHz"):format(h.freq_lo_mhz, h.freq_hi_mhz)
  if h.dm then
    return ("%s, dedispersed at DM %.7g"):format(edges, h.dm)
  elseif h.dms then
    return ("%s, dedispersed at %d DMs"):format(edges, #h.dms)
  end
  local order = h.nchan == 1 and "" or h.freqs_mhz[1] > h.freqs_mhz[2] and ", highest first" or ", lowest first"
  local coherent = h.coherent_dm ~= 0 and (", coherently dedispersed at DM %.7g"):format(h.coherent_dm) or ""
  return ("%s, %s of %.6g MHz%s%s"):format(edges, format.count(h.nchan, "channel"), h.chan_width_mhz, order, coherent)
end

---@param h table
---@return string
local function samples_text(h)
  if not h.voltages then
    return ("%d-bit, %s"):format(h.nbits, format.count(h.npol, "polarisation product"))
  end
  local sideband = h.sidebands[1] .. " sideband"
  for _, other in ipairs(h.sidebands) do
    sideband = other == h.sidebands[1] and sideband or "both sidebands"
  end
  return ("%d-bit %s voltages, %s, %s"):format(h.nbits, h.voltages, format.count(h.npol, "polarisation"), sideband)
end

---Labels and texts that describe the header's values.
---@param h table
---@return string[][]
function headers.summary(h)
  local from = h.start_s ~= 0 and (" from %.7g s"):format(h.start_s) or ""
  local samples = ("%s of %s"):format(format.count(h.nsamp, "sample"), format.duration(h.tsamp_s))
  local length = ("%s%s, %s"):format(format.duration(h.length_s), from, samples)
  length = h.pipe and ("unknown%s, samples of %s"):format(from, format.duration(h.tsamp_s)) or length
  return {
    { "source", source_text(h) },
    { "position", position_text(h) },
    { "start", start_text(h) },
    { "band", band_text(h) },
    { "length", h.nsamp > 0 and length or ("no whole sample (each would be %s)"):format(format.duration(h.tsamp_s)) },
    { "samples", samples_text(h) },
  }
end

return headers
