local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local INF = [[
 Data file name without suffix          =  a
 Telescope used                         =  Parkes
 Instrument used                        =  Multibeam
 Object being observed                  =  J0000-0030
 J2000 Right Ascension (hh:mm:ss.ssss)  =  01:30:00.0000
 J2000 Declination     (dd:mm:ss.ssss)  =  -00:30:00.0000
 Data observed by                       =  unset
 Epoch of observation (MJD)             =  59000.500000000001000
 Barycentered?           (1 yes, 0 no)  =  0
 Number of bins in the time series      =  100
 Width of each time series bin (sec)    =  0.001
 Any breaks in the data? (1 yes, 0 no)  =  0
 Type of observation (EM band)          =  Radio
 Beam diameter (arcsec)                 =  840
 Dispersion measure (cm-3 pc)           =  241
 Central freq of low channel (MHz)      =  802
 Total bandwidth (MHz)                  =  200
 Number of channels                     =  100
 Channel bandwidth (MHz)                =  2
 Data analyzed by                       =  unset
 Any additional notes:
    Dispersion measure = 3 was tried too.
]]

-- The path of a .dat whose sample t is 1000 + t, with an .inf edited by pairs of patterns and replacements.
local function series(...)
  local text, edits, samples = INF, { ... }, {}
  for i = 1, #edits, 2 do
    local edited, count = text:gsub(edits[i], edits[i + 1])
    assert(count > 0, edits[i])
    text = edited
  end
  for t = 0, 99 do
    samples[t + 1] = ("<f"):pack(1000 + t)
  end
  local stem = support.tmpfile "a [1] 星"
  support.write(stem .. ".inf", text)
  return support.write(stem .. ".dat", table.concat(samples))
end

local function inf_of(path)
  return (path:gsub("dat$", "inf"))
end

local function with_breaks(...)
  local lines = "%1 1\n"
  for i, pair in ipairs { ... } do
    lines = lines .. (" On/Off bin pair #  %d = %s\n"):format(i, pair)
  end
  return series("(Any breaks.-=)  0\n", lines)
end

local function assert_described(stream)
  local h = stream.header
  assert.same({ "PRESTO", "J0000-0030", "Parkes", false }, { h.format, h.source, h.telescope, h.barycentric })
  assert.same({ 100, 0.001, 241, 22.5, -0.5 }, { h.nsamp, h.tsamp_s, h.dm, h.ra_deg, h.dec_deg })
  assert.same({ 801, 1001, 1000, 59000 }, { h.freq_lo_mhz, h.freq_hi_mhz, h.ref_freq_mhz, h.mjd_day })
  assert.near(43200 + 86400e-12, h.mjd_s, 1e-10)
end

describe("a PRESTO series", function()
  it("opens by either name or both", function()
    local path = series()
    for _, names in ipairs { path, inf_of(path), { inf_of(path), path } } do
      local stream = formats.open(names)
      assert_described(stream)
      assert.equal(ws.open(path).key, stream.key)
      formats.holds(stream, 100, 1, function(t)
        return 1000 + t
      end)
    end
  end)

  it("reads an .inf as people edit it", function()
    for _, edits in ipairs {
      { "\n", "\r\n", "^", "\239\187\191" },
      { "\n", "\n\n", " +=  ", "\t=" },
      { "1 yes, 0 no", "1=yes, 0=no", "Number of bins", "NUMBER  OF BINS" },
      { "^(.-\n)( Telescope.-\n)(.*)( Data analyzed)", "my notes\n%1%3%2%4" },
      { " Channel bandwidth.-\n", "", "=  241", "= 2.41E2  # from timing" },
      { " Any additional.*", "", " Number of bins.-\n", "" },
    } do
      assert_described(formats.open(series(table.unpack(edits))))
    end
  end)

  it("names what is wrong", function()
    formats.fails({ ".inf", "Dispersion measure", '"24,1"' }, ws.open, series("=  241", "=  24,1"))
    formats.fails({ ".inf", "twice" }, ws.open, series("( Total.-\n)", "%1 Total bandwidth = 3\n"))
    formats.fails({ "tsamp_s" }, ws.open, series(" Width.-\n", ""))
    formats.fails({ "band is missing" }, ws.open, series(" Central.-\n", ""))
    formats.fails({ "not a PRESTO .inf" }, ws.open, series("^.*$", "[Version]"))
    formats.fails({ "UTF-16" }, ws.open, series(".", "%0\0"))
    formats.fails({ "on/off pair" }, ws.open, with_breaks("0, 50", "40, 99"))
    formats.warns({ "100 whole samples", "says 120" }, ws.open, series("(series +=  )100", "%1120"))
    formats.warns({ "total bandwidth is 300" }, ws.open, series("=  200", "=  300"))
    formats.warns({ "no radio band" }, ws.open, series(" Dispersion measure %(.*( Data analyzed)", "%1"))
    local path = series()
    os.remove(inf_of(path))
    formats.fails({ ".inf: No such file" }, ws.open, path)
  end)

  it("leaves out padding, and saves it as the mean", function()
    local stream = formats.warns({ "gap" }, ws.open, with_breaks("0, 19", "30, 79", "99, 99"))
    local function expected(t)
      return (t < 20 or t >= 30 and t < 80) and 1000 + t or 0
    end
    formats.holds(stream, 100, 1, expected)
    local path = support.tmpfile "b.dat"
    stream:save(path)
    formats.holds(ws.open(path), 100, 1, expected)
    assert.near(1000 + (190 + 2725) / 70, ("<f"):unpack(support.read(path), 4 * 25 + 1), 0.01)
    path = support.tmpfile "c.dat"
    stream:slice { from_s = 0.025 }:save(path)
    formats.holds(ws.open(path), 75, 1, function(t)
      return expected(t + 25)
    end)
  end)

  it("keeps a barycentric epoch, which is at infinite frequency", function()
    local stream = formats.warns({ "barycentred" }, ws.open, series("(Barycentered.-=  )0", "%11"))
    assert.near(43201, stream.header.mjd_s, 1e-6)
    local dat, tim = support.tmpfile "b.dat", support.tmpfile "b.tim"
    stream:save(dat)
    stream:save(tim)
    assert.matches("59000.500000000001000\n[^\n]*=  1\n", support.read(inf_of(dat)))
    assert.is_true(ws.open(tim).header.barycentric)
  end)

  it("is saved with its band, and with times that refer to its own top", function()
    local obs = ws.open(fixtures.observation { nsamp = 7000 }):clean()
    for _, part in ipairs { obs, obs:slice { to_mhz = 1400 } } do
      local arrival = part:dedisperse(300):pulses()[1].mjd_inf
      for _, name in ipairs { "b.dat", "b.tim" } do
        local path = support.tmpfile(name)
        part:dedisperse(300):save(path)
        local saved = formats.open(path)
        formats.equal(part:dedisperse(300), saved)
        local pulse = saved:pulses()[1]
        for _, edge in ipairs { "freq_lo_mhz", "freq_hi_mhz" } do
          assert.near(part.header[edge], saved.header[edge], 1e-9)
          assert.near(part.header[edge], pulse[edge], 1e-9)
        end
        assert.near(arrival, pulse.mjd_inf, 0.005 / 86400)
      end
    end
  end)

  it("is saved as both files or neither, and never over its input", function()
    local source, folder = series(), support.tmpdir()
    local stream, obs = ws.open(source), ws.open(formats.small())
    formats.fails({ "input" }, stream.save, stream, source)
    formats.fails({ "input" }, stream.save, stream, (source:gsub("dat$", "DAT")))
    formats.fails({ "24 columns" }, obs.save, obs, folder .. "/b.dat")
    formats.fails({ "nbits" }, stream.save, stream, folder .. "/b.dat", { nbits = 8 })
    support.exec { "mkdir", folder .. "/b.inf" }
    formats.fails({ "b.inf", "folder" }, stream.save, stream, folder .. "/b.dat")
    assert.equal("b.inf\n", support.exec({ "ls", "-A", folder }).stdout)
  end)
end)
