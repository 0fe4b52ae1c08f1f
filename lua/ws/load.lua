-- Reads a file into the kind of value that its extension calls for.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"

-- Each of these modules has a function `load(path, options)`.
local READERS = {
  csv = "ws.table.csv",
  fits = "ws.table.fits",
  npy = "ws.c.array_files",
  tsv = "ws.table.csv",
}

declare.define {
  name = "load",
  help = "Read an array from `.npy`, or a table from `.csv`, `.tsv` or `.fits`. Column names are put in lower case.",
  args = { { "path", "path", help = "the file" } },
  options = { { "extension", "string", help = "`.fits`: the name of the table to read; the first unless given" } },
  returns = "table|array",
  example = 'found:save "candidates.csv"\nws.load "candidates.csv"',
  run = function(path, opt)
    local reader = READERS[files.extension(path)]
    if not reader then
      local known = table.concat(declare.sorted_names(READERS), ", .")
      check.fail("%s: ws.load reads .%s; for an observation, use ws.open", path, known)
    end
    return require(reader).load(path, opt)
  end,
}
