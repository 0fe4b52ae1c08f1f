-- However a sky is stored, a search of it gives the same burst.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

-- The usual band and burst, in fewer channels and seconds to keep these tests quick.
local function observation(options)
  return fixtures.observation(fixtures.with({ nsamp = 8000, nchan = 64, width_mhz = 4 }, options or {}))
end

local function search(obs)
  return obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 400 })):pulses { min_snr = 8 }
end

local function assert_found(candidate, burst)
  burst = fixtures.with(fixtures.BURST, burst or {})
  assert.near(burst.time_s, candidate.time_s, burst.width_s)
  assert.near(burst.dm, candidate.dm, 4)
  assert.near(burst.snr, candidate.snr, 0.15 * burst.snr)
end

local function only(found)
  assert.equal(1, #found)
  return found[1]
end

local function assert_same_candidates(expected, found)
  assert.equal(#expected, #found)
  for i = 1, #expected do
    for column, tolerance in pairs { time_s = 1e-6, dm = 1e-3, snr = 0.01, width_s = 1e-6, mjd = 1e-10 } do
      assert.near(expected[i][column], found[i][column], tolerance, column)
    end
  end
end

describe("a search", function()
  support.each_device(function(_, it)
    for name, layout in pairs {
      ["an ascending band"] = { ascending = true },
      ["16 bits"] = { nbits = 16 },
      ["32 bits"] = { nbits = 32, round = true },
      ["signed bytes about zero"] = { signed = true, mean = 0 },
      ["8-bit PSRFITS"] = { format = "fits" },
      ["16-bit PSRFITS about zero"] = { format = "fits", nbits = 16, mean = 0 },
      ["32-bit PSRFITS"] = { format = "fits", nbits = 32, round = true },
    } do
      it("finds the same candidate in " .. name, function()
        local expected = search(ws.open(observation()))
        assert_found(only(expected))
        assert_same_candidates(expected, search(ws.open(observation(layout))))
      end)
    end

    it("finds a burst that is only in BB, or only in I", function()
      local in_bb = { format = "fits", npol = 4, bursts = { { product = 2, snr = 20 * math.sqrt(2) } } }
      assert_found(only(search(ws.open(observation(in_bb)))))
      local in_i = fixtures.with(in_bb, { bursts = { {} }, header = { POL_TYPE = "IQUV" } })
      assert_found(only(search(ws.open(observation(in_i)))))
    end)

    for _, format in ipairs { "fil", "fits" } do
      local bursts = { { time_s = 2.9, snr = 30 }, { time_s = 7.7 } }

      it("finds bursts across a join and in the last row of ." .. format .. " parts", function()
        local whole = search(ws.open(observation { format = format, bursts = bursts }))
        assert.equal(2, #whole)
        assert_found(whole[1], bursts[1])
        assert_found(whole[2], bursts[2])
        local p = observation { format = format, bursts = bursts, parts = { 3000, 2000, 3000 } }
        assert_same_candidates(whole, search(ws.open { p[3], p[1], p[2] }))
      end)

      it("finds a burst at its own time after a missing ." .. format .. " part", function()
        local p = observation { format = format, parts = { 2000, 2000, 4000 } }
        assert_found(only(search(formats.warns({ "gap of 2 s" }, ws.open, { p[1], p[3] }))))
      end)
    end

    it("finds the burst in a saved copy that was downsampled or sliced", function()
      local obs, path = ws.open(observation()), support.tmpfile "copy.fil"
      obs:downsample({ time = 4 }):save(path)
      assert_found(only(search(ws.open(path))))
      path = support.tmpfile "slice.fil"
      obs:slice({ from_s = 3 }):save(path)
      local later = only(search(ws.open(path)))
      assert_found(later, { time_s = 2 })
      assert.near(only(search(obs)).mjd, later.mjd, 0.001 / 86400)
    end)

    it("finds the burst in a saved series, and refuses to save several trials as one", function()
      local cleaned, path = ws.open(observation()):clean(), support.tmpfile "series.tim"
      cleaned:dedisperse(300):save(path)
      assert_found(only(ws.open(path):pulses { min_snr = 8 }))
      local trials = cleaned:dedisperse { 100, 300 }
      for _, name in ipairs { "trials.fil", "trials.tim" } do
        formats.fails({ name, "DM trials", ".npy" }, trials.save, trials, support.tmpfile(name))
      end
      path = support.tmpfile "trials.npy"
      trials:save(path)
      assert.equal(0, ws.load(path):ne(trials:read()):sum())
    end)

    it("of 24,576 channels below 200 MHz runs, or states the memory that it needs", function()
      finally(function()
        ws.settings { memory = 0 }
      end)
      local wide = { nchan = 24576, top_mhz = 200, width_mhz = 150 / 24576, tsamp_s = 160e-6, nsamp = 2, bursts = {} }
      local path = observation(wide)
      assert.equal(0, support.exec({ "truncate", "-s", "+" .. 24576 * 400000, path }).status)
      ws.settings { memory = "256M" }
      local series = ws.open(path):dedisperse(26.76)
      formats.fails({ "needs", "memory", "256 MiB" }, series.pulses, series)
    end)
  end)
end)
