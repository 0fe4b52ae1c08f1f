-- A small file in each format that ws.open reads, with the options that it needs.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"
local voltages = require "support.fixtures_voltages"

local BAND = { npol = 1, fch1_mhz = 1400, foff_mhz = 16, sideband = "upper" }
local SAMPLES = voltages.pack({ nbits = 8, ndim = 2 }, 0, 64, { 0, 1 })

local INF = "Width of each time series bin = 1e-3\nCentral freq of low channel = 1400\nChannel bandwidth = 1\n"
  .. "Number of channels = %d\n"

-- Returns {path, options} by the format's name. With `nchan`, the headers claim that many channels.
return function(stem, nchan)
  local vdif = {}
  for slot = 0, 11 do
    local frame = voltages.vdif_frame({ nbits = 8, ndim = 2, nchan = 1, samples = 16, per_second = 4 }, slot, 0, 0)
    vdif[slot + 1] = frame:sub(1, 11) .. string.char(math.ceil(math.log(nchan or 1, 2))) .. frame:sub(13)
  end
  local mark5b = voltages.mark5b_frame("00000010", 0, ("\x1b"):rep(10000))
  support.write(stem .. ".inf", INF:format(nchan or 8))
  return {
    SIGPROC = { formats.small { path = stem .. ".fil", header = { nchans = nchan } } },
    PSRFITS = { formats.small { path = stem .. ".fits", format = "fits", header = { NCHAN = nchan } } },
    PRESTO = { support.write(stem .. ".dat", ("<f"):pack(1.5):rep(100)) },
    PSRDADA = { support.write(stem .. ".dada", voltages.dada_header { NCHAN = nchan } .. SAMPLES) },
    GUPPI = { support.write(stem .. ".raw", voltages.guppi_header { BLOCSIZE = 256, OBSNCHAN = nchan } .. SAMPLES) },
    VDIF = { support.write(stem .. ".vdif", table.concat(vdif)), BAND },
    ["Mark 5B"] = {
      support.write(stem .. ".m5b", mark5b),
      fixtures.with(BAND, { nchan = nchan or 4, nbits = 2, mjd = 60000, tsamp_s = 1e-6 }),
    },
  }
end
