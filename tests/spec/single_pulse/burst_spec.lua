-- ws.burst from Lua. tests/c/burst_test.c checks that its errors are the right size.
local fixtures = require "support.fixtures"
local support = require "support"

-- The fixtures do not smear within channels, so the DM is low and the channels narrow.
local TRUE = { time_s = 2.1003, dm = 100, width_s = 0.004, snr = 40 }

local function observation(options)
  return ws.open(fixtures.observation(fixtures.with({ nsamp = 4000, bursts = { TRUE } }, options or {})))
end

local function assert_true_burst(burst, truth)
  assert.near(truth.time_s, burst.time_s, 4 * burst.time_error_s)
  assert.near(truth.dm, burst.dm, 4 * burst.dm_error)
  assert.near(truth.width_s, burst.fwhm_s, 4 * burst.fwhm_error_s)
  assert.is_true(burst.fwhm_error_s < 0.15 * truth.width_s)
end

describe("ws.burst", function()
  it("saves its measurements", function()
    local burst, path = ws.burst(observation(), TRUE), support.tmpfile "burst.csv"
    burst:save(path)
    assert.same({ burst.dm }, ws.load(path).dm)
  end)

  it("does not ignore a width without its unit", function()
    assert.error_matches(function()
      ws.burst(observation(), { time_s = 2.1, dm = 100, width = 0.004 })
    end, "did you mean 'width_s'")
  end)

  it("says how much memory it needs, and gives the same answer in that", function()
    local search, obs = require "support.search", observation()
    local mib = search.least_mib(ws.burst, obs, TRUE)
    assert.equal(5, mib)
    assert.equal(ws.burst(obs, TRUE).dm, search.with_settings({ memory = mib .. "M" }, ws.burst, obs, TRUE).dm)
  end)

  support.each_device(function(_, it)
    it("measures a candidate, before or after cleaning", function()
      local obs = observation()
      local found = obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 200 })):pulses()
      for _, stream in ipairs { obs, found.stream } do
        local burst = ws.burst(stream, found[1])
        assert_true_burst(burst, TRUE)
        assert.near(TRUE.snr, burst.snr, 4)
        assert.near(TRUE.dm, burst.structure_dm, 4 * burst.structure_dm_error)
        assert.same({ 1244.5, 1500.5 }, { burst.freq_lo_mhz, burst.freq_hi_mhz })
        assert.is_nil(burst.scattering_s)
        assert.is_nil(burst.fluence_jy_ms)
        assert.near(60000.25 + TRUE.time_s / 86400, burst.mjd, 1e-3 / 86400)
      end
    end)
  end)

  it("gives times from the observation's start at its highest channel, whatever was done to it", function()
    local obs = observation()
    for _, stream in ipairs {
      observation { ascending = true },
      observation { nbits = 2 },
      obs:slice { from_s = 1.5, to_mhz = 1400 },
      obs:downsample { time = 2, channels = 2 },
      obs:mask "1450-1500",
    } do
      assert_true_burst(ws.burst(stream, { time_s = 2.12, dm = 90 }), TRUE)
    end
  end)

  it("measures a burst whose sweep runs off the end", function()
    local late = fixtures.with(TRUE, { time_s = 3.95 })
    assert_true_burst(ws.burst(observation { bursts = { late } }, late), late)
  end)

  it("measures each of two bursts 12 ms apart", function()
    local first = fixtures.with(TRUE, { width_s = 0.002 })
    local pair = { first, fixtures.with(first, { time_s = 2.1123, snr = 20 }) }
    for _, truth in ipairs(pair) do
      assert_true_burst(ws.burst(observation { bursts = pair }, truth), truth)
    end
  end)

  it("holds the DM that it is given", function()
    local burst = ws.burst(observation(), { time_s = 2.098, dm = 106, width_s = 0.004 }, { dm = TRUE.dm })
    assert.same({ TRUE.dm }, { burst.dm, burst.dm_error, burst.structure_dm })
    assert.near(TRUE.time_s, burst.time_s, 4 * burst.time_error_s)
    assert.is_true(burst.time_error_s < 0.6 * ws.burst(observation(), TRUE).time_error_s)
  end)

  it("measures the drift within one pulse at a given DM", function()
    local pulses, rate = {}, -2e4
    for i = -6, 6 do -- too close to tell apart
      pulses[i + 7] = { time_s = 1 + 2e-4 * i, dm = 100, width_s = 0.003, snr = 8 * math.exp(-i * i / 18) }
      pulses[i + 7].centre_mhz, pulses[i + 7].bandwidth_mhz = 1350 + rate * 2e-4 * i, 90
    end
    local burst = ws.burst(ws.simulate { length_s = 2, pulses = pulses }, { time_s = 1, width_s = 0.003 }, { dm = 100 })
    -- The mean frequency moves more slowly than the pulses' centres, by their share of the variance in time.
    local share = 5.4e-4 ^ 2 / (5.4e-4 ^ 2 + (0.003 / 2.355) ^ 2)
    assert.equal(1, #burst.components)
    assert.near(rate * share, burst.drift_mhz_s, 3 * burst.drift_error_mhz_s)
    assert.is_true(burst.drift_error_mhz_s < 1200)
  end)

  it("notices channels that are dedispersed already, though the header does not say so", function()
    local narrow = { time_s = 1, dm = 600, width_s = 0.003, snr = 25 } -- its channels would smear it by 11 ms
    local obs = observation { nchan = 32, width_mhz = 6, bursts = { narrow } }
    local burst, said = require("ws.warnings").catch(ws.burst, obs, narrow)
    assert_true_burst(burst, narrow)
    assert.matches("coherent_dm=", said[1])
  end)

  it("does not take channels with soft edges for dedispersed ones, or for structure", function()
    local smeared = { time_s = 0.5, dm = 300, width_s = 0.003, snr = 80 } -- by 9 ms, in quadrature
    local burst = ws.burst(ws.simulate { length_s = 2, nchan = 32, pulses = { smeared } }, smeared)
    assert.same({ false, 1, 1 }, { burst.unsmeared, #burst.components, burst.misfit })
    assert_true_burst(burst, smeared)
  end)

  it("leaves out the interference that a search does", function()
    local obs = observation {
      edit = function(t, spectrum)
        for c = 1, #spectrum do
          local packet, spike = c > 100 and c <= 103 and math.abs(t - 2130) < 12, t == 2110 or t == 2160
          spectrum[c] = spectrum[c] + (packet and 40 or 0) + (spike and 60 or 0)
        end
      end,
    }
    local burst, clean = ws.burst(obs, TRUE, { sefd_jy = 1 }), ws.burst(observation(), TRUE, { sefd_jy = 1 })
    assert_true_burst(burst, TRUE)
    assert.equal(1, #burst.components)
    assert.near(clean.fluence_jy_ms, burst.fluence_jy_ms, 2 * burst.fluence_error_jy_ms)
    local bare = ws.burst(obs, TRUE, { sefd_jy = 1, clean = false })
    assert.is_true(bare.fluence_jy_ms > clean.fluence_jy_ms + 3 * burst.fluence_error_jy_ms)
  end)

  it("gives a saturated burst's width a true error", function()
    local pulses = {}
    for i = 1, 6 do
      pulses[i] = { time_s = 0.4 * i, dm = 100, width_s = 0.003, snr = 2000 }
    end
    local path = support.tmpfile "clipped.fil"
    ws.simulate { length_s = 3, nchan = 128, tsamp_s = 2.5e-4, nbits = 8, pulses = pulses }:save(path)
    local first
    for _, pulse in ipairs(pulses) do
      local burst = require("ws.warnings").catch(ws.burst, ws.open(path), pulse)
      assert.is_true(burst.saturated_share > 0.3)
      assert.near(0.003, burst.fwhm_s, 4 * burst.fwhm_error_s)
      first = first or burst
      assert.near(1, burst.fwhm_error_s / first.fwhm_error_s, 0.2) -- as they are all alike
    end
  end)

  it("is not lost to a bright neighbour at the edge of the samples that are first fitted", function()
    local pulses = { { time_s = 0.5, dm = 300, width_s = 0.003, snr = 40 } }
    pulses[2] = fixtures.with(pulses[1], { time_s = 0.518, snr = 300 })
    local obs = ws.simulate { length_s = 1.5, nchan = 64, tsamp_s = 5e-4, pulses = pulses, seed = 54 }
    assert_true_burst(ws.burst(obs, { time_s = 0.5, dm = 300, width_s = 0.004 }), pulses[1])
  end)

  it("does not take the DM of a bright neighbour", function()
    local neighbour = { time_s = TRUE.time_s + 0.012, dm = TRUE.dm + 4, width_s = 0.003, snr = 200 }
    local burst = ws.burst(observation { bursts = { TRUE, neighbour } }, TRUE)
    assert.same({ 1, 1 }, { #burst.components, burst.neighbours })
    assert_true_burst(burst, TRUE)
  end)

  it("keeps the core of a narrow-band burst, which cleaning can take for a packet", function()
    local pulses = {}
    for i = 1, 8 do
      pulses[i] = { time_s = 0.5 * i, dm = 300, width_s = 0.003, snr = 40, bandwidth_mhz = 18 }
      pulses[i].centre_mhz = 1280 + 21 * i
    end
    local obs = ws.simulate { length_s = 5, nchan = 128, tsamp_s = 2.5e-4, pulses = pulses }
    for _, pulse in ipairs(pulses) do
      local bare = ws.burst(obs, pulse, { clean = false }).snr
      assert.near(bare, ws.burst(obs, pulse).snr, 0.05 * bare)
    end
  end)

  it("keeps the brightest scintles, which cleaning would mask", function()
    local bright = { time_s = 1, dm = 100, width_s = 0.002, snr = 1500, scintle_mhz = 0.5 }
    local obs = ws.simulate { length_s = 2, pulses = { bright } }
    local bare = ws.burst(obs, bright, { sefd_jy = 1, clean = false }).fluence_jy_ms
    assert.near(bare, ws.burst(obs, bright, { sefd_jy = 1 }).fluence_jy_ms, 0.01 * bare)
  end)

  it("measures a pulse whose only samples are saturated, and a wide one in a short recording", function()
    local spike = { time_s = 0.5, dm = 0, width_s = 1e-5, snr = 300 }
    local obs = ws.simulate { length_s = 1, nchan = 1, nbits = 8, pulses = { spike } }
    local burst, said = require("ws.warnings").catch(ws.burst, obs, { time_s = 0.5, width_s = 3e-4 })
    assert.near(0.5, burst.time_s, 3e-4)
    assert.matches("saturates", said[1])
    local wide = { time_s = 0.1, dm = 5, width_s = 0.03, snr = 40 }
    burst = ws.burst(ws.simulate { length_s = 0.2, pulses = { wide } }, wide)
    assert.near(0.03, burst.fwhm_s, 4 * burst.fwhm_error_s)
  end)

  it("measures a time series at its own DM", function()
    local path = support.tmpfile "series.tim"
    observation():dedisperse(TRUE.dm):save(path)
    local burst = ws.burst(ws.open(path), { time_s = 2.1 })
    assert.same({ TRUE.dm }, { burst.dm, burst.dm_error })
    assert.near(TRUE.time_s, burst.time_s, 4 * burst.time_error_s)
    burst:plot(support.tmpfile "burst.png")
  end)

  it("gives the fluence of the radiometer equation", function()
    -- A Gaussian's area is its matched S/N times sqrt(2 sqrt(pi) sigma), in units of the noise in one second.
    local sigma_s, band_hz = math.sqrt(TRUE.width_s ^ 2 / (8 * math.log(2)) + 0.001 ^ 2 / 12), 256e6
    local wanted = 1e3 * 30 * TRUE.snr * math.sqrt(2 * math.sqrt(math.pi) * sigma_s / (2 * band_hz))
    local burst = ws.burst(observation(), TRUE, { sefd_jy = 30 })
    assert.near(wanted, burst.fluence_jy_ms, 4 * burst.fluence_error_jy_ms)
    assert.is_true(burst.fluence_error_jy_ms < 0.05 * wanted)
    assert.matches("fluence +[%d.]+ ± [%d.]+ Jy ms", tostring(burst))
  end)

  it("makes rows of a table", function()
    local burst = ws.burst(observation(), TRUE)
    local rows = ws.table { burst:row(), burst:row() }
    assert.same({ "snr", burst.dm }, { rows.columns[1], rows[2].dm })
    assert.is_true(rows[1].scattering_s ~= rows[1].scattering_s)
  end)

  it("says what is wrong with a guess", function()
    local obs = observation()
    for message, guess in pairs {
      ["there is no burst near 1.0000 s and DM 100"] = { time_s = 1, dm = 100 },
      ["there are no data at that time and DM"] = { time_s = 50, dm = 100 },
      ["there are no data at that time and width"] = { time_s = 1e300, dm = 100 },
      ["needs dm"] = { time_s = 2.1 },
      ["width_s must be above 0"] = { time_s = 2.1, dm = 100, width_s = -1 },
      ["sefd_jy goes in a table of its own"] = { time_s = 2.1, dm = 100, sefd_jy = 3 },
    } do
      assert.matches(message, select(2, pcall(ws.burst, obs, guess)), 1, true)
    end
  end)

  it("finds the same FRB 180417 in two beams", function()
    local a = ws.burst(ws.open(support.data "sigproc/askap_frb180417_beam28.fil"), { time_s = 2.03, dm = 470 })
    local b = ws.burst(ws.open(support.data "sigproc/askap_frb180417_beam34.fil"), { time_s = 2.02, dm = 480 })
    assert.near(474.6, a.dm, 2.4)
    assert.near(a.dm, b.dm, 3 * math.sqrt(a.dm_error ^ 2 + b.dm_error ^ 2))
    assert.near(a.time_s, b.time_s, 3 * math.sqrt(a.time_error_s ^ 2 + b.time_error_s ^ 2))
    assert.near(a.fwhm_s, b.fwhm_s, 3 * math.sqrt(a.fwhm_error_s ^ 2 + b.fwhm_error_s ^ 2))
  end)
end)
