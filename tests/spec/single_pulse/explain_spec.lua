local fixtures = require "support.fixtures"
local search = require "support.search"
local support = require "support"

local BURST = { time_s = 2, dm = 300, width_s = 0.004, snr = 20 }
local WHERE = { time_s = 2, dm = 300 }

local function sky(...)
  return ws.simulate { length_s = 5, nchan = 64, tsamp_s = 0.001, pulses = { ... } }
end

local function explained(reason, found, where)
  local answer = found:explain(where or WHERE)
  assert.equal(reason, answer.reason, answer.text)
  assert.matches("^" .. reason .. ": ", tostring(answer))
  return answer
end

describe("found:explain says that a burst", function()
  support.each_device(function(_, it)
    it("is there, and in which row", function()
      local obs = sky(BURST, fixtures.with(BURST, { time_s = 1, snr = 40 }))
      assert.equal(2, explained("found", search.run(obs)).candidate)
      assert.equal(1, explained("found", search.run(obs), obs:injected()[2]).candidate)
    end)

    it("is under the threshold, with its S/N before and after cleaning", function()
      local answer = explained("under threshold", search.run(sky(BURST), { min_snr = 30 }))
      assert.near(20, answer.snr_before, 3)
      assert.near(answer.snr_before, answer.snr_after, 0.3)
      assert.near(0.0053, answer.width_s, 0.002)

      answer = explained("under threshold", search.run(sky(BURST):mask "1200-1312", { min_snr = 18.5 }))
      assert.near(24 / 64, answer.masked_share, 1e-9)
      assert.near(math.sqrt(40 / 64) * answer.snr_before, answer.snr_after, 2)
      assert.is_true(explained("under threshold", search.run(sky())).snr_after < 4)
    end)
  end)

  it("is just under the threshold, as the search measured it", function()
    local snr = search.run(sky(BURST))[1].snr
    local answer = explained("under threshold", search.run(sky(BURST), { min_snr = snr + 0.01 }))
    assert.matches(("measured S/N %.2f"):format(snr), answer.text, 1, true)
  end)

  it("is not covered in time, DM or width", function()
    local trials = sky(BURST):clean():dedisperse(ws.dm_plan(sky(), { max_dm = 600 }))
    assert.matches("from 3 to 5 s", explained("not covered", trials:slice { from_s = 3 }:pulses()).text)
    explained("not covered", trials:pulses(), { time_s = 7, dm = 300 })
    explained("not covered", trials:pulses(), { time_s = 4.95, dm = 500 })
    assert.matches("band", explained("not covered", trials:pulses(), { time_s = 4, dm = 9, freq_hi_mhz = 800 }).text)
    explained("not covered", trials:pulses(), { time_s = -3, dm = 300 })
    explained("not covered", trials:pulses(), { time_s = 4, dm = 300, width_s = 0.5 })
    assert.matches("DM 0 to 100", explained("not covered", search.run(sky(BURST), { max_dm = 100 })).text)
    assert.matches("is DM 100,", explained("not covered", search.run(sky(BURST), { dms = { 100, 900 } })).text)
  end)

  it("is masked by the user, or blanked by cleaning", function()
    local narrow = fixtures.with(BURST, { freq_lo_mhz = 1400, snr = 30 })
    local answer = explained("masked", search.run(sky(narrow):mask "1400-1500"))
    assert.is_true(answer.snr_before > 14 and answer.snr_after < 4)
    answer = explained("masked", search.run(sky(narrow):mask "1400-1500", { subbands = true }), narrow)
    assert.equal(1, answer.masked_share)

    local undispersed = { time_s = 2, dm = 0, width_s = 0.001, snr = 30 }
    assert.matches("blanked", explained("rejected", search.run(sky(undispersed)), undispersed).text)
  end)

  it("is merged into a brighter one", function()
    local faint = { time_s = 2.03, dm = 300, width_s = 0.002, snr = 12 }
    local found = search.run(sky(faint, fixtures.with(BURST, { width_s = 0.025, snr = 200 })))
    search.count(1, found)
    assert.equal(1, explained("merged", found, faint).candidate)
    explained("merged", found, fixtures.with(faint, { time_s = 2.012 }))
    assert.error_matches(function()
      found:explain { time_s = 2, dm = 300, width = 0.002 }
    end, "did you mean 'width_s'")
  end)

  it("is not a far wider candidate that crosses its track", function()
    local wide = { time_s = 2, dm = 500, width_s = 0.06, snr = 80, freq_lo_mhz = 1250, freq_hi_mhz = 1330 }
    local found = search.run(sky(wide), { subbands = true })
    local row = found[explained("found", found, { time_s = 2, dm = 500 }).candidate]
    local delay_s = require("ws.dispersion").sweep_s(1290, row.ref_freq_mhz)
    local crossing = { time_s = row.time_s + (row.dm - 150) * delay_s, dm = 150 }
    assert.are_not.equal("found", found:explain(crossing).reason)
    assert.are_not.equal("found", found:explain(fixtures.with(crossing, { width_s = 0.002 })).reason)
  end)

  it("was dropped from the table", function()
    explained("filtered", search.run(sky(BURST)):filter(function(row)
      return row.dm < 100
    end))
  end)

  it("is missed if nothing else explains it", function()
    -- Slack that is far more than its width lets a distant trial count as covering it.
    local burst = { time_s = 2, dm = 325, width_s = 0, snr = 12 }
    local found = search.run(ws.simulate { length_s = 4, pulses = { burst } }, { dms = { 300 } })
    explained("missed", found, fixtures.with(burst, { slack_s = 0.03 }))
  end)

  it("is in a time series, or is not", function()
    local found = ws.simulate { dm = 30, pulses = { { time_s = 3, snr = 15 } } }:pulses()
    explained("found", found, { time_s = 3 })
    explained("under threshold", found, { time_s = 4 })
  end)
end)
