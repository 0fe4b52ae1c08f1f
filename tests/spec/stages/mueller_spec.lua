-- :calibrate and :derotate. tests/oracle/test_polarisation.py has their conventions and their accuracy.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local streams = require "ws.stream"
local support = require "support"
local warnings = require "ws.warnings"

local fails = formats.fails
local NCHAN, DEAD, SKY = 12, 5, { 100, 30, -20, 10 }

local function phase_of(c)
  return 0.9 * c
end

-- A steady source of Stokes parameters SKY, and a diode of 40 that is on for 50 of each 200 samples. Each channel
-- has its own gains and phase, and one lacks the diode.
local function recording(header, diode)
  local function value(t, c, p)
    local on = t % 200 >= 100 and t % 200 < 150 and c ~= DEAD and (diode or 40) or 0
    local i, q, u, v = SKY[1] + on, SKY[2], SKY[3] + on, SKY[4]
    local a, b, cos, sin = 1 + c / 10, 2 - c / 20, math.cos(phase_of(c)), math.sin(phase_of(c))
    local all = { a * a * (i + q), b * b * (i - q), a * b * (u * cos - v * sin), a * b * (u * sin + v * cos) }
    return all[p] / 2 + 0.01 * math.sin(t * t + 7 * c + p)
  end
  header = header or { TELESCOP = "WSRT" }
  local options = { format = "fits", npol = 4, nbits = 32, nchan = NCHAN, nsamp = 800, header = header, value = value }
  return ws.open(fixtures.observation(options))
end

-- [product][channel]
local function means(stream)
  return stream:read():mean { axis = 1 }:totable()
end

local function angle_deg(stream, c)
  local iquv = means(stream)
  return math.deg(math.atan(iquv[3][c], iquv[2][c])) / 2
end

local function assert_angle(expected, got)
  assert.near(0, (got - expected + 90) % 180 - 90, 0.02)
end

describe(":calibrate and :derotate", function()
  local obs

  setup(function()
    obs = recording()
  end)

  support.each_device(function(_, it)
    it("give the source alone in every channel that has the diode", function()
      local iquv = obs:calibrate { diode = true, diode_jy = 40 }
      local all = iquv:read()
      for p, wanted in ipairs(SKY) do
        local plane = all:slice { axis = 2, from = p, to = p }
        assert.equal(0, plane:slice { axis = 3, from = DEAD, to = DEAD }:abs():max())
        local errors = (plane:slice { axis = 3, from = DEAD + 1 } - wanted):abs()
        assert.near(0, errors:mean(), 0.1)
        assert.near(0, errors:max(), 8) -- the dead channel's noise moves a switch by a tenth of a sample
        -- Dedispersion is what takes the stage to the device.
        assert.near(wanted * (NCHAN - 1), means(iquv:dedisperse(0))[p][1], 0.3)
      end
      assert.equal(0, iquv:stokes "I":read():ne(all:slice { axis = 2, to = 1 }:reshape { -1, NCHAN }):sum())
      local series = iquv:dedisperse(0):read():slice { axis = 2, to = 1 }:reshape { -1, 1 }
      assert.equal(0, iquv:stokes "I":dedisperse(0):read():ne(series):sum())
    end)

    it("reach a fold, whose I is that of total intensity", function()
      local iquv, settings = obs:calibrate { diode = recording() }, { period_s = 0.2, dm = 0, nbin = 16, nchan = 4 }
      settings.refine = false
      -- The diode is left in as the pulsar, and is all U.
      local fold = iquv:fold(settings)
      local profile = fold:profile()
      assert.equal(0, iquv:stokes "I":fold(settings):profile():ne(profile):sum())
      for product, share in pairs { Q = 0, U = 1, V = 0 } do
        assert.near(0, (fold:profile { product = product } - share * profile):abs():max() / profile:max(), 0.01)
      end
    end)

    it("remove Faraday rotation, and leave I and V", function()
      local iquv = obs:calibrate { diode = true }
      local turned = iquv:derotate(123)
      for c, freq_mhz in ipairs(obs.header.freqs_mhz) do
        if c ~= DEAD then
          assert_angle(angle_deg(iquv, c) - math.deg(123 * (299.792458 / freq_mhz) ^ 2), angle_deg(turned, c))
        end
      end
      assert_angle(angle_deg(iquv, 2), angle_deg(iquv:derotate(123, { ref_freq_mhz = obs.header.freqs_mhz[2] }), 2))
      assert.same(means(iquv)[4], means(turned)[4])
      formats.equal(obs:derotate(123):stokes "I":dedisperse(30), obs:dedisperse(30))
      local back = turned:derotate(-123):dedisperse(0):read() - iquv:dedisperse(0):read()
      assert.near(0, back:abs():max(), 1e-4)
    end)
  end)

  it("match the diode's channels to the stream's, and its strength to theirs", function()
    local top = obs.header.freqs_mhz[1]
    local part = obs:slice { to_mhz = obs.header.freqs_mhz[7] + 0.1, from_s = 0.2 }
    assert.near(SKY[4] / 40, means(part:calibrate { diode = obs })[4][1], 1e-3)
    local sloped = means(obs:calibrate { diode = true, diode_k = { { top + 1, 30, 90 }, { top - 1, 50, 70 } } })
    assert.near((SKY[1] + SKY[2]) / 2 + (SKY[1] - SKY[2]), sloped[1][1], 0.1)
    local _, told = warnings.catch(obs.calibrate, obs, { diode = part })
    assert.same({}, told)
    assert.equal(0, means(obs:calibrate { diode = part })[1][1])
  end)

  it("are made again from their description, and keep their meaning in files", function()
    local header = { FD_SANG = 0, FA_REQ = 12, FD_XYPH = 30, FD_HAND = -1 }
    local raw = recording(header)
    local iquv = raw:calibrate { diode = true }:derotate(5)
    formats.equal(streams.rebuild(iquv.description), iquv)
    for _, name in ipairs { "a.sf", "a.fil" } do
      local function saved(stream)
        local path = support.tmpfile(name)
        stream:save(path)
        return ws.open(path)
      end
      assert_angle(angle_deg(iquv, 1), angle_deg(saved(iquv):calibrate(), 1))
      for _, copy in ipairs { saved(raw), saved(raw:stokes()) } do
        assert_angle(angle_deg(iquv, 1), angle_deg(copy:calibrate { diode = true }:derotate(5), 1))
      end
    end
  end)

  it("say what is wrong or unknown", function()
    fails({ "no diode is seen", ".fits" }, obs.calibrate, obs, { diode = recording(nil, 0) })
    fails({ "circular" }, obs.calibrate, obs, { diode = recording { FD_POLN = "CIRC" } })
    fails({ "before :clean" }, obs.calibrate, obs:clean(), { diode = obs })
    fails({ "before :derotate" }, obs.calibrate, obs, { diode = obs:derotate(1) })
    fails({ "four polarisation products" }, obs.calibrate, obs:stokes "I", { diode = obs })
    fails({ "before :dedisperse" }, obs.derotate, obs:dedisperse(0), 1)
    fails({ "gain_k_jy" }, obs.calibrate, obs, { diode = true, gain_k_jy = 2 })
    fails({ "{MHz, value}" }, obs.calibrate, obs, { diode = true, diode_k = { 1, 2 } })
    local unknown = recording { TELESCOP = "backyard" }
    assert.matches("parallactic", select(2, warnings.catch(unknown.calibrate, unknown))[1])
    fails({ "site is unknown" }, unknown.calibrate, unknown, { mount = "altaz" })
  end)
end)
