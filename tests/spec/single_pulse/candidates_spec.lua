-- The search as Lua and the command line present it. What it finds is tested with the stages.
local fixtures = require "support.fixtures"
local session = require "ws.c.session"
local support = require "support"

local BURSTS = { { time_s = 1, snr = 30 }, { time_s = 2.5, dm = 200, snr = 12 } }
local COLUMNS = "time_s,dm,snr,width_s,freq_lo_mhz,freq_hi_mhz,mjd,ref_freq_mhz,mjd_inf,band_share,search_snr"
  .. ",id,score,dm_error,source,source_rows,significance,scattering_s,smearing_s,local_snr,zero_dm_snr,linear_snr"
  .. ",narrow_share"

local path, obs, plan
setup(function()
  path = fixtures.observation { nsamp = 4000, nchan = 64, width_mhz = 4, bursts = BURSTS }
  obs = ws.open(path)
  plan = ws.dm_plan(obs, { min_dm = 150, max_dm = 400 })
end)

local function search(options)
  return obs:clean():dedisperse(plan):pulses(options)
end

describe("a plan", function()
  it("is a table of trials, in segments that add up", function()
    assert.equal(150, plan[1].dm)
    assert.is_true(plan.dm[#plan] >= 400)
    local trials = 0
    for _, segment in ipairs(plan.segments) do
      assert.same({ dm = segment.min_dm, downsample = segment.downsample }, plan[trials + 1])
      trials = trials + segment.trials
    end
    assert.equal(#plan, trials)
  end)

  it("prints its trials, loss and memory", function()
    local text = tostring(ws.dm_plan(obs, { loss = 0.05 }))
    assert.matches("^plan of %d+ trials, DM 0 to 20", text)
    assert.matches("S/N loss: at most 5%%", text)
    assert.matches("memory: at least %d", text)
  end)

  it("gives a dedispersed stream its DMs, and keeps the band", function()
    local h = obs:dedisperse({ 300, 100 }):slice({ to_s = 1 }).header
    assert.same({ { 300, 100 }, 2, 1246, 1502 }, { h.dms, h.nchan, h.freq_lo_mhz, h.freq_hi_mhz })
    assert.matches("dedispersed at DM 300", tostring(obs:dedisperse(300)))
  end)

  it("is part of a stream's key", function()
    local key = obs:dedisperse(plan).key
    assert.equal(key, obs:dedisperse(ws.dm_plan(obs, { min_dm = 150.0, max_dm = 400.0 })).key)
    assert.are_not.equal(key, obs:dedisperse(ws.dm_plan(obs, { min_dm = 150, max_dm = 400, loss = 0.1 })).key)
    assert.are_not.equal(key, obs:dedisperse(plan.dm).key)
  end)
end)

describe("candidates", function()
  it("have their columns, the stream and what was covered", function()
    local found = search { min_snr = 8 }
    assert.equal(COLUMNS, table.concat(found.columns, ","))
    assert.equal(2, #found)
    assert.near(1, found[1].time_s, 0.004)
    assert.equal(obs:clean():dedisperse(plan).key, found.stream.key)
    local c = found.coverage
    assert.same({ 0, 4, 150, #plan, {} }, { c.from_s, c.to_s, c.min_dm, c.trials, c.swamped })
    assert.matches("^2 candidates with S/N 8 or more\n  searched 0 to 4 s, DM 150 to", tostring(found))
    assert.same(c, found:sort("time_s"):head(1).coverage)
    assert.is_true(#found.profile > 0)
  end)

  it("give MJDs to the microsecond, with the plan's dispersion constant", function()
    local constant = 4148.808
    local csv = support.tmpfile "found.csv"
    obs:dedisperse(300, { dispersion_constant = constant }):pulses():save(csv)
    local row = support.read_csv(csv)[1]
    assert.near(row.time_s, (row.mjd - 60000.25) * 86400, 0.5e-6)
    assert.near(row.time_s - constant * 300 / 1500 ^ 2, (row.mjd_inf - 60000.25) * 86400, 0.5e-6)
  end)

  it("come from a saved time series at its own DM", function()
    local tim = support.tmpfile "series.tim"
    obs:clean():dedisperse(300):save(tim)
    local found = ws.open(tim):pulses()
    assert.equal(300, found[1].dm)
    assert.near(1, found[1].time_s, 0.004)
  end)

  it("need dedispersed data, and a floor below the threshold", function()
    assert.error_matches(function()
      obs:pulses()
    end, "needs dedispersed data")
    assert.error_matches(function()
      search { min_snr = 7, floor_snr = 8 }
    end, "would be missed")
  end)

  it("lower the floor for a low threshold", function()
    local series = obs:dedisperse(300)
    for min_snr, floor_snr in pairs { [9] = 6, [6] = 6, [5] = 4.25, [4] = 4 } do
      assert.equal(floor_snr, series:pulses({ min_snr = min_snr }).options.floor_snr)
    end
  end)
end)

describe("the cache", function()
  it("answers a new threshold as a fresh search does", function()
    search({ min_snr = 8 }).snr[1] = 0
    local recalled, fresh = search { min_snr = 20 }, search { min_snr = 20, cache = false }
    assert.same({ true, false, 1 }, { recalled.cached, fresh.cached, #fresh })
    assert.same(fresh, recalled)
  end)

  it("is not used for other options, or once the file has changed", function()
    search()
    assert.is_false(search({ max_width_s = 0.01 }).cached)
    assert.is_false(obs:clean({ threshold = 5 }):dedisperse(plan):pulses().cached)
    assert.is_true(search().cached)
    support.exec { "touch", "-d", "2001-01-01", path }
    assert.is_false(search().cached)
  end)

  it("repeats the search's warnings", function()
    local short = obs:slice { to_s = 0.3 }:dedisperse(2000)
    local mark = session.count_warnings()
    short:pulses()
    local first = session.warnings_since(mark)
    mark = session.count_warnings()
    assert.is_true(short:pulses().cached)
    assert.is_true(#first > 0)
    assert.same(first, session.warnings_since(mark))
  end)

  it("forgets the least recently used", function()
    local brief = obs:slice { to_s = 0.2 }
    local function was_cached(dm)
      return brief:dedisperse(dm):pulses().cached
    end
    local function crowd(key)
      require("ws.sched.cache").add { key = key, rows = 600000 } -- two do not fit
    end
    assert.is_false(was_cached(1) or was_cached(2))
    crowd "first"
    assert.is_true(was_cached(1))
    crowd "second"
    assert.is_true(was_cached(1))
    assert.is_false(was_cached(2))
  end)
end)

describe("whistler search", function()
  local function command(...)
    return support.run { "search", path, "--min-dm", 150, "--max-dm", 400, "--min-snr", 8, ... }
  end

  it("writes only CSV to standard output, and the summary to standard error", function()
    local result, expected = command(), support.tmpfile "expected.csv"
    search({ min_snr = 8 }):save(expected)
    assert.equal(support.read(expected), result.stdout)
    assert.matches("searched 0 to 4 s, DM 150 to .*masked", result.stderr)
  end)

  it("writes NAME.csv for --out, in silence with --quiet", function()
    local name = support.tmpfile "frb"
    assert.same({ status = 0, stdout = "", stderr = "" }, command("--out", name, "--quiet"))
    assert.equal(2, #ws.load(name .. ".csv"))
    assert.matches("^0 candidates", command("--out", name .. ".csv", "--no-clean", "--mask", "1250-1500").stdout)
    assert.equal(COLUMNS .. "\n", support.read(name .. ".csv"))
  end)

  it("refuses an output that it could not write before it reads anything", function()
    local result = support.run { "search", "absent.fil", "--out", support.tmpfile "no/such" }
    assert.matches("its folder does not exist", result.stderr)
    assert.equal(1, result.status)
  end)

  it("does not replace its mask file", function()
    local mask = support.write(support.tmpfile "beam.csv", "1300,1310\n")
    assert.equal(1, command("--mask", mask, "--out", mask).status)
    assert.equal("1300,1310\n", support.read(mask))
  end)

  it("exits 2 for an empty DM range", function()
    assert.equal(2, support.run({ "search", path, "--min-dm", 3000 }).status)
  end)

  it("profiles each step", function()
    local text = command("--profile").stderr
    for _, step in ipairs { "start-up", "device start", "output", table.unpack(search().profile.step) } do
      assert.matches("  " .. step, text, 1, true)
    end
  end)
end)
