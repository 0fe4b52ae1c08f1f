local verdict = require "ws.periodic.verdict"

describe("a source with the harmonics of brighter hum", function()
  local function reason(duty_cycle, band_fill, changes)
    local row = {
      found = { relation = "echo", duty_cycle = duty_cycle, steady_sigma = 7, persistence = 0 },
      parent = { id = "hum", dm = 0, dm_uncertainty = 0.6 },
      freq_hz = 50.01,
      dm = 60,
      dm_uncertainty = 0.3,
      duty_cycle = duty_cycle,
      band_fill = band_fill,
      time_fill = 0.9,
      folded = true,
      fold = { nsubint = 64 },
      snr = 22,
      search_snr = 10,
      sigma = 7,
    }
    require("ws.lists").merge(row, changes or {})
    verdict.judge(row, { tells_dm = true, least_sigma = 3, min_period_s = 1e-3, length_s = 134 })
    return row.reason
  end

  it("is a pulsar if it is a pulse in a third of the band", function() assert.equal("", reason(0.1, 0.33)) end)

  it("is an echo if its fold is far brighter than the search left it", function()
    assert.matches("^an echo", reason(0.1, 0.5, { snr = 45 }))
  end)

  it("is a scintillating pulsar if it is a bright sine in a quarter of the band, and has no parent", function()
    local found = { duty_cycle = 0.5, steady_sigma = 7, persistence = 0 }
    assert.equal("", reason(0.5, 0.25, { found = found, snr = 60, search_snr = 50 }))
    assert.matches("^narrow%-band", reason(0.5, 0.25, { found = found }))
  end)

  it("is an echo if it is a tone there, or a pulse in little of the band", function()
    assert.matches("^an echo", reason(0.5, 0.33))
    assert.matches("^an echo", reason(0.1, 0.15))
  end)
end)
