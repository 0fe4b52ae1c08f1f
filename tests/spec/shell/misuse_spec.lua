-- Every declared function, field and operator, given each kind of wrong value in each place, answers or refuses in
-- its own words. tests/support/misuse.lua makes the calls.
local fixtures = require "support.fixtures"
local lfs = require "lfs"
local support = require "support"

local function sweep(which)
  local folder, bursts = support.tmpdir(), { { time_s = 2.1, width_s = 0.01 } }
  fixtures.observation {
    path = folder .. "/beam.fil", nchan = 12, width_mhz = 20, tsamp_s = 0.004, nsamp = 750, bursts = bursts,
  }
  assert(os.rename(support.simulate("volts.dada", { "--band", 1400, 1, "--nsamples", 4096 }), folder .. "/volts.dada"))
  for _, name in ipairs { "a", "b", "beam" } do
    support.run { "-e", ("ws.table{x = {1}}:save '%s.csv'"):format(name), cwd = folder }
  end
  local result = support.run {
    "--device=cpu", "--threads=2", "--workers=1", "--memory=256M", "--journal=none", "--quiet",
    lfs.currentdir() .. "/tests/support/misuse.lua", which, cwd = folder,
  }
  local ending = result.stderr:sub(-2000)
  assert.equal("finished", support.read(folder .. "/current.txt"):match "[^\n]*", ending)
  assert.equal("", support.read(folder .. "/faults.txt"))
  assert.is_nil(result.stderr:match "[^\n]*whistler itself[^\n]*" or result.stderr:match "whistler/ws[^\n]*")
  assert.equal(0, result.status, ending)
end

describe("wrong values get a plain error from", function()
  it("every function's checks, and the work of the cheap ones", function()
    sweep "quick"
  end)

  it("the work of those that draw, compile, fold or start a process", function()
    support.slow()
    sweep "slow"
  end)
end)
