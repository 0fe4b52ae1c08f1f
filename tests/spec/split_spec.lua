-- One long observation gives the same output in one process, on workers, over MPI, and after a kill.
local long = require "support.long"
local pieces = require "ws.search.pieces"
local pulses = require "ws.search.pulses"
local search = require "support.search"
local support = require "support"
local warnings = require "ws.warnings"

describe("a search in pieces", function()
  support.each_device(function(_, it)
    it("joins to the whole, with its coverage and warnings, in whatever order they are searched", function()
      local obs = ws.open((long.filterbank()))
      local trials = obs:mask "1440-1500":clean():dedisperse(ws.dm_plan(obs, { max_dm = 600 }))
      local opt = pulses.options(trials, { min_snr = 5 })
      local function in_order(order)
        local parts = {}
        for _, index in ipairs(order) do
          parts[index] = pulses.search(trials, opt, index, #order)
        end
        pieces.rest()
        return warnings.catch(pulses.join, trials, opt, parts)
      end
      local whole, said = in_order { 1 }
      assert.equal(4, pulses.count(trials, opt))
      assert.matches("of the samples are masked", said[1])
      assert.is_true(#whole > 20)
      for _, order in ipairs { { 1, 2, 3, 4 }, { 4, 3, 2, 1 } } do
        local joined, also_said = in_order(order)
        search.identical(whole, joined, table.concat(order))
        assert.same({ whole.coverage, whole.peaks, said }, { joined.coverage, joined.peaks, also_said })
      end
    end)
  end)
end)
