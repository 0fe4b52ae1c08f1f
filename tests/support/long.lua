-- Observations that are long enough to be searched in pieces, and small enough to be quick.
local fixtures = require "support.fixtures"
local support = require "support"

local long = {}

local EPOCH_S = 64 * 2.048
local filterbank, voltages = nil, {}

-- Four epochs of 12 channels, with bursts at the cuts. Returns the path and the bursts.
function long.filterbank()
  local bursts = {}
  for _, time_s in ipairs { 50, EPOCH_S - 0.1, EPOCH_S + 0.03, 200, 2 * EPOCH_S, 3 * EPOCH_S - 0.002, 399.5 } do
    bursts[#bursts + 1] = { time_s = time_s, width_s = 0.008, snr = #bursts % 2 == 0 and 20 or 60 }
  end
  filterbank = filterbank or fixtures.observation { nchan = 12, width_mhz = 10, nsamp = 400000, bursts = bursts }
  return filterbank, bursts
end

-- A 100 kHz band at 150 MHz, with an impulse of DM 100 at 84 s, where two pieces of a search meet.
function long.voltages(nsamples)
  local options = { "--band", 150, 0.1, "--nsamples", nsamples, "--impulse", 84.4, 100, 400 }
  voltages[nsamples] = voltages[nsamples] or support.simulate("long.dada", options)
  return voltages[nsamples]
end

-- The words that start four ranks, or nil without MPI.
function long.mpirun()
  local plugin = support.whistler:gsub("bin/whistler$", "lib/whistler/mpi.so")
  if support.exists(plugin) and support.exec { "sh", "-c", "command -v mpirun" }.status == 0 then
    return { "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", 4 }
  end
end

return long
