-- The files that the manual's snippets open, by name. Each function makes one and returns its path.
local fixtures = require "support.fixtures"
local support = require "support"
local voltages = require "support.fixtures_voltages"

local function beam(options)
  return function()
    local usual = { nchan = 64, width_mhz = 4, nsamp = 4000, bursts = { { time_s = 2.03, dm = 475 } } }
    return fixtures.observation(fixtures.with(usual, options or {}))
  end
end

local function scan(number)
  return beam { format = "fits", nsamp = 3000, start_s = 3 * number }
end

-- Four products, with a diode that switches during the first second.
local function polarised(bursts)
  local function edit(t, spectrum, product)
    for c = 1, product < 4 and t < 1000 and t % 250 >= 150 and #spectrum or 0 do
      spectrum[c] = spectrum[c] + 8
    end
  end
  return beam { format = "fits", npol = 4, nbits = 32, nchan = 32, nsamp = 3000, bursts = bursts, edit = edit }
end

local function text(contents)
  return function()
    return voltages.file(contents)
  end
end

local function frames(count, frame)
  return function()
    local parts = {}
    for i = 1, count do
      parts[i] = frame(i - 1)
    end
    return voltages.file(table.unpack(parts))
  end
end

local function dada_part(number)
  return text(voltages.dada_header { OBS_OFFSET = 4096 * number } .. ("\1\2\3\4"):rep(1024))
end

local CANDIDATES = "time_s,mjd,dm,snr,width_s,freq_lo_mhz,freq_hi_mhz,ref_freq_mhz\n"
  .. "2.03,60000.2500235,475,20,0.004,1246,1502,1500\n"
local VDIF = { nchan = 1, ndim = 1, nbits = 2, samples = 256, per_second = 4 }

return {
  ["build/tools/simulate"] = function()
    return os.getenv "WHISTLER_SIMULATE"
  end,
  ["beam28.fil"] = beam(),
  ["build/demo/sky.fil"] = beam(),
  ["beam.fil"] = beam { nsamp = 8000, header = { telescope_id = 4, src_raj = 53430.0, src_dej = 220000.0 } },
  ["beam.fil.gz"] = function()
    local path = beam()()
    assert(support.exec({ "gzip", "-1", path }).status == 0)
    return path .. ".gz"
  end,
  ["night/beam.fil"] = beam(),
  ["early.fits"] = beam { format = "fits", tsamp_s = 196.608e-6, nsamp = 16000 },
  ["cal.fits"] = polarised {},
  ["repeater.fits"] = polarised { { time_s = 2.03, dm = 475, snr = 60 }, { time_s = 2.03, dm = 475, product = 3 } },
  ["scan_0001.fits"] = scan(1),
  ["scan_0002.fits"] = scan(2),
  ["scan_0004.fits"] = scan(4),
  ["beam28.csv"] = text(CANDIDATES),
  ["beam34.csv"] = text(CANDIDATES),
  ["known.csv"] = text "name,dm,period_s\nB0531+21,56.77,0.0337\nFRB 20180417A,475,\n",
  ["verdicts.csv"] = text "id,verdict,note\nw2cf847_t3.00_dm420_b1,burst,\nw2cf847_t3.00_dm420_b2,burst,\n",
  ["psr.par"] = text "PSRJ J0534+2200\nRAJ 05:34:30\nDECJ +22:00:00\nDM 56.77\nPEPOCH 60000\nF0 29.6\n",
  ["polyco.dat"] = text(
    "0534+2200 25-Feb-23   60000.00   60000.25000000000            56.770000 -0.302-10.245\n"
    .. "    123456789.000000   29.600000000000    7   60    3  1400.000\n"
    .. ("  0.00000000000000000D+00"):rep(3)
    .. "\n"
  ),
  ["crab.dada"] = function()
    return support.simulate("crab.dada", { "--band", 1400, 8, "--nsamples", 11 << 20, "--impulse", 1.25, 56.77, 4000 })
  end,
  ["crab_0000.dada"] = dada_part(0),
  ["crab_0001.dada"] = dada_part(1),
  ["scan.vdif"] = frames(16, function(i)
    return voltages.vdif_frame(VDIF, i // 2, i % 2, i % 2)
  end),
  ["scan.m5b"] = frames(4, function(i)
    return voltages.mark5b_frame("80000100", i, ("\27"):rep(10000))
  end),
}
