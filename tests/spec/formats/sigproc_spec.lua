local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local small, open, holds, warns, fails = formats.small, formats.open, formats.holds, formats.warns, formats.fails
local value = formats.pattern(100)

describe("SIGPROC samples", function()
  for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
    for _, nchan in ipairs { 1, 3, 24, 1100 } do
      it(("decode at %d bits in %d channels"):format(nbits, nchan), function()
        local pattern = formats.pattern(1 << math.min(nbits, 16))
        local obs = open(small { nbits = nbits, nchan = nchan, nsamp = 16, value = pattern })
        assert.equal(nbits, obs.header.nbits)
        holds(obs, 16, nchan, pattern)
        holds(obs:slice { from_s = 0.003 }, 13, nchan, function(t, c)
          return pattern(t + 3, c)
        end)
      end)
    end
  end

  it("start in a byte's lowest bit", function()
    local header = support.read(small { nbits = 1 }):match "^.*HEADER_END"
    holds(open(support.write(support.tmpfile "ones.fil", header .. ("\1"):rep(30))), 10, 24, function(_, c)
      return c % 8 == 1 and 1 or 0
    end)
  end)

  for _, nbits in ipairs { 2, 4, 8, 16 } do
    it(("of %d bits are signed when the header or the user says so"):format(nbits), function()
      local function negative(t, c)
        return formats.pattern(1 << nbits)(t, c) - (1 << nbits - 1)
      end
      holds(open(small { nbits = nbits, signed = true, value = negative }), 100, 24, negative)
      local undeclared = small { nbits = nbits, signed = true, value = negative, header = { signed = false } }
      holds(open(undeclared, { signed = true }), 100, 24, negative)
    end)
  end

  it("settle what signed = 1 means, if one reading wraps", function()
    for _, nbits in ipairs { 4, 8, 16 } do
      for mean, signed in pairs { [0] = true, [1 << nbits - 1] = false } do
        local noise = { nbits = nbits, nchan = 24, nsamp = 200, mean = mean, signed = signed, bursts = {} }
        local path = fixtures.observation(fixtures.with(noise, { header = { signed = 1 } }))
        local obs = warns({ signed and "reading signed" or "reading unsigned" }, ws.open, path)
        formats.equal(open(fixtures.observation(noise)), obs)
      end
    end
  end)

  it("add two IFs, and of four the first two or the first", function()
    local function both(t, c)
      return value(t, c, 1) + value(t, c, 2)
    end
    holds(open(small { npol = 2 }), 100, 24, both)
    local four = small { npol = 4, nsamp = 1200 }
    holds(warns({ "nifs", "pol_type" }, ws.open, four), 1200, 24, both)
    holds(open(four, { pol_type = "AABBCRCI" }), 1200, 24, both)
    holds(open(four, { pol_type = "IQUV" }), 1200, 24, value)
  end)

  it("skip unwanted products that are large, or packed across bytes", function()
    local wide = small { npol = 4, nchan = 3000, width_mhz = 0.1, nsamp = 3, nbits = 32 }
    holds(open(wide, { pol_type = "IQUV" }), 3, 3000, value)
    local codes = formats.pattern(4)
    holds(open(small { npol = 4, nchan = 5, nbits = 2, value = codes }, { pol_type = "IQUV" }), 100, 5, codes)
  end)

  it("are every whole spectrum of a cut file, with a warning", function()
    local path = small()
    support.write(path, support.read(path):sub(1, -30))
    holds(warns({ path, "cut", "98 whole" }, ws.open, path), 98, 24, value)
    warns({ "nsamples is 200", "100 spectra" }, ws.open, small { header = { nsamples = 200 } })
  end)

  it("give an error if the file shrinks once it is open", function()
    local path = small()
    local obs = open(path)
    support.write(path, support.read(path):sub(1, 1000))
    fails({ path, "shrunk" }, obs.read, obs)
  end)
end)

describe("a SIGPROC header", function()
  it("gives channel centres and the band's edges", function()
    local h = open(small { nchan = 256 }).header
    assert.same({ 1500, 1245, 1500.5, 1244.5 }, { h.freqs_mhz[1], h.freqs_mhz[256], h.freq_hi_mhz, h.freq_lo_mhz })
    assert.same({ 60000, 21600, 0.001, 1500 }, { h.mjd_day, h.mjd_s, h.tsamp_s, h.ref_freq_mhz })
    assert.is_nil(h.dm)
    assert.is_nil(h.ra_deg)
  end)

  it("keeps an ascending band in stored order, with times at the top", function()
    local obs = open(small { ascending = true })
    assert.same({ 1477, 1500 }, { obs.header.freqs_mhz[1], obs.header.ref_freq_mhz })
    holds(obs, 100, 24, function(t, c)
      return value(t, 25 - c)
    end)
  end)

  it("keeps the sign of a declination within a degree of the equator", function()
    local h = open(small { header = { src_raj = 123000, src_dej = -3000, ibeam = 7 } }).header
    assert.same({ 187.5, -0.5, 7, "Parkes", "fixture" }, { h.ra_deg, h.dec_deg, h.beam, h.telescope, h.source })
  end)

  it("may list its channels", function()
    local freqs = { 1500, 1498, 1400, 1398, 1396 }
    local h = open(small { nchan = 5, freqs_mhz = freqs }).header
    assert.same(freqs, h.freqs_mhz)
    assert.equal(2, h.chan_width_mhz)
    fails({ "nchans is 6", "5 fchannel" }, ws.open, small { nchan = 6, freqs_mhz = freqs })
    assert.same({ 1400 }, open(small { nchan = 1, freqs_mhz = { 1400 }, header = { foff = 0 } }).header.freqs_mhz)
    local shared = { 1500, 1499, 1499, 1498 }
    assert.same(shared, open(small { nchan = 4, freqs_mhz = shared }).header.freqs_mhz)
  end)

  for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
    it(("may list rising and overlapping bands, as splice does, at %d bits"):format(nbits), function()
      local stored, pattern = { 1497, 1498, 1499, 1500, 1495, 1496, 1497 }, formats.pattern(1 << math.min(nbits, 16))
      local path = small { nchan = 7, npol = 2, nbits = nbits, freqs_mhz = stored, value = pattern }
      local obs = warns({ path, "out of order" }, ws.open, path)
      assert.same({ 1500, 1499, 1498, 1497, 1497, 1496, 1495 }, obs.header.freqs_mhz)
      assert.equal(1, obs.header.chan_width_mhz)
      holds(obs, 100, 7, function(t, c)
        local from = ({ 4, 3, 2, 1, 7, 6, 5 })[c]
        return pattern(t, from, 1) + pattern(t, from, 2)
      end)
    end)
  end

  it("may have unknown keys, with values of any type", function()
    local plain = support.read(small())
    for _, extra in ipairs {
      ("<s4i4"):pack("MJD_hour", 5),
      ("<s4d"):pack("accel", 1.5),
      ("<s4s4"):pack("obs_date", "2023-02-25"),
      ("<s4i4s4bs4"):pack("start_sample", 5, "flag", 1, "NO_VALUE"),
    } do
      for _, before in ipairs { "\6\0\0\0nchans", "\10\0\0\0HEADER_END" } do
        local at = plain:find(before, 1, true)
        local path = support.write(support.tmpfile "more.fil", plain:sub(1, at - 1) .. extra .. plain:sub(at))
        holds(warns({ path, (("<s4"):unpack(extra)) }, ws.open, path), 100, 24, value)
      end
    end
    local endless = support.write(support.tmpfile "endless.fil", (plain:gsub("HEADER_END", "HEADER_OUT")))
    fails({ endless, "corrupt", "HEADER_OUT" }, ws.open, endless)
  end)

  it("has no position if both angles are 0", function()
    assert.is_nil(open(small { header = { src_raj = 0, src_dej = 0 } }).header.dec_deg)
    assert.equal(0, open(small { header = { src_raj = 0, src_dej = 100 } }).header.ra_deg)
  end)

  it("gives the coherent DM, unless the user does", function()
    local path = small { header = { refdm = 30 } }
    assert.equal(30, open(path).header.coherent_dm)
    assert.equal(0, open(path, { coherent_dm = 0 }).header.coherent_dm)
    assert.matches("dedispersed at DM 56.77", support.run({ "info", path, "--open", "coherent_dm=56.77" }).stdout)
  end)

  it("gives a time series its DM", function()
    local obs = open(small { format = "tim", nchan = 1, nbits = 32, header = { refdm = 56.7, foff = false } })
    assert.same({ 56.7, 0, 1500 }, { obs.header.dm, obs.header.coherent_dm, obs.header.ref_freq_mhz })
    holds(obs, 100, 1, value)
  end)

  it("shows control characters in a name as question marks", function()
    assert.equal("a?[2Jb", open(small { header = { source_name = " a\27[2Jb  " } }).header.source)
  end)

  it("that contradicts itself gives a warning, and an option settles it", function()
    local series = small { format = "tim", nchan = 1, header = { nchans = 4 } }
    assert.equal(1, warns({ "data_type", "nchans", "option nchan" }, ws.open, series).header.nchan)
    assert.equal(4, open(series, { nchan = 4 }).header.nchan)

    local listed = small { nchan = 2, freqs_mhz = { 1500, 1499 }, header = { fch1 = 800 } }
    assert.equal(1500, warns({ "fch1 is", "fchannel", "fch1_mhz" }, ws.open, listed).header.ref_freq_mhz)
    assert.same({ 800, 798 }, open(listed, { fch1_mhz = 800, foff_mhz = -2 }).header.freqs_mhz)

    local bright = formats.pattern(256)
    local ambiguous = small { header = { signed = 1 }, value = bright }
    assert.is_true(warns({ "signed = 1", "option signed" }, ws.open, ambiguous):read():min() < 0)
    holds(open(ambiguous, { signed = false }), 100, 24, bright)
  end)

  it("that lacks the band or sample time opens with options", function()
    local path = small { header = { fch1 = false, foff = false, tsamp = false } }
    fails({ path, "tsamp_s" }, ws.open, path)
    fails({ path, "fch1_mhz" }, ws.open, path, { tsamp_s = 0.5 })
    local h = open(path, { tsamp_s = 0.5, fch1_mhz = 100, foff_mhz = 2 }).header
    assert.same({ 0.5, 100, 146 }, { h.tsamp_s, h.freqs_mhz[1], h.ref_freq_mhz })
  end)

  for cause, header in pairs {
    ["0 channels"] = { nchans = 0 },
    ["-5 channels"] = { nchans = -5 },
    ["2147483647 channels"] = { nchans = 0x7fffffff },
    ["3 bits"] = { nbits = 3 },
    ["no nbits"] = { nbits = false },
    ["9 polarisations"] = { nifs = 9 },
    ["tsamp is 0"] = { tsamp = 0 },
    ["tsamp is inf"] = { tsamp = math.huge },
    ["0 MHz wide"] = { foff = 0 },
    ["channel 16 is at 0 MHz"] = { foff = -100 },
    ["tstart"] = { tstart = 1e300 },
    ["folded profiles"] = { data_type = 3 },
  } do
    it("is refused for " .. cause, function()
      local path = small { header = header }
      fails({ path, cause }, ws.open, path)
    end)
  end

  it("is refused wherever it is cut", function()
    local header, path = support.read(small()):match "^.*HEADER_END", support.tmpfile "cut.fil"
    for length = 1, #header do
      local cause = length < #header and "inside its header" or "no whole spectrum"
      fails({ path, cause }, ws.open, support.write(path, header:sub(1, length)))
    end
  end)
end)

describe("what is not an observation", function()
  it("gives an error naming the file and the cause", function()
    local files = { empty = "", neither = "Observing log\n", gzip = "\x1f\x8b\8\0", HDF5 = "\x89HDF\r\n" }
    for cause, contents in pairs(files) do
      local path = support.write(support.tmpfile "x.fil", contents)
      fails({ path, cause }, ws.open, path)
    end
    local folder = support.tmpdir()
    fails({ folder, "folder" }, ws.open, folder)
    fails({ folder .. "/none.fil", "No such file" }, ws.open, folder .. "/none.fil")
    fails({ "/dev/null", "device" }, ws.open, "/dev/null")
  end)
end)

describe("one sky in every layout", function()
  it("reads as equal arrays", function()
    local sky = { nsamp = 500, round = true, bursts = { { time_s = 0.1, dm = 100, snr = 100 } } }
    local plain = open(fixtures.observation(sky))
    for _, layout in ipairs {
      { nbits = 16 },
      { nbits = 32 },
      { signed = true },
      { format = "fits" },
      { format = "fits", nbits = 16 },
      { format = "fits", nbits = 32 },
    } do
      formats.equal(plain, open(fixtures.observation(fixtures.with(sky, layout))))
    end
  end)
end)
