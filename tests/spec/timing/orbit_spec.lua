local barycentre = require "ws.fold.barycentre"
local chebyshev = require "ws.fold.chebyshev"
local formats = require "support.formats"
local orbit = require "ws.fold.orbit"
local par = require "ws.fold.par"
local support = require "support"

local TURN = 2 * math.pi

local function delay_of(text)
  return orbit(par.parse(text, "psr.par"), 60000, 0)
end

-- Kepler's orbit on the pulsar's own time, by plain iteration.
local function roemer(time_s, size, period_s, e, omega_deg)
  local delay_s, omega = 0, math.rad(omega_deg)
  for _ = 1, 8 do
    local mean = TURN * (time_s - delay_s) / period_s
    local anomaly = mean
    for _ = 1, 300 do
      anomaly = mean + e * math.sin(anomaly)
    end
    local along, across = math.cos(anomaly) - e, math.sqrt(1 - e * e) * math.sin(anomaly)
    delay_s = size * (math.sin(omega) * along + math.cos(omega) * across)
  end
  return delay_s
end

describe("an orbit's delay", function()
  it("is Kepler's, for any shape", function()
    math.randomseed(3)
    for _ = 1, 40 do
      local size, days, e, omega = 5 * math.random(), 1 + 9 * math.random(), 0.9 * math.random(), 360 * math.random()
      local terms = ("\nA1 %.15f\nPB %.15f\nT0 60000\nE %.15f\nOM %.15f"):format(size, days, e, omega)
      local time_s = (math.random() - 0.5) * 3e6
      local expected = roemer(time_s, size, days * 86400, e, omega)
      assert.near(expected, delay_of("BINARY DD" .. terms)(time_s), 1e-8)
      assert.near(expected, delay_of("BINARY BT" .. terms)(time_s), 1e-5)
    end
  end)

  it("is tempo2's at real arrival times", function()
    for _, name in ipairs { "timing/B1953+29_NANOGrav_dfg+12", "timing/J0613-0200_NANOGrav_dfg+12" } do
      local read, count = par.read(support.data(name .. "_TAI_FB90.par")), 0
      local expected = support.read(support.data(name .. "_TAI_FB90.par.tempo2_test")):gmatch "\n%S+ (%S+)"
      for freq_mhz, mjd, site in support.read(support.data(name .. ".tim")):gmatch "\n%S+ (%S+) (%S+) %S+ (%S+)" do
        local epoch = par.epoch(mjd)
        local h = { mjd_day = epoch.day, mjd_s = epoch.seconds, telescope = site }
        local time_s = barycentre.delay(h, nil, par.position(read, epoch.day))(0)
          - read.numbers.DM / 2.41e-4 / freq_mhz ^ 2
        assert.near(-expected(), orbit(read, epoch.day, epoch.seconds)(time_s), 1e-7)
        count = count + 1
      end
      assert.is_true(count > 200)
    end
  end)

  it("reads alike however it is written", function()
    local plain = "A1 2\nPB 0.5\nT0 59000\nECC 0.1\nOM 30\nPBDOT 2e-12\nXDOT 1e-14\nM2 1\nSINI 0.8"
    local expected = delay_of("BINARY DD\n" .. plain)(100)
    for _, text in ipairs {
      plain,
      "binary t2\nEDOT 4e38\nMTOT 2.4\n"
      .. plain:gsub("ECC", "E"):gsub("2e%-12", "2"):gsub("XDOT 1e%-14", "A1DOT 0.01"),
      "BINARY DD\n" .. plain:gsub("PB 0.5", ("FB0 %.17g"):format(1 / 43200)),
      "BINARY DDH\n" .. plain:gsub("M2.*", ("H3 %.12g\nSTIGMA 0.5"):format(4.925490947e-6 / 8)),
    } do
      assert.near(expected, delay_of(text)(100), 1e-10, text)
    end
  end)

  it("is refused if it lacks terms or cannot be", function()
    formats.fails({ "psr.par", "needs A1, TASC" }, delay_of, "BINARY ELL1\nA1 2\nPB 1\nT0 60000")
    formats.fails({ "PB or FB0" }, delay_of, "BINARY BT\nA1 2\nT0 60000")
    formats.fails({ "eccentricity" }, delay_of, "BINARY DD\nA1 2\nPB 1\nT0 60000\nE 1.2")
    formats.fails({ "EPS1" }, delay_of, "BINARY ELL1\nA1 2\nPB 1\nTASC 60000\nE 0.2")
    formats.fails({ "too fast" }, delay_of, "BINARY DD\nA1 2000\nPB 0.1\nT0 60000")
  end)

  it("is followed through periastron by a fold's pieces", function()
    local delay = delay_of "A1 3\nPB 0.2\nT0 60000.1\nE 0.9\nOM 200"
    local function phase(time_s)
      return 500 * (time_s - delay(time_s))
    end
    local pieces = chebyshev.pieces(phase, { start_s = 0, length_s = 20000 })
    assert.is_true(#pieces < 60)
    for time_s = 0, 20000, 7.3 do
      assert.near(phase(time_s), chebyshev.evaluate(chebyshev.piece_at(pieces, time_s), time_s), 500 * 2e-8)
    end
  end)
end)

describe("a pulsar in an orbit", function()
  local ORBIT = { BINARY = "DD", A1 = 0.05, PB = 0.002, T0 = 60000, E = 0.4, om = 70 }

  support.each_device(function(_, it)
    it("is injected when Kepler says, and folds by the same terms", function()
      local pulsar = { period_s = 0.01, snr = 3e4, duty_cycle = 0.04, orbit = ORBIT }
      local series = ws.simulate { dm = 0, tsamp_s = 1e-4, length_s = 100, pulsars = { pulsar } }
      for _, near_s in ipairs { 0.1, 7, 55.5, 99.8 } do
        local part = series:slice { from_s = near_s, to_s = near_s + 0.03 }
        local peak_s = part.header.start_s + (part:read():argmax() - 0.5) * 1e-4
        assert.near(0.005, (peak_s - roemer(peak_s, 0.05, 172.8, 0.4, 70)) % 0.01, 1e-4)
      end
      assert.near(0.04, series:fold { period_s = 0.01, orbit = ORBIT, refine = false }.duty_cycle, 0.004)
    end)
  end)

  it("is injected and folded by one .par file, from which a stream is rebuilt without the file", function()
    local path = support.write(support.tmpfile "psr.par", "RAJ 17:48\nDECJ -24:46\nF0 86.48\nPEPOCH 59000\nDM 240\n"
      .. "BINARY ELL1\nA1 0.1\nPB 0.004\nTASC 60000")
    local obs = ws.simulate { length_s = 30, nchan = 64, freq_lo_mhz = 1400, telescope = "GBT",
      pulsars = { { par = path, snr = 60, phase = 0.3 } } }
    local fold, predicted = obs:fold { par = path }, obs:predict { par = path }
    assert.near(60, fold.snr, 4)
    assert.near(0.3, fold.phase, 0.004)
    assert.near(fold.period_s, predicted.period_s, 1e-12)
    assert.near(fold.accel_m_s2, predicted.accel_m_s2, 1e-3)
    assert.near(240, obs:injected()[1].dm, 0.03)
    assert(os.remove(path))
    local again = require("ws.stream").rebuild(obs.description)
    assert.equal(0, (again:slice { to_s = 1 }:read() - obs:slice { to_s = 1 }:read()):abs():max())
  end)

  it("is refused if its terms conflict or are misspelt", function()
    local function refused(words, pulsar)
      formats.fails(words, ws.simulate, { pulsars = { pulsar } })
    end
    refused({ "orbital terms", "F0" }, { period_s = 1, dm = 1, snr = 1, orbit = { F0 = 3 } })
    refused({ "needs A1" }, { period_s = 1, dm = 1, snr = 1, orbit = {} })
    refused({ "leave out period_s" }, { period_s = 1, snr = 1, par = "psr.par" })
    refused({ "period_s" }, { dm = 1, snr = 1 })
  end)
end)
