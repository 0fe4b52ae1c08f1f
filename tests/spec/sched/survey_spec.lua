-- batch --periodic, and what it makes of sources in several beams.
local beams = require "ws.batch.beams"
local lists = require "ws.lists"
local support = require "support"

local PULSAR = { period_s = 0.0623, dm = 77, snr = 25 }
local FLAGS = { "--max-dm", 120, "--min-period-s", 0.01, "--device", "cpu" }

local function run(folder, ...)
  local words = { cwd = folder, ... }
  return support.run(table.move(FLAGS, 1, #FLAGS, #words + 1, words))
end

describe("periodic sources in several beams", function()
  ---The rows of beams that are given as changes to a narrow-band tone.
  local function matched(...)
    local rows = { ... }
    for beam, row in ipairs(rows) do
      row.beam = beam
      setmetatable(row, { __index = { freq_hz = 50, dm = 40, dm_error = 1, snr = 20, band_fill = 0.1, mjd = 6e4 } })
      row.from_s, row.to_s, row.accel_m_s2 = 0, 100, 0
    end
    beams.match(rows, { max_beams = 2, snr_share = 0.3 })
    return rows
  end

  it("are interference, whatever their DMs, also at a harmonic", function()
    local rows = matched({}, { freq_hz = 50.01, dm = 300 }, { freq_hz = 100.02 }, { freq_hz = 50.2 })
    assert.matches("in many beams: 3", rows[1].reason)
    assert.is_true(rows[1].score < 0.5 and rows[4].nbeams == 1)
  end)

  it("are not matched with another time, or blamed for sidelobes", function()
    assert.equal(2, matched({}, {}, { mjd = 6e4 + 100 / 86400 })[1].nbeams)
    local bright = matched({ snr = 200 }, {}, {}, {})[1]
    assert.same({ 4, 1 }, { bright.nbeams, bright.nbeams_similar, bright.reason })
  end)

  it("stay listed if a fold shows their dispersion", function()
    local rows = matched({ band_fill = 1 }, {}, {})
    assert.same({ true }, { rows[3].multibeam, rows[3].reason })
    rows = matched({ band_fill = 1, dm = 90 }, {}, {}, {})
    assert.same({ 1, 3 }, { rows[1].nbeams, rows[2].nbeams, rows[1].reason })
  end)
end)

describe("whistler batch --periodic", function()
  local folder
  setup(function()
    folder = support.tmpdir()
    for beam = 1, 3 do
      local sky = { nchan = 16, tsamp_s = 1e-3, length_s = 16, seed = beam, pulsars = { beam == 2 and PULSAR or nil } }
      ws.simulate(sky):save(("%s/beam%d.fil"):format(folder, beam))
    end
  end)

  it("lists what `periodic` does, on any workers, and resumes", function()
    local result = run(folder, "batch", ".", "--periodic", "--out", "a", "--workers", 2)
    assert.equal(0, result.status, result.stderr)
    local found = ws.load(folder .. "/a/candidates.csv")
    assert.same({ { 2 }, { 1 } }, { found.beam, found.nbeams })
    assert.near(PULSAR.period_s, found[1].period_s, 4 * found[1].period_error_s)
    run(folder, "periodic", "beam2.fil", "--out", "alone")
    local alone = ws.load(folder .. "/alone.csv")
    assert.same({ alone.period_s, alone.snr, alone.sigma }, { found.period_s, found.snr, found.sigma })

    result = run(folder, "batch", ".", "--periodic", "--out", "a", "--resume", "--report")
    assert.matches("resuming: 3 of 3", result.stderr)
    local best = require("support.pages").rows(folder .. "/a/report.html")[1]
    assert.matches("^0%.062[23].* data:image/png", best.period_s .. " " .. best.figure)
    assert.matches("cannot resume", run(folder, "batch", ".", "--periodic", "--out=a", "--resume", "--folds=1").stderr)
  end)

  it("gives the same files over MPI", function()
    support.slow()
    local mpirun = require("support.sched").mpirun()
    run(folder, "batch", ".", "--periodic", "--out", "one", "--segment-s=7")
    local words = lists.append(mpirun, { support.whistler, "batch", ".", "--periodic", "--out=mpi", "--segment-s=7" })
    local result = support.exec(lists.merge(lists.append(words, FLAGS), { cwd = folder }))
    assert.equal(0, result.status, result.stderr)
    assert.equal(2, #ws.load(folder .. "/mpi/candidates.csv"))
    assert.equal(support.read(folder .. "/one/candidates.csv"), support.read(folder .. "/mpi/candidates.csv"))
  end)

  it("searches segments apart, and goes on past a bad file", function()
    support.write(folder .. "/bad.dada", "not a recording")
    local result = run(folder, "batch", "beam2.fil", "bad.dada", "--periodic", "--segment-s=7", "--out=b", "--report")
    assert.equal(1, result.status)
    assert.matches("1 not searched:%s+bad.dada", result.stderr)
    local found = ws.load(folder .. "/b/candidates.csv"):sort "from_s"
    assert.same({ 0, 8 }, { found[1].from_s // 1, (found[2].from_s + 0.5) // 1, found[3] })
    assert.is_true(found[1].id ~= found[2].id)
    os.remove(folder .. "/bad.dada")
  end)

  it("rejects a time series' tone that is in every beam", function()
    for beam = 1, 3 do
      local tone = { period_s = 0.02, dm = 50, snr = 30, duty_cycle = 0.1 }
      ws.simulate { tsamp_s = 1e-3, length_s = 16, seed = beam, dm = 50, pulsars = { tone } }
        :save(("%s/beam%d.tim"):format(folder, beam))
    end
    local groups = ws.group(folder .. "/*.tim")
    local found = groups:periodic(function(obs) return obs end, { max_beams = 2 })
    assert.same({ 0, 3 }, { #found, #found.rejected:filter { multibeam = true } })
    found:plot(support.tmpfile "a.png")
    assert.equal(3, #groups:periodic(function(obs) return obs, { min_score = 0 } end, { max_beams = 2 }))
  end)

  it("refuses the other search's options", function()
    assert.matches("subbands is for single", run(folder, "batch", ".", "--periodic", "--no-subbands", "--out=c").stderr)
    assert.matches("%-%-min%-period%-s needs %-%-periodic", run(folder, "batch", ".", "--out=c").stderr)
  end)
end)
