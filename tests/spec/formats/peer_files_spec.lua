local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local function file(name, text)
  return support.write(support.tmpfile(name), text)
end

local BURSTS = { { time_s = 2.5 }, { time_s = 1, dm = 100, snr = 14 } }
local SKY = { nchan = 64, width_mhz = 4, nsamp = 4000, bursts = BURSTS }

describe("candidates", function()
  local path = fixtures.observation(SKY)
  local obs = ws.open(path)
  local found = search.run(obs)

  it("come back from each program's format, and can be measured and matched", function()
    search.count(2, found)
    local name = support.tmpfile "beam [1]"
    local written = found:export(name, { to = { "presto", "heimdall", "your", "fits" } })
    for i, extension in ipairs { ".singlepulse", ".inf", ".cand", ".your.csv", ".fits" } do
      assert.equal(name .. extension, written[i])
    end
    for _, extension in ipairs { ".singlepulse", ".cand", ".your.csv", ".fits" } do
      for _, back in ipairs { ws.load(name .. extension), ws.load(name .. extension, { obs = obs }) } do
        for i, row in ipairs(found) do
          assert.near(row.time_s, back[i].time_s, 0.00051)
          assert.near(row.dm, back[i].dm, 0.0051)
          assert.near(row.snr, back[i].snr, 0.0051)
          assert.near(1, back[i].width_s / row.width_s, 0.42)
        end
      end
      local back = ws.load(name .. extension, { obs = obs })
      assert.near(found[1].mjd_inf, back[1].mjd_inf, 0.0006 / 86400)
      assert.same({ 2, 2, 2, 2 }, ws.coincide({ found, back }).nbeams)
    end
    assert.near(300, ws.burst(obs, ws.load(name .. ".cand")[1]).dm, 5)
  end)

  it("count the file's samples, in time order, whatever was searched", function()
    local out = support.tmpfile "x.cand"
    search.run(obs:slice({ from_s = 0.5 }):downsample { time = 2 }):save(out)
    local first, second = support.read(out):match "^%S+\t(%d+)\t.-\n%S+\t(%d+)\t"
    assert.near(1000, tonumber(first), 3)
    assert.near(2500, tonumber(second), 3)
  end)

  it("name the part that holds them for `your`, at its first channel", function()
    local parts = fixtures.observation(fixtures.with(SKY, { parts = { 2000, 2000 }, ascending = true }))
    local whole, name = ws.open { parts[2], parts[1] }, support.tmpfile "x"
    local list = support.read_csv(found:export(name, { to = "your", obs = whole })[1])
    assert.same({ parts[2], parts[1] }, { list[1].file, list[2].file })
    assert.near(found[1].time_s - 2 + fixtures.delay_s(found[1].dm, 1248, 1500), list[1].stime, 1e-5)
    assert.near(found[1].time_s, ws.load(name .. ".your.csv", { obs = whole })[1].time_s, 1e-5)
  end)

  it("are exported by one flag, checked before the search", function()
    local folder = support.tmpdir()
    local result = support.run { "search", path, "--max-dm", 400, "--out", "b", "--export=presto,fits", cwd = folder }
    assert.equal(0, result.status, result.stderr)
    assert.equal(#ws.load(folder .. "/b.csv"), #ws.load(folder .. "/b.singlepulse"))
    assert.equal(2, support.run({ "search", path, "--out", "b", "--export", "prest", cwd = folder }).status)
    assert.equal(2, support.run({ "search", path, "--export", "presto", cwd = folder }).status)
  end)

  it("give empty files if there are none, and errors if they cannot be placed", function()
    local out, plain = support.tmpfile "x.singlepulse", ws.table { found[1] }
    found:filter({ snr = { min = 99 } }):save(out)
    assert.equal("", support.read(out))
    assert.same({ "time_s", "dm", "snr", "width_s" }, ws.load(out).columns)
    formats.fails({ "obs" }, plain.save, plain, out)
    formats.fails({ "'time_s' is missing" }, plain.save, plain:select "dm", out, { obs = obs })
    formats.fails({ "row 1", "dm" }, plain.save, plain:with { dm = 0 / 0 }, out, { obs = obs })
    formats.fails({ "one candidate" }, found.save, found, out .. ".h5")
    formats.fails({ "not in this observation" }, found.save, plain:with { time_s = 99 }, out .. ".h5", { obs = obs })
  end)

  it("are read from files as the programs write them", function()
    local sp = ws.load(file("a.singlepulse", "# DM  Sigma\r\n 10.00 6.5 0.000000 0 1\r\n 10.00 9.1 1.000000 500 3\r\n"))
    assert.same({ 9.1, 6.5 }, sp.snr)
    assert.near(1.001, sp[1].time_s, 1e-9)
    assert.same({ 0.006, 0.002 }, sp.width_s)
    local line = "16.8\t1234567\t1234.57\t3\t127\t475.284\t22\t1234560\t1234570\t"
    local cand = ws.load(file("2019-07-18-14:53:15_07.cand", line .. "\n"), { obs = obs })[1]
    assert.near(1234.5675, cand.time_s, 1e-9)
    assert.same({ 0.008, 7, 22 }, { cand.width_s, cand.beam, cand.members })
    assert.equal(12, ws.load(file("all.cand", line .. "1\t2048\t12\t16.8\t12\n"))[1].beam)
    line = "cfbf00003\t1\t60000.250028935185185\t300.00\t4.00\t19.5\t1500\t1248\ta.png\t01\t/my data/b.fil\n"
    local tx = ws.load(file("J0000-00_60000.2500000000_cfbf00003.cands", line))[1]
    assert.near(2.5, tx.time_s, 1e-5)
    assert.same({ 0.004, 1248, 1500, 3 }, { tx.width_s, tx.freq_lo_mhz, tx.freq_hi_mhz, tx.beam })
    assert.equal("/my data/b.fil", tx.file)
    formats.fails({ "obs" }, ws.load, file("renamed.cands", line))
    formats.fails({ "line 2", "3 values" }, ws.load, file("x.cand", "\n1 2 3\n"))
    formats.fails({ "line 1", "snr" }, ws.load, file("x.singlepulse", "1 two 3 4 5\n"))
  end)
end)

describe("a FITS table", function()
  it("keeps numbers, text, truth and units", function()
    local t = ws.table { name = { "it's", "", "脉冲" }, time_s = { 1 / 3, math.huge, -0.5 }, n = { 1, 2, 1 << 60 } }
    t = t:with { ok = { true, false, true }, flux = { 0 / 0, 1.5, 2 } }
    local path, again = support.tmpfile "t[1].fits", support.tmpfile "u.fits"
    t:save(path, { units = { flux = "Jy" } })
    ws.load(path):head(3):save(again)
    local back = ws.load(again)
    assert.same({ t.columns, t.name, t.time_s, t.n, t.ok }, { back.columns, back.name, back.time_s, back.n, back.ok })
    assert(back.flux[1] ~= back.flux[1])
    assert.same({ flux = "Jy", time_s = "s" }, back.column_units)
    formats.fails({ "'flux'" }, t.save, t, path, { units = { flx = "Jy" } })
    formats.fails({ "ASCII" }, t.save, t:with { ["é"] = 1 }, path)
  end)

  it("keeps its units through every query and in a worker, and is not mixed with other units", function()
    local function loaded(columns, units)
      local path = support.tmpfile(("units-%s.fits"):format(units.flux))
      ws.table(columns):save(path, { units = units })
      return ws.load(path)
    end
    local t = loaded({ f = { 1, 2 }, flux = { 3, 4 } }, { f = "GHz", flux = "Jy" })
    local other = loaded({ f = { 1 }, flux = { 5 }, w = { 6 } }, { f = "GHz", flux = "mJy", w = "us" })
    local plain = ws.table { f = { 1 }, n = { 7 } }
    assert.same({ flux = "Jy" }, t:select "flux".column_units)
    assert.same({ f = "GHz" }, t:group("f", function() return { flux = 1 } end).column_units)
    assert.same({ f = "GHz", flux = "Jy", w = "us" }, plain:append(t):append(other:select "w").column_units)
    assert.same({ f = "GHz", flux = "Jy", flux_2 = "mJy", w = "us" }, t:join(other, { on = "f" }).column_units)
    assert.same(t.column_units, plain:join(t, { on = "f" }).column_units)
    assert.same(t.column_units, ws.map({ t }, function(sent) return sent:sort "f" end)[1].column_units)
    formats.fails({ "'flux'", '"Jy"', '"mJy"' }, t.append, t, other)
    formats.fails({ "'flux'", '"Jy"', '"mJy"' }, t.join, t, other, { on = "flux" })
    assert.equal("Jy", t:append(other:with { flux = { 0.005 } }).column_units.flux)
    assert.equal("mJy", other.column_units.flux)
    local beam = { time_s = 1, dm = 9, snr = 9, width_s = 0.1, freq_lo_mhz = 1, freq_hi_mhz = 2, ref_freq_mhz = 2 }
    assert.same(t.column_units, ws.coincide { t:with(beam) }.column_units)
  end)

  it("is refused clearly if it is damaged or something else", function()
    local path = support.tmpfile "t.fits"
    ws.table({ x = ws.range(1, 1000) }):save(path)
    local bytes = support.read(path)
    for _, length in ipairs { 0, 100, 2880, 4000, 6000 } do
      formats.fails({ "cut.fits" }, ws.load, file("cut.fits", bytes:sub(1, length)))
    end
    formats.fails({ "ws.open" }, ws.load, formats.small { format = "fits" })
  end)
end)

describe("saved PSRFITS", function()
  for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
    it(("keeps %d-bit samples and the header"):format(nbits), function()
      local value = formats.pattern(math.min(1 << nbits, 30000))
      local source = formats.small { nbits = nbits, nsamp = 1100, value = value, ascending = nbits == 4 }
      local obs, path = ws.open(source):slice { from_s = 0.013 }, support.tmpfile "x.sf"
      obs:save(path)
      local back = formats.open(path)
      formats.equal(obs, back)
      assert.same({ nbits, 0.001 }, { back.header.nbits, back.header.tsamp_s })
      assert.same(obs.header.freqs_mhz, back.header.freqs_mhz)
      assert.near(21600.013, back.header.mjd_s, 1e-9)
      assert.equal(0, #support.read(path) % 2880)
    end)
  end

  it("keeps values through its scales, and masks through its weights", function()
    local obs = ws.open(formats.small()):downsample({ time = 3 }):mask "1490.0-1492.0"
    for nbits, step in pairs { [8] = 30 / 8, [16] = 30 / 256 } do
      local path = support.tmpfile "x.fits"
      obs:save(path, { nbits = nbits })
      assert((ws.open(path):read() - obs:read()):abs():max() < step)
    end
    formats.fails({ "dedispersed" }, obs.save, obs:dedisperse(0), support.tmpfile "x.fits")
  end)
end)
