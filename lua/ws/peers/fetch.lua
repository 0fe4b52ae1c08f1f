-- The HDF5 cut-outs that the FETCH classifier takes, one for each candidate.
local c = require "ws.c.peers"
local check = require "ws.check"
local common = require "ws.peers.common"
local dispersion = require "ws.dispersion"
local files = require "ws.files"
local hdf5 = require "ws.c.hdf5"
local streams = require "ws.stream"

local fetch = {}

---@param stream userdata
---@param row table from common.rows
---@param bin integer
---@return table[] attributes named as `your` names them
local function describe(stream, row, bin)
  local h, own = streams.values(streams.recorded(stream)), streams.values(stream)
  local name, file = "cand_tstart_%.12f_tcand_%.7f_dm_%.5f_snr_%.5f", streams.state(stream).steps[1].files[1]
  return {
    { "cand_id", name:format(h.mjd, row.time_s, row.dm, row.snr) },
    { "tcand", row.time_s + 0.0 },
    { "dm", row.dm + 0.0 },
    { "dm_opt", -1 },
    { "snr", row.snr + 0.0 },
    { "snr_opt", -1 },
    { "width", row.samples },
    { "label", 0 },
    { "source_name", h.source },
    { "basename", file and files.base_name(file.path):gsub("%.%w*$", "") or "" },
    { "tstart", h.mjd },
    { "tsamp", h.tsamp_s },
    { "nchans", own.nchan },
    { "fch1", math.max(own.freqs_mhz[1], own.freqs_mhz[own.nchan]) },
    { "foff", -own.chan_width_mhz },
    { "column_s", bin * own.tsamp_s },
  }
end

---@param state ws.TableState
---@param opt table
---@param path string
---@return string
function fetch.encode(state, opt, path)
  if state.count ~= 1 then
    local message = '%s: a cut-out holds one candidate, not %d; for all, use :export(NAME, {to = "fetch"})'
    check.fail(message, path, state.count)
  end
  local first = { coherent_dm = (state.columns.coherent_dm or {})[1] }
  local stream, constant = streams.with_channels(common.searched(state, opt, path, first))
  local h = streams.values(stream)
  local row = common.rows(state, streams.values(streams.recorded(stream)), path)[1]
  local centre, half_width = (row.time_s - h.start_s) // h.tsamp_s, row.width_s / h.tsamp_s / 2
  local sweep = row.dm * dispersion.sweep_s(h.freq_lo_mhz, h.ref_freq_mhz, constant) / h.tsamp_s
  if h.nchan == 1 then
    check.fail("%s: a cut-out needs channels, and this is a time series", path)
  elseif row.dm < 0 or half_width > h.nsamp or centre - half_width > h.nsamp or centre + sweep + half_width < 0 then
    check.fail("%s: the candidate at %.9g s and DM %g is not in this observation", path, row.time_s, row.dm)
  end
  local bin = math.floor(math.max(1, half_width + 0.25))
  local request = { centre = centre, bin = bin, dm = row.dm, dispersion_constant = constant }
  local waterfall, plane = c.cutout(stream, request)
  return hdf5.encode({ { "data_freq_time", waterfall }, { "data_dm_time", plane } }, describe(stream, row, bin))
end

return fetch
