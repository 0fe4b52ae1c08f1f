-- Writes a stream or a table in the format that its extension calls for.
local c = require "ws.c.stream"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local streams = require "ws.stream"
local tables = require "ws.table"

---@param stream userdata
---@param path string
---@param nbits? integer
local function save_stream(stream, path, nbits)
  if not (streams.is_convolved(stream) and require("ws.coherent.save").in_pieces(stream, path, nbits)) then
    c.save(stream, path, nbits or 0)
  end
end

declare.define {
  name = "stream:save",
  help = "Write the samples as a filterbank (`.fil`), search-mode PSRFITS (`.fits` or `.sf`), "
    .. "a time series (`.tim`, or PRESTO's `.dat` with its "
    .. "`.inf`), voltages (`.dada`) or an array (`.npy`).",
  args = { { "path", "path", help = "the file; it appears whole or not at all" } },
  options = {
    { "nbits", "integer", min = 1, max = 32, help = "bits a sample, except in .npy and .dat; by default its own" },
  },
  example = 'obs:slice{to_s = 1}:save "first_second.fil"',
  run = function(stream, path, opt)
    local inputs = streams.state(stream).inputs
    if files.extension(path) == "dat" then
      files.replace(path, inputs, files.replace, path:sub(1, -4) .. "inf", nil, save_stream, stream, path, opt.nbits)
    else
      files.replace(path, inputs, save_stream, stream, path, opt.nbits)
    end
  end,
}

local ENCODERS = {
  cand = "ws.peers.heimdall",
  csv = "ws.table.csv",
  fits = "ws.table.fits",
  h5 = "ws.peers.fetch",
  npy = "ws.table.npy",
  singlepulse = "ws.peers.presto",
  tim = "ws.peers.tempo2",
}

declare.define {
  name = "table:save",
  help = "Write the table as `.csv`, `.fits` or `.npy` (a NumPy structured array), with every digit. Single "
    .. "pulses can also be PRESTO's `.singlepulse` or Heimdall's `.cand`, and one of them an `.h5` cut-out for FETCH. "
    .. "Times of arrival can be tempo2's `.tim`.",
  args = { { "path", "path", help = 'the file; "-" writes CSV to standard output' } },
  options = {
    { "units", "record", help = '`.fits`: by column, as `{flux = "Jy"}`; names such as `time_s` give their own' },
    { "obs", "stream", help = "where candidates were found, unless the table is a search's own result" },
  },
  example = 'found:save "candidates.csv"',
  run = function(t, path, opt)
    local encoder = ENCODERS[path == "-" and "csv" or files.extension(path)]
    if not encoder then
      local message = "%s: a table is saved as .csv, .fits or .npy, or candidates as .singlepulse, .cand or .h5, or "
        .. "times of arrival as .tim"
      check.fail(message, path)
    end
    local module, state = require(encoder), tables.state(t)
    local contents = (module.pieces or module.encode)(state, opt, path)
    if path ~= "-" then
      return files.write(path, contents, state.inputs)
    end
    for piece in contents do
      local written, fault = io.stdout:write(piece)
      if written then
        written, fault = io.stdout:flush()
      end
      if not written then
        check.fail("cannot write the output: %s", fault)
      end
    end
  end,
}
