-- Slow pulsars among drifts and steps, which only a second search without them shows.
local support = require "support"

local function search(interference, pulsars)
  local sky = { length_s = 40, nchan = 64, freq_lo_mhz = 1200, freq_hi_mhz = 1500, tsamp_s = 1e-3, seed = 3 }
  sky.interference, sky.pulsars = interference, pulsars
  local obs = ws.simulate(sky)
  local plan = ws.dm_plan(obs, { max_dm = 200, min_width_s = 0.008 })
  return obs:clean():dedisperse(plan):periodic { min_period_s = 0.1, max_period_s = 5, cache = false }
end

local SLOW = { period_s = 0.7137, dm = 140, duty_cycle = 0.03, snr = 20 }

describe("in red noise, the pulsar search", function()
  support.each_device(function(_, it)
    it("lists a slow pulsar that a diode and drifting gain hide, once", function()
      local found = search({ "diode", "wander", "steps" }, { SLOW })
      assert.same({ 1, { found[1].id } }, { #found, found.steadied })
      assert.near(SLOW.period_s, found[1].period_s, 5e-4)
      assert.near(SLOW.dm, found[1].dm, 30)
      assert.matches("1 seen only without slow zero-DM signals", tostring(found), nil, true)
    end)

    it("keeps a bright pulsar of low DM as the first search found it", function()
      local found = search({ wander = 0.3 }, { { period_s = 0.3119, dm = 8, duty_cycle = 0.04, snr = 150 } })
      assert.same({ 1, {} }, { #found, found.steadied })
      assert.near(8, found[1].dm, 3)
    end)

    it("finds the same pulsar in white noise without a second search", function()
      local found = search(nil, { SLOW })
      assert.same({ 1, {} }, { #found, found.steadied })
    end)
  end)
end)
