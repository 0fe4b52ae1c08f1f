-- Random chains of stages give the same bits fused as when each stage's output is first stored as floats.
-- CHAINS=FIRST-LAST chooses the seeds.
--
-- A chain is not cut where the next stage needs more than values, because floats would lose it:
-- - weights. Cleaning steps, folds and searches use the noise fit and windows of the latest :normalise, through
--   masks and slices in time. Floats would be normalised again, which "a bright pulsar" bounds below;
-- - a file's integers, to which an injection rounds its signal, and by which a burst's fit knows saturation.
local dynspec = require "ws.c.dynspec"
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local random = math.random
local BURST, PERIOD_S = { time_s = 2.2, dm = 150, width_s = 0.006, snr = 40 }, 0.0731

local function pick(list)
  return list[random(#list)]
end

local function coin()
  return random(2) == 1
end

-- A burst, a pulsar, hum, spikes and two bad channels, in a file of any depth, perhaps with a gap.
local function random_source(format, npol)
  local fits, nbits = (format or pick { "fil", "fits" }) == "fits", npol and 8 or pick { 1, 2, 4, 8, 8, 16, 32 }
  local opt = { format = fits and "fits" or "fil", nbits = nbits, ascending = coin(), seed = random(3), nsblk = 200 }
  opt.nchan, opt.width_mhz = nbits < 8 and 8 * random(3, 5) or random(19, 41), 4
  opt.bursts, opt.npol = { BURST }, npol or fits and nbits == 8 and random(2) or 1
  opt.parts = { 200 * random(13, 16), 200 * random(2), fits and 200 * random(5, 12) or random(999, 2400) }
  opt.scale = fits and coin() and function(row, c)
    return 1 + (row + c) % 3 / 64
  end or nil
  local sigma = nbits >= 8 and 8 or nbits == 4 and 2.5 or 1
  function opt.edit(t, spectrum)
    local common = 0.2 * math.sin(t / 9) + (t % 1777 == 900 and 4 or 0)
    for c = 1, opt.nchan do
      local turns = (t / 1000 - fixtures.delay_s(60, 1504 - 4 * c, 1500)) / PERIOD_S
      spectrum[c] = spectrum[c] + sigma * (common + (turns % 1 < 0.08 and 0.4 or 0))
    end
    spectrum[5] = spectrum[5] + (t // 300 % 2) * 3 * sigma
    spectrum[12] = spectrum[12] + (t // 40 == 30 and 4 * sigma or 0)
  end

  local paths, gap = fixtures.observation(opt), coin()
  local name = ("%d-bit %s%s"):format(nbits, opt.format, gap and " with a gap" or "")
  return ws.open(gap and { paths[1], paths[3] } or paths), name, paths[1]
end

local function kernel(more, body)
  local args = "const float x[nt][nchan], float y[nt][nchan]" .. more
  return ws.kernel { args = args, over = "t < nt, c < nchan", body = body }
end

local SMOOTH = kernel("", "y[t][c] = x[t][c] + 0.25f * x[max(t - 3, 0)][c];")
local ABSENT = kernel("", "y[t][c] = x[t][c] != x[t][c];")
local REPLAY = kernel(", const float all[n][nchan], long first_sample", "y[t][c] = all[first_sample + t][c];")

-- The same header over a table of the samples. A saved file would lose the masks, start and reference frequency.
local function stored(stream)
  local all = ws.where(stream:apply(ABSENT):read():gt(0), 0 / 0, stream:read())
  local replay = require("ws.declare").find("stream:apply").run(stream, REPLAY, { halo = 0, args = { all = all } })
  local steps = require("ws.stream").state(replay).steps
  steps[#steps].args = { all = #steps } -- or every later call would write the table into the run's record
  return replay
end

local function signals(h, quantise)
  local burst = { time_s = h.start_s + random() * h.length_s / 2, dm = random(200), snr = 30, width_s = 0.008 }
  return { pulses = { burst }, pulsars = { { period_s = 0.11, dm = 30, snr = 20 } }, quantise = quantise }
end

-- Each gives a method and its arguments. `weights` is what it does with those; by default it applies them.
local STAGES = {
  {
    weights = "keeps",
    packed = true,
    function(h)
      return "slice", { from_s = h.start_s + random() * 0.4, to_s = h.start_s + h.length_s - random() * 0.4 }
    end,
  },
  { function(h)
    return "slice", { from_mhz = h.freq_lo_mhz + h.chan_width_mhz * random(2), to_mhz = h.freq_hi_mhz - random(0, 8) }
  end },
  {
    weights = "keeps",
    packed = true,
    function(h)
      return "mask", { channels = { pick { 1, h.nchan }, random(h.nchan) } }
    end,
  },
  {
    packed = true,
    function()
      local mask = { nchan = 48, width_mhz = 4, lowest_mhz = 1312, interval_s = 0.37, per = {} }
      for i = 1, 18 do
        mask.per[i] = i == 10 and coin() or { random(30, 47), random(30, 47) }
      end
      return "mask", formats.rfifind(mask)
    end,
  },
  { function(h)
    return "downsample", { time = h.tsamp_s < 0.002 and random(3) or 1, channels = h.nchan > 24 and random(3) or 1 }
  end },
  {
    packed = true,
    rounds = true,
    function(h)
      return "inject", signals(h, true)
    end,
  },
  { function(h)
    return "inject", signals(h, false)
  end },
  {
    weights = "keeps",
    packed = true,
    function()
      return "stokes", "I"
    end,
  },
  { function()
    return "apply", SMOOTH, { halo = 3 }
  end },
  {
    weights = "makes",
    function()
      return "normalise", { window_s = pick { 1.5, 3 } }
    end,
  },
  {
    weights = "makes",
    function()
      return "clean", { common = coin() or nil }
    end,
  },
}
for _, name in ipairs { "mask_outliers", "blank_spikes", "remove_zero_dm" } do
  table.insert(STAGES, {
    weights = "uses",
    function()
      return name
    end,
  })
end

-- The fused stream, and the unfused one: with any weights that it ends in, and as floats alone.
local function random_chain(source, names)
  local fused, unfused, pending, packed, rounding = source, source, {}, true, 0
  local steps = {}
  for i = 1, random(6) do
    local stage = pick(STAGES)
    local call = { stage[1](fused.header) }
    fused, names[#names + 1] = fused[call[1]](fused, table.unpack(call, 2)), call[1]
    steps[i], packed = { call = call, weights = stage.weights }, packed and stage.packed
    rounding = packed and stage.rounds and i or rounding
  end
  local wanted = true -- by a later step, or by the sink
  for i = #steps, 1, -1 do
    pending[i] = wanted
    wanted = steps[i].weights == "uses" or steps[i].weights == "keeps" and wanted
  end
  local weighted = false
  for i, step in ipairs(steps) do
    unfused = unfused[step.call[1]](unfused, table.unpack(step.call, 2))
    weighted = step.weights == "keeps" and weighted or step.weights == "makes" or step.weights == "uses"
    unfused = (i < rounding or weighted and pending[i]) and unfused or stored(unfused)
  end
  return fused, unfused, weighted and stored(unfused) or unfused
end

local function bytes_of(thing, name, options)
  local path = support.tmpfile(name)
  thing:save(path, options)
  return support.read(path)
end

-- A search may make its plan again from the steps, and those of `stored` lack their table.
local function searched(stream, planned)
  return stream:dedisperse(ws.dm_plan(planned or stream, { max_dm = 200 }))
end

-- Each gives a string, and perhaps that it met saturated samples.
local SINKS = {
  { "read", function(stream)
    return bytes_of(stream:read(), "x.npy")
  end },
  { "save", function(stream)
    return bytes_of(stream:stokes "I", "x.fil", { nbits = 32 })
  end },
  { "summaries", function(stream)
    return bytes_of(stream:bandpass(), "x.csv") .. bytes_of(stream:timeseries { max_rows = 700 }, "x.csv")
  end },
  { "plot", function(stream)
    local cut = dynspec.read(stream, { first = 11, bin = 7, columns = 99, dm = 150 })
    return bytes_of(dynspec.sums(cut, { group = 1 }), "x.npy")
  end },
  { "dedisperse", function(stream)
    local trials = stream:dedisperse { 0, 60, 61, 900 }:slice { from_s = stream.header.start_s + 0.1 }
    return bytes_of(trials:downsample { time = 3 }:read(), "x.npy")
  end },
  { "burst", function(stream)
    local _, burst = pcall(ws.burst, stream, { time_s = BURST.time_s, dm = BURST.dm, width_s = BURST.width_s })
    local clipped = type(burst) ~= "string" and (burst.saturated_share or 0) > 0
    return type(burst) == "string" and burst or ("%a %a %a"):format(burst.time_s, burst.dm, burst.snr), clipped
  end },
  {
    "fold",
    weights = true,
    function(stream)
      local fold = stream:fold { period_s = PERIOD_S, dm = 60 }
      return ("%.17g %.17g %.17g"):format(fold.snr, fold.period_s, fold.dm)
    end,
  },
  {
    "pulses",
    weights = true,
    function(stream)
      return bytes_of(searched(stream):pulses { max_width_s = 0.03, cache = false }, "x.csv")
    end,
  },
  {
    "periodic",
    weights = true,
    function(stream, fused)
      return bytes_of(searched(stream, fused):periodic { max_period_s = 0.2, folds = 1, cache = false }, "x.csv")
    end,
  },
}

local function compare_unfused()
  local source, name = random_source()
  local names, faults = { name }, {}
  local fused, unfused, floats = random_chain(source, names)
  for _, sink in ipairs(SINKS) do
    ws.settings { threads = 1, memory = 0 }
    local expected = sink[2](sink.weights and unfused or floats, fused)
    ws.settings { threads = random(4), memory = pick { 0, sink.weights and 96 << 20 or 6 << 20 } }
    local got, clipped = sink[2](fused)
    faults[#faults + 1] = got ~= expected and not clipped and sink[1] or nil
  end
  assert(#faults == 0, ("%s: %s differ"):format(table.concat(names, ", "), table.concat(faults, ", ")))
end

-- The same stages on two streams, but for those named.
local function both_chains(a, b, skipped)
  for _ = 1, random(5) do
    local call = { pick(STAGES)[1](a.header) }
    if not skipped[call[1]] then
      a, b = a[call[1]](a, table.unpack(call, 2)), b[call[1]](b, table.unpack(call, 2))
    end
  end
  ws.settings { threads = random(4) }
  return a, b
end

local function for_seeds(usual, test)
  local seeds = os.getenv "CHAINS" or "1-" .. (os.getenv "WHISTLER_TEST_FULL" == "1" and 15 or 1) * usual
  local first, last = seeds:match "(%d+)-(%d+)"
  local faults = {}
  for seed = tonumber(first), tonumber(last) do
    math.randomseed(seed)
    ws.settings { threads = 1, memory = 0 }
    local ok, fault = pcall(test)
    faults[#faults + 1] = not ok and ("seed %d: %s"):format(seed, fault) or nil
  end
  assert(#faults == 0, table.concat(faults, "\n"))
end

support.each_device(function(_, it)
  after_each(function()
    ws.settings { threads = 2, memory = 0 }
  end)

  it("gives every sink the same, fused or not, whatever the threads and memory", function()
    for_seeds(8, compare_unfused)
  end)

  it("reads a pipe as it reads the file", function()
    for_seeds(4, function()
      local path = select(3, random_source "fil")
      formats.equal(both_chains(ws.open(path), ws.open(support.piped(path)), { inject = true }))
    end)
  end)

  it("gives the same I with Q, U and V as without", function()
    for_seeds(2, function()
      local source = random_source("fits", 4)
      local alone, all = both_chains(source, source:stokes(), { inject = true })
      formats.equal(alone, all:stokes "I")
    end)
  end)

  it("keeps masks out of a plot of some channels", function()
    local part = ws.open(formats.small()):mask({ channels = { 3 } }):slice { from_mhz = 1497 }
    assert.same({ 0, 0, 1, 0 }, select(2, dynspec.read(part, { columns = 100 })).absent_shares)
  end)

  it("folds across a gap alike behind a stage that computes floats", function()
    local paths = fixtures.observation { nchan = 24, parts = { 2500, 333, 2500 }, bursts = {} }
    local obs, spin = ws.open { paths[1], paths[3] }, { period_s = PERIOD_S, dm = 60 }
    assert.equal(obs:fold(spin).snr, obs:downsample({ time = 1 }):fold(spin).snr)
  end)

  -- Without its mean, a pulse of S/N 300 and this shape has 289. Each route estimates the noise to a few per cent.
  it("folds a bright pulsar alike by every route", function()
    for _, spin in ipairs { { period_s = 0.25, dm = 30 }, { period_s = 0.7, dm = 30 } } do
      local sigma_s, nsamp, nchan, shape = 0.02 * spin.period_s, 16384, 32, {}
      local height = 8 * 300 / math.sqrt(nsamp * nchan * 0.02 * math.sqrt(math.pi))
      local function edit(t, spectrum)
        for c = 1, nchan do
          shape[c] = shape[c] or fixtures.delay_s(spin.dm, 1508 - 8 * c, 1500)
          local off_s = (t / 1000 - shape[c]) % spin.period_s - spin.period_s / 2
          spectrum[c] = spectrum[c] + height * math.exp(-0.5 * (off_s / sigma_s) ^ 2)
        end
      end
      local path = fixtures.observation { nchan = nchan, nsamp = nsamp, width_mhz = 8, bursts = {}, edit = edit }
      local obs = ws.open(path)
      local series = support.tmpfile "x.dat"
      obs:clean():dedisperse(spin.dm):save(series)
      local routes = { obs, obs:clean(), obs:clean():downsample { time = 2, channels = 2 }, stored(obs:clean()) }
      table.insert(routes, ws.open(series))
      for i, route in ipairs(routes) do
        assert.near(289, route:fold(spin).snr, 15, "route " .. i)
      end
    end
  end)
end)
