-- PRESTO's .singlepulse.
local common = require "ws.peers.common"
local files = require "ws.files"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"

local presto = {}

local TITLES = "# DM      Sigma      Time (s)     Sample    Downfact\n"
local FIELDS = { "dm", "snr", "time", "sample", "downfact" }

---@param state ws.TableState
---@param opt table
---@param path string
---@return string
function presto.encode(state, opt, path)
  local h = streams.values(streams.recorded(common.searched(state, opt, path)))
  local lines = { state.count > 0 and TITLES or nil }
  for _, row in ipairs(common.rows_in_time(state, h, path)) do
    local line = "%7.2f %7.2f %13.6f %10d     %3d\n"
    lines[#lines + 1] = line:format(row.dm, row.snr, row.sample * h.tsamp_s, row.sample, row.samples)
  end
  return table.concat(lines)
end

---@param path string
local function warn_if_barycentred(path)
  local inf = path:gsub("%.[^.]*$", ".inf")
  if system.stat(inf) and files.read_text(inf, 1 << 20):lower():find "\n[ \t]*barycent[^\n]*=%s*1%f[^%w=]" then
    session.warn(path .. ": its times are barycentric, so they drift from the observation's by up to 0.1 ms a second")
  end
end

---@param path string
---@param opt table
---@return table
function presto.load(path, opt)
  local h, rows = common.header(opt), {}
  local records = common.records(path, "PRESTO", FIELDS, #FIELDS)
  warn_if_barycentred(path)
  common.infer_times(records, h)
  for i, r in ipairs(records) do
    rows[i] = { time_s = r.time_s, dm = r.dm + 0.0, snr = r.snr + 0.0, width_s = r.downfact * r.tsamp_s }
  end
  return common.candidates(rows, path, h)
end

return presto
