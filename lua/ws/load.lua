-- Reads a file into the kind of value that its extension calls for.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local lists = require "ws.lists"

-- Each of these modules has a function `load(path, options)`.
local READERS = {
  ar = "ws.archive",
  cand = "ws.peers.heimdall",
  cands = "ws.peers.transientx",
  csv = "ws.table.csv",
  fits = "ws.table.fits",
  npy = "ws.table.npy",
  singlepulse = "ws.peers.presto",
  tim = "ws.peers.tempo2",
  tsv = "ws.table.csv",
  txt = "ws.table.csv",
}

declare.define {
  name = "load",
  help = "Read an array from `.npy`, or a table from `.csv`, `.tsv`, `.txt`, `.fits` or a structured `.npy`. "
    .. "Column names are put in lower case. "
    .. "Candidates from PRESTO (`.singlepulse`), Heimdall (`.cand`), TransientX (`.cands`) and `your` (`.csv`) "
    .. "get whistler's columns, as do times of arrival (tempo2's `.tim`). "
    .. "A file of fold-mode PSRFITS gives an archive, whatever its name.",
  args = { { "path", "path", help = "the file" } },
  options = {
    { "format", lists.sorted_names(READERS), help = "read it as if its name ended so" },
    { "extension", "string", help = "`.fits`: the name of the table to read; the first unless given" },
    { "obs", "stream", help = "where another program found its candidates; adds their band and MJD" },
  },
  returns = "table|array|archive",
  example = 'found:save "candidates.csv"\nws.load "candidates.csv"',
  run = function(path, opt)
    pcall(files.identity, path) -- so that --resume can tell if it changes
    local extension = files.extension(path)
    local may_be_archive = not opt.format and (extension == "fits" or not READERS[extension])
    opt.format = opt.extension and not opt.format and extension == "ar" and "fits"
      or may_be_archive and require("ws.archive.read").recognises(path) and (opt.extension and "fits" or "ar")
      or opt.format or extension
    local reader = READERS[opt.format]
    if not reader then
      local known = table.concat(lists.sorted_names(READERS), ", .")
      check.fail("%s: ws.load reads .%s, or the `format` given; for an observation, use ws.open", path, known)
    end
    local loaded = require(reader).load(path, opt)
    local your = reader == READERS.csv and require "ws.peers.your"
    return your and your.recognises(loaded) and your.convert(loaded, path, opt) or loaded
  end,
}
