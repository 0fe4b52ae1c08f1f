-- Running out of disk or memory, storms of interference, and outputs that are named like inputs.
local formats = require "support.formats"
local lfs = require "lfs"
local search = require "support.search"
local support = require "support"

local SKY = support.tmpfile "sky.fil"
ws.settings { device = "cpu", quiet = true }
ws.simulate {
  length_s = 4,
  nchan = 64,
  seed = 1,
  pulses = { { time_s = 2, dm = 300, snr = 40 } },
  pulsars = { { period_s = 0.1, dm = 20, snr = 30 } },
}:save(SKY)
local VOLTS = support.simulate("volts.dada", { "--band", 1400, 16, "--nsamples", 262144, "--impulse", 0.008, 5, 400 })

describe("memory that arrays have filled", function()
  local CROWDED = { "tests/support/crowded.lua", "--no-record", "--sky", SKY, "--volts", VOLTS }
  local IMPULSE_S = 0.008 - 5 / 2.41e-4 * (1400 ^ -2 - 1407.5 ^ -2) -- in the highest channel
  -- The value that each job must give, and how closely.
  local TRUTH = {
    search = { 300, 3 },
    process = { 300, 3 },
    fft = { 0.1, 5e-4 },
    ffa = { 0.1, 5e-4 },
    fold = { 30, 4 },
    arrays = { 1 << 18, 1 },
    kernel = { 1 << 19, 0 },
    coherent = { IMPULSE_S, 2e-5 },
    zero_copy = { IMPULSE_S, 2e-5 },
  }

  local function check(result)
    local printed = result.stdout .. result.stderr
    assert.equal(0, result.status, printed)
    local said = {}
    for freed, job, outcome in result.stdout:gmatch "(%w+)\t([%w_]+)\t([^\n]*)" do
      said[job] = said[job] or {}
      said[job][freed] = outcome
    end
    for job, truth in pairs(TRUTH) do
      assert.near(truth[1], tonumber(said[job].first), truth[2], printed)
      for _, freed in ipairs { "none", "16", "128" } do
        assert.is_truthy(said[job][freed] == "right" or said[job][freed]:find "memory", printed)
      end
      assert.equal("right", said[job].all, printed)
    end
    return said
  end

  it("lets work fit or refuse, and is used again once they are dropped (cpu)", function()
    local said = check(support.run_capped(500000, CROWDED))
    assert.matches("this search needs %d+ MiB .*of host memory, .* free", said.search.none)
    assert.equal("right", said.search["128"])
  end)

  it("lets work fit or refuse, and is used again once they are dropped (gpu)", function()
    if #support.devices() == 1 then
      support.skip "no GPU"
    elseif os.getenv "WHISTLER_TEST_WHOLE_GPU" ~= "1" then
      support.skip "fills the GPU: run this file alone, with WHISTLER_TEST_WHOLE_GPU=1"
    end
    local said = check(support.run { "--device", "gpu", table.unpack(CROWDED) })
    assert.matches("memory", said.process.none)
  end)
end)

-- Every file in a folder and below it, by name, with its contents.
local function contents(folder)
  local files = {}
  for name in support.exec({ "find", ".", "!", "-type", "d", cwd = folder }).stdout:gmatch "%./([^\n]+)" do
    files[name] = support.read(folder .. "/" .. name)
  end
  return files
end

describe("a full disk", function()
  -- Writes every kind of output, and prints what became of each.
  local RECIPE = support.write(support.tmpfile "outputs.lua", ([[
    local obs, volts = ws.open %q, ws.open %q
    local found = obs:dedisperse(300):pulses()
    local fold = obs:fold { period_s = 0.1, dm = 20 }
    local function try(name, write)
      print(name, select(2, pcall(write, name)) or "")
    end
    local function save(value, ...)
      for _, name in ipairs { ... } do
        try(name, function() value:save(name) end)
      end
    end
    save(obs, "obs.fil", "obs.fits", "obs.npy")
    save(obs:dedisperse(20), "series.tim", "series.dat")
    save(volts, "volts.dada")
    save(found, "found.csv", "found.fits", "found.npy", "found.cand", "found.h5")
    save(fold, "fold.ar")
    save(ws.zeros(9), "array.npy")
    for _, name in ipairs { "fold.png", "fold.pdf", "fold.svg" } do
      try(name, function() fold:plot(name, { dpi = 30 }) end)
    end
    try("fold.html", function(name) fold:report(name) end)
    try("line.sgy", function(name) ws.save_segy({ samples = ws.zeros { 3, 50 } }, name, { tsamp_s = 0.004 }) end)
  ]]):format(SKY, VOLTS))

  local MOUNT = "mount -t tmpfs -o size=16m none disk"
  -- Each runs the arguments in `disk`, a copy of `before` that takes no more, and leaves the result in `after`.
  local WAYS = {
    ["No space left on device"] = {
      "unshare", "-rm", "sh", "-c",
      MOUNT .. [[ && cp -r before/. disk && cd disk && ! cat /dev/zero >ballast 2>/dev/null || exit 99
      "$@" 2>&1; status=$?; rm ballast && cp -r . ../after && exit $status]],
    },
    ["File too large"] = {
      "sh", "-c",
      'cp -r before after && cd after && ulimit -f 0 && exec "$@" 2>&1',
    },
  }

  local earlier = support.tmpdir()
  setup(function()
    local result = support.run { RECIPE, "--device", "cpu", "--no-record", cwd = earlier }
    assert.equal(0, result.status, result.stderr)
    support.write(earlier .. "/found.run.json", "an earlier record")
  end)

  for cause, way in pairs(WAYS) do
    -- Runs whistler among the earlier outputs, which must come through unchanged and alone.
    local function run(...)
      local folder = support.tmpdir()
      assert(lfs.mkdir(folder .. "/disk") and os.execute(("cp -r '%s' '%s/before'"):format(earlier, folder)))
      if way[1] == "unshare" and support.exec({ "unshare", "-rm", "sh", "-c", MOUNT, cwd = folder }).status ~= 0 then
        support.skip "cannot mount a tmpfs"
      elseif way[1] == "sh" and os.getenv "WHISTLER_SANITIZED" then
        support.skip "clang's OpenMP cannot start under ulimit -f"
      end
      local command = { cwd = folder, env = { WHISTLER_CACHE = "cache" }, table.unpack(way) }
      for _, word in ipairs { "sh", support.whistler, "--device", "cpu", "--quiet", ... } do
        command[#command + 1] = word
      end
      local result = support.exec(command)
      local after = contents(folder .. "/after")
      for name, bytes in pairs(contents(earlier)) do
        assert(after[name] == bytes, name .. " has changed")
        after[name] = nil
      end
      assert.is_nil((next(after)))
      return result
    end

    describe("that says " .. cause, function()
      it("fails every kind of output by its name", function()
        local failed = 0
        for name, outcome in run(RECIPE).stdout:gmatch "(%S+)\t([^\n]*)" do
          if support.exists(earlier .. "/" .. name) or not outcome:find "without its hdf5 plugin" then
            assert.is_true(support.exists(earlier .. "/" .. name), name)
            assert.equal(("%s: cannot write: %s"):format(name, cause), outcome)
          end
          failed = failed + 1
        end
        assert.equal(18, failed)
      end)

      it("fails a command", function()
        local result = run("search", SKY, "--max-dm", 400, "--out", "found")
        assert.equal(1, result.status)
        assert.matches("found.csv: cannot write: " .. cause, result.stdout, 1, true)
      end)

      it("fails a journal", function()
        local result = run("--journal", "tasks.db", "-e", "ws.map({ 1, 2 }, math.abs)")
        assert.equal(1, result.status)
        local said = result.stdout:match "tasks.db: cannot keep a journal: ([^\n]*)"
        assert.is_true(said == cause or said == "database or disk is full", result.stdout)
      end)

      if way[1] == "unshare" then -- the compiler needs room somewhere
        it("costs a kernel only its place in the cache", function()
          local code = [=[
            local twice = ws.kernel { args = "const float x[n], float y[n]", over = "i < n", body = "y[i] = 2 * x[i];" }
            print(twice { x = { 1, 2 } }:sum())]=]
          assert.equal("6.0\n", run("-e", code).stdout)
        end)
      end
    end)
  end

  it("fails a run whose results fit but whose record does not", function()
    local folder = support.tmpdir()
    local words = { support.whistler, "search", SKY, "--max-dm", 400, "--out", "found", "--device", "cpu" }
    local limited = 'ulimit -f 2 && exec "$@" 2>&1'
    local result = support.exec { "sh", "-c", limited, "sh", cwd = folder, table.unpack(words) }
    assert.equal(1, result.status)
    assert.matches("found.run.json: cannot write: File too large", result.stdout, 1, true)
    assert.same({ "found.csv", "found.rejected.csv" }, require("ws.lists").sorted_names(contents(folder)))
    assert.near(300, support.read_csv(folder .. "/found.csv")[1].dm, 3)
  end)

  it("fails a search whose candidates go to standard output", function()
    local words = { support.whistler, "search", SKY, "--max-dm", 400, "--device", "cpu" }
    local result = support.exec { "sh", "-c", '"$@" >/dev/full', "sh", table.unpack(words) }
    assert.equal(1, result.status)
    assert.matches("cannot write the output: No space left on device", result.stderr, 1, true)
  end)
end)

describe("a storm", function()
  it("of pulses is reported, and bursts within and after it are still found", function()
    local pulses = { { time_s = 6, dm = 200, snr = 20 }, { time_s = 1.5, dm = 250, snr = 60 } }
    math.randomseed(1)
    for i = 3, 300 do
      pulses[i] = { time_s = 3 * math.random(), dm = 20 * math.random(), snr = 20 + 80 * math.random(), width_s = 2e-3 }
    end
    local obs = ws.simulate { length_s = 8, nchan = 64, nbits = 8, pulses = pulses }
    local found = formats.warns({ "fainter pulses there are missed" }, search.run, obs, { max_dm = 300 })
    assert.near(20, search.match(found, pulses[1]).snr, 3)
    search.match(found, pulses[2])
    assert.is_true(#found <= #pulses)
  end)

  it("of tones gives rows that are among them", function()
    local path = support.tmpfile "tones.dat"
    local noise = ws.simulate { length_s = 64, dm = 5 }
    noise:save(path)
    -- 3,000 lines from 90 to 1800 Hz, each of 100 times the noise's power.
    local nsamp = noise.header.nsamp
    local spectrum, is_tone = ws.zeros(nsamp // 2 + 1), {}
    for i = 1, 3000 do
      local bin = math.floor(64 * 90 * 1.001 ^ i)
      spectrum[bin + 1], is_tone[bin] = 10 * math.sqrt(nsamp), true
    end
    local samples = (noise:read():reshape { nsamp } + ws.irfft(spectrum)):totable()
    for i, sample in ipairs(samples) do
      samples[i] = ("<f"):pack(sample)
    end
    local obs = ws.open(support.write(path, table.concat(samples)))
    local found = obs:periodic { min_period_s = 5.2e-4, harmonics = 1, folds = 0 }
    assert.is_true(#found > 100)
    for _, row in ipairs(found) do
      assert.is_true(is_tone[math.floor(64 / row.period_s + 0.5)], row.period_s)
    end
  end)
end)

describe("an input is not replaced", function()
  local MASK, PAR = "1200-1210\n", "F0 10\nDM 20\nPEPOCH 60000\nRAJ 00:00:00\nDECJ 00:00:00\n"
  local SEARCH = "search sky.fil --max-dm 20 "

  -- Each is a shell command that makes the input, and whistler's arguments.
  for _, case in ipairs {
    { "ln -s sky.fil out.csv", SEARCH .. "--out out" },
    { "ln sky.fil out.csv", SEARCH .. "--out out" },
    { "mkdir x && cp mask out.csv", SEARCH .. "--mask out.csv --out ./x/../out" },
    { "ln -s mask out.csv", SEARCH .. "--mask mask --out out --no-record" },
    { "ln mask out.csv", SEARCH .. "--mask mask --out out" },
    { "echo 50 0.1 >out.csv", "periodic sky.fil --max-dm 5 --folds 0 --zaplist out.csv --out out" },
    { "ln par out.ar", "fold sky.fil --par par --site gbt --out out" },
    { "ln volts.dada out.fil", "coherent volts.dada --dm 5 --tsamp-s 16e-6 --out out" },
    { "mkdir out && ln mask out/candidates.csv", "batch sky.fil --max-dm 20 --mask mask --out out" },
    { "cp mask out.csv", "completeness sky.fil --max-dm 20 --mask out.csv --out out" },
    { [[ln mask out.npy && echo 'ws.open "sky.fil":mask "mask":read():save "out.npy"' >r.lua]], "r.lua" },
    { "cp mask out.png", SEARCH .. "--mask out.png --timeline out.png" },
    { "cp mask out.run.json", SEARCH .. "--mask out.run.json --out out" },
    { [[echo 'ws.table { a = { 1 } }:save "out.csv"' >r.lua && ln -s r.lua out.csv]], "r.lua --no-record" },
  } do
    it(("after %s, by %s"):format(case[1], case[2]), function()
      local folder = support.tmpdir()
      support.write(folder .. "/mask", MASK)
      support.write(folder .. "/par", PAR)
      assert.equal(0, support.exec({ "cp", SKY, VOLTS, folder }).status)
      assert.equal(0, support.exec({ "sh", "-c", case[1], cwd = folder }).status)
      local before = contents(folder)
      local result = support.exec { "sh", "-c", 'exec "$0" --device cpu ' .. case[2], support.whistler, cwd = folder }
      assert.equal(1, result.status, result.stderr)
      local kind = case[1]:find "^ln %a+%.[fd]" and "a recording" or "an input"
      assert.matches(kind .. " .*will not be replaced", result.stderr)
      local after = contents(folder)
      for name, bytes in pairs(before) do
        assert(after[name] == bytes, name .. " has changed")
      end
    end)
  end
end)
