-- What figures say about their data.
local files = require "ws.files"

local words = {}

words.DM = "DM (pc cm⁻³)"
words.FREQUENCY = "Frequency (MHz)"

local NAMES = { dm = "DM", snr = "S/N", mjd = "MJD", fwhm = "FWHM", rm = "RM", pa = "PA", freq = "frequency" }
local UNITS = {
  { "_m_s2", "m s⁻²" },
  { "_jy_ms", "Jy ms" },
  { "_rad_m2", "rad m⁻²" },
  { "_mhz_s", "MHz s⁻¹" },
  { "_jy", "Jy" },
  { "_erg", "erg" },
  { "_s", "s" },
  { "_mhz", "MHz" },
  { "_hz", "Hz" },
  { "_deg", "°" },
}

---An axis label for a column's name, which carries its unit: "width_s" gives "Width (s)".
---@param name string
---@return string
function words.label(name)
  local stem, unit = name, (name == "dm" or name:find "^dm_" or name:find "_dm$") and "pc cm⁻³" or nil
  for _, known in ipairs(UNITS) do
    if stem == name and name:find("." .. known[1] .. "$") then
      stem, unit = name:sub(1, - #known[1] - 1), known[2]
    end
  end
  local label = stem:gsub("%w+", NAMES):gsub("_", " "):gsub("^%l", string.upper)
  return unit and ("%s (%s)"):format(label, unit) or label
end

---@param seconds number
---@return string
function words.duration(seconds)
  if seconds >= 999.5 then
    return ("%.0f s"):format(seconds)
  elseif seconds >= 0.9995 then
    return ("%.3g s"):format(seconds)
  end
  return seconds >= 0.9995e-3 and ("%.3g ms"):format(seconds * 1e3) or ("%.3g µs"):format(seconds * 1e6)
end

---@param mhz number
---@return string
function words.bandwidth(mhz)
  if mhz >= 0.1 then
    return ("%.4g MHz"):format(mhz)
  end
  return mhz >= 1e-3 and ("%.3g kHz"):format(mhz * 1e3) or ("%.3g Hz"):format(mhz * 1e6)
end

---A value to the precision of its error, which gets two digits if it starts with 1 or 2.
---@param value number
---@param err number?
---@return string
function words.measured(value, err)
  if not err or err <= 0 then
    return ("%.6g"):format(value)
  end
  local decimals = math.min(math.max(0, -math.floor(math.log(err / 3, 10))), 15)
  return ("%." .. decimals .. "f ± %." .. decimals .. "f"):format(value, err)
end

---@param header table a stream's header values
---@param inputs string[] its files: any masks, and then the observation's parts
---@return string
function words.title(header, inputs)
  local parts = {}
  for _, path in ipairs(inputs) do
    parts[#parts + 1] = files.extension(path) == files.extension(inputs[#inputs]) and files.base_name(path) or nil
  end
  local file = parts[2] and ("%s and %d more"):format(parts[1], #parts - 1) or parts[1] or ""
  return header.source == "" and file or file == "" and header.source or ("%s · %s"):format(header.source, file)
end

local SUPERSCRIPTS = { ["-"] = "⁻", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹", [0] = "⁰" }

---@param exponent integer
---@return string
function words.power_of_ten(exponent)
  return "10" .. tostring(exponent):gsub(".", function(digit)
    return SUPERSCRIPTS[tonumber(digit) or digit]
  end)
end

return words
