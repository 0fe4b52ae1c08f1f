local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local open, holds, warns, fails = formats.open, formats.holds, formats.warns, formats.fails
local value = formats.pattern(100)

local function small(options)
  return formats.small(fixtures.with({ format = "fits" }, options or {}))
end

local function both(t, c)
  return value(t, c, 1) + value(t, c, 2)
end

local function constant(number)
  return function()
    return number
  end
end

describe("PSRFITS samples", function()
  for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
    for _, nchan in ipairs { 3, 24 } do
      it(("decode at %d bits in %d channels"):format(nbits, nchan), function()
        local levels = 1 << math.min(nbits, 16)
        local function pattern(t, c)
          return formats.pattern(levels)(t, c) - (nbits >= 16 and levels // 2 or 0)
        end
        holds(open(small { nbits = nbits, nchan = nchan, value = pattern }), 100, nchan, pattern)
      end)
    end
  end

  it("start in a byte's highest bit, except from FB_1BIT", function()
    local function every_eighth(remainder)
      return function(_, c)
        return c % 8 == remainder and 1 or 0
      end
    end
    local path = small { nbits = 1, value = every_eighth(0), forms = { DATA = "X" } }
    assert.truthy(support.read(path):find(("\1"):rep(30), 1, true))
    holds(open(path), 100, 24, every_eighth(0))
    path = small { nbits = 1, value = every_eighth(0), header = { BACKEND = "FB_1BIT" } }
    holds(open(path), 100, 24, every_eighth(1))
  end)

  it("of 16 or 32 bits are little-endian in a column of bytes", function()
    for _, nbits in ipairs { 16, 32 } do
      holds(open(small { nbits = nbits, forms = { DATA = "B" }, byte_order = "<" }), 100, 24, value)
      holds(open(small { nbits = nbits, forms = { DATA = "B" } }, { big_endian = true }), 100, 24, value)
    end
  end)

  it("are signed with SIGNINT, and shifted by TZERO", function()
    local function negative(t, c)
      return value(t, c) - 128
    end
    holds(open(small { signed = true, value = negative }), 100, 24, negative)
    holds(open(small { header = { TZERO7 = -128 } }), 100, 24, negative)
  end)

  it("subtract ZERO_OFF, then scale and offset each polarisation", function()
    local path = small {
      npol = 2,
      value = constant(10),
      header = { ZERO_OFF = 8 },
      scale = function(_, _, product)
        return ({ 1, 3 })[product]
      end,
      offset = function(_, _, product)
        return ({ 0, 5 })[product]
      end,
    }
    holds(open(path), 100, 24, constant(13))
    holds(open(path, { pol_type = "IQUV" }), 100, 24, constant(2))
  end)

  local vectors = {
    scale = function(row, c, product)
      return 1 + row + c % 5 / 4 + product
    end,
    offset = function(row, c, product)
      return 100 * row + c + 1000 * product
    end,
    weight = function(row, c)
      return (row + c) % 3 / 2
    end,
  }
  for name, layout in pairs {
    ["by row, channel and product"] = { nsamp = 100 },
    ["shared by the products"] = { nsamp = 100, shared_scales = true },
    ["stored as doubles"] = { nsamp = 100, forms = { DAT_SCL = "D", DAT_OFFS = "D", DAT_WTS = "D" } },
    ["in a wide band"] = { nsamp = 4, nchan = 4200, nsblk = 2, width_mhz = 0.25 },
    ["in rows longer than a block"] = { nsamp = 450, nchan = 1024, nsblk = 300 },
    ["in rows of one spectrum"] = { nsamp = 100, nsblk = 1 },
  } do
    it("take scales, offsets and weights " .. name, function()
      local opt = fixtures.with(fixtures.with(vectors, layout), { npol = 4 })
      holds(open(small(opt)), opt.nsamp, opt.nchan or 24, function(t, c)
        local row, sum = t // (opt.nsblk or 10), 0
        for product = 1, 2 do
          local column = opt.shared_scales and 1 or product
          sum = sum + value(t, c, product) * opt.scale(row, c, column) + opt.offset(row, c, column)
        end
        return sum * opt.weight(row, c)
      end)
    end)
  end

  it("leave flagged channels, and those with NaN scales, out of averages", function()
    local function flag(first, flagged)
      return function(_, c)
        return c == first and flagged or 1
      end
    end
    local path = small { value = constant(10), weight = flag(1, 0), scale = flag(2, 0 / 0) }
    holds(open(path):downsample { channels = 4 }, 100, 6, constant(10))
  end)

  it("need no scale, weight, time or frequency columns", function()
    local none = { DAT_SCL = false, DAT_OFFS = false, DAT_WTS = false, DAT_FREQ = false, OFFS_SUB = false }
    local obs = open(small { forms = none })
    holds(obs, 100, 24, value)
    assert.same({ 1500, 1477 }, { obs.header.freqs_mhz[1], obs.header.freqs_mhz[24] })
  end)

  it("add AA and BB, or take I", function()
    holds(open(small { npol = 4 }), 100, 24, both)
    holds(open(small { npol = 4, header = { POL_TYPE = "IQUV" } }), 100, 24, value)
  end)
end)

describe("PSRFITS rows", function()
  it("end at NSTOT only if it falls in the last row", function()
    holds(open(small { nsamp = 95 }), 95, 24, value)
    assert.equal(100, open(small { header = { NSTOT = 5000 } }).header.nsamp)
    assert.equal(100, open(small { header = { NSTOT = 0 } }).header.nsamp)
  end)

  it("count undeclared padding as missing", function()
    local path = small { nsamp = 95, value = constant(50), header = { NSTOT = false } }
    holds(warns({ "last 5 spectra" }, ws.open, path):downsample { time = 10 }, 10, 24, constant(50))
  end)

  for name, form in pairs { double = "D", single = "E" } do
    it("that were dropped leave gaps, with times in " .. name .. " precision", function()
      local dropped = { [1] = true, [5] = true, [6] = true, [8] = true }
      local path = small { dropped = dropped, forms = { OFFS_SUB = form } }
      holds(warns({ "gap of 0.02 s", "at 0.050000 s" }, ws.open, path), 100, 24, function(t, c)
        return dropped[t // 10] and 0 or value(t, c)
      end)
    end)
  end

  local function retuned(from, to)
    return small {
      nsblk = 2,
      retune = function(row, freq_mhz)
        return row >= from and row < to and freq_mhz / 2
      end,
    }
  end

  local function within(from, to, wanted)
    return function(t, c)
      return (t >= from and t < to) == wanted and value(t, c) or 0
    end
  end

  it("in another band are missing, unless that band is chosen", function()
    local path = retuned(20, 50)
    holds(warns({ path, "DAT_FREQ changes", "fch1_mhz = 750" }, ws.open, path), 100, 24, within(40, 100, false))
    local other = open(path, { fch1_mhz = 750 })
    assert.same({ 750, 738.5 }, { other.header.freqs_mhz[1], other.header.freqs_mhz[24] })
    holds(other, 100, 24, within(40, 100, true))
  end)

  it("are never read in the wrong band, however briefly it changes", function()
    local path = retuned(2, 3)
    local obs = open(path)
    fails({ path, "row 3", "fch1_mhz = 1500" }, obs.read, obs)
    holds(open(path, { fch1_mhz = 1500 }), 100, 24, within(4, 6, false))
  end)

  it("may follow a Doppler shift, or leave DAT_FREQ to the first", function()
    for _, factor in ipairs { 1 + 2e-6, 0 } do
      local function retune(row, freq_mhz)
        return row > 0 and freq_mhz * factor
      end
      holds(open(small { retune = retune }), 100, 24, value)
    end
  end)

  it("are consecutive if OFFS_SUB is unset or disordered", function()
    holds(open(small { parts = { 50, 50 }, offs_sub = constant(0) }), 100, 24, value)
    holds(warns({ "OFFS_SUB", "TBIN" }, ws.open, small { offs_sub = constant(0.005) }), 100, 24, value)
  end)

  it("are read as far as they are whole, whatever NAXIS2 says", function()
    local path = small { nchan = 256 }
    support.write(path, support.read(path):sub(1, -4000))
    holds(warns({ "cut short", "NAXIS2 is 10", "9 whole rows" }, ws.open, path), 90, 256, value)
    holds(warns({ "NAXIS2 is 0" }, ws.open, small { nchan = 256, header = { NAXIS2 = 0 } }), 100, 256, value)
  end)
end)

describe("a PSRFITS header", function()
  it("gives the source, position and start, and takes '*' as unset", function()
    local h = open(small { start_s = 86399.75, header = { NSUBOFFS = "*" } }).header
    assert.same({ "fixture", "Parkes", -0.5, 0, 60000 }, { h.source, h.telescope, h.dec_deg, h.coherent_dm, h.mjd_day })
    assert.near(83.632917, h.ra_deg, 1e-6)
    assert.near(86399.75, h.mjd_s, 1e-9)
    assert.is_nil(h.beam)
    assert.equal(56.5, open(small { header = { CHAN_DM = 56.5 } }).header.coherent_dm)
  end)

  it("starts later by BE_DELAY", function()
    assert.near(21600.0125, open(small { header = { BE_DELAY = 0.0125 } }).header.mjd_s, 1e-9)
  end)

  it("from FAST leaves the beam to the file's name", function()
    for name, beam in pairs {
      ["G57.1-0.2_snapshot-M07-P2-c2048b1"] = 7,
      ["NGC6205-M13_tracking-M01_0001"] = 1,
      ["Dec+2654_arcdrift-M19_W_0123"] = 19,
      ["field-M31_0001"] = false,
    } do
      local path = small { path = support.tmpfile(name .. ".fits"), header = { TELESCOP = "FAST" } }
      assert.equal(beam, open(path).header.beam or false, name)
    end
  end)

  it("in FAST's layout gives the beam, an even band, and each file's own start", function()
    local paths = small {
      path = support.tmpfile "FRB_tracking-M07.fits",
      parts = { 4, 4 },
      nsblk = 2,
      npol = 4,
      nchan = 4096,
      ascending = true,
      top_mhz = 1499.93896484375,
      width_mhz = 500 / 4096,
      tsamp_s = 49.152e-6,
      header = { TELESCOP = "FAST" },
    }
    local h = open(paths[2]).header
    assert.equal(7, h.beam)
    assert.near(21600 + 4 * 49.152e-6, h.mjd_s, 1e-9)
    assert.near(500 / 4096, h.chan_width_mhz, 1e-7)
    holds(open(paths), 8, 4096, function(t, c)
      return both(t, 4097 - c)
    end)
  end)

  it("that contradicts itself gives a warning, and an option settles it", function()
    local flipped = small { header = { CHAN_BW = 1 } }
    assert.equal(1500, warns({ "CHAN_BW", "DAT_FREQ", "foff_mhz" }, ws.open, flipped).header.freqs_mhz[1])
    assert.equal(1500, open(flipped, { fch1_mhz = 1477, foff_mhz = 1 }).header.freqs_mhz[24])
    warns({ "OBSFREQ", "DAT_FREQ", "fch1_mhz" }, ws.open, small { header = { OBSFREQ = 800 } })

    local summed = small { npol = 2, header = { POL_TYPE = "AA+BB" } }
    holds(warns({ "NPOL", "POL_TYPE", "pol_type" }, ws.open, summed), 100, 24, both)
    holds(open(summed, { pol_type = "AA+BB" }), 100, 24, value)
  end)

  it("with a wrong TBIN is put right by tsamp_s, whether or not OFFS_SUB shares the error", function()
    for _, clock in ipairs { 1, 0.25 } do
      local paths = small {
        parts = { 50, 50 },
        header = { TBIN = 0.00025 },
        offs_sub = function(row)
          return (row + 0.5) * 0.01 * clock
        end,
      }
      holds(warns({ "TBIN", "TSUBINT", "tsamp_s" }, ws.open, paths), 100, 24, value)
      holds(open(paths, { tsamp_s = 0.001 }), 100, 24, value)
      assert.near(21600.05, open(paths[2], { tsamp_s = 0.001 }).header.mjd_s, 1e-9)
    end
  end)

  for cause, header in pairs {
    ["fold-mode archive"] = { OBS_MODE = "PSR" },
    ["not PSRFITS"] = { OBS_MODE = false },
    ["SUBINT"] = { EXTNAME = "HISTORY" },
    ["corrupt"] = { TFIELDS = 2000000000 },
    ["0 channels"] = { NCHAN = 0 },
    ["no NBITS"] = { NBITS = "*" },
    ["NSBLK is -1"] = { NSBLK = -1 },
    ["DATA holds 240"] = { NSBLK = 20 },
    ["DAT_FREQ holds 24"] = { NCHAN = 48 },
    ["TBIN is missing"] = { TBIN = "*" },
    ["STT_IMJD"] = { STT_IMJD = "*" },
  } do
    it("is refused for " .. cause, function()
      local path = small { header = header }
      fails({ path, cause }, ws.open, path)
    end)
  end

  it("is refused wherever it is cut", function()
    local bytes, path = support.read(small()), support.tmpfile "cut.fits"
    for length = 5, 2 * 2880 + 600, 97 do
      fails({ path }, ws.open, support.write(path, bytes:sub(1, length)))
    end
  end)

  it("is refused if a column's name is overwritten", function()
    local path = small()
    support.write(path, (support.read(path):gsub("(TTYPE2  = )" .. ("."):rep(70), "%1" .. ("\255"):rep(70))))
    fails({ path, "corrupt" }, ws.open, path)
  end)

  it("is found under a name that cfitsio would take for a filter", function()
    holds(open(small { path = support.tmpfile "beam[1] +2.fits" }), 100, 24, value)
  end)
end)
