-- The S/N that plans promise, against the simulator's ideal.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local FILTER_BANK_LOSS = 0.04
local NOISE_SIGMAS = 2.5 -- by which noise may move the worst of a few dozen bursts

-- Of a column over the ideal S/N.
local function shares(found, bursts, column)
  local worst, best, sum, culprit = math.huge, 0, 0, nil
  for _, burst in ipairs(bursts) do
    local share = search.match(found, burst)[column] / burst.snr
    culprit = share < worst and burst or culprit
    worst, best, sum = math.min(worst, share), math.max(best, share), sum + share
  end
  local mean, text = sum / #bursts, "%s keeps %.3f to %.3f, mean %.3f; least at %.4f s, DM %.1f, %.2f ms"
  text = text:format(column, worst, best, mean, culprit.time_s, culprit.dm, 1e3 * culprit.width_s)
  return { worst = worst, best = best, mean = mean, text = text }
end

local function check(file, options)
  local path, bursts = search.simulate(file .. " --snr 100")
  local found = search.run(path, options)
  local exact = shares(found, bursts, "snr")
  assert(exact.mean >= 0.95 and exact.worst >= 0.9 and exact.best <= 1.08, exact.text)
  search.count(#bursts, found)

  -- The fast search is judged on fainter bursts: it counts a bright one's echoes as noise, which the fit does not.
  path, bursts = search.simulate(file .. " --snr 50")
  local fast = shares(search.run(path, options), bursts, "search_snr")
  local promised = 1 - (options.loss or 0.08) - FILTER_BANK_LOSS
  assert(fast.mean >= promised and fast.worst >= promised - NOISE_SIGMAS / 50 and fast.best <= 1.08, fast.text)
end

describe("S/N is kept", function()
  support.each_device(function(_, it)
    for _, loss in ipairs { 0.03, 0.08, 0.25 } do
      it(("for narrow pulses at a loss of %g"):format(loss), function()
        check("--nsamples 98304 --bursts 40 --width 0.25 0.6 --dm 20 980", { max_dm = 1000, loss = loss })
      end)
    end

    it("for narrow pulses at low DMs", function()
      check("--nsamples 65536 --bursts 40 --width 0.25 0.6 --dm 10 100", { max_dm = 100 })
    end)

    it("for narrow pulses at high DMs, which are downsampled", function()
      check("--nsamples 131072 --bursts 24 --width 0.25 2 --dm 1000 4900", { min_dm = 900, max_dm = 5000 })
    end)

    it("in 1024 channels", function()
      check("--preset parkes --nsamples 65536 --bursts 16 --width 0.07 1 --dm 20 390", { max_dm = 400 })
    end)

    it("from 1 to 20 ms", function()
      check("--nsamples 131072 --bursts 24 --width 1 20", { max_dm = 1000 })
    end)

    it("up to the default max_width_s", function()
      check("--nsamples 196608 --bursts 5 --width 20 100 --dm 300 980", { max_dm = 1000 })
    end)

    it("up to a max_width_s of 0.5", function()
      check("--nsamples 262144 --bursts 1 --width 300 500 --dm 800 1500", { max_dm = 2000, max_width_s = 0.5 })
    end)

    it("to 80% when bright, wide bursts crowd each other and so raise the noise", function()
      local path, bursts = search.simulate "--nsamples 262144 --bursts 4 --width 300 500 --dm 800 1500 --snr 100"
      local found = search.run(path, { max_dm = 2000, max_width_s = 0.5 })
      local exact = shares(found, bursts, "snr")
      assert(exact.worst >= 0.8 and exact.best <= 1.08, exact.text)
      search.count(#bursts, found)
    end)

    it("near the threshold", function()
      local path, bursts = search.simulate "--nsamples 131072 --bursts 40 --width 0.25 30 --snr 10.5"
      local found = search.run(path, { max_dm = 1000, min_snr = 7 })
      for _, burst in ipairs(bursts) do
        burst.slack_s = 2 * burst.width_s + 0.002
      end
      local exact = shares(found, bursts, "snr")
      assert(exact.mean >= 0.95 and exact.mean <= 1.08, exact.text)
    end)
  end)
end)

describe("a plan", function()
  support.each_device(function(_, it)
    it("for DM 600 to 1200 searches just that range", function()
      local obs = ws.open(fixtures.observation { nsamp = 7000, bursts = { { time_s = 1 }, { dm = 900 } } })
      local plan = ws.dm_plan(obs, { min_dm = 600, max_dm = 1200 })
      assert.is_true(plan[1].dm >= 600 and plan[1].dm < 603 and plan[#plan].dm <= 1200 and plan[#plan].dm > 1195)
      search.finds(search.run(obs, { dms = plan }), { { dm = 900 } })
    end)

    it("finds bursts at both ends of its range", function()
      local path, bursts = search.simulate "--nsamples 16384 --burst 1 200 0.3 30 --burst 2 700 0.3 30"
      search.finds(search.run(path, { min_dm = 200, max_dm = 700 }), bursts)
    end)

    it("whose first range is downsampled finds a burst", function()
      local obs = ws.open(fixtures.observation { nsamp = 7000, bursts = { { width_s = 0.016 } } })
      local plan = ws.dm_plan(obs, { max_dm = 600, min_width_s = 0.016 })
      assert.is_true(plan[1].downsample > 1)
      search.finds(search.run(obs, { dms = plan }), { { width_s = 0.016 } })
    end)

    it("made for finer data works, and one made for coarser data warns", function()
      local path, bursts = search.simulate "--nsamples 16384 --burst 1 200 4 30 --burst 2 500 4 30"
      local fine = ws.open(path)
      local coarse = fine:downsample { time = 8 }
      search.finds(formats.warns({}, search.run, coarse, { dms = ws.dm_plan(fine, { max_dm = 600 }) }), bursts)
      local sparse = { dms = ws.dm_plan(coarse, { max_dm = 600 }) }
      search.finds(formats.warns({ "made for other data" }, search.run, fine, sparse), bursts)
    end)
  end)

  it("names a misspelt option", function()
    formats.fails({ "maxdm", "max_dm" }, ws.dm_plan, ws.open(formats.small()), { maxdm = 100 })
  end)
end)
