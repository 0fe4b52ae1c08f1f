-- Bursts as nature makes them: how they are measured, and that each is one row.
local search = require "support.search"
local support = require "support"

local function run(pulses, sky, options)
  sky = sky or {}
  sky.length_s, sky.pulses = sky.length_s or 4, pulses
  return search.run(ws.simulate(sky), options)
end

describe("a burst keeps its ideal S/N, in one row, if it is", function()
  support.each_device(function(_, it)
    for name, shape in pairs {
      scattered = { scattering_s = 0.03 },
      ["narrow in band"] = { centre_mhz = 1300, bandwidth_mhz = 50 },
      scintillated = { scintle_mhz = 40 },
    } do
      for _, snr in ipairs { 60, 2000 } do
        it(("%s, at S/N %d"):format(name, snr), function()
          local burst = { time_s = 1.5, dm = 300, width_s = 0.002, snr = snr }
          for key, value in pairs(shape) do
            burst[key] = value
          end
          local found = run { burst }
          search.count(1, found)
          assert.near(1, found[1].snr / snr, shape.scintle_mhz and 0.1 or 0.05) -- sub-bands blur the finest scintles
          assert.near(300, found[1].dm, math.max(4 * found[1].dm_error, 0.5))
        end)
      end
    end
  end)
end)

describe("a receiver of 704 to 4032 MHz", function()
  support.each_device(function(_, it)
    it("lists faint bursts that are 130 MHz wide, which a quarter of its band would drown", function()
      local pulses = {}
      for i = 1, 5 do
        pulses[i] =
        { time_s = 0.5 * i, dm = 200, width_s = 0.003, snr = 11, centre_mhz = 900 + 130 * i, bandwidth_mhz = 130 }
      end
      local sky = { nchan = 832, freq_lo_mhz = 704, freq_hi_mhz = 4032, tsamp_s = 5e-4, length_s = 5 }
      local found = run(pulses, sky):sort "time_s"
      search.count(5, found)
      for i, row in ipairs(found) do
        assert.near(200, row.dm, 4 * row.dm_error + 1)
        assert.is_true(row.freq_lo_mhz < pulses[i].centre_mhz and pulses[i].centre_mhz < row.freq_hi_mhz)
      end
    end)
  end)
end)

describe("what fills 3% of the band", function()
  support.each_device(function(_, it)
    local function found_of(shape)
      local pulses = {}
      for i, centre_mhz in ipairs { 1000, 1090, 1170, 1260, 1330 } do
        pulses[i] = { time_s = 0.7 * i, snr = 50, centre_mhz = centre_mhz, bandwidth_mhz = 26 }
        for key, value in pairs(shape(i)) do
          pulses[i][key] = value
        end
      end
      local sky = { nchan = 1024, freq_lo_mhz = 856, freq_hi_mhz = 1712, tsamp_s = 5e-4, length_s = 6 }
      return run(pulses, sky, { max_dm = 600 }):sort "time_s"
    end

    it("is listed if it is dispersed, though no DM repeats", function()
      local found = found_of(function(i) return { dm = 130 + 70 * i, width_s = 0.003 } end)
      search.count(5, found)
      for i, row in ipairs(found) do
        assert.near(130 + 70 * i, row.dm, 5)
      end
    end)

    it("is not listed if it comes at once, or sweeps in a straight line", function()
      search.count(0, found_of(function() return { dm = 0, width_s = 0.003 } end))
      search.count(0, found_of(function(i) return { dm = 0, width_s = 0.001, drift_mhz_s = -500 - 100 * i } end))
    end)
  end)
end)

describe("the measurement", function()
  support.each_device(function(_, it)
    it("gives a tail's length in the middle of its band, and none where there is none", function()
      local tailed = { time_s = 1, dm = 300, width_s = 0.002, snr = 100, scattering_s = 0.03 }
      local found = run { tailed, { time_s = 2.5, dm = 300, width_s = 0.004, snr = 100 } }:sort "time_s"
      assert.near(0.03, found[1].scattering_s, 0.005) -- the cut-out's bins are wider than the pulse before its tail
      assert.equal(0, found[2].scattering_s)
    end)

    it("has DM errors within which about 68% of bursts lie", function()
      local pulses, within = {}, 0
      for i = 1, 100 do
        pulses[i] = { time_s = 0.15 * i, dm = 80, width_s = 0.002 + 0.00004 * i, snr = 15 + i % 20 }
      end
      for _, row in ipairs(run(pulses, { length_s = 16, nchan = 128 }, { max_dm = 150 })) do
        within = within + (math.abs(row.dm - 80) < row.dm_error and 1 or 0)
      end
      assert.near(68, within, 14) -- three times the binomial scatter
    end)

    it("gives no width above max_width_s", function()
      local found = run({ { time_s = 1.5, dm = 500, width_s = 0.06, snr = 80 } }, nil, { max_width_s = 0.03 })
      search.count(1, found)
      assert.near(0.03, found[1].width_s, 1e-6)
    end)
  end)
end)

describe("the list", function()
  support.each_device(function(_, it)
    it("keeps bursts in two bands apart, though a wrong DM joins them", function()
      local upper = { time_s = 1.5, dm = 413, width_s = 0.003, snr = 45, centre_mhz = 1440, bandwidth_mhz = 170 }
      local lower = { time_s = 1.534, dm = 413, width_s = 0.003, snr = 45, centre_mhz = 1100, bandwidth_mhz = 170 }
      local found = run({ upper, lower }, { freq_lo_mhz = 1000 })
      search.count(2, found)
      assert.near(413, found[1].dm, 3)
      assert.near(413, found[2].dm, 3)
    end)

    it("has nearly every pulse of a dense train", function()
      local pulsar = { period_s = 0.00576, dm = 56.8, snr = 15 * math.sqrt(300), duty_cycle = 0.05 }
      local sky = { length_s = 300 * 0.00576, nchan = 64, tsamp_s = 64e-6, pulsars = { pulsar } }
      assert.near(300, #run(nil, sky, { max_dm = 100, min_snr = 7 }), 15)
    end)

    it("has a burst that crosses one a hundred times brighter, from few more peaks", function()
      local faint = { time_s = 1.4, dm = 500, width_s = 0.002, snr = 20 }
      local function beside(snr)
        return run { faint, { time_s = 1.5, dm = 250, width_s = 0.002, snr = snr } }
      end
      local found = beside(2000)
      assert.near(20, search.match(found, faint).snr, 3.5)
      search.count(2, found)
      assert.is_true(found.peaks < 3 * beside(100).peaks)
    end)

    it("allows for the skew of noise that averages few samples", function()
      local sky = { length_s = 2, nchan = 1, freq_lo_mhz = 1400, freq_hi_mhz = 1401, tsamp_s = 1e-6, radiometer = true }
      local found = run(nil, sky, { dms = 0, min_snr = 7, max_width_s = 1e-5 })
      assert.is_true(#found.rejected > 20, "a Gaussian would give none")
      assert.is_true(#found <= 1)
    end)
  end)
end)
