-- Dedisperse recorded voltages coherently, and save them as a filterbank.
local opt, files = ws.params {
  help = "Cut voltages into channels, remove the dispersion within each exactly, and save their total intensity.",
  files = "one recording: a file, or its consecutive parts",
  options = {
    { "dm", "number", required = true, min = 0, help = "in pc cm^-3" },
    { "nchan", from = "stream:coherent" },
    { "tsamp_s", from = "stream:detect" },
    { "nbits", "integer", default = 32, min = 1, max = 32, help = "bits a sample; fewer than 32 are scaled to fit" },
    { "zero_copy", from = "stream:coherent" },
    { "open", options_of = "ws.open" },
    { "out", "path", required = true, help = "write NAME.fil" },
  },
}

ws.device() -- a GPU starts while the rest is prepared

local name = opt.out:gsub("%.fil$", "")
ws.claim_outputs(name, { writes = { ".fil" }, inputs = files })

local detected = ws.open(files, opt.open)
  :coherent { dm = opt.dm, nchan = opt.nchan, zero_copy = opt.zero_copy }
  :detect { tsamp_s = opt.tsamp_s }
detected:save(name .. ".fil", { nbits = opt.nbits })
ws.note(detected)
