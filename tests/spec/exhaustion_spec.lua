-- Running out of disk or memory, storms of interference, and outputs that are named like inputs.
local lfs = require "lfs"
local support = require "support"

local SKY = support.tmpfile "sky.fil"
ws.settings { device = "cpu", quiet = true }
ws.simulate {
  length_s = 4,
  nchan = 64,
  seed = 1,
  pulses = { { time_s = 2, dm = 300, snr = 40 } },
  pulsars = { { period_s = 0.1, dm = 20, snr = 30 } },
}:save(SKY)
local VOLTS = support.simulate("volts.dada", { "--band", 1400, 16, "--nsamples", 262144, "--impulse", 0.008, 5, 400 })

describe("memory that arrays have filled", function()
  local CROWDED = { "tests/support/crowded.lua", "--no-record", "--sky", SKY, "--volts", VOLTS }
  local IMPULSE_S = 0.008 - 5 / 2.41e-4 * (1400 ^ -2 - 1407.5 ^ -2) -- in the highest channel
  -- The value that each job must give, and how closely.
  local TRUTH = {
    search = { 300, 3 },
    process = { 300, 3 },
    fft = { 0.1, 5e-4 },
    ffa = { 0.1, 5e-4 },
    fold = { 30, 4 },
    arrays = { 1 << 18, 1 },
    kernel = { 1 << 19, 0 },
    coherent = { IMPULSE_S, 2e-5 },
    zero_copy = { IMPULSE_S, 2e-5 },
  }

  local function check(result)
    local printed = result.stdout .. result.stderr
    assert.equal(0, result.status, printed)
    local said = {}
    for freed, job, outcome in result.stdout:gmatch "(%w+)\t([%w_]+)\t([^\n]*)" do
      said[job] = said[job] or {}
      said[job][freed] = outcome
    end
    for job, truth in pairs(TRUTH) do
      assert.near(truth[1], tonumber(said[job].first), truth[2], printed)
      for _, freed in ipairs { "none", "16", "128" } do
        assert.is_truthy(said[job][freed] == "right" or said[job][freed]:find "memory", printed)
      end
      assert.equal("right", said[job].all, printed)
    end
    return said
  end

  it("lets work fit or refuse, and is used again once they are dropped (cpu)", function()
    local said = check(support.run_capped(500000, CROWDED))
    assert.matches("this search needs %d+ MiB of host memory, and %d MiB is free", said.search.none)
    assert.equal("right", said.search["128"])
  end)

  it("lets work fit or refuse, and is used again once they are dropped (gpu)", function()
    if #support.devices() == 1 then
      support.skip "no GPU"
    elseif os.getenv "WHISTLER_TEST_WHOLE_GPU" ~= "1" then
      support.skip "fills the GPU: run this file alone, with WHISTLER_TEST_WHOLE_GPU=1"
    end
    local said = check(support.run { "--device", "gpu", table.unpack(CROWDED) })
    assert.matches("memory", said.process.none)
  end)
end)
