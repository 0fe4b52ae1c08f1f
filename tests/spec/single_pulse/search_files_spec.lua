-- A burst is found however its file stores it, and whatever stages come first.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local SHORT = { nsamp = 7000 }

local function short(options)
  return fixtures.observation(fixtures.with(SHORT, options or {}))
end

describe("FRB 20180417A", function()
  support.each_device(function(_, it)
    for _, name in ipairs { "sigproc/%s28.fil", "sigproc/%s34.fil", "psrfits/%s28.fits" } do
      name = name:format "askap_frb180417_beam"
      it("comes first and once in " .. name, function()
        local signal
        for _, truth in ipairs(support.truth()) do
          signal = truth.path == name and truth.signal or signal
        end
        local found = search.run(support.data(name), { max_dm = 2000, min_snr = 7 })
        search.count(1, found)
        local best, slack_s = found[1], signal.width_s / 2
        assert.is_true(best.dm >= signal.dm_range[1] and best.dm <= signal.dm_range[2], best.dm)
        assert.near(signal.time_s, best.time_s, slack_s + signal.time_range_s[2] - signal.time_range_s[1])
        -- The truth is for a flat spectrum, and this burst's is patchy.
        local flat = search.run(support.data(name), { max_dm = 2000, subbands = false })[1]
        assert.near(signal.snr, flat.snr, 0.15 * signal.snr)
        assert.is_true(best.significance > flat.snr)
        assert.near(signal.width_s, best.width_s, slack_s)
      end)
    end
  end)
end)

describe("a burst is found", function()
  support.each_device(function(_, it)
    it("with its time, DM, width and band", function()
      local row = search.finds(search.fixture())
      assert.near(5, row.time_s, 0.001)
      assert.near(300, row.dm, 2)
      assert.near(0.004, row.width_s, 0.001)
      assert.same({ 1244.5, 1500.5, 1500 }, { row.freq_lo_mhz, row.freq_hi_mhz, row.ref_freq_mhz })
    end)

    for name, options in pairs {
      ["with the band ascending"] = { ascending = true },
      ["in 16 bits"] = { nbits = 16 },
      ["in floats"] = { nbits = 32, round = true },
      ["in signed bytes"] = { signed = true, mean = 0 },
      ["in 8-bit PSRFITS"] = { format = "fits" },
      ["in 16-bit PSRFITS"] = { format = "fits", nbits = 16 },
      ["in 32-bit PSRFITS"] = { format = "fits", nbits = 32, round = true },
    } do
      it("alike " .. name, function()
        local found = search.run(short(options))
        search.finds(found)
        search.equivalent(search.run(short()), found)
      end)
    end

    for nbits, kept in pairs { [1] = 0.8, [2] = 0.94, [4] = 0.99 } do
      it(("in %d-bit samples"):format(nbits), function()
        local path, bursts = search.simulate("--nsamples 32768 --bursts 4 --dm 50 550 --width 1 8 --nbits " .. nbits)
        search.finds(search.run(path), bursts, kept)
      end)
    end

    for pol_type, case in pairs { AABBCRCI = { product = 2, kept = 0.5 ^ 0.5 }, IQUV = { product = 1, kept = 1 } } do
      it("in one product of " .. pol_type, function()
        local bursts = { { time_s = 1, snr = 30, product = case.product } }
        local path = fixtures.observation { format = "fits", nsamp = 2500, npol = 4, bursts = bursts }
        search.finds(search.run(ws.open(path, { pol_type = pol_type })), bursts, case.kept)
      end)
    end

    for _, format in ipairs { "fil", "fits" } do
      local bursts = { { time_s = 2.4 }, { time_s = 6.72 } }
      local file = { format = format, bursts = bursts, parts = { 2500, 2000, 2500 } }

      it("across a join and in the last row of three ." .. format .. " files, as in one", function()
        local parts = short(file)
        local found = search.run { parts[3], parts[1], parts[2] }
        search.finds(found, bursts)
        search.identical(search.run(short { format = format, bursts = bursts }), found, "in parts")
      end)

      it("at its own time after a missing ." .. format .. " file", function()
        local either_side = { { time_s = 2.1 }, { time_s = 4.6 } }
        local parts = short(fixtures.with(file, { bursts = either_side }))
        local found = search.run { parts[1], parts[3] }
        search.finds(found, either_side)
        assert.near(2 / 7, found.coverage.masked_share, 0.02)
      end)
    end

    it("among constant data, NaN, Inf and stuck channels", function()
      local found = search.fixture {
        nsamp = 10000,
        nbits = 32,
        edit = function(t, spectrum)
          for c = 1, 256 do
            spectrum[c] = c <= 32 and 0 or c > 248 and 255 or t >= 7000 and t < 9000 and 64 or spectrum[c]
          end
          spectrum[100] = t == 4500 and 0 / 0 or t == 5500 and math.huge or spectrum[100]
        end,
      }
      search.finds(found, nil, (216 / 256) ^ 0.5)
      assert.equal(2, found.coverage.bad_samples)
    end)

    it("in a file downsampled and saved", function()
      local path = support.tmpfile "coarse.fil"
      ws.open(fixtures.observation()):downsample { time = 4 }:save(path)
      local coarse = ws.open(path)
      assert.near(0.004, coarse.header.tsamp_s, 1e-12)
      assert.near(20, coarse.header.length_s, 1e-9)
      search.finds(search.run(coarse), nil, 0.87)
    end)

    it("at the same MJD in a file sliced and saved", function()
      local obs, path = ws.open(short()), support.tmpfile "late.fil"
      obs:slice { from_s = 3 }:save(path)
      local row = search.finds(search.run(path), { { time_s = 2 } })
      assert.near(search.run(obs)[1].mjd, row.mjd, 0.0005 / 86400)
    end)

    for _, case in ipairs {
      { "downsample", { time = 2 }, 1 },
      { "downsample", { time = 3 }, 0.92 },
      { "downsample", { channels = 4 }, 0.95 },
      { "slice", { from_s = 3.3, to_s = 6 }, 1 },
      { "slice", { from_s = 4.95, to_s = 5.3 }, 1 },
      { "slice", { to_mhz = 1372 }, 0.5 ^ 0.5 },
      { "slice", { from_mhz = 1373 }, 0.5 ^ 0.5 },
      { "mask", { { 1437, 1500 } }, 0.75 ^ 0.5 },
    } do
      local stage, options, kept = table.unpack(case)
      it(("with :%s%s before or after :clean"):format(stage, require("dkjson").encode(options)), function()
        local bursts = { { snr = 40 } }
        local obs = ws.open(short { bursts = bursts })
        local cleaned = obs:clean()
        for _, stream in ipairs { obs[stage](obs, options):clean(), cleaned[stage](cleaned, options) } do
          assert.equal(1500, search.finds(search.as_is(stream), bursts, kept).ref_freq_mhz)
        end
      end)
    end

    it("with no cleaning, and with two", function()
      search.finds(search.as_is(ws.open(short())))
      search.finds(search.run(ws.open(short()):clean()))
    end)

    it("unless it is masked or sliced away after cleaning", function()
      local cleaned = ws.open(short { bursts = { { from_mhz = 1400, snr = 40 } } }):clean()
      search.count(0, search.as_is(cleaned:mask "1400-1500"))
      search.count(0, search.as_is(cleaned:slice { to_mhz = 1399 }))
      search.count(0, search.as_is(cleaned:slice { to_s = 4.9 }))
      search.count(0, search.as_is(cleaned:slice { from_s = 5.2 }))
    end)

    for _, nchan in ipairs { 1, 2, 3, 17, 100 } do
      it(("in %d channels"):format(nchan), function()
        local dm = nchan == 1 and 0 or 100
        local bursts = { { time_s = 2, dm = dm, width_s = 0.01, snr = 25 } }
        local file = { nchan = nchan, nsamp = 5001, bursts = bursts }
        search.match(search.fixture(file, { max_dm = 2 * dm, dms = nchan == 1 and 0 or nil }), bursts[1])
        search.finds(search.fixture(file, { dms = dm }), bursts)
      end)
    end

    for _, nsamp in ipairs { 40, 127, 1023, 1025, 2049 } do
      it(("in %d samples"):format(nsamp), function()
        local bursts = { { time_s = (nsamp - 25) / 1000, dm = 15, width_s = 0.002, slack_s = 0.003 } }
        search.finds(search.fixture({ nsamp = nsamp, bursts = bursts }, { max_dm = 30 }), bursts)
      end)
    end

    it("in 600 samples searched to DM 1000, naming the DMs that cannot fit", function()
      local bursts = { { time_s = 0.1 } }
      local file = { nsamp = 600, bursts = bursts }
      local found = formats.warns({ "up to 1000, a sweep outlasts" }, search.fixture, file, { max_dm = 1000 })
      search.finds(found, bursts)
      assert.near(0.6 / fixtures.delay_s(1, 1245, 1500), found.coverage.whole_sweep_dm, 5)
    end)
  end)
end)

describe("a search", function()
  support.each_device(function(_, it)
    it("of one or two samples, or of constant data, finds nothing", function()
      for _, file in ipairs { { nsamp = 1 }, { nsamp = 2 }, { nsamp = 3000, sigma = 0 } } do
        search.count(0, search.fixture(fixtures.with(file, { bursts = {} })))
      end
    end)

    it("over 2^32 cells of delay runs, or states the memory needed", function()
      local file = { nchan = 24576, nsamp = 16, top_mhz = 200, width_mhz = 150 / 24576, tsamp_s = 160e-6, bursts = {} }
      local ok, result = pcall(search.with_settings, { memory = "200M" }, search.fixture, file, { dms = 26.76 })
      assert.is_truthy(ok and #result == 0 or tostring(result):find "needs %d+ MiB", tostring(result))
    end)
  end)
end)
