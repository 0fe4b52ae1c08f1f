-- Compares the tracks of bursts and candidates across the band.
local dispersion = require "ws.dispersion"

local tracks = { MOST_PARTING = 4 }

local FWHM_PER_BOXCAR = 0.68

---@class ws.Band
---@field freq_lo_mhz number
---@field freq_hi_mhz number

---The part of a burst's band that a row has too, if any. Another program's rows may not say.
---@param burst ws.Band
---@param row table
---@return ws.Band?
function tracks.shared_band(burst, row)
  local lo = math.max(burst.freq_lo_mhz, row.freq_lo_mhz or 0)
  local hi = math.min(burst.freq_hi_mhz, row.freq_hi_mhz or math.huge)
  return lo < hi and { freq_lo_mhz = lo, freq_hi_mhz = hi } or nil
end

---By how much a candidate follows a burst, at the bottom and the top of a band.
---@param h table the header to which their times refer
---@param band ws.Band
---@param burst {time_s: number, dm: number}
---@param candidate {time_s: number, dm: number}
---@return number low_s
---@return number high_s
function tracks.lag_s(h, band, burst, candidate)
  local late_s, dm = candidate.time_s - burst.time_s, h.dm and 0 or candidate.dm - burst.dm
  return late_s + dm * dispersion.sweep_s(band.freq_lo_mhz, h.ref_freq_mhz),
    late_s + dm * dispersion.sweep_s(band.freq_hi_mhz, h.ref_freq_mhz)
end

---How near and how far apart they come in the band.
---@param ... any as for tracks.lag_s
---@return number nearest_s
---@return number farthest_s
function tracks.apart_s(...)
  return dispersion.apart_s(tracks.lag_s(...))
end

---Whether a candidate is the burst. Most of the band may be masked, and there their tracks are free to part.
---@param reach_s number
---@param ... any as for tracks.lag_s
---@return boolean
function tracks.follows(reach_s, ...)
  local nearest_s, farthest_s = tracks.apart_s(...)
  return nearest_s <= reach_s and farthest_s <= tracks.MOST_PARTING * reach_s
end

---@param h table
---@param dm number
---@return number
function tracks.sweep_s(h, dm)
  return h.dm and 0 or dm * dispersion.band_sweep_s(h)
end

---About the FWHM that a burst has at the middle of the band, after smearing, sampling and scattering.
---@param h table
---@param burst {dm: number, width_s: number, scattering_s: number?}
---@return number
function tracks.observed_width_s(h, burst)
  local middle_mhz, half_mhz = (h.freq_lo_mhz + h.freq_hi_mhz) / 2, h.chan_width_mhz / 2
  local smeared_dm = burst.dm - h.coherent_dm
  local smear_s = h.dm and 0 or smeared_dm * dispersion.sweep_s(middle_mhz - half_mhz, middle_mhz + half_mhz)
  return math.sqrt(burst.width_s ^ 2 + FWHM_PER_BOXCAR ^ 2 * (smear_s ^ 2 + h.tsamp_s ^ 2)) + (burst.scattering_s or 0)
end

return tracks
