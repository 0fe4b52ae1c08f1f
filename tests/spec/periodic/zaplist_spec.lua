local formats = require "support.formats"
local support = require "support"
local zaplist = require "ws.periodic.zaplist"

local NOWHERE = { start_s = 0, length_s = 1000, telescope = "" }
-- Toward the ecliptic at 18 h, near the March equinox, the Earth approaches at its whole 1e-4 c.
local GBT = { start_s = 0, length_s = 1000, telescope = "GBT", mjd_day = 59293, mjd_s = 0, ra_deg = 270, dec_deg = -23 }

local function file(name, text)
  return support.write(support.tmpfile(name), text)
end

local function assert_ranges(expected, given, h, tolerance)
  local ranges = formats.warns({}, zaplist.read, given, h or NOWHERE)
  assert.equal(#expected, #ranges)
  for i, range in ipairs(expected) do
    assert.near(range[1], ranges[i].from_hz, tolerance or 1e-9)
    assert.near(range[2], ranges[i].to_hz, tolerance or 1e-9)
  end
end

describe("a zaplist", function()
  it("has whole widths from PRESTO, and half widths from peasoup", function()
    assert_ranges({ { 49.9, 50.1 }, { 59.5, 60.5 } }, file("a.zaplist", "# Freq Width\n 60 1\n 50.0 0.2\n 60.1 0.1"))
    assert_ranges({ { 49.8, 50.2 } }, file("birdies.txt", "50.0 0.2\n"))
  end)

  it("has harmonics, whose widths may grow", function()
    local birds = file("a.birds", "#Freq Width #harm grow? bary?\n28 0.2 2 0 0\n60 0.2 2 1\n7 0.2\n")
    assert_ranges({ { 6.9, 7.1 }, { 27.9, 28.1 }, { 55.9, 56.1 }, { 59.9, 60.1 }, { 119.8, 120.2 } }, birds)
  end)

  it("can be a list or a table, and is at least a Fourier bin wide", function()
    local list = { 7, { freq_hz = 50, width_hz = 0, harmonics = 2 } }
    assert_ranges({ { 6.998, 7.002 }, { 49.9995, 50.0005 }, { 99.9995, 100.0005 } }, list)
    assert_ranges({ { 49, 51 } }, ws.table { freq_hz = { 50 }, width_hz = { 2 }, note = { "mains" } })
  end)

  it("is moved to the data's frame", function()
    local barycentric = file("a.zaplist", "B 1000 0.2\n")
    assert_ranges({ { 999.795, 1000.205 } }, barycentric)
    assert_ranges({ { 1000, 1000.2 } }, barycentric, GBT, 0.003)
    assert_ranges({ { 1000, 1000.2 } }, file("a.birds", "1000 0.2 1 0 1\n"), GBT, 0.003)
    local barycentred = setmetatable({ barycentric = true }, { __index = GBT })
    assert_ranges({ { 999.9, 1000.1 } }, barycentric, barycentred)
    assert_ranges({ { 999.8, 1000 } }, file("a.zaplist", "1000 0.2\n"), barycentred, 0.003)
  end)

  it("reads as people type it", function()
    for _, text in ipairs {
      "\239\187\191Freq\tWidth\r\n\r\n50.5\t0.2\r\n",
      "width_hz,freq_hz\n0.2,50.5\n,\n",
      "Freq,Width\n50.5,0.2\n,\n",
      '"50,5";"0,2"',
      "50.5 Hz 0.2 Hz mains (UK)",
      "5.05E1 2e-1 # mains",
    } do
      assert_ranges({ { 50.4, 50.6 } }, file("a.zaplist", text))
    end
  end)

  it("names what is wrong", function()
    for _, line in ipairs { "60 -1", "60 1 2.5", "60 1 2 3", "mains", "0.06 kHz 1", "1e999 1", ",0.2" } do
      formats.fails({ "a.zaplist, line 2" }, zaplist.read, file("a.zaplist", "50 1\n" .. line), NOWHERE)
    end
    formats.fails({ "over 1000000" }, zaplist.read, file("a.birds", "50 1 2000000000"), NOWHERE)
    formats.fails({ "entry 2", "freq_hz" }, zaplist.read, { 50, { freq = 60 } }, NOWHERE)
    formats.fails({ "entry 1" }, zaplist.read, { 0 / 0 }, NOWHERE)
    formats.warns({ "line 1", "pulsar" }, zaplist.read, file("a.birds", "P 1744-24A 25\n50 1"), NOWHERE)
    formats.warns({ "no frequencies" }, zaplist.read, file("a.birds", ""), NOWHERE)
  end)
end)
