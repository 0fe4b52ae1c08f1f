-- For each parser: the name of its file, and what a user would do with it.
local formats = require "support.formats"
local support = require "support"
local with = require("support.fixtures").with

local BAND = { npol = 1, fch1_mhz = 1400, foff_mhz = 16, sideband = "upper" }

local obs = ws.open(formats.small { path = os.getenv "TMPDIR" .. "/beam.fil" })
local h = obs.header

local function read_ends(stream)
  local header = stream.header
  local count = math.min(header.nsamp, 200, 1 + 20000 // header.nchan)
  tostring(stream)
  tostring(header)
  if count > 0 then
    stream:slice { to_s = count * header.tsamp_s }:read()
    stream:slice { from_s = header.length_s - count * header.tsamp_s }:read()
  end
end

local function observation(file, options)
  local function read(path)
    read_ends(ws.open(path, options))
  end
  return { file = file, read = read }
end

local function loaded(file)
  local function read(path)
    ws.load(path)
    ws.load(path, { obs = obs })
  end
  return { file = file, read = read }
end

local function mask(file, prefixes)
  local function read(path, bytes)
    obs:mask(prefixes[#bytes % #prefixes + 1] .. path):read()
  end
  return { file = file, read = read }
end

-- These parsers open the files that their input names, so it must name none outside the scratch folder.
local function confined(target)
  local function read(path, bytes)
    if not (bytes:gsub("data/", "data"):find "[/\\~$]" or bytes:gsub('"', ""):find "%.[.*?[]") then
      target.read(path)
    end
  end
  return { file = target.file, read = read }
end

local function calling(file, module, name, ...)
  local parser, arguments = require(module), { ... }
  local function read(path)
    (name and parser[name] or parser)(path, table.unpack(arguments))
  end
  return { file = file, read = read }
end

return {
  sigproc = observation "input.fil",
  psrfits = observation "input.fits",
  dada = observation "input.dada",
  guppi = observation("input.raw", { antenna = 1 }),
  vdif = observation("input.vdif", BAND),
  mark5b = observation("input.m5b", with(BAND, { nchan = 4, nbits = 2, mjd = 60000, tsamp_s = 1e-6 })),
  inf = {
    file = "input.inf",
    read = function(path)
      support.write("input.dat", ("\0"):rep(400))
      read_ends(ws.open(path))
    end,
  },
  segy = {
    file = "input.sgy",
    read = function(path)
      local segy = ws.open_segy(path)
      segy:read { to = math.min(segy.ntraces, 3) }
    end,
  },
  npy = loaded "input.npy",
  fits_table = loaded "input.fits",
  rfifind = mask("input.mask", { "" }),
  csv = calling("input.csv", "ws.table.csv", "load"),
  mask = mask("input.txt", { "" }),
  channels = mask("input.txt", { "presto:", "channels1:", "killfile:" }),
  singlepulse = loaded "input.singlepulse",
  heimdall = loaded "input.cand",
  transientx = loaded "input_60000.25_cfbf00000.cands",
  your = confined(loaded "input.csv"),
  par = calling("input.par", "ws.fold.spin", nil, h),
  polyco = calling("input.dat", "ws.fold.polyco", nil, h),
  zaplist = calling("input.txt", "ws.periodic.zaplist", "read", h),
  catalogue = {
    file = "input.txt",
    read = function(path)
      local catalogue = require "ws.periodic.catalogue"
      catalogue.match(catalogue.read(path), { period_s = 0.5, dm = 30, dm_error = 0.5 }, h)
    end,
  },
  file_list = confined {
    file = "input.txt",
    read = function(path)
      for _, named in ipairs(require("ws.batch.names").expand { "@" .. path }) do
        assert(not (named.error or ""):find "^[%w_/]+%.lua:%d+:", named.error)
      end
    end,
  },
  record = calling("input.run.json", "ws.record.stored", "read"),
}
