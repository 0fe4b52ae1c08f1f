local fixtures = require "support.fixtures"
local formats = require "support.formats"
local fractions = require "ws.completeness.fractions"
local passes = require "ws.completeness.passes"
local streams = require "ws.stream"
local support = require "support"

local function noise(options)
  return ws.simulate(fixtures.with({ length_s = 30, nchan = 32, tsamp_s = 0.001 }, options or {}))
end

local function search_at(min_snr, plan_options)
  return function(stream)
    local plan = ws.dm_plan(stream, plan_options or { max_dm = 200 })
    return stream:clean():dedisperse(plan):pulses { min_snr = min_snr, max_width_s = 0.02 }
  end
end

local function measure(obs, options)
  local usual = { snrs = { 4, 16 }, dms = { 100 }, widths_s = { 0.004 }, count = 10, pipeline = search_at(9) }
  return ws.completeness(obs, fixtures.with(usual, options or {}))
end

describe("fractions", function()
  it("have Wilson's interval", function()
    -- Its ends are the p for which the count lies one binomial sigma from n p.
    for _, recovered in ipairs { 0, 3, 19, 20 } do
      for _, p in ipairs { fractions.interval(recovered, 20) } do
        assert.near(math.abs(recovered - 20 * p), math.sqrt(20 * p * (1 - p)), 1e-6)
      end
    end
  end)

  it("give limits by interpolation, over dips, and none that was not enclosed", function()
    local function limits(...)
      local cells = {}
      for i, recovered in ipairs { ... } do
        cells[i] = { snr = 4 + i, injected = 100, recovered = recovered }
      end
      return fractions.limits(cells)
    end
    local smooth = limits(20, 80, 100)
    assert.same({ 5.5, 6.5 }, { smooth.snr_50, smooth.snr_90 })
    assert.is_true(smooth.snr_90_lo < 6.5 and smooth.snr_90_hi > 6.5)
    assert.near(7.5, limits(0, 92, 68, 100).snr_90, 1e-9)
    for _, open in ipairs { limits(0, 50, 80), limits(95, 100) } do
      assert.are_not.equal(open.snr_90, open.snr_90)
    end
  end)
end)

describe("passes", function()
  it("hold every burst once, whole, and apart from the others across the band", function()
    for seed, length_s in ipairs { 3, 20, 2000 } do
      local h, bursts, placed = streams.values(noise { length_s = length_s }), {}, 0
      for id = 1, 200 do
        bursts[id] = { id = id, dm = id % 4 * 500, width_s = id % 3 * 0.002 }
      end
      local planned = passes.plan(h, bursts, { seed = seed, spacing_s = 0.4 })
      assert.is_true(#planned < 200 / math.min(length_s / 1.5, 100))
      for _, pass in ipairs(planned) do
        local top_s, bottom_s = -1, -1
        for _, burst in ipairs(pass) do
          local end_s = burst.time_s + fixtures.delay_s(burst.dm, h.freqs_mhz[32], h.ref_freq_mhz)
          assert.is_true(burst.time_s > math.max(top_s + 0.3999, 0) and end_s > bottom_s + 0.3999 and end_s < length_s)
          top_s, bottom_s, placed = burst.time_s, end_s, placed + 1
        end
      end
      assert.equal(200, placed)
    end
  end)

  it("put narrow bursts between wide ones, but no nearer to any than 256 of their own widths", function()
    local h, bursts = streams.values(noise { length_s = 500 }), {}
    for id = 1, 300 do
      bursts[id] = { id = id, dm = 0, width_s = 0.004 * 4 ^ (id % 3) }
    end
    local planned = passes.plan(h, bursts, { seed = 1 })
    assert.equal(4, #planned) -- the widest alone need 100 * 256 * 0.064 s
    for _, pass in ipairs(planned) do
      for i, a in ipairs(pass) do
        for _, b in ipairs { table.unpack(pass, i + 1) } do
          local least_s = math.max(256 * math.min(a.width_s, b.width_s), 32 * math.max(a.width_s, b.width_s))
          assert.is_true(b.time_s - a.time_s > 0.999 * least_s)
        end
      end
    end
  end)
end)

describe("ws.completeness", function()
  support.each_device(function(_, it)
    it("follows the curve that unit noise gives at a threshold", function()
      support.slow()
      local options = { snrs = { 9, 11, 12, 13, 15 }, count = 60, pipeline = search_at(12) }
      local result = measure(noise { length_s = 70 }, options)
      for i, expected in ipairs { 0.001, 0.16, 0.5, 0.84, 0.999 } do
        assert.equal(60, result[i].injected)
        assert.near(expected, result[i].fraction, 3.5 * math.sqrt(expected * (1 - expected) / 60) + 0.02)
      end
      assert.near(12, result.limits[1].snr_50, 0.45)
      assert.near(13.28, result.limits[1].snr_90, 1)
      assert.near(15, result[5].found_snr, 0.6)
    end)
  end)

  it("sees what a pipeline cannot find", function()
    local function first_half(stream)
      return search_at(9)(stream):filter(function(row)
        return row.time_s < 15
      end)
    end
    local result = measure(noise(), { snrs = { 20 }, dms = { 100, 900 }, count = 30, pipeline = first_half })
    for _, burst in ipairs(result.bursts) do
      assert.equal(burst.dm == 100 and burst.time_s < 15, burst.recovered)
    end
  end)

  it("does not count the data's own bursts", function()
    local placed = measure(noise()).bursts:filter { snr = 4 }:head(3)
    local result = measure(noise { pulses = placed:with { snr = 30 } })
    assert.same({ 7, 10 }, result.injected)
    assert.same({ 0, 10 }, result.recovered)
    assert.same(placed.time_s, result.bursts:filter { confused = true }.time_s)
    assert.matches("not counted: 3 bursts", tostring(result))
  end)

  it("works on a time series, and with bursts in part of the band", function()
    local series = ws.completeness(ws.simulate { dm = 40 }, { snrs = { 3, 14 }, widths_s = { 0.002 }, count = 10 })
    assert.same({ { 40, 40 }, { 0, 10 } }, { series.dm, series.recovered })
    local narrow = measure(noise(), { band_fill = 0.25, snrs = { 4, 30 } })
    assert.same({ 0, 10 }, narrow.recovered)
    assert.near(30, narrow[2].found_snr, 3) -- the whole band alone would give half
  end)

  it("counts a burst whose DM is uncertain because most of the band is masked", function()
    local burst = { time_s = 1, dm = 100, width_s = 0.004, freq_lo_mhz = 1200, freq_hi_mhz = 1500 }
    local function finds(time_s, dm)
      local columns = { time_s = { time_s }, dm = { dm }, snr = { 12 }, width_s = { 0.004 } }
      return require("ws.completeness.match").finder(streams.values(noise()), columns)(burst) ~= nil
    end
    assert.same({ true, false, false }, { finds(0.998, 120), finds(1.03, 100), finds(0.9, 300) })
  end)

  it("measures the loss that a plan promises", function()
    -- With the floor at the threshold the fast search decides, so the S/N that bursts need shows what it keeps.
    local obs, dms, snrs = noise { length_s = 100, nchan = 64 }, {}, {}
    for i = 1, 13 do
      dms[i], snrs[i] = 20 + 13.7 * i, 8 + i
    end
    for _, loss in ipairs { 0.08, 0.25 } do
      local plan = ws.dm_plan(obs, { max_dm = 200, loss = loss })
      local function fast(stream)
        return stream:dedisperse(plan):pulses { min_snr = 12, floor_snr = 12, max_width_s = 0.01 }
      end
      local result = measure(obs, { dms = dms, snrs = snrs, widths_s = { 0.001 }, count = 2, pipeline = fast })
      local needed = 8.5 + #snrs * (1 - ws.array(result.fraction):mean())
      assert.near(loss, 1 - 12 / needed, 0.05) -- the filters add up to 0.04, and few bursts meet the worst step
    end
  end)

  it("refuses what it cannot measure", function()
    formats.fails({ "DM 90000", "needs" }, measure, noise(), { dms = { 9e4 } })
    formats.fails({ "snrs", "empty" }, measure, noise(), { snrs = {} })
    formats.fails({ "each of widths_s" }, measure, noise(), { widths_s = { -1 } })
    formats.fails({ "the limit" }, measure, noise(), { count = 1000000 })
    formats.fails({ "must give candidates" }, measure, noise(), { pipeline = function() end })
  end)
end)

describe("whistler completeness", function()
  local folder
  local function run(...)
    local words = { "completeness", "beam.fil", "--dms", 100, "--widths-s", 0.004, "--count", 6, ... }
    local result = support.run(fixtures.with(words, { cwd = folder }))
    assert(result.status == 0, result.stderr)
    return result
  end
  setup(function()
    folder = support.tmpdir()
    noise { length_s = 6 }:save(folder .. "/beam.fil")
  end)

  it("takes the search's options, and writes tables and a figure", function()
    assert.matches("snr_90", run("--max-dm", 200, "--mask", "1200-1425", "--snrs", "8,30", "--out", "masked").stdout)
    local cells = support.read_csv(folder .. "/masked.csv")
    assert.same({ 0, 6 }, { cells[1].recovered, cells[2].recovered })
    assert.near(15, cells[2].found_snr, 1.5)
    assert.equal(12, #support.read_csv(folder .. "/masked.bursts.csv"))
    assert.equal(1, #support.read_csv(folder .. "/masked.limits.csv"))
    assert.matches("^\137PNG", support.read(folder .. "/masked.png"))
  end)

  it("gives the same on any workers, and through a copy of the search's recipe, which writes nothing", function()
    support.slow()
    local expected = run("--max-dm", 200, "--min-snr", 9, "--workers", 1, "--snrs", "8,10").stdout
    assert.equal(expected, run("--max-dm", 200, "--min-snr", 9, "--workers", 2, "--snrs", "8,10").stdout)
    support.write(folder .. "/mine.lua", ws.recipe "search")
    local words = "--max-dm 200 --min-snr 9 --out mine"
    assert.equal(expected, run("--recipe", "mine.lua", "--recipe-args=" .. words, "--snrs", "8,10").stdout)
    assert.is_false(support.exists(folder .. "/mine.csv"))
    support.write(folder .. "/function.lua", [[return function(obs)
      return obs:clean():dedisperse(ws.dm_plan(obs, {max_dm = 200})):pulses{min_snr = 9}
    end]])
    assert.equal(expected, run("--recipe", "function.lua", "--snrs", "8,10").stdout)
  end)
end)
