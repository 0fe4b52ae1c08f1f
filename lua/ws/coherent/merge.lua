-- Joins the candidates of several coherent trials. A burst also shows, smeared, in the trials beside its own.
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"

local merge = {}

-- How far an echo may exceed the S/N of a smeared burst that fills the band: by a factor, since a burst may
-- fill a ninth of it, and then by noise.
local ECHO_FACTOR, ECHO_NOISE = 3, 4

---@param bright table
---@param faint table
---@param sweep_s number across the band, for a DM of 1
---@param channel_s number the same across the lowest channel
---@return boolean
local function explains(bright, faint, sweep_s, channel_s)
  if bright.reason ~= "" and faint.reason == "" then -- interference must not swallow a burst
    return false
  end
  local smear_s = (faint.dm - bright.dm) * sweep_s
  local reach_s = bright.width_s + faint.width_s + math.abs(faint.coherent_dm - bright.dm) * channel_s
  local late_s = faint.time_s - bright.time_s
  local touch = dispersion.apart_s(late_s + smear_s, late_s) <= reach_s
  local smeared_snr = bright.snr * math.sqrt(bright.width_s / (bright.width_s + math.abs(smear_s)))
  return touch and faint.coherent_dm ~= bright.coherent_dm and faint.snr <= ECHO_FACTOR * smeared_snr + ECHO_NOISE
end

---The rows that no brighter one explains, by falling S/N.
---@param rows table[]
---@param h table the header of the streams that were searched
---@param opt table the search's options
---@return table[]
function merge.distinct(rows, h, opt)
  lists.sort_by(rows, "-snr", "time_s", "dm")
  local sweep_s, widest_s = dispersion.sweep_s(h.freq_lo_mhz, h.ref_freq_mhz), h.tsamp_s
  for _, row in ipairs(rows) do
    widest_s = math.max(widest_s, row.width_s)
  end
  local channel_s = 2 * dispersion.CONSTANT * h.chan_width_mhz / h.freq_lo_mhz ^ 3
  local cell_s = (opt.max_dm - opt.min_dm) * (sweep_s + channel_s) + 2 * widest_s -- beyond it, tracks cannot touch
  local kept, cells = {}, {}
  for _, row in ipairs(rows) do
    local cell, explained = row.time_s // cell_s, false
    for near = cell - 1, cell + 1 do
      explained = explained or lists.find(cells[near] or {}, explains, row, sweep_s, channel_s) ~= nil
    end
    if not explained then
      kept[#kept + 1], cells[cell] = row, cells[cell] or {}
      table.insert(cells[cell], row)
    end
  end
  return kept
end

return merge
