local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local small, open, holds, fails = formats.small, formats.open, formats.holds, formats.fails
local value = formats.pattern(100)

local function saved(stream, options, name)
  local path = support.tmpfile(name or "out.fil")
  stream:save(path, options)
  return open(path), path
end

local function data_of(path)
  return (support.read(path):match "HEADER_END(.*)$")
end

describe("a saved filterbank", function()
  for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
    it(("keeps %d-bit samples byte for byte, highest channel first"):format(nbits), function()
      local layout = { nbits = nbits, value = formats.pattern(1 << math.min(nbits, 16)) }
      local descending = small(layout)
      for _, path in ipairs { descending, small(fixtures.with(layout, { ascending = true })) } do
        local copy, copy_path = saved(open(path))
        assert.same({ nbits, 1500, 1477 }, { copy.header.nbits, copy.header.freqs_mhz[1], copy.header.freqs_mhz[24] })
        assert.is_true(data_of(descending) == data_of(copy_path))
      end
    end)
  end

  it("keeps signed bytes, and PSRFITS bytes whose scales change nothing", function()
    local function negative(t, c)
      return value(t, c) - 50
    end
    for _, layout in ipairs { { signed = true, value = negative }, { format = "fits" } } do
      local copy = saved(open(small(layout)))
      assert.equal(8, copy.header.nbits)
      holds(copy, 100, 24, layout.value or value)
    end
  end)

  it("has 32 bits wherever fewer would change a value", function()
    local function late_scale(row)
      return row == 9 and 0.3 or 1
    end
    for _, stream in ipairs {
      open(small()):downsample { time = 2 },
      open(small { format = "fits", npol = 4, value = formats.pattern(256) }):stokes "I",
      open(small { format = "fits", scale = late_scale }),
    } do
      local copy, path = saved(stream)
      assert.same({ 32, 1 }, { copy.header.nbits, copy.header.npol })
      assert.equal(4 * stream.header.nsamp * 24, #data_of(path))
      formats.equal(stream, copy)
    end
  end)

  it("has 8 bits when a packed spectrum would not fill whole bytes", function()
    local odd = open(small { nbits = 2, value = formats.pattern(4) }):slice { from_mhz = 1498 }
    formats.equal(odd, (saved(odd)))
    fails({ "whole bytes" }, odd.save, odd, support.tmpfile "x.fil", { nbits = 2 })
  end)

  it("starts when its slice does, and keeps the pointing and the coherent DM", function()
    local obs = open(small { format = "fits", start_s = 86399.99, header = { IBEAM = 3, CHAN_DM = 26.7 } })
    local h = saved(obs:slice { from_s = 0.03 }).header
    assert.same({ 60001, 0, 70, 3, 26.7 }, { h.mjd_day, h.start_s, h.nsamp, h.beam, h.coherent_dm })
    assert.same({ "fixture", "Parkes", -0.5 }, { h.source, h.telescope, h.dec_deg })
    assert.near(0.02, h.mjd_s, 4e-7)
    assert.near(obs.header.ra_deg, h.ra_deg, 1e-8)
  end)

  it("lists an uneven band", function()
    local copy = saved(open(small { nchan = 3, freqs_mhz = { 1300, 1499, 1500 }, ascending = true }))
    assert.same({ 1500, 1499, 1300 }, copy.header.freqs_mhz)
    holds(copy, 100, 3, value)
  end)

  it("scales each channel to the bits asked for, losing what theory says", function()
    local function bandpass(_, spectrum)
      for c = 1, #spectrum do
        spectrum[c] = spectrum[c] * c * 1e3
      end
    end
    local obs = open(fixtures.observation { nbits = 32, nchan = 8, bursts = {}, edit = bandpass })
    local function standardised(stream)
      local array = stream:read()
      return (array - array:mean { axis = 1 }) / array:std { axis = 1 }
    end
    for nbits, kept in pairs { [1] = 0.798, [2] = 0.939, [4] = 0.994, [8] = 0.999, [16] = 1 } do
      local copy = saved(obs, { nbits = nbits })
      assert.equal(nbits, copy.header.nbits)
      assert.near(kept, (standardised(obs) * standardised(copy)):mean(), 0.003)
    end
  end)

  it("warns of clipping, and puts masked channels at the noise's level", function()
    local obs = open(fixtures.observation { nbits = 32, nchan = 8, bursts = { { snr = 150, width_s = 1e-4 } } })
    local path = support.tmpfile "bright.fil"
    formats.warns({ path, "clipped" }, obs.save, obs:mask { channels = { 1 } }, path, { nbits = 8 })
    local copy = open(path):read()
    assert.equal(255, copy:max())
    assert.equal(128, copy[1][1])
  end)

  it("is the same whatever the threads and memory", function()
    finally(function()
      ws.settings { memory = 0, threads = 2 }
    end)
    local stream, files = open(fixtures.observation { nsamp = 3000 }):downsample { time = 3 }, {}
    for i, settings in ipairs { { threads = 1, memory = 0 }, { threads = 5, memory = "1M" } } do
      ws.settings(settings)
      files[i] = support.read(select(2, saved(stream, { nbits = 4 })))
    end
    assert.is_true(files[1] == files[2])
  end)
end)

describe("saving", function()
  it("writes a time series with its DM", function()
    local series = open(small { format = "tim", nchan = 1, nbits = 32, header = { refdm = 56.7 } })
    local copy = saved(series, nil, "out.TIM")
    assert.equal(56.7, copy.header.dm)
    holds(copy, 100, 1, value)
  end)

  it("refuses what a format cannot hold, and leaves nothing behind", function()
    local obs, folder = open(small()), support.tmpdir()
    fails({ "out.tim", "24 channels" }, obs.save, obs, folder .. "/out.tim")
    fails({ "out.bin", ".fil" }, obs.save, obs, folder .. "/out.bin")
    fails({ "out.fil", "not 3" }, obs.save, obs, folder .. "/out.fil", { nbits = 3 })
    fails({ "out.npy", "nbits" }, obs.save, obs, folder .. "/out.npy", { nbits = 8 })
    fails({ "none/out.fil", "folder does not exist" }, obs.save, obs, folder .. "/none/out.fil")
    assert.equal("", support.exec({ "ls", "-A", folder }).stdout)
  end)

  it("never replaces its input, under any name", function()
    local path, folder = small(), support.tmpdir()
    local obs, before = open(path), support.read(path)
    support.exec { "ln", "-s", path, folder .. "/soft.fil" }
    support.exec { "ln", path, folder .. "/hard.fil" }
    for _, name in ipairs { path, folder .. "/soft.fil", folder .. "/hard.fil" } do
      fails({ name, "input" }, obs.save, obs:slice { to_s = 0.01 }, name)
    end
    assert.is_true(before == support.read(path))
  end)

  it("keeps the old file if it fails part-way", function()
    local input, folder = small(), support.tmpdir()
    local obs, path = open(input), support.write(folder .. "/out.fil", "old")
    support.write(input, "")
    fails({ "shrunk" }, obs.save, obs, path)
    assert.equal("old", support.read(path))
    assert.equal("out.fil\n", support.exec({ "ls", "-A", folder }).stdout)
  end)
end)
