-- TransientX's .cands.
local check = require "ws.check"
local common = require "ws.peers.common"

local transientx = {}

local DAY_S = 86400
local FIELDS = { "beam", "number", "mjd", "dm", "width_ms", "snr", "edge", "other_edge", "image", "plan", "file" }
local TEXTS = { beam = true, image = true, plan = true, file = true }

---@param path string
---@param opt table
---@return table
function transientx.load(path, opt)
  local h, rows = common.header(opt), {}
  local named_mjd = tonumber(path:match "_(%d+%.%d+)_[^_/]*$" or "")
  for i, r in ipairs(common.records(path, "TransientX", FIELDS, #FIELDS, TEXTS)) do
    if not (h or named_mjd) then
      check.fail("%s: its name no longer has the starting MJD; give the observation as {obs = ws.open(...)}", path)
    end
    rows[i] = {
      time_s = h and (r.mjd - h.mjd_day) * DAY_S - h.mjd_s or (r.mjd - named_mjd) * DAY_S,
      dm = r.dm + 0.0,
      snr = r.snr + 0.0,
      width_s = r.width_ms / 1000,
      freq_lo_mhz = math.min(r.edge, r.other_edge) + 0.0,
      freq_hi_mhz = math.max(r.edge, r.other_edge) + 0.0,
      mjd = r.mjd,
      beam = tonumber(r.beam:match "%f[%d]%d+$" or ""),
      file = r.file,
      image = r.image,
    }
  end
  return common.candidates(rows, path, h)
end

return transientx
