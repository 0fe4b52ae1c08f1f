-- ws.simulate and :inject. The S/N of what was added is worked out here from the samples alone.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local streams = require "ws.stream"
local support = require "support"

-- The sum over channels at whole-sample shifts of what was added, each channel in units of its own noise, and the
-- number of channels that got any.
local function added_profile(plain, injected, dm)
  local h, before = plain.header, plain:read()
  local added, sigmas = injected:read() - before, before:std { axis = 1 }
  local profile, live = ws.zeros(h.nsamp), 0
  for c, freq in ipairs(h.freqs_mhz) do
    local shift = math.floor(fixtures.delay_s(dm, freq, h.ref_freq_mhz) / h.tsamp_s + 0.5)
    local column = added:slice { axis = 2, at = c }
    if column:max() > 0 then
      local part = profile:slice { to = h.nsamp - shift }
      part:assign(part + column:slice { from = shift + 1 } / sigmas[c])
      live = live + 1
    end
  end
  return profile, live
end

local function ideal_snr(plain, injected, dm)
  local profile, live = added_profile(plain, injected, dm)
  return math.sqrt((profile * profile):sum() / live), live
end

local function snr_of(plain, burst, options)
  return ideal_snr(plain, plain:inject(fixtures.with({ pulses = { burst } }, options or {})), burst.dm)
end

local BURST = { time_s = 0.3, dm = 200, width_s = 0.008, snr = 40 }

describe("simulated noise", function()
  it("is white, and changes with the seed", function()
    local x = ws.simulate { length_s = 0.5, nbits = 32 }:read()
    local error = 5 / math.sqrt(x.size)
    assert.near(0, x:mean(), error)
    assert.near(1, x:std(), error)
    assert.near(0, (x:slice { from = 2 } * x:slice { to = -2 }):mean(), error)
    assert.near(0, (x * ws.simulate { length_s = 0.5, nbits = 32, seed = 1 }:read()):mean(), error)
  end)

  it("has the header that was asked for, and keeps it and its samples in a file", function()
    local obs = ws.simulate { preset = "parkes", nchan = 40, length_s = 0.064, nbits = 2, beam = 3, mjd = 59000.5 }
    local path = support.tmpfile "noise.fil"
    obs:save(path)
    for _, h in ipairs { obs.header, ws.open(path).header } do
      assert.same({ 40, 1000, 2, 59000.5, 3 }, { h.nchan, h.nsamp, h.nbits, h.mjd, h.beam })
      assert.same({ 1182, 1582 }, { h.freq_lo_mhz, h.freq_hi_mhz })
    end
    formats.equal(obs, ws.open(path))
  end)

  it("takes floats for a burst that would saturate 8 bits", function()
    local bright = { fixtures.with(BURST, { snr = 2000 }) }
    assert.equal(8, ws.simulate { pulses = { BURST } }.header.nbits)
    assert.near(2000, ws.simulate { pulses = bright }:injected()[1].recorded_snr, 1)
    assert.is_true(ws.simulate { pulses = bright, nbits = 8 }:injected()[1].recorded_snr < 1000)
  end)
end)

describe("an injected burst has its S/N within 2%", function()
  it("at any width, DM, band, scattering and drift", function()
    local plain = ws.simulate { length_s = 1.2, nchan = 64, nbits = 32 }
    for _, changes in ipairs {
      { width_s = 0, dm = 0 },
      { width_s = 0.0003, dm = 700 },
      { width_s = 0.05 },
      { freq_lo_mhz = 1250, freq_hi_mhz = 1330 },
      { width_s = 0.0005, scattering_s = 0.02 },
      { drift_mhz_s = -5000 },
    } do
      assert.near(40, snr_of(plain, fixtures.with(BURST, changes)), 0.8)
    end
  end)

  for _, nbits in ipairs { 1, 2, 4, 8, 16 } do
    it(("in %d-bit data, which stay so"):format(nbits), function()
      local plain = ws.simulate { length_s = 0.6, nbits = nbits, nchan = 512 }
      assert.near(40, snr_of(plain, BURST), 0.8)
      assert.equal(nbits, plain:inject { pulses = { BURST } }.header.nbits)
    end)
  end

  it("in PSRFITS with two polarisations, a bandpass, and dead, flagged and masked channels", function()
    local plain = ws.open(fixtures.observation {
      format = "fits",
      nchan = 64,
      nsamp = 1500,
      npol = 2,
      ascending = true,
      bursts = {},
      scale = function(_, c, product)
        return c == 7 and 0 or c * product
      end,
      weight = function(_, c)
        return c == 20 and 0 or 1
      end,
    }):mask "1461-1464"
    for _, quantise in ipairs { true, false } do
      local snr, live = snr_of(plain, BURST, { quantise = quantise })
      assert.near(40, snr, 0.8)
      assert.equal(58, live)
    end
    assert.near(58 / 64, plain:inject { pulses = { BURST } }:injected()[1].band_share, 1e-4)
  end)

  it("whatever was injected into the same stream before", function()
    local path = support.tmpfile "noise.fil"
    ws.simulate { preset = "parkes", nchan = 32, length_s = 0.6, nbits = 2 }:save(path)
    local used = ws.open(path)
    for i, quantise in ipairs { false, true, false, true } do
      local options = { pulses = { fixtures.with(BURST, { time_s = 0.05 * i }) }, quantise = quantise }
      assert.is_true(used:inject(options):read():eq(ws.open(path):inject(options):read()):min())
    end
  end)

  it("in computed data and in a time series", function()
    local obs = ws.simulate { length_s = 16, nchan = 16 }
    assert.near(40, snr_of(obs:downsample { time = 2, channels = 2 }, BURST), 0.8)
    local series = ws.simulate { dm = 200 }
    assert.near(40, ideal_snr(series, series:inject { pulses = { BURST } }, 0), 0.8)
    series = obs:dedisperse(0)
    assert.near(40, ideal_snr(series, series:inject { pulses = { { time_s = 3, snr = 40 } } }, 0), 0.8)
  end)

  it("where the noise has changed", function()
    local function louder_later(row)
      return row < 4 and 1 or 5
    end
    local file = { format = "fits", nchan = 4, nsamp = 32768, nsblk = 4096, bursts = {}, scale = louder_later }
    local plain = ws.open(fixtures.observation(file))
    local faint = fixtures.with(BURST, { snr = 15 })
    local injected = plain:inject { pulses = { fixtures.with(faint, { time_s = 25 }), faint } }
    for _, part in ipairs { { to_s = 16 }, { from_s = 17 } } do
      assert.near(15, ideal_snr(plain:slice(part), injected:slice(part), 200), 0.3)
    end
  end)

  it("in a telescope's noise", function()
    for _, name in ipairs { "sigproc/askap_frb180417_beam34.fil", "psrfits/askap_frb180417_beam28.fits" } do
      local plain = ws.open(support.data(name)):slice { to_s = 1.5 }
      assert.near(40, snr_of(plain, BURST), 0.8)
    end
  end)
end)

describe("an injected signal", function()
  local plain = ws.simulate { length_s = 2, nchan = 32, nbits = 32 }

  -- The mean and standard deviation of the time at which one channel got it.
  local function moments(burst, c)
    local added = plain:inject { pulses = { burst } }:read() - plain:read()
    local x, t = added:slice { axis = 2, at = c }, {}
    for i = 1, #x do
      t[i] = (i - 0.5) * plain.header.tsamp_s
    end
    t = ws.array(t, { dtype = "float64" })
    local mean = (x * t):sum() / x:sum()
    return mean, math.sqrt((x * (t - mean) ^ 2):sum() / x:sum())
  end

  it("arrives when its DM, drift and scattering say, as broad as they make it", function()
    local h = plain.header
    for _, c in ipairs { 1, 32 } do
      local freq = h.freqs_mhz[c]
      local mean, std = moments(fixtures.with(BURST, { scattering_s = 0.01, drift_mhz_s = -3000 }), c)
      local tail_s, smear_s = 0.01 * (freq / 1350) ^ -4, 2 / 2.41e-4 * 200 * h.chan_width_mhz / freq ^ 3
      assert.near(0.3 + fixtures.delay_s(200, freq, h.ref_freq_mhz) + (freq - 1350) / -3000 + tail_s, mean, 3e-5)
      assert.near(math.sqrt((0.008 / 2.3548) ^ 2 + (smear_s ^ 2 + h.tsamp_s ^ 2) / 12 + tail_s ^ 2), std, 0.01 * std)
    end
  end)

  it("that is a pulsar has its folded S/N, and its period at the middle", function()
    local pulsar = { period_s = 0.0173, dm = 30, snr = 25, duty_cycle = 0.1, scattering_s = 0.001 }
    local profile, live = added_profile(plain, plain:inject { pulsars = { pulsar } }, 30)
    assert.near(25, profile:slice { to = -200 }:std() * math.sqrt(#profile / live), 0.5)

    pulsar = { period_s = 0.1, dm = 0, snr = 25, duty_cycle = 0.01, phase = 0.25, accel_m_s2 = 3e6 }
    profile = added_profile(plain, plain:inject { pulsars = { pulsar } }, 0)
    for _, steady_s in ipairs { 0.025, 1.025, 1.925 } do
      local first = math.floor((steady_s - 0.04) / 256e-6) + 100
      local peak_s = (first + profile:slice { from = first + 1, to = first + 150 }:argmax() - 0.5) * 256e-6
      assert.near(steady_s + 3e6 * (peak_s - 1) ^ 2 / (2 * 299792458), peak_s, 256e-6)
    end
  end)

  it("that has a jerk is late by its cube, and folds by it, also in a slice", function()
    local pulsar = { period_s = 0.01, snr = 1e4, duty_cycle = 0.02, accel_m_s2 = 2e3, jerk_m_s3 = -3e3 }
    local series = ws.simulate { dm = 0, tsamp_s = 5e-5, length_s = 40, pulsars = { pulsar } }
    for _, steady_s in ipairs { 0.505, 12.005, 39.005 } do
      local since = steady_s - 20
      local due_s = steady_s + (2e3 * since ^ 2 / 2 - 3e3 * since ^ 3 / 6) / 299792458
      local part = series:slice { from_s = due_s - 0.004, to_s = due_s + 0.004 }
      assert.near(due_s, part.header.start_s + (part:read():argmax() - 0.5) * 5e-5, 1e-4)
    end
    local fold = series:fold { period_s = 0.01, accel_m_s2 = 2e3, jerk_m_s3 = -3e3, refine = false }
    assert.near(0.02, fold.duty_cycle, 0.003)
    assert.near(-3e3, fold.jerk_m_s3, 1e-6)
    local late = series:slice { from_s = 20 }:fold(fold, { refine = false })
    assert.near(0.02, late.duty_cycle, 0.003)
    assert.near(2e3 - 3e4, late.accel_m_s2, 30)
  end)

  it("is the same in any range, on any threads, and rebuilt from its description", function()
    local signals = { pulses = { { time_s = 16.2, dm = 500, snr = 30 } } }
    signals.pulsars = { { period_s = 0.3, dm = 9, snr = 50 } }
    for _, input in ipairs {
      ws.simulate { length_s = 33, tsamp_s = 0.001, nchan = 12, nbits = 2 },
      ws.simulate { length_s = 33, tsamp_s = 0.0005, nchan = 3 }:downsample { time = 2 },
    } do
      local whole = input:inject(signals):read()
      local part = streams.rebuild(input:inject(signals).description):slice { from_s = 16.301, to_s = 16.9 }
      part = search.with_settings({ threads = 3 }, part.read, part)
      assert.equal(0, part:ne(whole:slice { from = 16302, to = 16900 }):sum())
    end
  end)

  it("is listed, with what the ends of the data leave of it", function()
    local late = { dm = 500, snr = 40, width_s = 0.01 }
    late.time_s = 2 - fixtures.delay_s(500, 1350, plain.header.ref_freq_mhz)
    local listed = plain:inject { pulses = { BURST } }:inject { pulses = ws.table { late } }:clean():injected()
    assert.same({ 200, 500 }, listed.dm)
    assert.near(40, listed[1].recorded_snr, 0.01)
    assert.near(40 * math.sqrt(0.5), listed[2].recorded_snr, 2)
    assert.equal(0, #plain:injected())
  end)

  it("is refused if it cannot be there", function()
    local function refused(words, signals)
      formats.fails(words, plain.inject, plain, signals)
    end
    refused({ "burst at 7 s", "outside" }, { pulses = { fixtures.with(BURST, { time_s = 7 }) } })
    refused({ "no channel" }, { pulses = { fixtures.with(BURST, { freq_hi_mhz = 900 }) } })
    refused({ "pulses[1]", "width_s" }, { pulses = { fixtures.with(BURST, { width = 1 }) } })
    refused({ "needs dm" }, { pulses = { { time_s = 1, snr = 9 } } })
    refused({ "wider than its period" }, { pulsars = { { period_s = 0.001, dm = 900, snr = 9 } } })
    refused({ "speed of light" }, { pulsars = { { period_s = 0.1, dm = 9, snr = 9, accel_m_s2 = 1e9 } } })
    refused({ "speed of light" }, { pulsars = { { period_s = 0.1, dm = 9, snr = 9, jerk_m_s3 = 1e9 } } })
  end)

  it("of any extreme size is added or refused", function()
    local tiny = ws.simulate { length_s = 0.05, nchan = 8, nbits = 4 }
    for kind, signal in pairs {
      pulses = { time_s = 0.02, dm = 9, snr = 9, width_s = 0.001, scattering_s = 0.001, drift_mhz_s = -1e5 },
      pulsars = { period_s = 0.02, dm = 9, snr = 9, duty_cycle = 0.1, scattering_s = 0.001, accel_m_s2 = 1 },
    } do
      for name in pairs(signal) do
        for _, value in ipairs { 0, 1e-300, -1e-9, 1e-9, 100, -1e6, 1e6, 1e18, 1e300, -1e300 } do
          local made, obs = pcall(tiny.inject, tiny, { [kind] = { fixtures.with(signal, { [name] = value }) } })
          assert(made and obs:read():max() <= 15 and #obs:injected() == 1 or obs:find "inject", name)
        end
      end
    end
  end)
end)

describe("a search", function()
  support.each_device(function(_, it)
    it("keeps two bursts 5 ms apart as two", function()
      local obs = ws.simulate {
        length_s = 4,
        seed = 7,
        pulses = {
          { time_s = 2.000, dm = 300, width_s = 5e-4, snr = 20 },
          { time_s = 2.005, dm = 300, width_s = 5e-4, snr = 20 },
        },
      }
      local found = obs:dedisperse(ws.dm_plan(obs, { max_dm = 500 })):pulses { min_snr = 8 }
      assert.equal(2, #found)
      assert.near(20, found[1].snr, 4)
    end)

    it("gives the same candidates as one of the saved stream", function()
      local function scale(row, c)
        return 1 + row % 2 / 64 + c / 8
      end
      local file = { format = "fits", nchan = 32, nsamp = 9000, npol = 2, scale = scale, bursts = {} }
      local fits, own = ws.open(fixtures.observation(file)), { { time_s = 16.3, dm = 500, snr = 20 } }
      for _, input in ipairs {
        ws.simulate { length_s = 34, nchan = 32, tsamp_s = 0.001, nbits = 2, pulses = own },
        ws.simulate { length_s = 9, nchan = 33, tsamp_s = 0.001, nbits = 32 },
        fits,
      } do
        local signals = { pulses = { { time_s = 4.9, dm = 300, snr = 20, width_s = 0.004, scattering_s = 0.002 } } }
        signals.pulsars = { { period_s = 0.7, dm = 40, snr = 12 } }
        local obs, path = input:mask "1480-1490":slice { from_s = 1 }:inject(signals), support.tmpfile "copy.fil"
        obs:save(path)
        local found, saved = search.run(obs), search.run(path)
        search.count(#obs:injected() - 1, found)
        search.count(#found, saved)
        for i, row in ipairs(found) do
          assert.near(row.snr, saved[i].snr, 1e-3)
          assert.near(row.time_s, saved[i].time_s + 1, 1e-6)
        end
      end
    end)
  end)
end)
