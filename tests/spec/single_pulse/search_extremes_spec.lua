-- Bursts that saturate, data that drop out, and skies full of pulses.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local function train(period_s, until_s, dm, snr)
  local words = {}
  for time_s = period_s, until_s, period_s do
    words[#words + 1] = ("--burst %g %g 2 %g"):format(time_s, dm, snr)
  end
  return table.concat(words, " ")
end

describe("a search", function()
  support.each_device(function(_, it)
    it("finds a flat burst that saturates the digitiser for several cells", function()
      local path = fixtures.observation {
        nsamp = 4096,
        bursts = {},
        edit = function(t, spectrum)
          for c = 1, 256 do
            local after_s = (t + 0.5) * 1e-3 - 2 - fixtures.delay_s(300, 1501 - c, 1500)
            spectrum[c] = math.abs(after_s) < 0.035 and 255 or spectrum[c]
          end
        end,
      }
      local found = search.run(path)
      assert.is_true(search.match(found, { time_s = 2, slack_s = 0.01 }).snr > 300)
      search.count(1, found)
    end)

    for _, nbits in ipairs { 1, 2 } do
      it(("lists a burst that saturates %d-bit samples once"):format(nbits), function()
        local found = search.run(search.simulate("--nsamples 32768 --burst 3 300 100 3000 --nbits " .. nbits))
        search.match(found, { time_s = 3, slack_s = 0.03 })
        search.count(1, found)
      end)
    end

    it("lists a bright, narrow burst once in a few channels, each of which is a peak at any DM", function()
      local burst = { time_s = 0.3, dm = 500, width_s = 0.001, snr = 150 }
      local file = { nchan = 16, width_mhz = 30, nsamp = 4096, nbits = 32, bursts = { burst } }
      file.header = { refdm = 500 }
      search.finds(search.fixture(file, { max_dm = 2000 }), { burst })
    end)

    it("is not put off by zeros that replace a quarter of the band now and then", function()
      local bursts = { { time_s = 1, snr = 15 }, { time_s = 2, snr = 15 }, { time_s = 3, snr = 15 } }
      local path = fixtures.observation {
        nsamp = 4096,
        bursts = bursts,
        edit = function(t, spectrum)
          for c = 129, t % 200 < 10 and 192 or 0 do
            spectrum[c] = 0
          end
        end,
      }
      search.finds(search.run(path, { subbands = false }), bursts)
    end)

    it("finds bursts whose tracks cross those of a bright pulsar", function()
      local sky = train(0.089, 8.3, 68, 300) .. " " .. train(1.313, 7, 500, 20)
      local path = search.simulate("--nsamples 32768 " .. sky)
      local found = search.run(path, { max_dm = 1000 })
      for i = 1, 5 do
        search.match(found, { time_s = 1.313 * i, dm = 500 })
      end
    end)

    it("keeps the strong peaks of a flood, and says that it lost the rest", function()
      local path = search.simulate("--nsamples 16384 " .. train(0.02, 4, 68, 300))
      local options = { max_dm = 3000, loss = 0.02, subbands = true, min_snr = 4.8 }
      local found = formats.warns({ "NOT fully searched" }, search.as_is, ws.open(path), options) -- cleaning damps it
      assert.is_true(#found.coverage.swamped > 0)
      search.match(found, { time_s = 1, dm = 68 })
    end)
  end)
end)
