local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local function noise(options)
  return ws.open((search.simulate("--nsamples 30000 " .. (options or ""))))
end

-- The sum over the band, which has unit variance if the channels do and are independent.
local function band_sum(array)
  return array:sum { axis = 2 } / math.sqrt(array.shape[2])
end

describe("clean data", function()
  support.each_device(function(_, it)
    for _, nbits in ipairs { 2, 8, 32 } do
      it(("of %d bits get zero mean and unit variance, and are otherwise unchanged"):format(nbits), function()
        local obs = noise("--nbits " .. nbits)
        local raw, cleaned = obs:read(), obs:clean():read()
        assert.is_true(cleaned:mean { axis = 1 }:abs():max() < 0.02)
        assert.near(1, cleaned:std(), 0.01)
        assert.near(1, band_sum(cleaned):std(), 0.03)
        assert.is_true((cleaned * (raw - raw:mean())):mean() / raw:std() / cleaned:std() > 0.99)
      end)
    end

    it("lose a steep bandpass on a large offset", function()
      local path = fixtures.observation {
        nchan = 32,
        nsamp = 6000,
        nbits = 32,
        edit = function(_, spectrum)
          for c = 1, 32 do
            spectrum[c] = (spectrum[c] + 1e4) * 1.5 ^ (c - 16)
          end
        end,
      }
      local cleaned = ws.open(path):clean { channels = false }:read()
      assert.is_true(cleaned:mean { axis = 1 }:abs():max() < 0.05)
      assert.is_true((cleaned:std { axis = 1 } - 1):abs():max() < 0.05)
    end)

    it("give the same bursts with and without cleaning", function()
      local obs = noise "--bursts 8 --dm 5 550 --snr 30"
      local found = search.run(obs)
      assert.is_true(found.coverage.masked_share < 0.01)
      search.count(8, found)
      for _, row in ipairs(search.as_is(obs)) do
        assert.near(row.snr, search.match(found, row).snr, 0.02 * row.snr)
      end
    end)
  end)
end)

describe("cleaning", function()
  support.each_device(function(_, it)
    it("gives the same samples for any slice, threads and memory", function()
      local cleaned = noise "--rfi":clean()
      local whole = cleaned:read():slice { from = 8001, to = 25000 }
      local part = cleaned:slice { from_s = 8000 * 256e-6, to_s = 25000 * 256e-6 }
      for _, settings in ipairs { { threads = 1 }, { threads = 3, memory = "64M" } } do
        assert.equal(0, search.with_settings(settings, part.read, part):ne(whole):sum())
      end
    end)

    it("removes dead channels, carriers, spikes, hum and drift", function()
      local raw, cleaned = noise "--rfi":read(), noise "--rfi":clean():remove_zero_dm():read()
      local before, after = raw:std { axis = 1 }, cleaned:std { axis = 1 }
      local spoilt = (before / before:median() - 1):abs():gt(0.15)
      assert.equal(16, spoilt:sum())
      assert.is_true(ws.where(spoilt, after, 0):max() < 0.1, "dead channels and carriers")
      assert.is_true(ws.where(spoilt, 1, after):min() > 0.8, "good channels")
      local series = band_sum(cleaned)
      assert.is_true(series:abs():max() < 5.5, "spikes")
      assert.is_true(series:reshape { 30, 1000 }:mean { axis = 2 }:abs():max() < 0.15, "drift")
      local phase = ws.range(0, 29999) * (2 * math.pi * 50 * 256e-6)
      local hum = 2 * math.sqrt((series * phase:sin()):mean() ^ 2 + (series * phase:cos()):mean() ^ 2)
      assert.is_true(hum < 0.15, ("hum of %.2f sigma is left, of 0.46"):format(hum))
    end)

    for seed = 1, 3 do
      it(("leaves the bursts among interference and nothing else, seed %d"):format(seed), function()
        local path, bursts = search.simulate("--nsamples 65536 --rfi --bursts 10 --dm 50 580 --snr 20 --seed " .. seed)
        search.finds(search.run(path), bursts, 0.96)
      end)
    end

    for name, burst in pairs {
      bright = { snr = 5000 },
      ["narrow-band"] = { snr = 300, from_mhz = 1300, to_mhz = 1315, freq_lo_mhz = 1300, freq_hi_mhz = 1315 },
      wide = { snr = 60, width_s = 0.08 },
      ["bright, wide"] = { snr = 1000, width_s = 0.08 },
      ["wide, low-DM"] = { snr = 50, width_s = 0.02, dm = 60 },
      ["low-DM"] = { snr = 50, width_s = 0.002, dm = 6 },
    } do
      it(("keeps a %s burst"):format(name), function()
        local obs = ws.open(fixtures.observation { nsamp = 7000, nbits = 32, bursts = { burst } })
        search.finds(search.run(obs, { subbands = burst.from_mhz ~= nil }), { burst })
        local function peak(stream)
          return stream:dedisperse(burst.dm or 300):slice { from_s = 4.99, to_s = 5.01 }:read():max()
        end
        local kept = peak(obs:clean()) / ((peak(obs) - 256 * 64) / 8)
        assert.is_true(kept > 0.85, ("the cleaned samples keep %.2f of it"):format(kept))
      end)
    end

    for _, case in ipairs { { dm = 27, snr = 100 }, { dm = 300, snr = 30 } } do
      it(("keeps every pulse of a bright pulsar at DM %d"):format(case.dm), function()
        local bursts = {}
        for i = 1, 26 do
          bursts[i] = fixtures.with(case, { time_s = 0.2503 * i })
        end
        local found = search.fixture { nsamp = 7000, bursts = bursts }
        search.finds(found, bursts)
        assert.is_true(found.coverage.masked_share < 0.02)
      end)
    end

    it("keeps bursts in part of the band, which it could take for undispersed spikes", function()
      local options = "--nsamples 131072 --bursts 40 --band-fraction 0.25 --snr 60 --width 1 10 --dm 100 580"
      local path, bursts = search.simulate(options)
      search.finds(search.run(path, { subbands = true }), bursts)
    end)

    it("reads masked channels as 0", function()
      local cleaned = ws.open(fixtures.observation { nsamp = 7000 }):mask "1300-1320":clean()
      formats.holds(cleaned:slice { to_s = 0.1, from_mhz = 1300, to_mhz = 1320 }, 100, 21, function()
        return 0
      end)
    end)
  end)
end)
