local fixtures = require "support.fixtures_voltages"
local formats = require "support.formats"
local support = require "support"
local with = require("support.fixtures").with

local fails, open, warns = formats.fails, formats.open, formats.warns
local BYTES = { ndim = 2, nbits = 8 }

local function dada(keys, o)
  local header = fixtures.dada_header(with({ NCHAN = 4, BW = 64, RA = "05:34:31.97", DEC = "-00:00:52.1" }, keys or {}))
  return fixtures.file(header, fixtures.pack(o or BYTES, 0, 300, fixtures.range(0, 8)))
end

local function resaved(stream, options)
  local path = support.tmpfile "copy.dada"
  stream:save(path, options)
  return open(path)
end

describe("a stream of voltages", function()
  it("slices in time and channels, and prints what it is", function()
    local slice = open(dada()):slice { from_s = 3 * 62.5e-9, from_mhz = 1390 }:slice { to_s = 1e-5, to_mhz = 1410 }
    fixtures.holds(slice, { 157, 2, 2 }, with(BYTES, { from = 3 }), function(_, p, c)
      return 2 * (c + 1) + p
    end, fixtures.signed)
    assert.matches("8-bit complex voltages, 2 polarisations, upper sideband", tostring(slice), 1, true)
  end)

  it("is refused by whatever needs intensities", function()
    local obs = open(dada())
    local calls = { clean = {}, downsample = {}, mask = "1390-1400", dedisperse = 10, pulses = {}, plot = {} }
    for method, argument in pairs(calls) do
      fails({ ":coherent", ":detect" }, obs[method], obs, argument)
    end
    for _, action in ipairs { obs.bandpass, obs.timeseries, obs.spectrum, ws.dm_plan } do
      fails({ ":coherent", ":detect" }, action, obs)
    end
    fails({ ":detect" }, ws.burst, obs, { dm = 10, time_s = 1e-5 })
    fails({ ":detect" }, obs.save, obs, support.tmpfile "x.fil")
  end)

  it("with no whole sample shows its header and refuses the rest", function()
    local path = fixtures.file(fixtures.dada_header(), "abc")
    local obs = warns({ path, "no whole sample" }, ws.open, path)
    assert.matches("no whole sample", tostring(obs))
    for _, method in ipairs { "read", "slice", "clean", "plot", "bandpass" } do
      fails({ path, "no whole sample" }, obs[method], obs)
    end
  end)

  it("is saved as .npy", function()
    local obs, path = open(dada()), support.tmpfile "v.npy"
    obs:save(path)
    assert.equal(0, ws.load(path):ne(obs:read()):sum())
    fails({ "nbits" }, obs.save, obs, path, { nbits = 8 })
  end)
end)

describe("saving as PSRDADA", function()
  it("keeps a slice's samples, depth, band, source and start", function()
    local slice = open(dada { BW = -64, SOURCE = "Crab", COHERENT_DM = 56.77 }):slice { from_s = 1e-6, to_mhz = 1410 }
    for _, nbits in ipairs { false, 16, 32 } do
      local copy = resaved(slice, { nbits = nbits or nil })
      formats.equal(slice, copy)
      for _, key in ipairs { "freqs_mhz", "sidebands", "tsamp_s", "source", "coherent_dm", "mjd_day" } do
        assert.same(slice.header[key], copy.header[key])
      end
      assert.equal(nbits or 8, copy.header.nbits)
      assert.near(3600 + 1e-6, copy.header.mjd_s, 1e-12)
      assert.near(-52.1 / 3600, copy.header.dec_deg, 1e-9)
    end
  end)

  it("uses floats for values that are not integers, or scales them all alike", function()
    local obs = open(dada(), { signed = false })
    formats.equal(obs, resaved(obs))
    local exact, rounded = obs:read(), resaved(obs, { nbits = 8 }):read()
    local gain = 8 / math.sqrt((exact:abs() ^ 2):mean() / 2)
    assert.is_true((rounded - exact * gain):abs():max() <= 0.7072)
    fails({ "8, 16 or 32" }, resaved, obs, { nbits = 2 })
  end)

  it("mirrors channels whose sideband goes against their order", function()
    local complex = open(dada(), { sideband = "lower" })
    assert.equal("upper", resaved(complex).header.sidebands[1])
    assert.equal(0, resaved(complex):read():ne(complex:read():conj()):sum())
    local real = open(dada({ NDIM = 1, BW = 32 }, { ndim = 1, nbits = 8 }), { sideband = "lower" })
    local products = (resaved(real):read():real() * real:read():real()):sum({ axis = 3 }):sum({ axis = 2 }):totable()
    for t, product in ipairs(products) do
      assert.equal(t % 2 == 1, product > 0)
    end
  end)

  support.each_device(function(_, it)
    it("keeps dedispersed voltages, in either sideband", function()
      for _, width in ipairs { 16, -16 } do
        local path = fixtures.file(fixtures.dada_header { BW = width }, fixtures.pack(BYTES, 0, 8192, { 0, 1 }))
        local dedispersed = open(path):coherent { dm = 1, nchan = 4 }
        local copy = resaved(dedispersed)
        for _, key in ipairs { "freqs_mhz", "sidebands", "nsamp", "tsamp_s", "coherent_dm", "mjd" } do
          assert.same(dedispersed.header[key], copy.header[key])
        end
        formats.equal(dedispersed, copy)
        assert.is_true(copy:read():abs():mean() > 1)
      end
    end)
  end)

  it("never replaces its input", function()
    local path = support.write(support.tmpfile "in.dada", support.read(dada()))
    local obs = open(path)
    fails({ "input" }, obs.save, obs, path)
  end)
end)

describe("--open", function()
  it("passes options of ws.open, lists included", function()
    local o = { ndim = 1, nbits = 2, nchan = 2, samples = 32, per_second = 250 }
    local path = fixtures.file(fixtures.vdif_frame(o, 0, 0, 0), fixtures.vdif_frame(o, 1, 0, 0))
    local result = support.run { "info", path, "--open", "freqs_mhz=1400,1300, tsamp-s=1.25e-4,sideband=UL" }
    assert.same({ 0, "" }, { result.status, result.stderr })
    assert.matches("1299.998 to 1400.002 MHz.*both sidebands", result.stdout)
    local wrong = { ["npoll=2"] = "npol'", ["npol=3"] = "npol must", npol = "NAME=VALUE", ["mjd=1,mjd=2"] = "twice" }
    for text, words in pairs(wrong) do
      result = support.run { "search", path, "--open", text }
      assert.equal(2, result.status)
      assert.matches(words, result.stderr, 1, true)
    end
  end)
end)

describe("damaged voltages", function()
  it("give an error that names the file, or a stream that can be read", function()
    local o = { ndim = 1, nbits = 2, nchan = 2, samples = 32, per_second = 250 }
    local vdif, payload = {}, fixtures.pack(BYTES, 0, 2500, { 0, 1 })
    for i = 0, 11 do
      vdif[i + 1] = fixtures.vdif_frame(o, 247 + i // 2, i % 2, 0)
    end
    local block = fixtures.guppi_header { BLOCSIZE = 128, OVERLAP = 2, NBITS = 8, PKTSIZE = 16, PKTIDX = 0, NANTS = 1 }
    block = block .. payload:sub(1, 128)
    local band = { npol = 2, fch1_mhz = 300, foff_mhz = 1, sideband = "upper", tsamp_s = 1 / 8000 }
    local seeds = {
      { fixtures.dada_header { HDR_SIZE = 160, NCHAN = 2, OBS_OFFSET = 80 } .. payload:sub(1, 99), 160 },
      { fixtures.dada_header { HDR_SIZE = 160, NCHAN = 2, INSTRUMENT = "MKBFRo" } .. payload, 160 },
      { block .. block:gsub("PKTIDX  = 0", "PKTIDX  = 6"), 2 * #block },
      { table.concat(vdif), #vdif * #vdif[1], band },
      {
        fixtures.mark5b_frame("00000001", 0, payload) .. fixtures.mark5b_frame("00000001", 1, payload),
        16,
        with(band, { nchan = 2, nbits = 2, mjd = 60000, tsamp_s = 1e-6 }),
      },
    }
    local path, opened = support.tmpfile "damaged", 0
    math.randomseed(1)
    for round = 1, tonumber(os.getenv "FUZZ_ROUNDS") or 500 do
      local bytes, reach, options = table.unpack(seeds[round % #seeds + 1])
      for _ = 1, math.random(4) do
        local at = math.random(reach)
        at = not options and bytes:find("%d", at) or at
        local digits = ("0123456789-e.9"):sub(math.random(14)):sub(1, math.random(2))
        local new = options and string.char(math.random(0, 255)) or digits
        bytes = bytes:sub(1, at - 1) .. new .. bytes:sub(at + #new)
      end
      support.write(path, round % 7 == 0 and bytes:sub(1, math.random(#bytes)) or bytes)
      local ok, obs = pcall(ws.open, path, options)
      if ok and obs.header.nsamp > 0 then
        local h = obs.header
        local span_s = math.min(h.nsamp, 3000) * h.tsamp_s
        assert.equal(h.nchan, obs:slice { to_s = span_s }:read().shape[3])
        assert.equal(h.npol, obs:slice { from_s = h.length_s - span_s }:read().shape[2])
        opened = opened + 1
      elseif not ok then
        assert.matches(path, obs, 1, true)
      end
    end
    assert.is_true(opened > 100)
  end)
end)
