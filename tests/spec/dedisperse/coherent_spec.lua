local fixtures = require "support.fixtures_voltages"
local formats = require "support.formats"
local support = require "support"

local K = 1 / 2.41e-4
local NOISE_POWER = 2 * 16 ^ 2 -- of one polarisation in the simulator

local function simulate(options, impulses)
  for _, impulse in ipairs(impulses or {}) do
    table.move({ "--impulse", table.unpack(impulse) }, 1, 4, #options + 1, options)
  end
  return (support.simulate("v.dada", options))
end

local function count_zeros(array)
  return array:eq(0):sum()
end

support.each_device(function(device, it)
  describe("an impulse", function()
    for _, width in ipairs { 16, -16 } do
      it(("collapses to its time and keeps its energy anywhere in a block, in %d MHz"):format(width), function()
        local dm, energy, rate = 20, 1e5, 16e6
        local band = { "--band", 1400, width, "--no-noise", "--nsamples" }
        local function open(nsamples, impulses)
          local options = { table.unpack(band) }
          options[#options + 1] = nsamples
          return ws.open(simulate(options, impulses))
        end
        local step, impulses = open(1 << 19):coherent { dm = dm }:convolution().step, {}
        for i, place in ipairs { -1, 0, 1, step // 20, step // 2, -step // 20 } do
          impulses[i] = { (i * step + place) / rate, dm, energy }
        end
        local power = open(7 * step, impulses):coherent { dm = dm }:detect()
        for _, impulse in ipairs(impulses) do
          local near = power:slice { from_s = impulse[1] - 8 / rate, to_s = impulse[1] + 9 / rate }:read()
          assert.equal(9, near:reshape { 17 }:argmax())
          assert.near(1, near:max() / (2 * NOISE_POWER * energy), 0.02)
        end
      end)

      it(("keeps its delays between channels, in %d MHz"):format(width), function()
        local dm, energy = 100, 4e5
        local path = simulate({ "--band", 1400, width, "--no-noise", "--nsamples", 1 << 19 }, { { 0.016, dm, energy } })
        local power = ws.open(path):coherent { dm = dm, nchan = 8 }:detect()
        local h = power.header
        assert.same({ dm, 1407.0, 0.0, 1 << 16 }, { h.coherent_dm, h.ref_freq_mhz, h.start_s, h.nsamp })
        local peaks = power:read():argmax { axis = 1 }:totable()
        for c, freq_mhz in ipairs(h.freqs_mhz) do
          assert.near((0.016 + K * dm * (freq_mhz ^ -2 - 1400 ^ -2)) / h.tsamp_s, peaks[c] - 1, 0.51)
        end
        local top_s = 0.016 + K * dm * (1407 ^ -2 - 1400 ^ -2)
        local summed = power:dedisperse(dm):slice { from_s = top_s - 16e-6, to_s = top_s + 16e-6 }:read():sum()
        assert.near(1, summed / (2 * NOISE_POWER * energy), 0.02)
      end)
    end
  end)

  describe("the edges", function()
    it("are flagged as far as the filter reaches, and no further", function()
      local power = ws.open(simulate { "--nsamples", 1 << 16 }):coherent { dm = 10 }:detect()
      local before = math.ceil(16e6 * K * 10 * (1400 ^ -2 - 1408 ^ -2))
      local after = math.ceil(16e6 * K * 10 * (1392 ^ -2 - 1400 ^ -2))
      local values = power:read():reshape { 1 << 16 }
      assert.equal(before + after, count_zeros(values))
      local list = values:totable()
      assert.same({ 0.0, 0.0 }, { list[before], list[#list - after + 1] })
      assert.is_true(list[before + 1] > 0 and list[#list - after] > 0)
      assert.near(before / 16e6, power:convolution().before_s, 1e-12)
    end)
  end)

  describe("lost frames", function()
    it("are flagged as far as the filter reaches, and move nothing after them", function()
      local o, whole, holed = { ndim = 1, nbits = 2, nchan = 1, samples = 32, per_second = 250 }, {}, {}
      for slot = 0, 399 do
        local first, second = fixtures.vdif_frame(o, slot, 0, 0), fixtures.vdif_frame(o, slot, 1, 1)
        whole[#whole + 1], holed[#holed + 1] = first .. second, (slot < 100 or slot >= 110) and first .. second or first
      end
      local function power(volts)
        local detected = volts:coherent { dm = 20 }:detect()
        return detected:read():reshape { 6400 }:totable(), detected:convolution()
      end
      local band = { tsamp_s = 1 / 8000, npol = 2, fch1_mhz = 50, sideband = "upper" }
      local wanted = power(ws.open(fixtures.file(table.concat(whole)), band))
      local got, reach = power(formats.warns({ "%" }, ws.open, fixtures.file(table.concat(holed)), band))
      assert.near(K * 20 * (49.998 ^ -2 - 50 ^ -2), reach.after_s, 1 / 4000)
      local from, to = 1600 - math.floor(4000 * reach.after_s + 0.5), 1760 + math.floor(4000 * reach.before_s + 0.5)
      for t = 100, 6299 do
        assert.equal(t >= from and t < to, got[t + 1] == 0, t)
      end
      assert.same({ table.unpack(wanted, 3000) }, { table.unpack(got, 3000) })
    end)
  end)

  describe("dedispersed voltages that were saved", function()
    it("can be taken on to a lower DM, but not cut up", function()
      local path = simulate({ "--nsamples", 1 << 17, "--no-noise" }, { { 4e-3, 10, 5e4 } })
      local copy = support.tmpfile "copy.dada"
      ws.open(path):coherent { dm = 15 }:save(copy, { nbits = 32 })
      local power = ws.open(copy):coherent { dm = 10 }:detect():read():reshape { 1 << 17 }
      assert.equal(4e-3 * 16e6 + 1, power:argmax())
      assert.near(1, power:max() / (2 * NOISE_POWER * 5e4), 0.02)
      assert.error_matches(function()
        ws.open(copy):coherent { dm = 10, nchan = 2 }
      end, "wrong delays")
    end)
  end)

  describe("a DM that cannot fit the memory", function()
    it("is refused with the size and a way out that works", function()
      local path, out = simulate { "--nsamples", 1 << 21 }, support.tmpfile "out"
      local function run(nchan)
        return support.run {
          "coherent", path, "--dm", 500, "--nchan", nchan, "--tsamp-s", 64e-6, "--out", out,
          "--memory", "32M", "--device", device,
        }
      end
      local refused = run(1)
      assert.equal(1, refused.status)
      assert.matches("needs %d+ MiB of %a+ memory, and 32 MiB is allowed: raise %-%-memory", refused.stderr)
      assert.is_false(support.exists(out .. ".fil"))
      local nchan = tonumber(refused.stderr:match "nchan = (%d+) fits")
      assert.equal(0, run(nchan).status)
      local h = ws.open(out .. ".fil").header
      assert.same({ nchan, 2048, 32, 500.0, 60000.0 }, { h.nchan, h.nsamp, h.nbits, h.coherent_dm, h.mjd })
    end)
  end)

  describe("whistler search on voltages", function()
    local BURSTS = { { 0.10, 12, 600 }, { 0.22, 160, 30000 }, { 0.40, 270, 600 } }
    local path

    local function search(...)
      path = path or simulate({ "--band", 600, 4, "--nsamples", 1 << 21 }, BURSTS)
      local out = support.tmpfile "found"
      local result = support.run {
        "search", path, "--max-dm", 300, "--tsamp-s", 64e-6, "--max-width-s", 2e-3, "--min-snr", 8,
        "--out", out, "--device", device, ...,
      }
      assert.equal(0, result.status, result.stderr)
      local rows = support.read_csv(out .. ".csv")
      table.sort(rows, function(a, b)
        return a.time_s < b.time_s
      end)
      return rows, out
    end

    it("lists each burst once, with the S/N of an unsmeared one", function()
      local rows, out = search "--report"
      assert.equal(#BURSTS, #rows)
      for i, row in ipairs(rows) do
        local time_s, dm, energy = table.unpack(BURSTS[i])
        assert.near(time_s + K * dm * (row.ref_freq_mhz ^ -2 - 600 ^ -2), row.time_s, 100e-6)
        assert.near(dm, row.dm, 1)
        assert.near(dm, row.coherent_dm, 20)
        local in_one_sample = 2 * energy / math.sqrt(2 * 4e6 * 64e-6)
        assert.is_true(row.snr > 0.55 * in_one_sample and row.snr < 1.1 * in_one_sample, row.snr / in_one_sample)
      end
      assert.is_true(support.exists(out .. ".html"))
    end)

    it("finds the very same when fewer trials fit in memory together", function()
      local bursts = { { 10, 20, 300 }, { 39.5, 170, 300 }, { 65, 100, 300 } }
      local volts = ws.open(simulate({ "--band", 150, 0.1, "--nsamples", 7e6 }, bursts))
      local options = { min_dm = 0, max_dm = 200, tsamp_s = 1.28e-3, max_width_s = 0.01, min_snr = 10 }
      local whole, memory = volts:coherent_pulses(options), ws.settings().memory
      finally(function()
        ws.settings { memory = memory }
      end)
      ws.settings { memory = "28M" }
      local plans = require "ws.coherent.plan"
      local plan = plans.make(volts, options)
      assert.is_true(plans.sharing(plan) < plan.team)
      assert.equal(#bursts, #whole)
      local apart = volts:coherent_pulses(options)
      assert.same({ whole, whole.coverage }, { apart, apart.coverage })
    end)
  end)

  describe("examples/giant_pulses.lua", function()
    it("finds impulses, and sees that they are one sample wide", function()
      local path = simulate({ "--nsamples", 1 << 21 }, { { 0.04, 56.77, 800 }, { 0.09, 56.77, 400 } })
      local out = support.tmpfile "giants"
      local result = support.run { "--device", device, "examples/giant_pulses.lua", path, "--out", out }
      assert.equal(0, result.status, result.stderr)
      local rows = support.read_csv(out .. ".csv")
      assert.equal(2, #rows)
      assert.near(0.04 + K * 56.77 * (1407.75 ^ -2 - 1400 ^ -2), rows[1].time_s, 8e-6)
      assert.near(1 / 16e6, rows[1].sharp_width_s, 1e-12)
      assert.near(950, rows[1].peak_over_noise, 150) -- the noise's median is 0.84 of its mean
      assert.is_true(support.exists(out .. ".png"))
    end)
  end)
end)

describe("coherent dedispersion refuses", function()
  local volts
  setup(function()
    ws.settings { device = "cpu" }
    volts = ws.open(simulate { "--nsamples", 4096 })
  end)

  for what, case in pairs {
    intensities = { "volts:detect():coherent{dm = 1}", "needs voltages" },
    ["a second pass"] = { "volts:coherent{dm = 0}:coherent{dm = 1}", "dedisperse them once" },
    ["a negative DM"] = { "volts:coherent{dm = -1}", "dm must be from 0" },
    ["no DMs"] = { "volts:coherent{dm = {}}", "from 1 to" },
    ["more channels than samples"] = { "volts:coherent{dm = 0, nchan = 8192}", "too few for 8192 channels" },
    ["a sample longer than the data"] = { "volts:detect{tsamp_s = 1e300}", "longer than the voltages" },
    ["Stokes parameters that were not detected"] = { "volts:detect():stokes()", 'stokes = "IQUV"' },
  } do
    it(what, function()
      local call = assert(load("local volts, path = ...; " .. case[1]))
      local worked, fault = pcall(call, volts, support.tmpfile "a.fil")
      assert.is_false(worked)
      assert.matches(case[2], tostring(fault), 1, true)
    end)
  end
end)

describe("merging coherent trials", function()
  local function distinct(rows)
    local h = { freq_lo_mhz = 1200, ref_freq_mhz = 1600, chan_width_mhz = 1, tsamp_s = 1e-5 }
    return #require("ws.coherent.merge").distinct(rows, h, { min_dm = 0, max_dm = 500 })
  end
  local function burst(time_s, dm, snr)
    return { time_s = time_s, dm = dm, coherent_dm = dm, snr = snr, width_s = 1e-4 }
  end

  it("drops a burst's echo, and keeps one that is apart or too bright to be an echo", function()
    assert.equal(1, distinct { burst(1, 100, 100), burst(0.995, 110, 9) })
    assert.equal(2, distinct { burst(1, 100, 100), burst(1.005, 110, 9) })
    assert.equal(2, distinct { burst(1, 100, 100), burst(0.9, 300, 20) })
  end)
end)
