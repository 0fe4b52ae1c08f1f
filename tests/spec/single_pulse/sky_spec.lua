-- Natural bursts, radiometer noise and interference in ws.simulate, against closed forms.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local streams = require "ws.stream"
local support = require "support"

local BURST = { time_s = 0.25, dm = 0, width_s = 0.004, snr = 30 }

-- What a burst adds to floats of unit noise, as [time, channel].
local function burst(fields, band)
  local plain = ws.simulate(fixtures.with({ length_s = 0.5, nbits = 32 }, band or {}))
  return plain:inject { pulses = { fixtures.with(BURST, fields) } }:read() - plain:read(), plain.header
end

local function norm(x)
  return math.sqrt((x * x):sum())
end

-- The power in each sample over the system's. The noise multiplies it, and is the same with any interference.
local function power(interference, options)
  options = fixtures.with({ nchan = 8, tsamp_s = 0.001, length_s = 20, nbits = 32, radiometer = true }, options or {})
  return ws.simulate(fixtures.with(options, { interference = interference })):read() / ws.simulate(options):read()
end

describe("a natural burst", function()
  it("has the S/N of a filter matched in time and frequency", function()
    for _, fields in ipairs {
      { centre_mhz = 1480, bandwidth_mhz = 60, dm = 100 },
      { scintle_mhz = 10, scattering_s = 0.003 },
      { bandwidth_mhz = 50, components = 4, spacing_s = 0.003, step_mhz = -20, width_s = 0.002 },
    } do
      assert.near(30, norm((burst(fields))), 0.05)
    end
  end)

  it("has a Gaussian spectrum, and components that step down it", function()
    local added, h = burst { centre_mhz = 1340, bandwidth_mhz = 40, components = 3, spacing_s = 0.05, step_mhz = -30 }
    local freqs = ws.array(h.freqs_mhz)
    for k = -1, 1 do
      local at = math.floor((0.25 + 0.05 * k) / h.tsamp_s)
      local spectrum = added:slice { from = at - 40, to = at + 40 }:sum { axis = 1 }
      local offsets = freqs - (1340 - 30 * k)
      assert.near(0, (spectrum * offsets):sum() / spectrum:sum(), 0.05)
      assert.near(40 / 2.3548, math.sqrt((spectrum * offsets * offsets):sum() / spectrum:sum()), 0.05)
    end
  end)

  it("scintillates fully, with the stated decorrelation bandwidth", function()
    local band = { nchan = 30000, tsamp_s = 0.01 } -- 6,000 scintles of 5 channels: errors of about 0.03
    local spectrum = burst({ scintle_mhz = 0.05, snr = 3000 }, band):sum { axis = 1 }
    local swing = spectrum / spectrum:mean() - 1
    assert.near(1, swing:std(), 0.08)
    assert.near(0.5, (swing:slice { from = 6 } * swing:slice { to = -6 }):mean() / swing:std() ^ 2, 0.06)
  end)

  it("makes up its S/N in the channels that satellites leave", function()
    local sky = ws.simulate { length_s = 0.5, nbits = 32, interference = { "satellites" } }
    local added = sky:inject { pulses = { fixtures.with(BURST, { bandwidth_mhz = 300 }) } }:read() - sky:read()
    local covered = power({ "satellites" }, { nchan = 256, length_s = 0.1 }):max { axis = 1 }:gt(1)
    assert.near(30, norm(added), 0.05)
    assert.equal(0, covered:ne(added:max { axis = 1 }:eq(0)):sum())
  end)

  it("is refused if its shape makes no sense", function()
    formats.fails({ "centre_mhz needs bandwidth_mhz" }, burst, { centre_mhz = 1300 })
    formats.fails({ "reaches no channel" }, burst, { centre_mhz = 600, bandwidth_mhz = 50 })
    formats.fails({ "components", "at most 32" }, burst, { components = 33 })
  end)
end)

describe("radiometer noise", function()
  it("has the moments of a gamma distribution", function()
    local averaged = 2 * 300 / 256 * 5 -- two polarisations, MHz, microseconds
    local x = ws.simulate { length_s = 0.02, tsamp_s = 5e-6, nbits = 32, radiometer = true }:read()
    local z = x - x:mean()
    assert.near(math.sqrt(averaged), x:mean(), 0.005)
    assert.near(1, x:std(), 0.005)
    assert.near(2 / math.sqrt(averaged), (z * z * z):mean(), 0.03)
  end)
end)

describe("interference", function()
  it("from a diode has its level and duty cycle, times its strength", function()
    local plain, strong = power { "diode" } - 1, power { diode = 3 } - 1
    assert.near(0.1, plain:gt(0.01):mean(), 0.001)
    assert.near(0.005, plain:mean(), 0.0005)
    assert.near(3, strong:mean() / plain:mean(), 1e-3)
  end)

  it("in the gain has its size", function()
    assert.near(0.004, power({ "wander" }, { tsamp_s = 0.05, length_s = 2000 }):std(), 0.0002)
    assert.near(0.002, power({ "standing_waves" }, { tsamp_s = 0.5, length_s = 10000 }):std(), 0.0002)
    assert.near(0.04 / math.sqrt(3), power({ "steps" }, { tsamp_s = 1, length_s = 10000 }):std(), 0.002)
    assert.near(0.004 * 0.16 * math.sqrt(2 * math.pi), (power({ "hum" }, { tsamp_s = 1e-4 }) - 1):mean(), 1e-5)
  end)

  it("comes at its rate", function()
    local lost = power({ "dropouts" }, { tsamp_s = 0.01, length_s = 2000 }):eq(0) * 1.0
    local starts = (lost:slice { from = 2 } - lost:slice { to = -2 }):gt(0):sum()
    assert.near(0.3 * 2000, starts, 4 * math.sqrt(600))
    local pulses = power({ "aircraft" }, { nchan = 64, length_s = 100 }):gt(1):sum()
    assert.near(12 * 30 * 100, pulses, 0.3 * 36000) -- flurries leave about 400 independent stretches
  end)

  it("of each kind reaches any band", function()
    for kind in require("ws.inject.interference").OPTION.help:match ": (.*)":gmatch "[%w_]+" do
      for _, band in ipairs { { freq_lo_mhz = 110, freq_hi_mhz = 112 }, { freq_lo_mhz = 4000, freq_hi_mhz = 8000 } } do
        local change = power({ kind }, fixtures.with(band, { length_s = 60, tsamp_s = 0.004, nchan = 20 })) - 1
        assert(norm(change) > 0 and norm(change) < math.huge, kind)
      end
    end
  end)

  it("is refused if it cannot be made", function()
    formats.fails({ "kind of interference", "radar" }, ws.simulate, { interference = { "radars" } })
    formats.fails({ "hum", "at least 0" }, ws.simulate, { interference = { hum = -1 } })
    formats.fails({ "8 or 32 bits" }, ws.simulate, { interference = true, nbits = 2 })
    formats.fails({ "time series" }, ws.simulate, { interference = true, dm = 5 })
  end)

  local function sky(nbits)
    local natural = { dm = 200, bandwidth_mhz = 100, scintle_mhz = 9, components = 2, step_mhz = -20 }
    local options = { length_s = 12, tsamp_s = 0.001, nchan = 301, nbits = nbits, seed = 4, interference = true }
    return ws.simulate(fixtures.with(options, { pulses = { fixtures.with(BURST, natural) } }))
  end

  it("is the same in any range, on any threads, and rebuilt from its description", function()
    local part = streams.rebuild(sky(32).description):slice { from_s = 0.263, to_s = 9 }
    part = search.with_settings({ threads = 3 }, part.read, part)
    assert.equal(0, part:ne(sky(32):read():slice { from = 264, to = 9000 }):sum())
  end)

  support.each_device(function(_, it)
    it("is the same on every device", function()
      -- :apply brings the stream to the device, where :read alone would leave it on the host.
      local args = "const float x[nt][nchan], float y[nt][nchan]"
      local copy = ws.kernel { args = args, over = "t < nt, c < nchan", body = "y[t][c] = x[t][c];" }
      for _, nbits in ipairs { 8, 32 } do
        local part = sky(nbits):slice { from_s = 0.003 }
        local here = part:apply(copy):read():to "cpu"
        assert.equal(0, here:ne(search.with_settings({ device = "cpu" }, part.read, part)):sum())
      end
    end)
  end)
end)
