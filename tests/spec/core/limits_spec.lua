-- Limits on the size of a search. What is over one is refused before it takes memory, here within 1 GiB.
local support = require "support"

local function run(code)
  return support.run_capped(1 << 20, { "--no-record", "--quiet", "-e", code })
end

local HOUR = 'local obs = ws.simulate { preset = "fast", length_s = 3600 } '

describe("a limit", function()
  for _, case in ipairs {
    {
      "on planned DM trials",
      "ws.dm_plan(ws.simulate { nchan = 65536, freq_lo_mhz = 100, freq_hi_mhz = 200, tsamp_s = 1e-6 })",
      "DM 0 to 2000 needs over 500000 trials: lower max_dm",
    },
    { "on listed DM trials", HOUR .. "obs:dedisperse(ws.range(0, 500000):totable())", "more than 500000 trial DMs" },
    { "on the DM", HOUR .. "ws.dm_plan(obs, { max_dm = 1000001 })", "max_dm must be" },
    {
      "on the sweep",
      "ws.simulate { freq_lo_mhz = 30, freq_hi_mhz = 80 }:dedisperse(20000):pulses()",
      "DM 20000 sweeps over more than 200000000 samples",
    },
    {
      -- 1% of the speed of light in 1800 s
      "on the acceleration",
      HOUR .. "obs:dedisperse(ws.dm_plan(obs)):periodic { max_accel_m_s2 = 1700 }",
      "max_accel_m_s2 can be at most 1.67e+03",
    },
    {
      -- 500,000 steps of 2.3 bins each way, for a harmonic at 16 kHz in 7200 s
      "on acceleration trials",
      "ws.simulate { dm = 5, length_s = 7200, tsamp_s = 16e-6 }:periodic { max_accel_m_s2 = 500, exhaustive = true }",
      "max_accel_m_s2 can be at most 415",
    },
    {
      "on a series",
      "ws.simulate { dm = 5, length_s = 1e5, tsamp_s = 64e-6 }:periodic()",
      "a series of 1562500000 samples is over the limit of 2^30",
    },
    {
      "on a fold",
      "ws.simulate {}:fold { period_s = 0.1, dm = 1, nbin = 8192, nsubint = 30000, nchan = 256 }",
      "over the limit of 268435456 values",
    },
    {
      "that memory sets to a pulse search",
      "local obs = ws.simulate { nchan = 65536 } obs:dedisperse(ws.dm_plan(obs, { loss = 0.02 })):pulses()",
      "MiB of host memory, and",
    },
    {
      "that memory sets to FFTW",
      "ws.fft({ 1 }, { n = 8388617 })", -- a prime, which cannot be split
      "an FFT of length 8388617 needs",
    },
  } do
    it(case[1] .. " is given as the reason", function()
      local result = run(case[2])
      assert.equal(1, result.status, result.stderr)
      assert.is_truthy(result.stderr:match "[^\n]*":find(case[3], 1, true), result.stderr)
    end)
  end

  it("on trials lets the largest telescopes reach DM 10,000 at the least loss", function()
    for _, preset in ipairs { "parkes", "fast", "chime" } do
      local plan = ws.dm_plan(ws.simulate { preset = preset }, { max_dm = 1e4, loss = 0.02 })
      assert.is_true(#plan < 250000)
    end
  end)
end)
