-- Dedispersed streams, against a slow direct sum.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local function assert_direct_sum(stream, dms)
  local h, spectra = stream.header, stream:read():totable()
  formats.holds(stream:dedisperse(dms), h.nsamp, #dms, function(t, trial)
    local sum = 0
    for c, freq in ipairs(h.freqs_mhz) do
      local spectrum = spectra[t + 1 + math.floor(fixtures.delay_s(dms[trial], freq, h.ref_freq_mhz) / h.tsamp_s + 0.5)]
      sum = sum + (spectrum and spectrum[c] or 0)
    end
    return sum
  end)
end

describe("dedispersion", function()
  support.each_device(function(_, it)
    it("at one DM can be cleaned, like the same series from a file", function()
      local path = support.tmpfile "a.tim"
      local series = ws.open(fixtures.observation { nsamp = 7000 }):clean():dedisperse(300)
      series:save(path)
      assert.equal(0, (series:clean():read() - ws.open(path):clean():read()):abs():max())
      assert.near(5, series:clean():pulses()[1].time_s, 0.002)
    end)

    it("frees dead arrays before it searches", function()
      local series = ws.open(fixtures.observation { nsamp = 2000, bursts = {} }):dedisperse(300)
      local dead = setmetatable({}, { __mode = "v" })
      collectgarbage "stop"
      dead[1] = ws.zeros(1 << 20)
      series:pulses { cache = false }
      collectgarbage "restart"
      assert.is_nil(dead[1])
    end)

    it("at DM 0 is the plain sum", function()
      local path = fixtures.observation {
        nsamp = 50,
        value = function(_, c)
          return c - 1
        end,
      }
      formats.holds(ws.open(path):dedisperse(0), 50, 1, function()
        return 255 * 256 / 2
      end)
    end)

    it("gathers a noiseless one-sample pulse into one sample", function()
      local path = fixtures.observation {
        nsamp = 400,
        value = function(t, c)
          return t == 100 + math.floor(fixtures.delay_s(300, 1501 - c, 1500) / 0.001 + 0.5) and 1 or 0
        end,
      }
      formats.holds(ws.open(path):dedisperse(300), 400, 1, function(t)
        return t == 100 and 256 or 0
      end)
    end)

    for _, nchan in ipairs { 1, 2, 3, 17, 70 } do
      it(("of %d channels is the direct sum, in either order and past the end"):format(nchan), function()
        for _, ascending in ipairs { false, true } do
          local path = formats.small { nchan = nchan, nsamp = 301, width_mhz = 4, ascending = ascending }
          assert_direct_sum(ws.open(path), { 300, 0, 12.5, 5000 })
        end
      end)
    end

    it("follows slices, masks and downsampling", function()
      local obs, dms = ws.open(formats.small { nsamp = 400, width_mhz = 8 }), { 0, 77, 250 }
      assert_direct_sum(obs:slice { from_s = 0.05, to_s = 0.3 }, dms)
      assert_direct_sum(obs:slice { to_mhz = 1420 }, dms)
      assert_direct_sum(obs:mask "1400-1450", dms)
      assert_direct_sum(obs:downsample { time = 2, channels = 2 }, dms)
    end)

    it("gives the same bits for any block size, slice or threads", function()
      local obs = ws.open((search.simulate "--nsamples 12000 --nbits 32"))
      local trials = obs:dedisperse { 0, 33, 480, 2000 }
      local whole = trials:read()
      for _, settings in ipairs { { memory = "4M" }, { memory = "7M", threads = 3 }, { threads = 1 } } do
        assert.equal(0, search.with_settings(settings, trials.read, trials):ne(whole):sum())
      end
      local part = trials:slice { from_s = 4001 * 256e-6, to_s = 9000 * 256e-6 }:read()
      assert.equal(0, part:ne(whole:slice { from = 4002, to = 9000 }):sum())
    end)

    it("of a cleaned stream sums the cleaned samples", function()
      local cleaned, path = ws.open((search.simulate "--nsamples 12000 --rfi")):clean(), support.tmpfile "clean.fil"
      cleaned:save(path)
      local dms = { 0, 480 }
      assert.is_true((cleaned:dedisperse(dms):read() - ws.open(path):dedisperse(dms):read()):abs():max() < 1e-3)
    end)
  end)
end)
