local fixtures = require "support.fixtures"
local folds = require "ws.fold"
local support = require "support"

local PULSAR = { period_s = 0.0313, dm = 60, snr = 40, duty_cycle = 0.06, phase = 0.25 }
local GUESS = { period_s = 0.031305, dm = 62 }

local function sky(changes)
  local options = { nchan = 48, tsamp_s = 5e-4, length_s = 16, seed = 3, pulsars = { PULSAR }, telescope = "Parkes" }
  return ws.simulate(fixtures.with(options, fixtures.with({ ra_deg = 83, dec_deg = 22 }, changes or {})))
end

local saved
local function file()
  if not saved then
    saved = support.tmpfile "psr.fil"
    sky():save(saved)
  end
  return saved
end

local function assert_found(fold, least_snr)
  assert.near(PULSAR.period_s, fold.period_s, 4 * fold.period_error_s)
  assert.near(PULSAR.dm, fold.dm, 4 * (fold.dm_error or 0))
  assert.is_true(fold.snr > (least_snr or 35) and fold.snr < 44, tostring(fold))
end

local function everything(fold)
  return ("%.17g %.17g %.17g %.17g"):format(fold.snr, fold.period_s, fold.dm, fold.phase),
    (fold:profile { by = "time" } ^ 3):sum { axis = 2 }:totable()
end

local function fails(pattern, f, ...)
  local worked, message = pcall(f, ...)
  assert.is_false(worked)
  assert.matches(pattern, message)
end

support.each_device(function(device, it)
  it("folds a file, cleaned or not, and what is computed", function()
    local obs = ws.open(file())
    for _, stream in ipairs { obs, obs:clean(), obs:slice { to_mhz = 1490 }, obs:clean():dedisperse { 60 } } do
      local fold = stream:fold(GUESS)
      assert_found(fold)
      assert.near(PULSAR.duty_cycle * PULSAR.period_s, fold.width_s, 4e-4)
    end
    assert.same({ everything(obs:fold(GUESS)) }, { everything(sky():fold(GUESS)) })
  end)

  it("gives the period at the middle of a slice, before or after cleaning", function()
    local obs = sky { pulsars = { fixtures.with(PULSAR, { accel_m_s2 = 3e4, snr = 100 }) } }
    local range = { from_s = 7.123, to_s = 15.5 }
    local period_s = PULSAR.period_s * (1 + 3e4 * ((range.from_s + range.to_s) / 2 - 8) / 299792458)
    for _, stream in ipairs { obs:slice(range):clean(), obs:clean():slice(range):mask { { 1300, 1330 } } } do
      local fold = stream:fold(GUESS)
      assert.near(period_s, fold.period_s, 4 * fold.period_error_s)
      assert.near(3e4, fold.accel_m_s2, 4 * fold.accel_error_m_s2)
      assert.is_true(fold.accel_error_m_s2 < 3e3)
      assert.near(60000 + 11.3115 / 86400, fold.mjd, 1e-8)
      assert.near(PULSAR.period_s, obs:fold(fold, { refine = false }).period_s, 2e-6)
    end
  end)

  it("does not depend on the device, threads, memory or other candidates", function()
    local obs, before = ws.open(file()):clean(), ws.settings()
    finally(function()
      ws.settings(before)
    end)
    ws.settings { device = "cpu", threads = 1 }
    local alone = { everything(obs:fold(GUESS, { nbin = 512, nchan = 8, nsubint = 8 })) }
    local crowd = {}
    for i = 1, 12 do
      crowd[i] = i % 6 == 0 and GUESS or { period_s = 0.003 * i ^ 2, dm = 10 * i }
    end
    for _, memory in ipairs { 0, "1M" } do
      ws.settings { device = device, threads = 3, memory = memory }
      local made = folds.many(obs, crowd, { nbin = 512, nchan = 8, nsubint = 8 })
      assert.same(alone, { everything(made[6]) })
      assert.same(alone, { everything(made[12]) })
    end
  end)

  it("takes nothing from constant channels", function()
    local base = { nchan = 16, nsamp = 6000, bursts = {}, nbits = 32 }
    local function edit(constant)
      return function(t, spectrum)
        for c = 1, 16 do
          spectrum[c] = c > 8 and constant(c) or spectrum[c] + (t % 50 < 3 and 8 or 0)
        end
      end
    end
    local odd = edit(function(c)
      return ({ 0, 255, 0 / 0, 64 })[c % 4 + 1]
    end)
    local obs = ws.open(fixtures.observation(fixtures.with(base, { edit = odd })))
    local options = { period_s = 0.05, dm = 0, refine = false, nchan = 16 }
    local whole, live = obs:fold(options), obs:slice { from_mhz = 1492.5 }:fold(options)
    assert.near(live.snr, whole.snr, 0.01 * live.snr)
    assert.is_true(whole.snr > 40)
    local rows = whole:profile { by = "frequency" }
    assert.equal(0, rows:slice { from = 9 }:abs():max())
    assert.is_true(rows:abs():sum() < math.huge)
    whole:save(support.tmpfile "a.ar")
    fails("nothing to fold", obs.fold, obs:slice { to_mhz = 1492.5 }, options)
  end)

  it("folds detected voltages", function()
    local words = { "--band", 1400, 1, "--nsamples", 1 << 18 }
    for turn = 1, 12 do
      table.move({ "--impulse", 0.02 * turn, 50, 60 }, 1, 4, #words + 1, words)
    end
    local path = support.simulate("volts.dada", words)
    local fold = ws.open(path):coherent { dm = 50, nchan = 4 }:detect { tsamp_s = 16e-6 }:fold { period_s = 0.02 }
    assert.near(0.02, fold.period_s, 5e-6)
    assert.is_true(fold.snr > 20 and fold.width_s < 2e-4, tostring(fold))
    local result = support.run { "fold", path, "--period-s", 0.02, "--dm", 50, "--device", device }
    assert.is_true(tonumber(result.stdout:match "S/N ([%d.]+)") > 20, result.stderr)
    fails("detect", function()
      ws.open(path):fold { period_s = 0.02 }
    end)
  end)

  it("finds the real and the borrowed pulsar", function()
    local real = ws.open(support.data "presto/GBT_J1807-0847.dat"):fold { period_s = 0.1638 }
    assert.near(0.1637115, real.period_s, 3e-6)
    assert.near(0.163727, real.period_bary_s, 3e-6)
    assert.same({ 0, 112.3802 }, { real.accel_m_s2, real.dm })
    assert.is_true(real.snr > 300)
    local two_bit = ws.open(support.data "sigproc/sim_psr_250ms_2bit.fil"):fold { period_s = 0.2502, dm = 20 }
    assert.near(0.25, two_bit.period_s, 3e-6)
    assert.near(30, two_bit.dm, 4)
    assert.is_nil(two_bit.period_bary_s)
  end)
end)

describe("folding", function()
  setup(function()
    support.use "cpu"
  end)

  it("reaches as far as the errors that it is given, and not at all if asked", function()
    local obs, far = ws.open(file()), { period_s = 1 / (1 / PULSAR.period_s + 0.3), dm = 180 }
    assert.is_true(obs:fold(far).snr < 15)
    assert_found(obs:fold(far, { period_error_s = 0.32 * far.period_s ^ 2, dm_error = 130 }), 30)
    local held = obs:fold(GUESS, { refine = false, period_dot = 1e-8 })
    assert.near(GUESS.period_s, held.period_s, 1e-15)
    assert.near(1e-8, held.period_dot, 1e-20)
    assert.equal(GUESS.dm, held.dm)
    assert.is_nil(held.dm_error)
  end)

  it("takes a row with other columns, or a fold, which options overrule", function()
    local obs = ws.open(file())
    local rows = ws.table { { period_s = 0.031305, dm = 500, snr = 9, accel_m_s2 = 0 / 0, remark = "x" } }
    assert_found(obs:fold(obs:fold(rows[1], { dm = 61 })))
  end)

  it("comes back whole from a worker", function()
    local code = [[
      obs = ws.open %q
      function task() return obs:fold{period_s = 0.0313, dm = 60} end
      theirs, ours = ws.map({1, 2}, task)[2], task()
      print(theirs.snr == ours.snr, (theirs:profile() - ours:profile()):abs():max())]]
    local result = support.run { "--workers", 2, "--device", "cpu", "-e", code:format(file()) }
    assert.matches("^true%s+0", result.stdout .. result.stderr)
  end)

  it("is shown in a search's report, with the catalogue's name as text", function()
    local known = ws.table { { name = "<b>J0532+22", period_s = PULSAR.period_s, dm = PULSAR.dm } }
    local path = support.tmpfile "a.html"
    local found = ws.open(file()):clean():dedisperse { 60 }:periodic { catalogue = known }
    found:report(path, { figures = 1 })
    local best = require("support.pages").rows(path)[1]
    assert.matches("^0%.031[23]%d*<b>J0532%+22data:image/png", best.period_s .. best.name .. best.figure)
    assert.not_matches("<b>", support.read(path))
    found:head(0):report(path)
    assert.matches("<h2>Coverage</h2>", support.read(path))
  end)

  it("gives barycentric periods where it can", function()
    local obs = ws.open(file())
    local fold = obs:fold(GUESS)
    assert.near(fold.period_bary_s, fold.period_s * folds.doppler(obs.header), 1e-16)
    assert.equal(folds.doppler(obs.header), folds.doppler(obs.header, "-4554231.5, 2816759.1, -3454036.3"))
    assert.near(folds.doppler(obs.header), folds.doppler(obs.header, { lon_deg = 148.2635, lat_deg = -32.9984 }), 1e-9)
    assert.is_nil(folds.doppler(sky { telescope = "back yard" }.header))
  end)

  it("refuses what it cannot fold", function()
    local obs = ws.open(file())
    for pattern, options in pairs {
      ["needs period_s"] = { dm = 1 },
      ["needs dm"] = { period_s = 0.1 },
      ["did you mean 'period_s'"] = { period = 0.1, dm = 1 },
      ["longer than a sample"] = { period_s = 1e-300, dm = 1 },
      ["fit in the data"] = { period_s = 17, dm = 1 },
      ["must be a finite number"] = { period_s = 0 / 0, dm = 1 },
      ["not both"] = { period_s = 0.1, dm = 1, accel_m_s2 = 1, period_dot = 0 },
      ["more than half"] = { period_s = 0.1, dm = 1, accel_m_s2 = 1e300 },
      ["over the limit"] = { period_s = 0.1, dm = 1, nbin = 8192, nsubint = 30000 },
      ["no site is called"] = { period_s = 0.1, dm = 1, site = "Atlantis" },
      ["Earth's surface"] = { period_s = 0.1, dm = 1, site = "148,-33,400" },
      ["one of a period, par"] = { period_s = 0.1, par = "a.par" },
    } do
      fails(pattern, obs.fold, obs, options)
    end
  end)

  it("gives finite results and a figure at the extremes", function()
    local obs = ws.open(file()):slice { to_s = 2 }
    for _, options in ipairs {
      { period_s = 2, dm = 0 },
      { period_s = 5.1e-4, dm = 1e6, nbin = 4 },
      { period_s = 1e-3, dm = -50, nbin = 37, nchan = 7, nsubint = 3 },
      { period_s = 0.1, dm = 5, nchan = 1, nsubint = 1, period_error_s = 1e300, dm_error = 1e300 },
    } do
      local fold = obs:fold(options)
      assert.is_true(math.abs(fold.snr) < 7 and fold.period_s > 0 and fold.width_s > 0, tostring(fold))
      fold:plot(support.tmpfile "a.png", { dpi = 30 })
    end
  end)
end)

describe("whistler fold", function()
  it("writes a figure, an archive and a page", function()
    local name = support.tmpdir() .. "/脉冲 [1]"
    local result = support.run { "fold", file(), "--period-s", 0.0313, "--dm", 60, "--out", name, "--report" }
    assert.equal(0, result.status, result.stderr)
    assert.matches("barycentric period +31%.29", result.stdout)
    assert.matches("^\137PNG", support.read(name .. ".png"))
    assert.matches("OBS_MODE= 'PSR ", support.read(name .. ".ar"))
    assert.matches("<dt>S/N</dt><dd>[34]%d%.%d</dd>", support.read(name .. ".html"))
    fails("fold", ws.open, name .. ".ar")
  end)

  it("takes wrong use for that", function()
    for _, words in ipairs { {}, { "--period-s", 1, "--par", "a.par" }, { "--period-s", 1, "--report" } } do
      assert.equal(2, support.run { "fold", file(), table.unpack(words) }.status)
    end
  end)
end)
