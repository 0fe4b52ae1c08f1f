-- Bursts among what receivers and transmitters do.
local fixtures = require "support.fixtures"
local search = require "support.search"
local support = require "support"

local BURSTS = {
  { time_s = 0.7, dm = 450, width_s = 0.002, snr = 20 },
  { time_s = 2.04, dm = 120, width_s = 0.001, snr = 20 }, -- across a window's edge
  { time_s = 3.3, dm = 300, width_s = 0.004, snr = 20 },
  { time_s = 5.1, dm = 560, width_s = 0.003, snr = 20 },
}

local function sky(interference, seed, pulses)
  return ws.simulate { length_s = 6.3, seed = seed, interference = interference, pulses = pulses or BURSTS }
end

-- 256 channels of 1 MHz, every ms, with power(time_s, channel) added in units of the noise.
local function with_power(power, bursts)
  return fixtures.observation {
    nsamp = 6144,
    nbits = 32,
    bursts = bursts,
    edit = function(t, spectrum)
      for c = 1, 256 do
        spectrum[c] = spectrum[c] + 8 * power(t / 1000, c)
      end
    end,
  }
end

describe("bursts are found, and nothing else, among", function()
  support.each_device(function(_, it)
    local KINDS = "satellites aircraft radar packets sparks wander standing_waves steps dropouts diode hum"
    for kind in KINDS:gmatch "%S+" do
      it(kind, function()
        search.finds(search.run(sky({ kind }, 1), { min_snr = 9 }), BURSTS, 0.93)
      end)
    end

    it("all of them, and sweeps", function()
      search.finds(search.run(sky(true, 2), { min_snr = 10 }), BURSTS, 0.9)
    end)

    it("a diode that switches 12 times a second, with an uneven spectrum", function()
      local bursts = { { time_s = 1, snr = 20 }, { time_s = 3.5, snr = 20 } }
      local function diode(time_s, c)
        return time_s * 12 % 1 < 0.5 and 0.6 + 0.4 * math.sin(c / 17) or 0
      end
      search.finds(search.run(with_power(diode, bursts)), bursts, 0.9)
    end)

    it("a diode that is hundreds of sigma in a sensitive receiver, wherever its edges fall", function()
      for seed, kinds in ipairs { { "diode" }, { "diode", "hum" }, { "diode", "wander" } } do
        local made = { nchan = 256, freq_lo_mhz = 704, freq_hi_mhz = 4032, tsamp_s = 5e-4, length_s = 12.288 }
        made.seed, made.interference = seed, kinds
        local series = ws.simulate(made):clean { common = true }:dedisperse(0):read()
        local snrs = series:reshape { -1, 64 }:sum { axis = 2 } / math.sqrt(64 * made.nchan)
        assert.is_true(snrs:max() < 8 and snrs:min() > -15, table.concat(kinds, " and "))
      end
    end)

    it("strong hum, whatever its period in samples", function()
      for _, tsamp_s in ipairs { 2.5e-4, 4e-4, 5e-4, 6.25e-4 } do
        local made = { nchan = 128, freq_lo_mhz = 856, freq_hi_mhz = 1712, tsamp_s = tsamp_s }
        made.length_s, made.interference = 8192 * tsamp_s, { hum = 4 }
        local series = ws.simulate(made):clean { common = true }:dedisperse(0):read()
        assert.is_true(series:reshape { -1, 8 }:sum { axis = 2 }:std() < 1.1 * math.sqrt(8 * made.nchan), tsamp_s)
      end
    end)

    it("radar whose pulses are briefer than a sample, and are left in", function()
      local obs = ws.open(with_power(function(time_s, c)
        return math.floor(time_s * 1000 + 0.5) % 47 == 0 and c > 100 and c <= 125 and 6 or 0
      end, {}))
      local found = obs:normalise():dedisperse(ws.dm_plan(obs, { max_dm = 300 })):pulses { zero_dm = false }
      search.count(0, found)
      assert.is_true(#found.rejected > 100)
    end)

    it("a diode, and then a step lower in the band, which together lean like a sweep", function()
      local bursts = { { time_s = 1.05, snr = 20 } }
      local function power(time_s, c)
        return (time_s > 1 and time_s < 1.2 and 1 or 0) + (time_s > 1.25 and c > 140 and 0.4 or 0)
      end
      search.finds(search.run(with_power(power, bursts)), bursts)
    end)
  end)
end)

describe("a wide, bright burst", function()
  support.each_device(function(_, it)
    it("comes whole through the removal of gain wander", function()
      local bursts = { { time_s = 3, dm = 200, width_s = 0.06, snr = 300 } }
      search.finds(search.run(sky({ "wander" }, 3, bursts)), bursts)
    end)
  end)
end)

describe("what is set aside is listed with its reason:", function()
  local function reasons(power)
    local found = search.run(with_power(power, {}))
    search.count(0, found)
    return found.rejected
  end

  support.each_device(function(_, it)
    it("a packet, at its time and in its band", function()
      local row = reasons(function(time_s, c)
        return time_s >= 3 and time_s < 3.01 and c > 64 and c <= 88 and 3 or 0
      end)[1]
      assert.equal("not dispersed: blanked before the search", row.reason)
      assert.near(3.005, row.time_s, 0.002)
      assert.near(3 * math.sqrt(240), row.snr, 5)
      assert.near(1412.5, row.freq_lo_mhz, 9)
      assert.near(1436.5, row.freq_hi_mhz, 9)
    end)

    it("a pulse whose DM is below any pulsar's, but not one just above", function()
      local pulses = {}
      for i, dm in ipairs { 1.5, 3 } do
        pulses[i] = { time_s = 2 * i - 1, dm = dm, width_s = 3e-4, snr = 80 }
      end
      local found = search.run(ws.simulate { length_s = 4, tsamp_s = 128e-6, pulses = pulses }, { max_dm = 50 })
      search.count(1, found)
      assert.near(3, found[1].dm, 0.1)
      assert.near(1, found.rejected[1].time_s, 0.002)
      assert.matches("^not dispersed: its DM is below", found.rejected[1].reason)
    end)

    it("a wide bump in part of the band that leans by a third of its width", function()
      local rows = reasons(function(time_s, c)
        return c > 60 and c <= 120 and 3 * math.exp(-2.77 * ((time_s - 3 - (c - 90) / 60 * 0.013) / 0.04) ^ 2) or 0
      end)
      assert.matches("hardly sweeps$", rows[1].reason)
    end)

    it("a carrier that sweeps down in a straight line", function()
      local rows = reasons(function(time_s, c)
        return 12 * math.max(0, 1 - math.abs((time_s - 3) * 1000 + 60 - c))
          * (c >= 60 and c < 180 and 1 or 0)
      end)
      assert.matches("^a swept carrier", rows[1].reason)
    end)
  end)
end)
