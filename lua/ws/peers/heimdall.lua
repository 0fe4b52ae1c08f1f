-- Heimdall's .cand, as it or its coincidencer writes it.
local common = require "ws.peers.common"
local lists = require "ws.lists"
local streams = require "ws.stream"

local heimdall = {}

local OWN_FIELDS = 9
local MEMBERS = 3 -- we count none, and Heimdall's scripts discard a candidate with fewer as noise
local FIELDS = lists.split "snr sample time filter trial dm members first last nbeams mask primary max_snr beam"

---The number, from 0, of the trial nearest to a DM.
---@param dms number[]
---@param dm number
---@return integer
local function nearest_trial(dms, dm)
  local below = lists.count_leading(dms, function(trial)
    return trial < dm
  end)
  return below > 0 and (below == #dms or dm <= (dms[below] + dms[below + 1]) / 2) and below - 1 or below
end

---@param state ws.TableState
---@param opt table
---@param path string
---@return string
function heimdall.encode(state, opt, path)
  local stream = common.searched(state, opt, path)
  local h, dms, lines = streams.values(streams.recorded(stream)), streams.values(stream).dms or {}, {}
  for i, row in ipairs(common.rows_in_time(state, h, path)) do
    local first, members = math.max(0, row.sample - row.samples // 2), math.tointeger(row.members or MEMBERS) or MEMBERS
    local when = ("%.6g\t%d\t%.10g\t%d"):format(row.snr, row.sample, row.sample * h.tsamp_s, row.log2_samples)
    local line = "%s\t%d\t%.7g\t%d\t%d\t%d\n"
    lines[i] = line:format(when, nearest_trial(dms, row.dm), row.dm, members, first, first + row.samples - 1)
  end
  return table.concat(lines)
end

---@param path string
---@param opt table
---@return table
function heimdall.load(path, opt)
  local h, rows = common.header(opt), {}
  local records = common.records(path, "Heimdall", FIELDS, OWN_FIELDS)
  local named_beam = tonumber(path:match "%d%d[:_]%d%d[:_]%d%d_(%d%d+)%.%a+$" or "")
  common.infer_times(records, h)
  for i, r in ipairs(records) do
    rows[i] = {
      time_s = r.time_s,
      dm = r.dm + 0.0,
      snr = r.snr + 0.0,
      width_s = 2 ^ r.filter * r.tsamp_s,
      members = r.members,
      beam = r.beam or named_beam,
    }
  end
  return common.candidates(rows, path, h)
end

return heimdall
