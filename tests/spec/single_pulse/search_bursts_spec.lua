-- One candidate a burst, whatever its shape, brightness, neighbours or place in the file.
local fixtures = require "support.fixtures"
local search = require "support.search"
local support = require "support"

local function run(bursts, options, file)
  return search.fixture(fixtures.with({ nsamp = 7000, bursts = bursts }, file or {}), options)
end

local FLOATS = { nbits = 32 }

-- A file with height(seconds after the burst reaches the channel, its frequency) added, in units of the noise.
local function shaped(height)
  return fixtures.observation {
    nsamp = 4096,
    nbits = 32,
    bursts = {},
    edit = function(t, spectrum)
      for c = 1, t > 1900 and t < 2900 and 256 or 0 do
        local after_s = (t + 0.5) / 1000 - 2 - fixtures.delay_s(300, 1501 - c, 1500)
        spectrum[c] = spectrum[c] + 8 * height(after_s, 1501 - c)
      end
    end,
  }
end

local function gaussian(x, fwhm)
  return math.exp(-4 * math.log(2) * (x / fwhm) ^ 2)
end

describe("a burst", function()
  support.each_device(function(_, it)
    it("is found in the first and the last moments", function()
      local bursts = { { time_s = 0.01 }, { time_s = 29.5 } }
      search.finds(run(bursts, nil, { nsamp = 29868 }), bursts)
    end)

    for _, share in ipairs { 0.25, 0.5, 0.75 } do
      it(("is found with %g of its band inside either end of the data"):format(share), function()
        local first_mhz, last_mhz = 1245 + 256 * share, 1500 - 256 * share
        local bursts = {
          { time_s = -fixtures.delay_s(300, first_mhz, 1500), snr = 40, freq_hi_mhz = first_mhz },
          { time_s = 7 - fixtures.delay_s(300, last_mhz, 1500), snr = 40, freq_lo_mhz = last_mhz },
        }
        local found = run(bursts)
        search.finds(found, bursts, share ^ 0.5)
        assert.near(share, found[1].band_share, 0.05)
        assert.near(share, found[2].band_share, 0.05)
      end)
    end

    for _, dm in ipairs { 12, 300 } do
      for _, snr in ipairs { 20, 200, 2000 } do
        it(("of S/N %d at DM %d gives one candidate"):format(snr, dm), function()
          local bursts = { { dm = dm, snr = snr } }
          search.finds(run(bursts, nil, FLOATS), bursts)
        end)
      end
    end

    it("of three components 15 ms apart gives three", function()
      local bursts = { { time_s = 5 }, { time_s = 5.015 }, { time_s = 5.03 } }
      search.finds(run(bursts), bursts)
    end)

    for _, snrs in ipairs { { 15, 15 }, { 30, 30 }, { 100, 15 }, { 15, 100 } } do
      it(("of S/N %d stays apart from one of %d 5 ms later"):format(snrs[1], snrs[2]), function()
        local options = "--nsamples 8192 --burst 1 300 1 %d --burst 1.005 300 1 %d"
        local path, bursts = search.simulate(options:format(snrs[1], snrs[2]))
        search.finds(search.run(path), bursts)
      end)
    end

    for _, faint in ipairs { { 5.05, 300 }, { 4.95, 300 }, { 5.4, 300 }, { 5.2, 150 }, { 4.9, 550 } } do
      it(("of S/N 15 at %g s and DM %d is found beside one of 1000"):format(faint[1], faint[2]), function()
        local bursts = { { snr = 1000 }, { time_s = faint[1], dm = faint[2], snr = 15 } }
        search.finds(run(bursts, nil, FLOATS), bursts)
      end)
    end

    for name, shape in pairs {
      scattered = function(after_s, freq)
        local tail_s = 0.01 * (freq / 1400) ^ -4
        return after_s > 0 and math.exp(-after_s / tail_s) * 0.005 / tail_s or 0
      end,
      scintillating = function(after_s, freq)
        return gaussian(after_s, 0.003) * 3 * math.sin(freq / 17) ^ 8
      end,
      ["band-limited"] = function(after_s, freq)
        return gaussian(after_s, 0.003) * 3 * gaussian(freq - 1300, 40)
      end,
    } do
      for _, height in ipairs { 2, 20 } do
        it(("that is %s and %d sigma high gives one candidate"):format(name, height), function()
          local path = shaped(function(after_s, freq)
            return height * shape(after_s, freq)
          end)
          for _, subbands in ipairs { false, true } do
            local found = search.run(path, { subbands = subbands })
            search.match(found, { time_s = 2, slack_s = 0.015, freq_lo_mhz = 1280, freq_hi_mhz = 1320 })
            search.count(1, found)
          end
        end)
      end
    end

    it("in a quarter of the band is found by subbands, with its band", function()
      local path, bursts = search.simulate "--nsamples 65536 --bursts 12 --band-fraction 0.25 --snr 30 --width 1 8"
      local found = search.run(path, { max_dm = 1000, subbands = true })
      search.finds(found, bursts)
      for _, burst in ipairs(bursts) do
        local row = search.match(found, burst)
        assert.near(burst.freq_lo_mhz, row.freq_lo_mhz, 20)
        assert.near(burst.freq_hi_mhz, row.freq_hi_mhz, 20)
      end
    end)

    it("too faint for the whole band is found by subbands", function()
      local path, bursts = search.simulate "--nsamples 65536 --bursts 12 --band-fraction 0.25 --snr 12 --width 1 8"
      local found = search.run(path, { max_dm = 1000, subbands = true })
      for _, burst in ipairs(bursts) do
        search.match(found, fixtures.with(burst, { slack_s = 2 * burst.width_s }))
      end
      search.count(#bursts, found)
    end)

    it("in the whole band keeps it under subbands", function()
      local row = search.finds(run({ { snr = 40 } }, { subbands = true }), { { snr = 40 } })
      assert.same({ 1244.5, 1500.5 }, { row.freq_lo_mhz, row.freq_hi_mhz })
    end)

    it("is found at one DM, or in a list in any order, and keeps that DM", function()
      for _, dms in ipairs { 300, { 300 }, { 0, 100, 300, 3000 }, { 500, 300, 20 }, { 300, 300 } } do
        assert.equal(300, search.finds(run({ {} }, { dms = dms })).dm)
      end
    end)

    it("is found in a time series, saved or not", function()
      local series, path = ws.open(fixtures.observation { nsamp = 7000 }):dedisperse(300), support.tmpfile "b.tim"
      series:save(path)
      search.finds(ws.open(path):pulses { min_snr = 8 })
      search.finds(search.run(path))
      search.finds(ws.open(path):slice { from_s = 4, to_s = 6 }:pulses { min_snr = 8 })
      search.finds(ws.open(path):downsample { time = 2 }:pulses { min_snr = 8 })
      search.finds(series:downsample { time = 2 }:pulses { min_snr = 8 })
    end)
  end)
end)

describe("noise", function()
  support.each_device(function(_, it)
    for _, nbits in ipairs { 1, 2, 8 } do
      it(("in %d bits gives nothing above 8"):format(nbits), function()
        local path = search.simulate("--nsamples 50000 --seed 5 --nbits " .. nbits)
        search.count(0, search.run(path, { max_dm = 1000, subbands = nbits == 8 }))
      end)
    end

    it("gives about as many candidates as a Gaussian has in the plan's trials and times", function()
      local obs = ws.open((search.simulate "--nsamples 131072 --seed 6"))
      local plan, points = ws.dm_plan(obs, { max_dm = 1000 }), 0
      for _, segment in ipairs(plan.segments) do
        points = points + segment.trials * obs.header.nsamp / segment.downsample
      end
      for snr, tail in pairs { [4.75] = 1.017e-6, [5] = 2.867e-7, [5.25] = 7.605e-8 } do
        local options = { min_snr = snr, floor_snr = snr, subbands = false, min_score = 0 }
        local count = #obs:clean():dedisperse(plan):pulses(options)
        -- A factor of three is an error of 4% in S/N.
        local text = ("%d above %g, not about %.0f"):format(count, snr, points * tail)
        assert(count > points * tail / 3 and count < 3 * points * tail, text)
      end
    end)

    for name, shared in pairs { ["in each channel"] = false, ["across the band"] = true } do
      it("that is red " .. name .. " neither floods the list nor hides a burst", function()
        local drift = {}
        math.randomseed(7)
        local found = run({ {} }, nil, {
          nsamp = 8192,
          edit = function(_, spectrum)
            for c = 1, shared and 1 or 256 do
              drift[c] = 0.998 * (drift[c] or 0) + 0.5 * (math.random() - 0.5)
            end
            for c = 1, 256 do
              spectrum[c] = spectrum[c] + drift[shared and 1 or c]
            end
          end,
        })
        assert.is_true(search.match(found).snr > 15)
        assert.is_true(#found <= 3, tostring(found))
      end)
    end
  end)
end)
