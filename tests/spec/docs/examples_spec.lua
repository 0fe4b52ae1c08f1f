-- Each example, on the data that it simulates when it is given no file.
local lfs = require "lfs"
local support = require "support"

local function run(name, ...)
  local folder = support.tmpdir()
  local result = support.run { ("%s/examples/%s.lua"):format(lfs.currentdir(), name), cwd = folder, ... }
  assert(result.status == 0, result.stderr)
  return folder .. "/", result.stdout
end

local function highest(rows, column)
  table.sort(rows, function(a, b)
    return a[column] > b[column]
  end)
  return rows[1]
end

describe("the example", function()
  it("first_look masks the radar and zooms in on the burst", function()
    local folder, stdout = run "first_look"
    assert.matches("\n5 channels have", stdout)
    assert.near(1.2, tonumber(stdout:match "is at (%S+) s"), 0.003)
    assert.is_true(support.exists(folder .. "first_look_zoom.png"))
  end)

  it("night keeps the burst in one beam, and not the interference in all", function()
    local folder, stdout = run "night"
    assert.equal(6, #support.read_csv(folder .. "night/candidates.csv"))
    assert.matches("of 1 row.*\n%s*1%s+3%s+2%.[45]", stdout)
    assert.is_true(support.exists(folder .. "night.html"))
  end)

  it("repeater measures each burst's DM and band", function()
    support.slow()
    local bursts = support.read_csv(run "repeater" .. "repeater.csv")
    assert.equal(3, #bursts)
    for i, top_mhz in ipairs { 1480, 1290, 1500 } do
      assert.near(560, bursts[i].dm, 4 * bursts[i].dm_error)
      assert.near(top_mhz, bursts[i].freq_hi_mhz, 12)
    end
  end)

  it("tuning shows that a lower threshold recovers more", function()
    support.slow()
    local scores = support.read_csv(run "tuning" .. "tuning.csv")
    assert.same({ 9, 6, 8 }, { #scores, scores[1].min_snr, scores[7].min_snr })
    assert.is_true(scores[1].recovered >= 11 and scores[7].recovered < scores[1].recovered)
  end)

  it("strategies shows what cleaning is worth", function()
    support.slow()
    local bare, cleaned = table.unpack(support.read_csv(run "strategies" .. "strategies.csv"))
    assert.is_true(cleaned.recovered >= 3 and cleaned.recovered - cleaned.others > bare.recovered - bare.others)
  end)

  it("microstructure peaks at the true DM, of intensities and of voltages", function()
    support.slow()
    assert.equal(0, highest(support.read_csv(run "microstructure" .. "microstructure.csv"), "snr").step)
    local options = { "--band", 1400, 16, "--nsamples", 1 << 20, "--impulse", 0.03, 56.77, 4000 }
    local folder = run("microstructure", support.simulate("volts.dada", options), "--dm-step", 0.2)
    assert.equal(0, highest(support.read_csv(folder .. "microstructure.csv"), "snr").step)
  end)

  it("pulsar finds and folds it", function()
    local folder = run "pulsar"
    local best = support.read_csv(folder .. "pulsar.csv")[1]
    assert.near(0.0337, best.period_s, 1e-5)
    assert.near(56.77, best.dm, 3)
    assert.near(30, best.snr, 6)
    assert.is_true(support.exists(folder .. "pulsar.ar"))
  end)

  it("publish leaves a record that verifies", function()
    support.slow()
    local folder = run "publish"
    assert.near(11, support.read_csv(folder .. "paper.csv")[1].time_s, 0.005)
    assert.equal(10, support.read_csv(folder .. "paper_completeness.csv")[5].recovered)
    local result = support.run { "verify", "paper.run.json", cwd = folder }
    assert.matches("identical", result.stdout, result.stderr)
  end)
end)
