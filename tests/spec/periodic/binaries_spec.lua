local support = require "support"

local LIGHT = 299792458

-- A series of 1 ms samples, made here and not by ws.simulate: pulsars of 10% duty, each with a delay in time.
local function made(length_s, pulsars, seed)
  math.randomseed(seed or 1)
  local count, samples = math.floor(length_s * 1000), {}
  for i = 1, count do
    local t = (i - 0.5) * 1e-3
    local value = math.sqrt(-2 * math.log(1 - math.random())) * math.cos(2 * math.pi * math.random())
    for _, pulsar in ipairs(pulsars) do
      local away = (t - pulsar.delay(t - length_s / 2)) / pulsar.period_s % 1 - 0.5
      value = value + pulsar.snr / math.sqrt(0.0639 * count) * 2 ^ (-(20 * away) ^ 2)
    end
    samples[i] = ("<f"):pack(value)
  end
  local path = support.tmpfile "made.tim"
  ws.simulate { length_s = length_s, tsamp_s = 1e-3, dm = 0 }:save(path)
  return ws.open(support.write(path, support.read(path):match "^.-HEADER_END" .. table.concat(samples)))
end

local function arc(accel, jerk)
  return function(t) return (accel * t ^ 2 / 2 + jerk * t ^ 3 / 6) / LIGHT end
end

describe("the search for binaries", function()
  support.each_device(function(_, it)
    -- In 60 s, these drift the fundamental by 6 bins and wobble it by 40.
    local period_s, accel, jerk = 0.0203, 1e4, 1130
    local limits = { max_accel_m_s2 = 1.3e4, max_jerk_m_s3 = 1400, min_period_s = 0.01, harmonics = 8 }

    it("measures a jerk of either sign, and loses the pulsar's S/N without it", function()
      for _, sign in ipairs { 1, -1 } do
        local obs = made(60, { { period_s = period_s, snr = 30, delay = arc(accel, sign * jerk) } }, 2 + sign)
        local found = obs:periodic(limits)
        assert.equal(1, #found)
        local row = found[1]
        assert.near(30, row.snr, 3)
        assert.near(30, row.search_snr, 3)
        assert.near(sign * jerk, row.jerk_m_s3, 4 * row.jerk_error_m_s3)
        assert.near(18, row.jerk_error_m_s3, 3) -- a Gaussian pulse is timed to 0.6 of its FWHM over its S/N
        assert.near(accel, row.accel_m_s2, 4 * row.accel_error_m_s2)
        assert.near(period_s, row.period_s, 4 * row.period_error_s)
        assert.near(row.snr, obs:fold(row).snr, 0.5)
        limits.folds = 0
        assert.near(60 / period_s, 60 * obs:periodic(limits)[1].freq_hz, 0.05)
        limits.folds = nil
        local plain = obs:periodic { max_accel_m_s2 = 1.3e4 }
        assert.is_true(plain[1].search_snr < 22)
        assert.is_nil(table.concat(plain.columns, " "):find "jerk")
      end
    end)

    it("gives in stages the S/N of the exhaustive search, from fewer trials", function()
      local obs = made(60, { { period_s = period_s, snr = 12, delay = arc(-0.7 * accel, 0.4 * jerk) } })
      local staged = obs:periodic(limits)
      limits.exhaustive = true
      local whole = obs:periodic(limits)
      limits.exhaustive = nil
      assert.near(whole[1].search_snr, staged[1].search_snr, 0.2)
      assert.is_true(3 * staged.coverage.trials < whole.coverage.trials)
    end)

    it("lists nothing in noise, whole or in segments", function()
      assert.equal(0, #made(60, {}):periodic(limits))
      assert.equal(0, #made(60, {}, 2):periodic { max_accel_m_s2 = 1e4, segments = 8 })
    end)

    it("finds a short orbit in a segment, and lists each source once", function()
      local obs = made(120, {
        { period_s = 0.0203, snr = 45, delay = function(t) return 0.02 * math.sin(2 * math.pi * t / 150) end },
        { period_s = 0.0713, snr = 30, delay = arc(0, 0) },
      })
      local found = obs:periodic { max_accel_m_s2 = 1.2e4, segments = 8, min_period_s = 0.01 }:sort "period_s"
      assert.equal(2, #found)
      local binary, lone = found[1], found[2]
      assert.is_true(binary.to_s - binary.from_s < 61)
      local middle_s = (binary.from_s + binary.to_s) / 2 - 60
      local speed = 0.02 * 2 * math.pi / 150 * math.cos(2 * math.pi * middle_s / 150)
      assert.near(0.0203 * (1 + speed), binary.period_s, 2e-6)
      assert.is_true(binary.snr > 18)
      assert.same({ 0, 120 }, { lone.from_s, lone.to_s })
      assert.matches("a repeat: " .. lone.id, table.concat(found.rejected.reason, " "), 1, true)

      local path = support.tmpfile "found.csv"
      found:save(path)
      local listed = obs:fold_all(path):sort "period_s"
      for _, fold in ipairs { obs:fold(binary), listed[1] } do
        assert.near(binary.mjd, fold.mjd, 1e-9)
        assert.near(binary.snr, fold.snr, 1)
      end
      assert.near(lone.snr, listed[2].snr, 1)
    end)

    it("lists a bright binary once, though it moves far beyond the range", function()
      for _, orbit_s in ipairs { 70, 200, 500 } do
        local function delay(t)
          return 8e-4 * orbit_s / (2 * math.pi) * math.sin(2 * math.pi * t / orbit_s + 1)
        end
        local obs = made(120, { { period_s = 0.0103, snr = 80, delay = delay } })
        assert.equal(1, #obs:periodic { max_accel_m_s2 = 8e3, segments = 4, min_period_s = 0.005, method = "fft" })
        assert.equal(1, #obs:periodic { method = "fft" })
      end
    end)

    it("does not take one drifting binary for the flicker of another", function()
      local function drifting(spin_s, snr)
        return { period_s = spin_s, snr = snr, delay = arc(30 * spin_s * LIGHT / 200 ^ 2, 0) }
      end
      local obs = made(200, { drifting(0.0103, 150), drifting(0.0073, 90) })
      local found = obs:periodic { method = "fft" }
      assert.equal("found", found:explain { period_s = 0.0103, slack = 1e-3 }.reason)
      assert.equal("found", found:explain { period_s = 0.0073, slack = 1e-3 }.reason)
    end)

    it("does not take a binary for a few bursts when no acceleration is tried", function()
      for _, bins in ipairs { 40, 150 } do
        local obs = made(60, { { period_s = 0.0103, snr = 100, delay = arc(bins * 0.0103 * LIGHT / 60 ^ 2, 0) } })
        assert.near(60 / 0.0103, 60 * obs:periodic { method = "fft" }[1].freq_hz, bins / 2)
      end
    end)

    it("keeps apart two pulsars that an orbit could confuse, if one segment has both", function()
      local steady = arc(0, 0)
      local obs = made(120, {
        { period_s = 0.02, snr = 25, delay = steady },
        { period_s = 0.02002, snr = 20, delay = steady },
      })
      assert.equal(2, #obs:periodic { max_accel_m_s2 = 1e4, segments = 2, min_period_s = 0.01 })
    end)
  end)

  it("tells a binary's repeats from a neighbour", function()
    local options = { max_accel_m_s2 = 0, segments = 4 }
    local function listed(...)
      local rows, ids = {}, {}
      for i, given in ipairs { ... } do
        local ppm, from_s, to_s, fill = table.unpack(given)
        rows[i] = { id = i, snr = 100 - i, freq_hz = 200 + ppm / 5e3, from_s = from_s, to_s = to_s, time_fill = fill }
        rows[i].period_s, rows[i].dm, rows[i].dm_uncertainty = 1 / rows[i].freq_hz, 30, 0
        rows[i].accel_m_s2, rows[i].reason = 0, ""
      end
      for _, row in ipairs(require "ws.periodic.segments".sift(rows, options)) do
        ids[#ids + 1] = row.reason == "" and row.id or nil
      end
      return ids
    end
    assert.same({ 1 }, listed({ 0, 0, 300, 1 }, { 800, 900, 1200, 1 })) -- 270 m/s²
    assert.same({ 1 }, listed({ 0, 0, 300, 1 }, { -140, 0, 1200, 0.4 }, { 650, 0, 1200, 0.3 })) -- its turning points
    assert.same({ 1, 3 }, listed({ 0, 0, 300, 1 }, { -140, 0, 1200, 0.4 }, { 650, 0, 1200, 1 }))
    assert.same({ 1, 2 }, listed({ 0, 0, 1200, 1 }, { 200, 0, 600, 1 }, { 0, 0, 600, 1 })) -- brighter in that half
    options.segments = 1
    assert.same({ 1, 3 }, listed({ 0, 0, 1200, 0.46 }, { 310, 0, 1200, 0.16 }, { 500, 0, 1200, 0.6 }))
  end)

  it("refines a fold's jerk only if it is given an error", function()
    local obs = made(60, { { period_s = 0.0203, snr = 40, delay = arc(0, 300) } })
    assert.equal(250, math.floor(obs:fold { period_s = 0.0203, jerk_m_s3 = 250 }.jerk_m_s3 + 0.5))
    local fold = obs:fold { period_s = 0.0203, jerk_error_m_s3 = 400 }
    assert.near(300, fold.jerk_m_s3, 4 * fold.jerk_error_m_s3)
    assert.near(40, fold.snr, 3)
    assert.matches("jerk", tostring(fold))
    fold:plot(support.tmpfile "jerk.png")
  end)

  it("refuses segments and jerks that make no sense", function()
    local obs = made(4, {})
    assert.error_matches(function() obs:periodic { segments = 3 } end, "segments must be 1, 2, 4")
    assert.error_matches(function() obs:periodic { max_jerk_m_s3 = 1e12 } end, "max_jerk_m_s3 can be at most")
  end)
end)
