-- Observations that are long enough to be searched in pieces, and small enough to be quick.
local fixtures = require "support.fixtures"
local support = require "support"

local long = {}

local EPOCH_S = 64 * 2.048
local filterbank, voltages

-- Four epochs of 8 channels, with bursts at the cuts. Returns the path and the bursts.
function long.filterbank()
  local bursts = {}
  for _, time_s in ipairs { 50, EPOCH_S - 0.1, EPOCH_S + 0.03, 200, 2 * EPOCH_S, 3 * EPOCH_S - 0.002, 399.5 } do
    bursts[#bursts + 1] = { time_s = time_s, width_s = 0.008, snr = #bursts % 2 == 0 and 20 or 60 }
  end
  filterbank = filterbank or fixtures.observation { nchan = 12, width_mhz = 10, nsamp = 400000, bursts = bursts }
  return filterbank, bursts
end

-- 504 s of a 100 kHz band at 150 MHz, with an impulse of DM 100 at 84 s, where two pieces of a search meet.
function long.voltages()
  local options = { "--band", 150, 0.1, "--nsamples", 3 << 24, "--impulse", 84.4, 100, 400 }
  voltages = voltages or support.simulate("long.dada", options)
  return voltages
end

return long
