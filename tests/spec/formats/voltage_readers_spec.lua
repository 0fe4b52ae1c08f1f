local fixtures = require "support.fixtures_voltages"
local formats = require "support.formats"
local support = require "support"
local with = require("support.fixtures").with

local file, holds, pack, range = fixtures.file, fixtures.holds, fixtures.pack, fixtures.range
local fails, open, warns = formats.fails, formats.open, formats.warns
local BYTES = { ndim = 2, nbits = 8 }

local function pol_fastest(_, p, c)
  return 2 * c + p
end

local function outside(from, to, signal)
  return function(t, p, c)
    return (t < from or t >= to) and signal(t, p, c) or nil
  end
end

local function mark5b_level(code)
  return fixtures.OFFSET[2](code >> 1 | code << 1 & 2)
end

-- Damages each of 12 frames in turn. They start at 100 s, and 4 make a second.
local function survives_each(o, damage, options, level, frame)
  local good = {}
  for slot = 0, 11 do
    good[slot + 1] = frame(slot)
  end
  for bad = 0, 11 do
    local path = file(table.concat(good, "", 1, bad), damage(good[bad + 1]), table.concat(good, "", bad + 2))
    local obs = ws.open(path, options)
    local h = obs.header
    local first, count = math.tointeger((h.mjd_s - 100) * 4), h.nsamp // o.samples
    assert.equal(0.25 / o.samples, h.tsamp_s)
    assert(first == 0 or first == 1 and bad == 0, "the start has moved")
    assert(first + count == 12 or first + count == 11 and bad == 11, "the end has moved")
    local lost = (bad - first) * o.samples
    local shape = { h.nsamp, h.npol, h.nchan }
    holds(obs, shape, with(o, { from = first * o.samples }), outside(lost, lost + o.samples, pol_fastest), level)
  end
end

describe("PSRDADA", function()
  local function part(from, count, keys)
    return file(fixtures.dada_header(with({ OBS_OFFSET = 4 * from }, keys or {})), pack(BYTES, from, count, { 0, 1 }))
  end

  it("reads channels in either order of polarisation, with their band and start", function()
    local keys = { NCHAN = 4, BW = -64, OBS_OFFSET = 16 * 16e6 * 7200 // 1 | 0, PICOSECONDS = 250000000000 }
    local path = file(fixtures.dada_header(keys), pack(BYTES, 0, 50, range(0, 8)))
    local h = open(path).header
    assert.same({ 1424, 1408, 1392, 1376 }, h.freqs_mhz)
    assert.same({ "complex", "lower", 16, 60000 }, { h.voltages, h.sidebands[4], h.chan_width_mhz, h.mjd_day })
    assert.near(3 * 3600 + 0.25, h.mjd_s, 1e-10)
    holds(open(path), { 50, 2, 4 }, BYTES, pol_fastest, fixtures.signed)
    holds(open(path, { pol_order = "slowest" }), { 50, 2, 4 }, BYTES, function(_, p, c)
      return 4 * p + c
    end, fixtures.signed)
    holds(open(path, { signed = false }), { 50, 2, 4 }, BYTES, pol_fastest, fixtures.OFFSET[8])
  end)

  for _, o in ipairs {
    { name = "MKBF", ndim = 2, nbits = 8, frame = 256, nchan = 3 },
    { name = "MKBFRo", ndim = 2, nbits = 8, frame = 256, nchan = 3, swapped = true },
    { name = "MeerKAT", ndim = 2, nbits = 8, frame = 256, nchan = 2 },
    { name = "KPSR", ndim = 2, nbits = 8, frame = 128, nchan = 3, npol = 1 },
    { name = "CASPSR", ndim = 1, nbits = 8, frame = 4, nchan = 1 },
    { name = "Medusa", ndim = 2, nbits = 16, frame = 2048, nchan = 1, level = fixtures.OFFSET[16] },
  } do
    it("reads the layout of " .. o.name .. ", whole and from an odd sample", function()
      local keys = { INSTRUMENT = o.name, NDIM = o.ndim, NBIT = o.nbits, NCHAN = o.nchan, BW = 8 * o.ndim * o.nchan }
      keys.NPOL = o.npol or 2
      local pieces, nsamp = { fixtures.dada_header(keys) }, math.max(2 * o.frame, 100)
      for from = 0, nsamp - 1, o.frame do
        for signal = 0, keys.NPOL * o.nchan - 1 do
          pieces[#pieces + 1] = pack(o, from, o.frame, { signal })
        end
      end
      local obs = open(file(table.concat(pieces)))
      for _, from in ipairs { 0, 11 } do
        local slice = obs:slice { from_s = from * 62.5e-9 }
        holds(slice, { nsamp - from, keys.NPOL, o.nchan }, with(o, { from = from }), function(_, p, c)
          return p * o.nchan + c
        end, o.level or fixtures.signed)
      end
    end)
  end

  it("reads a long or short header, with comments, either case and CRLF", function()
    local text = "# made by hand\r\nhdr_size\t%d # bytes\r\nNBITS_ADC 4\r\nNBIT 8\r\nNPOL 2\r\nNDIM 2\r\nFREQ 1400\r\n"
      .. "BW 16\r\nTSAMP 0.0625\r\nMJD_START 60000.5\r\nSOURCE B0531+21 # Crab\r\n"
    for _, size in ipairs { 512, 16384 } do
      local obs = open(file(("c" .. size):pack(text:format(size)), pack(BYTES, 0, 9, { 0, 1 })))
      assert.same({ "B0531+21", 60000.5 }, { obs.header.source, obs.header.mjd })
      holds(obs, { 9, 2, 1 }, BYTES, pol_fastest, fixtures.signed)
    end
  end)

  it("reads floats, and those that are not finite as 0", function()
    local obs = open(file(fixtures.dada_header { NBIT = -32 }, ("<ffff"):pack(1.5, 0 / 0, -math.huge, -2)))
    assert.same({ 1.5, -2 }, { obs:read():real():sum(), obs:read():imag():sum() })
  end)

  it("joins files in any order, and a missing one moves nothing", function()
    local a, b, c = part(0, 13), part(13, 30), part(43, 21)
    holds(open { c, a, b }, { 64, 2, 1 }, BYTES, pol_fastest, fixtures.signed)
    local gapped = warns({ "46.9%", "1 gap" }, ws.open, { c, a })
    holds(gapped, { 64, 2, 1 }, BYTES, outside(13, 43, pol_fastest), fixtures.signed)
    holds(open { part(0, 20, { OBS_OVERLAP = 28 }), b }, { 43, 2, 1 }, BYTES, pol_fastest, fixtures.signed)
    fails({ "listed twice" }, ws.open, { a, b, a })
    fails({ "overlaps" }, ws.open, { part(0, 20), b })
    fails({ "sideband" }, ws.open, { a, part(13, 30, { BW = -16 }) })
    fails({ "too much" }, ws.open, { a, part(0, 5, { UTC_START = "2023-02-25-03:00:00" }) })
  end)

  it("takes a header from the .hdr beside the samples, on workers too", function()
    local samples = pack(BYTES, 0, 20, { 0, 1 })
    for _, names in ipairs { { "a.dada", "a.hdr" }, { "a.dada", "a.dada.hdr" }, { "a.raw", "a.hdr" } } do
      local folder = support.tmpdir()
      local path = support.write(folder .. "/" .. names[1], samples)
      local header = support.write(folder .. "/" .. names[2], (fixtures.dada_header():gsub("%z", "")))
      local obs = open(path)
      holds(obs, { 20, 2, 1 }, BYTES, pol_fastest, fixtures.signed)
      local lengths = ws.map({ 1, 2 }, function()
        return obs:read().size
      end, { workers = 2 })
      assert.same({ 40, 40 }, { lengths[1], lengths[2] })
      fails({ "only a PSRDADA header" }, ws.open, header)
      fails({ "separate header" }, ws.open, { path, part(20, 5) })
    end
  end)

  it("reads detected data as total intensity, with products in either order", function()
    local DETECTED = { NDIM = 1, NPOL = 4, NCHAN = 3, BW = -3, TSAMP = 64 }
    local function reads(keys, total, pol_slowest, words, options)
      keys = with(DETECTED, keys)
      local o, count = { ndim = 1, nbits = keys.NBIT or 8 }, keys.NPOL * keys.NDIM
      local path = file(fixtures.dada_header(keys), pack(o, 0, 5, range(0, 3 * count)))
      local obs = warns(words or {}, ws.open, path, options)
      assert.same({ 1401, 1400, 1399 }, obs.header.freqs_mhz)
      formats.holds(obs, 5, 3, function(t, c)
        local sum = 0
        for p = 0, total - 1 do
          sum = sum + fixtures.code(o.nbits, t, pol_slowest and 3 * p + c - 1 or count * (c - 1) + p, 0)
        end
        return sum
      end)
      if count == 4 then
        local last = fixtures.code(o.nbits, 4, 11, 0)
        assert.equal(total * last, obs:stokes():read()[5][4][3])
      end
      return path
    end
    local path = reads({ STATE = "Intensity", NPOL = 1 }, 1)
    reads({ STATE = "PPQQ", NPOL = 2, NBIT = 16 }, 2)
    reads({ STATE = "Coherence", NPOL = 1, NDIM = 4 }, 2)
    reads({ STATE = "Coherence", ORDER = "TSPF" }, 2, true)
    reads({ STATE = "Stokes" }, 1)
    reads({}, 1, true, { "no STATE", "IQUV" })
    reads({ NPOL = 2 }, 2, false, {}, { pol_type = "AABB", pol_order = "fastest" })
    local next_part = fixtures.dada_header(with(DETECTED, { STATE = "Intensity", NPOL = 1, OBS_OFFSET = 15 }))
    assert.equal(7, open { file(next_part, "abcdef"), path }.header.nsamp)
    local voltages = fixtures.dada_header(with(DETECTED, { STATE = "Nyquist", NPOL = 1, OBS_OFFSET = 15 }))
    fails({ "sampling" }, ws.open, { path, file(voltages, "abcdef") })
  end)

  it("warns of voltages that wrap around or are byte-swapped", function()
    local function noise(code, keys, offset, sigma)
      local list = {}
      for i = 1, 4096 do
        list[i] = code:pack(offset + math.floor(sigma * (math.random() + math.random() + math.random() - 1.5)))
      end
      return file(fixtures.dada_header(keys), table.concat(list))
    end
    math.randomseed(1)
    warns({ "signed = false" }, ws.open, noise("B", {}, 128, 30))
    open(noise("B", { ENCODING = "OFFSETBINARY" }, 128, 30))
    warns({ "byte-swapped" }, ws.open, noise(">i2", { NBIT = 16 }, 0, 2000))
    open(noise("<i2", { NBIT = 16 }, 0, 2000))
  end)

  it("names what is wrong with a header", function()
    for words, keys in pairs {
      tsamp_s = { TSAMP = false },
      fch1_mhz = { FREQ = "high" },
      mjd = { UTC_START = false },
      ["yyyy-mm-dd"] = { UTC_START = "yesterday" },
      NBIT = { NBIT = false },
      ["4 polarisations"] = { NPOL = 4 },
      ["0 channels"] = { NCHAN = 0 },
      ["2-bit"] = { NBIT = 2, INSTRUMENT = "CPSR2" },
      STATE = { STATE = "Invariant" },
      LuMP = { INSTRUMENT = "LuMP" },
      ["1 for NPOL"] = { INSTRUMENT = "KPSR" },
      BPSR = { INSTRUMENT = "BPSR", STATE = "PPQQ", NDIM = 1 },
      ENDIAN = { ENDIAN = "BIG", NBIT = 16 },
      FPT = { ORDER = "FPT" },
      TAFTP = { ORDER = "TAFTP", NCHAN = 2 },
      TSP = { ORDER = "TSP", NANT = 2 },
      ORDER = { ORDER = "FT", NCHAN = 2 },
      CASPSR = { INSTRUMENT = "CASPSR" },
      HDR_SIZE = { HDR_SIZE = 0.5 },
    } do
      local path = part(0, 8, keys)
      fails({ path, words }, ws.open, path)
    end
    local header = fixtures.dada_header { FILE_SIZE = 4 }
    fails({ "second header" }, ws.open, file(header, "abcd", header, "abcd"))
    fails({ "ends inside" }, ws.open, file(header:sub(1, 1000)))
    fails({ "PSRDADA", "no option nbits" }, ws.open, part(0, 8), { nbits = 2 })
    warns({ "span 8 MHz" }, ws.open, part(0, 8, { TSAMP = 0.125 }))
    assert.equal(2, warns({ "cut short" }, ws.open, file(header, "abcdefghi")).header.nsamp)
  end)
end)

describe("GUPPI raw", function()
  -- Blocks of 48 samples of 4 channels, numbered from the start of the scan.
  local function blocks(numbers, keys, o)
    o = o or BYTES
    local hop, time_bytes, pieces = 48 - (keys.OVERLAP or 0), 2 * o.nbits, {}
    for _, n in ipairs(numbers) do
      local cards = { BLOCSIZE = 48 * time_bytes, NBITS = o.nbits, PKTSIZE = 4 * time_bytes, PKTIDX = n * hop // 4 }
      pieces[#pieces + 1] = fixtures.guppi_header(with(cards, keys))
      local lanes = keys.PKTFMT == "SIMPLE" and 1 or 4
      for lane = 0, lanes - 1 do
        pieces[#pieces + 1] = pack(o, n * hop, 48, range(2 * lane, 8 // lanes))
      end
      pieces[#pieces + 1] = o.padding
    end
    return table.concat(pieces)
  end

  it("gives every sample once, with and without DIRECTIO and OVERLAP", function()
    local kinds = { {}, { DIRECTIO = "1" }, { OVERLAP = 8 }, { DIRECTIO = 1, OVERLAP = 8 }, { PKTFMT = "SIMPLE" } }
    for _, numbers in ipairs { { 0 }, { 0, 1 } } do
      for _, keys in ipairs(kinds) do
        local nsamp = 48 * #numbers - (keys.OVERLAP or 0) * (#numbers - 1)
        holds(open(file(blocks(numbers, keys))), { nsamp, 2, 4 }, BYTES, pol_fastest, fixtures.signed)
      end
    end
    local padded = blocks({ 0, 1 }, { DIRECTIO = 1 }, with(BYTES, { padding = ("\0"):rep(256) }))
    holds(open(file(padded)), { 96, 2, 4 }, BYTES, pol_fastest, fixtures.signed)
  end)

  it("joins overlapping files, and leaves a gap for a lost block", function()
    local first, second = file(blocks({ 0, 1 }, { OVERLAP = 8 })), file(blocks({ 2, 4 }, { OVERLAP = 8 }))
    local obs = warns({ "1 gap from 0.000128 s" }, ws.open, { second, first })
    holds(obs, { 208, 2, 4 }, BYTES, outside(128, 160, pol_fastest), fixtures.signed)
    assert.near(10 + 80e-6, warns({ "gap" }, ws.open, second).header.mjd_s, 1e-12)
  end)

  it("falls back on PKTIDX's own step", function()
    local obs = warns({ "smallest step" }, ws.open, file(blocks({ 0, 1, 3 }, { PKTSIZE = 7 })))
    holds(obs, { 192, 2, 4 }, BYTES, outside(96, 144, pol_fastest), fixtures.signed)
  end)

  it("decodes 2, 4 and 16 bits", function()
    for _, case in ipairs {
      { nbits = 2, high_first = true, level = fixtures.OFFSET[2], options = { bit_order = "high" } },
      { nbits = 2, level = fixtures.OFFSET[2], options = { bit_order = "low" } },
      { nbits = 4, high_first = true, level = fixtures.signed },
      { nbits = 4, level = fixtures.OFFSET[4], options = { signed = false } },
      { nbits = 16, level = fixtures.signed },
    } do
      local o = with(BYTES, case)
      holds(open(file(blocks({ 0, 1 }, {}, o)), o.options), { 96, 2, 4 }, o, pol_fastest, o.level)
    end
  end)

  it("asks for the order of 2 bits, unless an 8-bit first block tells it", function()
    local o = with(BYTES, { nbits = 2 })
    fails({ "bit_order=low", "bit_order=high" }, ws.open, file(blocks({ 0, 1 }, {}, o)))
    local obs = warns({ "first is left out" }, ws.open, file(blocks({ 0 }, {}), blocks({ 1, 2 }, {}, o)))
    assert.near(10 + 48e-6, obs.header.mjd_s, 1e-12)
    holds(obs, { 96, 2, 4 }, with(o, { from = 48 }), pol_fastest, fixtures.OFFSET[2])
  end)

  it("decodes floats of 16 and 32 bits", function()
    local function values(nbits, samples)
      local keys = { OBSNCHAN = 1, OBSBW = 1, NBITS = nbits, DATATYPE = "FLOAT", BLOCSIZE = #samples }
      local array = open(file(fixtures.guppi_header(keys), samples)):read()
      return { array:real():reshape { array.size }:totable(), array:imag():reshape { array.size }:totable() }
    end
    local halves = ("<" .. ("I2"):rep(8)):pack(0x3c00, 0xc100, 0x7bff, 0x0001, 0x0400, 0x7c00, 0xfe00, 0x3555)
    assert.same({ { 1, 65504, 2 ^ -14, 0 }, { -2.5, 2 ^ -24, 0, 1365 / 4096 } }, values(16, halves))
    assert.same({ { 1.5, 3 }, { -2, 0.25 } }, values(32, ("<ffff"):pack(1.5, -2, 3, 0.25)))
    fails({ "DATATYPE FLOAT", "NBITS 8" }, ws.open, file(blocks({ 0 }, { DATATYPE = "FLOAT" })))
  end)

  it("starts at STT_* from PKTSTART, or from SYNCTIME if the recorder started late", function()
    -- As MeerKAT and the ATA count: packet 0 was at 23:00:10 on the day before, and a block is 48 packets.
    local function part(n, keys)
      local cards = { PKTSIZE = false, PIPERBLK = 48, PKTSTART = 3600000000, PKTIDX = 3600000000 + 48 * n }
      return file(blocks({ n }, with(cards, keys or {})))
    end
    local function start(obs)
      return (obs.header.mjd_day - 60000) * 86400 + obs.header.mjd_s
    end
    local synced = { SYNCTIME = 1677283200 + 10 - 3600 }
    assert.near(10, start(open(part(0))), 1e-9)
    assert.near(10 + 96e-6, start(open(part(2, synced))), 1e-9)
    holds(open { part(1), part(0) }, { 96, 2, 4 }, BYTES, pol_fastest, fixtures.signed)
    local late = part(2, with(synced, { STT_OFFS = 96e-6 }))
    assert.near(10 + 96e-6, start(warns({ "SYNCTIME" }, ws.open, late)), 1e-9)
  end)

  it("reads Parkes UWL: one complex channel of two's complement, in packets counted from 1970", function()
    local o, packet = with(BYTES, { nbits = 16 }), 62500 * (1677283200 + 10)
    local keys = { PKTFMT = "VDIF", OBSNCHAN = 1, OBSBW = 128, TBIN = 1 / 128e6, NBITS = 16, BLOCSIZE = 8 * 2048 }
    local header = fixtures.guppi_header(with(keys, { PKTSTART = packet, PKTIDX = packet + 3 }))
    local obs = open(file(header, pack(o, 0, 2048, { 0, 1 })))
    assert.equal(60000, obs.header.mjd_day)
    assert.near(10 + 3 / 62500, obs.header.mjd_s, 1e-12)
    holds(obs, { 2048, 2, 1 }, o, pol_fastest, fixtures.signed)
  end)

  it("reads one channel as real if TBIN says so, and one antenna of several", function()
    local real = { ndim = 1, nbits = 8 }
    local header = fixtures.guppi_header { OBSNCHAN = 1, OBSBW = -0.5, BLOCSIZE = 40 }
    holds(open(file(header, pack(real, 0, 20, { 0, 1 }))), { 20, 2, 1 }, real, pol_fastest, fixtures.signed)
    local path = file(blocks({ 0, 1 }, { NANTS = 2, OBSBW = 2 }))
    fails({ "option antenna" }, ws.open, path)
    holds(open(path, { antenna = 2 }), { 96, 2, 2 }, BYTES, function(t, p, c)
      return pol_fastest(t, p, c + 2)
    end, fixtures.signed)
  end)

  it("keeps the whole blocks of a cut file, and refuses bad ones", function()
    assert.equal(48, warns({ "cut short" }, ws.open, file(blocks({ 0, 1 }, {}):sub(1, -2))).header.nsamp)
    fails({ "BLOCSIZE" }, ws.open, file(blocks({ 0 }, { BLOCSIZE = 770 })))
    fails({ "OVERLAP" }, ws.open, file(blocks({ 0 }, { OVERLAP = 48 })))
    fails({ "OBSFREQ changes in block 2" }, ws.open, file(blocks({ 0 }, {}), blocks({ 1 }, { OBSFREQ = 800 })))
    fails({ "no END" }, ws.open, file(blocks({ 0 }, {}):sub(1, 400)))
  end)
end)

describe("VDIF", function()
  local TWO = { ndim = 1, nbits = 2, nchan = 1, samples = 32, per_second = 250 }
  local BAND = { tsamp_s = 1 / 8000, npol = 2, fch1_mhz = 1400, sideband = "upper" }

  -- Threads 7 and 3 in turn, of which 3 is the first polarisation.
  local function frames(from, count, o)
    local list = {}
    for slot = from, from + count - 1 do
      list[#list + 1] = fixtures.vdif_frame(o or TWO, slot, 7, 1)
      list[#list + 1] = fixtures.vdif_frame(o or TWO, slot, 3, 0)
    end
    return list
  end

  local function spoil(list, from, to)
    math.randomseed(5)
    for i = from, to do
      list[i] = ("<i8i8"):pack(math.random(0) | 1 << 31, math.random(0)) .. list[i]:sub(17)
    end
    return file(table.concat(list))
  end

  it("decodes every depth, real and complex, with long and legacy headers", function()
    for nbits, level in pairs(fixtures.OFFSET) do
      for ndim = 1, 2 do
        local o = with(TWO, { nbits = nbits, ndim = ndim, nchan = 4, samples = 64, legacy = ndim == 2 })
        local path = file(fixtures.vdif_frame(o, 0, 0, 0), fixtures.vdif_frame(o, 1, 0, 0))
        local obs = open(path, with(BAND, { tsamp_s = 1 / 16000, foff_mhz = -1 }))
        holds(obs, { 128, 2, 2 }, o, pol_fastest, level)
        assert.near(0.008 * ndim, obs.header.chan_width_mhz, 1e-12)
      end
    end
  end)

  it("aligns two threads when the first frame is lost", function()
    local obs = warns({ "1 gap from 0 s" }, ws.open, file(table.concat(frames(248, 4), "", 2)), BAND)
    assert.near(100 + 248 / 250, obs.header.mjd_s, 1e-12)
    assert.equal(59945, obs.header.mjd_day)
    holds(obs, { 128, 2, 1 }, with(TWO, { from = 248 * 32 }), function(t, p)
      return (p == 0 or t >= 32) and p or nil
    end, fixtures.OFFSET[2])
  end)

  it("flags 100 invalid frames with junk headers, wherever they are", function()
    for _, slot in ipairs { 0, 20, 40 } do
      local obs = warns({ "55.6%" }, ws.open, spoil(frames(5, 90), 2 * slot + 1, 2 * slot + 100), BAND)
      assert.near(100.02, obs.header.mjd_s, 1e-12)
      local signal = outside(32 * slot, 32 * (slot + 50), pol_fastest)
      holds(obs, { 90 * 32, 2, 1 }, with(TWO, { from = 160 }), signal, fixtures.OFFSET[2])
    end
  end)

  it("places frames that are shuffled, repeated or spread over files", function()
    local list = frames(240, 20)
    list[5], list[12], list[6], list[20] = list[12], list[5], list[20], list[6]
    list[15] = list[15] .. list[3]
    local parts = { file(table.concat(list, "", 26)), file(table.concat(list, "", 1, 25)) }
    holds(open(parts, BAND), { 640, 2, 1 }, with(TWO, { from = 240 * 32 }), pol_fastest, fixtures.OFFSET[2])
  end)

  it("leaves out a frame with a wild time or thread", function()
    local list = frames(0, 20)
    list[9], list[10] = fixtures.vdif_frame(TWO, 4, 900, 1), fixtures.vdif_frame(TWO, 250e4 // 1 | 0, 3, 0)
    local obs = warns({ "thread 900", "1 gap from 0.016 s" }, ws.open, file(table.concat(list)), BAND)
    holds(obs, { 640, 2, 1 }, TWO, outside(128, 160, pol_fastest), fixtures.OFFSET[2])
  end)

  it("takes the sample time from an extension or by counting, and counts leap seconds", function()
    local band = { npol = 2, fch1_mhz = 1400, sideband = "lower" }
    local extended = with(TWO, { word4 = 3 << 24 | 4, epoch = 0, second = 6575 * 86400 + 5 + 60 })
    local h = open(file(table.concat(frames(0, 2, extended))), band).header
    assert.same({ 1 / 8000, 58119, 60 }, { h.tsamp_s, h.mjd_day, h.mjd_s })
    assert.equal(1 / 8000, open(file(table.concat(frames(249, 252))), band).header.tsamp_s)
    warns({ "single second" }, ws.open, file(table.concat(frames(248, 4))), band)
  end)

  describe("with one frame of twelve damaged", function()
    local o = { ndim = 1, nbits = 2, nchan = 1, samples = 256, per_second = 4 }
    for name, damage in pairs {
      ["by losing its end"] = function(frame)
        return frame:sub(1, 61)
      end,
      ["by losing its start"] = function(frame)
        return frame:sub(8)
      end,
      ["in its number"] = function(frame)
        return frame:sub(1, 4) .. "\x04" .. frame:sub(6)
      end,
      ["in its second"] = function(frame)
        return frame:sub(1, 1) .. "\x01" .. frame:sub(3)
      end,
      ["in its epoch"] = function(frame)
        return frame:sub(1, 7) .. "\x2f" .. frame:sub(9)
      end,
      ["in its thread"] = function(frame)
        return frame:sub(1, 14) .. "\x02" .. frame:sub(16)
      end,
    } do
      it(name .. ", keeps the rate and the other frames' times and values", function()
        survives_each(o, damage, { fch1_mhz = 1400, sideband = "upper" }, fixtures.OFFSET[2], function(slot)
          return fixtures.vdif_frame(o, slot, 0, 0)
        end)
      end)
    end
  end)

  it("skips bytes between frames", function()
    local list = frames(0, 10)
    list[7] = list[7] .. "abc"
    holds(open(file(table.concat(list)), BAND), { 320, 2, 1 }, TWO, pol_fastest, fixtures.OFFSET[2])
  end)

  it("lets the frame numbers overrule an extension's rate, but not the lost end of a second", function()
    local band = { npol = 2, fch1_mhz = 1400, sideband = "lower" }
    local function tsamp_s(words, khz, list)
      local o = with(TWO, { word4 = 1 << 24 | khz })
      local path = file(table.concat(frames(list[1], list[2], o)), table.concat(frames(list[3], list[4], o)))
      return warns(words, ws.open, path, band).header.tsamp_s
    end
    assert.equal(1 / 8000, tsamp_s({}, 4, { 240, 10, 250, 10 }))
    assert.equal(1 / 8000, tsamp_s({ "500 frames a second", "show 250" }, 8, { 240, 10, 250, 10 }))
    assert.equal(1 / 8000, tsamp_s({ "125 frames a second" }, 2, { 240, 10, 250, 10 }))
    assert.equal(1 / 8000, tsamp_s({ "gap" }, 4, { 200, 10, 250, 10 }))
    assert.equal(1 / 8000, tsamp_s({ "may be the sample rate" }, 4, { 0, 10, 10, 10 }))
  end)

  it("keeps Mark 5B's coding under extension 0xab", function()
    local path = file(table.concat(frames(0, 2, with(TWO, { word4 = 0xab << 24 }))))
    holds(open(path, BAND), { 64, 2, 1 }, TWO, pol_fastest, mark5b_level)
  end)

  it("sorts listed frequencies, pairs polarisations and keeps each channel's sideband", function()
    local o = with(TWO, { nchan = 4 })
    local path = file(fixtures.vdif_frame(o, 0, 0, 0), fixtures.vdif_frame(o, 1, 0, 0))
    local options = { tsamp_s = 1 / 8000, freqs_mhz = { 1410, 1400, 1410, 1400 }, sideband = "ULUL" }
    local obs = open(path, options)
    assert.same({ { 1400, 1410 }, { "lower", "upper" } }, { obs.header.freqs_mhz, obs.header.sidebands })
    holds(obs, { 64, 2, 2 }, o, function(_, p, c)
      return 2 * p + 1 - c
    end, fixtures.OFFSET[2])
    assert.same({ "upper" }, obs:slice { from_mhz = 1405 }.header.sidebands)
    fails({ "differs between" }, ws.open, path, with(options, { sideband = "ULLU" }))
    fails({ "each of the 4" }, ws.open, path, with(options, { sideband = "up" }))
    fails({ "each of the 4" }, ws.open, path, with(options, { freqs_mhz = { 1400 } }))
    fails({ "each twice" }, ws.open, path, with(options, { freqs_mhz = { 1, 2, 2, 3 } }))
  end)

  it("says which options are missing or impossible", function()
    local path = file(table.concat(frames(200, 2)))
    fails({ path, "2 threads", "record tsamp_s, npol, fch1_mhz, foff_mhz, sideband." }, ws.open, path)
    fails({ "record sideband." }, ws.open, path, { tsamp_s = 1 / 8000, npol = 2, fch1_mhz = 1400 })
    fails({ "whole number above 201" }, ws.open, path, with(BAND, { tsamp_s = 1 / 3200 }))
    fails({ "whole number" }, ws.open, path, with(BAND, { tsamp_s = 1 / 8010 }))
  end)
end)

describe("Mark 5B", function()
  local OPTIONS = { nchan = 8, npol = 2, nbits = 2, tsamp_s = 1e-4, mjd = 60400, fch1_mhz = 300, foff_mhz = 1 }
  OPTIONS.sideband = "upper"

  it("decodes across the turn of its calendar, after stray bytes and around a fill frame", function()
    local o = { ndim = 1, nbits = 2 }
    local path = file(
      ("x"):rep(100),
      fixtures.mark5b_frame("99986399", 3, pack(o, 0, 2500, range(0, 16))),
      fixtures.mark5b_frame("00000000", 0, ("\x44\x33\x22\x11"):rep(2500)),
      fixtures.mark5b_frame("00000000", 1, pack(o, 5000, 2500, range(0, 16)))
    )
    local obs = warns({ "33.3%" }, ws.open, path, OPTIONS)
    assert.same({ 59999, 86399.75 }, { obs.header.mjd_day, obs.header.mjd_s })
    holds(obs, { 7500, 2, 8 }, o, outside(2500, 5000, pol_fastest), mark5b_level)
    fails({ "Mark 5B", "record nchan, nbits, tsamp_s, mjd" }, ws.open, path)
    fails({ "not 6 signals" }, ws.open, path, with(OPTIONS, { nchan = 3 }))
  end)

  it("loses only the frame that is short or misdated", function()
    local o = { ndim = 1, nbits = 2, samples = 2500 }
    local good = {}
    for slot = 0, 3 do
      good[slot + 1] = fixtures.mark5b_frame("00000100", slot, pack(o, 2500 * slot, 2500, range(0, 16)))
    end
    local obs = warns({ "25%" }, ws.open, file(good[1], good[2]:sub(1, 4001), good[3], good[4]), OPTIONS)
    holds(obs, { 10000, 2, 8 }, o, outside(2500, 5000, pol_fastest), mark5b_level)
    local misdated = fixtures.mark5b_frame("00050100", 0, good[1]:sub(17))
    obs = warns({ "25%" }, ws.open, file(misdated, good[2], good[3], good[4]), OPTIONS)
    assert.same({ 60000, 100, 10000 }, { obs.header.mjd_day, obs.header.mjd_s, obs.header.nsamp })
  end)

  it("reads a clear bit as +1", function()
    local o = { ndim = 1, nbits = 1 }
    local path = file(fixtures.mark5b_frame("00000000", 0, pack(o, 0, 2500, range(0, 32))))
    local obs = open(path, with(OPTIONS, { nbits = 1, nchan = 16 })):slice { to_s = 0.01 }
    holds(obs, { 100, 2, 16 }, o, pol_fastest, function(code)
      return 1 - 2 * code
    end)
  end)
end)
