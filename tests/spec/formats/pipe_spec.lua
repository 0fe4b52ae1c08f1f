local support = require "support"

local quote = support.quote
local NCHAN, TSAMP_S = 32, 1e-3

-- A file of so many spectra, with a burst every 7 s and one just before the end.
local function recording(nsamp)
  local path, length_s, pulses = support.tmpfile "obs.fil", nsamp * TSAMP_S, {}
  for time_s = length_s - 0.4, 0, -7 do
    pulses[#pulses + 1] = { time_s = time_s, dm = 60, width_s = 4e-3, snr = 25 }
  end
  ws.simulate({ length_s = length_s, nchan = NCHAN, tsamp_s = TSAMP_S, seed = 5, pulses = pulses }):save(path)
  return path
end

local piped = support.piped

local function shell(folder, line)
  return support.exec { "sh", "-c", line, support.whistler, cwd = folder }
end

local function fails(words, ...)
  local ok, message = pcall(...)
  assert.is_false(ok)
  for _, word in ipairs(words) do
    assert.matches(word, message, 1, true)
  end
end

local function search(spectra)
  local plan = ws.dm_plan(spectra, { max_dm = 100 })
  return spectra:dedisperse(plan)
end

local function rows(trials)
  local found, path = trials:pulses { max_width_s = 0.02 }, support.tmpfile "rows.csv"
  found:save(path)
  return { support.read(path), found.coverage.to_s, found.coverage.masked_share }, #found
end

local SMOOTH = {
  args = "const float x[nt][nchan], float y[nt][nchan]",
  over = "t < nt, c < nchan",
  body = "y[t][c] = 4 * x[t][c] + x[max(t - 2, 0)][c] + x[min(t + 2, nt - 1)][c];",
}

local CHAINS = {
  plain = function(obs) return obs end,
  cleaned = function(obs) return obs:mask("presto:3:5"):clean() end,
  downsampled = function(obs) return obs:clean():downsample { time = 3, channels = 2 } end,
  sliced = function(obs) return obs:slice({ from_s = 0.1, from_mhz = 1300 }):clean():slice { to_s = 1e4 } end,
  applied = function(obs) return obs:apply(ws.kernel(SMOOTH), { halo = 2 }):clean() end,
}

describe("a pipe", function()
  local long
  setup(function()
    long = recording(300001)
  end)

  support.each_device(function(_, it)
    for name, chain in pairs(CHAINS) do
      it("gives a file's candidates and samples: " .. name, function()
        -- Shorter than a window, whole windows, and many times the ring.
        for _, path in ipairs { recording(1500), recording(8192), long } do
          local expected, count = rows(search(chain(ws.open(path))))
          assert.is_true(count > 0)
          assert.same(expected, (rows(search(chain(ws.open(piped(path)))))))
          local a, b = support.tmpfile "a.fil", support.tmpfile "b.fil"
          chain(ws.open(path)):save(a)
          chain(ws.open(piped(path))):save(b)
          assert.is_true(support.read(a) == support.read(b))
        end
      end)
    end

    it("can be sliced after dedispersion, and left before its end", function()
      for _, range in ipairs { { from_s = 200, to_s = 220 }, { from_s = 280, to_s = 400 } } do
        assert.same(rows(search(ws.open(long)):slice(range)), (rows(search(ws.open(piped(long))):slice(range))))
      end
    end)

    it("reads as a file's time series", function()
      local function series(path)
        local saved = support.tmpfile "series.npy"
        ws.open(path):clean():dedisperse(60):read():save(saved)
        return support.read(saved)
      end
      assert.is_true(series(long) == series(piped(long)))
    end)
  end)

  it("may carry PSRDADA, detected or of voltages in any layout", function()
    local function dada(keys)
      local header = require("support.fixtures_voltages").dada_header(keys)
      return support.write(support.tmpfile "obs.dada", header .. support.read(long):sub(-(5 << 19)))
    end
    local path = dada { NCHAN = NCHAN, NDIM = 1, NPOL = 1, STATE = "Intensity" }
    local a, b = support.tmpfile "a.fil", support.tmpfile "b.fil"
    ws.open(path):save(a)
    ws.open(piped(path)):save(b)
    assert.is_true(support.read(a) == support.read(b))
    local framed = { INSTRUMENT = "MKBF", NCHAN = 7, TSAMP = 7 / 16 }
    for _, keys in ipairs { {}, framed, { INSTRUMENT = "CASPSR", NDIM = 1, BW = 8 } } do
      path = dada(keys)
      for _, use in ipairs {
        function(volts) return volts end,
        function(volts) return volts:slice({ from_s = 0.001 }):coherent { dm = 3, nchan = 28 } end,
        function(volts) return volts:coherent({ dm = 3, nchan = 28 }):detect { tsamp_s = 7e-6, stokes = "IQUV" } end,
      } do
        local expected, read = use(ws.open(path)):read(), use(ws.open(piped(path))):read()
        assert.same(expected.shape, read.shape)
        assert.equal(0, (expected - read):abs():max())
      end
    end
    fails({ "pipe.fil: is a pipe", "search it live" }, function() ws.open(piped(path)):coherent_pulses {} end)
  end)

  it("is refused by what needs its length or its past", function()
    local path = recording(4000)
    local obs = ws.open(piped(path))
    assert.is_nil(obs.header.nsamp)
    for _, use in ipairs {
      function() obs:plot(support.tmpfile "a.png") end,
      function() obs:bandpass() end,
      function() obs:timeseries() end,
      function() obs:fold { period_s = 0.1, dm = 10 } end,
      function() search(obs):periodic() end,
      function() obs:inject { pulses = { { time_s = 1, dm = 9, width_s = 0.01, snr = 9 } } }:read() end,
      function() ws.burst(obs, { time_s = 1, dm = 60, width_s = 0.004 }) end,
      function() obs:save(support.tmpfile "a.fits") end,
      function() obs:save(support.tmpfile "a.npy") end,
      function() obs:clean():save(support.tmpfile "a.fil", { nbits = 8 }) end,
      function() ws.map({ 1, 2 }, function() return obs:read() end, { workers = 2 }) end,
      function() ws.open { piped(path), path } end,
    } do
      fails({ "pipe.fil: is a pipe" }, use)
    end
    assert.same({ 4000, NCHAN }, obs:read().shape)
    fails({ "pipe.fil", "second time" }, obs.read, obs)
    local late = ws.open(piped(path)):slice { from_s = 5 }
    fails({ "pipe.fil: ends after 4 s" }, rows, search(late))
  end)

  it("is searched from standard input, and recorded with the file's hash", function()
    local folder = support.tmpdir()
    local line = '"$0" search %s --max-dm 100 --out a && cat %s | "$0" search - --no-live --max-dm 100 --out b'
    assert.equal(0, shell(folder, line:format(quote(long), quote(long))).status)
    assert.equal(support.read(folder .. "/a.csv"), support.read(folder .. "/b.csv"))
    local decode = require("dkjson").decode
    local input = decode(support.read(folder .. "/a.run.json")).inputs[1]
    local recorded = decode(support.read(folder .. "/b.run.json")).facts.pipes
    assert.same({ { name = "standard input", bytes = input.bytes, hash = input.hash } }, recorded)
    assert.matches("came from a pipe", support.run({ "verify", "b.run.json", cwd = folder }).stderr)
  end)

  it("ends cleanly when it is cut, empty, stalled or over the memory", function()
    local function run(writer, prefix, options)
      local line = '%s | %s "$0" search - --no-live --device cpu --max-dm 100 %s'
      return shell(support.tmpdir(), line:format(writer:format(quote(long)), prefix or "", options or ""))
    end
    local cut = run(("head -c %d %%s"):format(#support.read(long) - 5))
    assert.equal(0, cut.status)
    assert.matches("standard input: ends 27 bytes into a spectrum", cut.stderr)
    assert.matches("standard input: is empty", run("true").stderr)
    assert.matches("inside its header", run("head -c 50 %s").stderr)
    assert.matches("raise %-%-memory", run("cat %s", "", "--memory 1M").stderr)
    -- Without --foreground a SIGCONT follows. It can cancel the stop that the leak check waits for at exit.
    local interrupt = "timeout --foreground --preserve-status -s INT 1"
    for _, bytes in ipairs { 10, 3 << 20 } do
      local stalled = run(("{ head -c %d %%s; sleep 2; }"):format(bytes), interrupt)
      assert.equal(130, stalled.status)
      assert.equal("", stalled.stdout)
    end
  end)
end)
