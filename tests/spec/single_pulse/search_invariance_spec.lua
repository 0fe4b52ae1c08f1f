-- Candidates depend on the data and the options, and not on how the work is done.
local fixtures = require "support.fixtures"
local search = require "support.search"
local support = require "support"

-- The low threshold brings in noise, which shows the least difference.
local OPTIONS = { max_dm = 600, min_snr = 6 }

local function busy_file()
  return (search.simulate "--nsamples 50001 --rfi --bursts 12 --dm 20 580 --width 0.3 30 --snr 14 --seed 3")
end

local function in_pieces(trials, cuts, options)
  local joined
  for i = 1, #cuts - 1 do
    local piece = trials:slice { from_s = cuts[i], to_s = cuts[i + 1] }:pulses(options)
    joined = joined and joined:append(piece) or piece
  end
  return joined:sort "time_s"
end

describe("candidates are identical", function()
  support.each_device(function(device, it)
    for _, subbands in ipairs { false, true } do
      local options = fixtures.with(OPTIONS, { subbands = subbands })
      local suffix = subbands and ", with subbands" or ""

      it("on any number of threads and in any memory" .. suffix, function()
        local expected, least = search.run(busy_file(), options), search.least_mib(search.run, busy_file(), options)
        assert.is_true(#expected >= 12)
        for _, settings in ipairs {
          { threads = 1 },
          { threads = 5 },
          { memory = least .. "M" },
          { memory = 2 * least .. "M", threads = 3 },
        } do
          local found = search.with_settings(settings, search.run, busy_file(), options)
          search.identical(expected, found, require("dkjson").encode(settings))
        end
      end)
    end

    it("for a burst stepped across a window's edge, in any memory", function()
      for _, time_s in ipairs { 1.79, 1.92, 2.044, 2.048, 2.052 } do
        local bursts = { { time_s = time_s } }
        local path = fixtures.observation { nsamp = 5000, bursts = bursts }
        local found, least = search.run(path), search.least_mib(search.run, path) .. "M"
        search.finds(found, bursts)
        search.identical(found, search.with_settings({ memory = least }, search.run, path), time_s)
      end
    end)

    it("for a file searched in pieces, even when cut at a burst", function()
      local obs = ws.open(busy_file())
      local trials = obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 600 }))
      local whole = trials:pulses { min_snr = 6 }:sort "time_s"
      local cuts = { 0, 0.01, whole[#whole // 2].time_s, 12.5, 13 }
      search.identical(whole, in_pieces(trials, cuts, { min_snr = 6 }), "in pieces", true)
    end)

    it("over several epochs, whole or in pieces", function()
      local epoch_s, bursts = 64 * 2.048, {}
      for _, time_s in ipairs { 50, epoch_s - 0.1, epoch_s + 0.03, 200, 2 * epoch_s, 3 * epoch_s - 0.002, 399.5 } do
        bursts[#bursts + 1] = { time_s = time_s, width_s = 0.008, snr = #bursts % 2 == 0 and 20 or 60 }
      end
      local obs = ws.open(fixtures.observation { nchan = 16, width_mhz = 4, nsamp = 400000, bursts = bursts })
      local trials = obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 600 }))
      search.finds(trials:pulses { min_snr = 8 }, bursts)
      local whole = trials:pulses { min_snr = 5 }:sort "time_s"
      for _, cuts in ipairs { { 0, epoch_s, 2 * epoch_s, 400 }, { 0, 50, 131, 140, 390, 400 } } do
        search.identical(whole, in_pieces(trials, cuts, { min_snr = 5 }), table.concat(cuts, " "), true)
      end
    end)

    it("for a bright pulsar searched in pieces", function()
      local bursts = {}
      for i = 1, 90 do
        bursts[i] = { time_s = 0.13 * i, snr = 10 + i * 37 % 50 }
      end
      local obs = ws.open(fixtures.observation { nchan = 64, width_mhz = 4, nsamp = 12000, bursts = bursts })
      local trials = obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 600 }))
      search.identical(trials:pulses():sort "time_s", in_pieces(trials, { 0, 3, 6.2, 9, 12 }), "in pieces", true)
    end)

    it("with every instruction set", function()
      local outputs = {}
      for i, isa in ipairs { "portable", "avx2", "avx512" } do
        local command = { "search", busy_file(), "--device", device, "--max-dm", 600, "--min-snr", 6 }
        local result = support.run(fixtures.with(command, { env = { WHISTLER_ISA = isa } }))
        assert.equal(0, result.status, result.stderr)
        outputs[i] = result.stdout
        assert.equal(outputs[1], outputs[i], isa)
      end
      assert.is_true(select(2, outputs[1]:gsub("\n", "")) > 12)
    end)
  end)
end)

describe("the CPU and the GPU", function()
  for _, subbands in ipairs { false, true } do
    it("give equivalent candidates" .. (subbands and ", with subbands" or ""), function()
      local options = { min_snr = 7, subbands = subbands }
      support.use "gpu"
      local found = search.run(busy_file(), options)
      support.use "cpu"
      assert.is_true(#found >= 12)
      search.equivalent(search.run(busy_file(), options), found)
    end)
  end

  -- A GPU measures candidates from the windows that it still holds, and cuts some out before it lets one go.
  it("give identical candidates for many more windows than the GPU holds, whole or sliced", function()
    local path = search.simulate "--nsamples 400000 --rfi --bursts 60 --dm 20 980 --width 0.3 60 --snr 20 --seed 4"
    local function run(device, from_s, to_s)
      support.use(device)
      local data = ws.open(path):clean():slice { from_s = from_s, to_s = to_s }
      return data:dedisperse(ws.dm_plan(data, { max_dm = 1000 })):pulses { min_snr = 6 }
    end
    for _, span in ipairs { { 0, 102.4 }, { 13.3, 71.7 } } do
      local found = run("gpu", span[1], span[2])
      assert.is_true(#found >= 30)
      search.identical(run("cpu", span[1], span[2]), found, span[1])
    end
  end)
end)
