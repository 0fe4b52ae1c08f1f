-- Every file that people type, saved in each of the ways that editors save them.
local catalogue = require "ws.periodic.catalogue"
local formats = require "support.formats"
local names = require "ws.batch.names"
local polyco = require "ws.fold.polyco"
local spin = require "ws.fold.spin"
local support = require "support"
local zaplist = require "ws.periodic.zaplist"

local folder = support.tmpdir()
local obs = ws.open(formats.small { path = folder .. "/beam.fil" })
local h = obs.header

local function replacing(pattern, replacement)
  return function(text)
    return (text:gsub(pattern, replacement))
  end
end

local WAYS = {
  ["as typed"] = tostring,
  ["Windows line ends"] = replacing("\n", "\r\n"),
  ["old Mac line ends"] = replacing("\n", "\r"),
  ["a byte-order mark"] = replacing("^", "\u{feff}"),
  ["tabs"] = replacing(" +", "\t"),
  ["blank lines"] = replacing("[^\n]*\n", "\n \t\n%0"),
  ["blanks around lines"] = replacing("([^\n]*)\n", "  %1  \n"),
  ["no last line end"] = replacing("\n$", ""),
  ["upper case"] = string.upper,
  ["lower case"] = string.lower,
}

local function masked(prefix)
  return function(path)
    local channels = {}
    for c, sum in ipairs(obs:mask(prefix .. path):read():sum { axis = 1 }:totable()) do
      channels[#channels + 1] = sum == 0 and c or nil
    end
    return channels
  end
end

local function first_candidate(path)
  local row = ws.load(path, { obs = obs })[1]
  return { row.time_s, row.dm, row.snr, row.width_s }
end

local INF = [[
 Data file name without suffix = series
 Epoch of observation (MJD) = 60000.5
 Number of bins in the time series = 4
 Width of each time series bin (sec) = 2e-3
 Dispersion measure (cm-3 pc) = 30
 Central freq of low channel (MHz) = 1401
 Number of channels = 50
 Channel bandwidth (MHz) = 2
]]

local POLYCO = [[
0534+2200  25-Feb-23   60000.00   60000.25000000000            60.000000 -0.123 -6.000
   1234567890.123456   25.000000000000  pks   60    3  1400.000
  1.00000000000000000D-03  9.00000000000000000D+02  0.00000000000000000D+00
]]

-- A name, a text, what reads it, and the numbers that must come out.
local FILES = {
  { "mask.txt", "# Radar\nFrom To\n1498 to 1499 MHz\n1480 1480.2 GPS\n", masked "", { 2, 3, 21 } },
  { "channels.txt", "Bad channels\n0:1, 5\n7\n", masked "channels0:", { 1, 2, 6, 8 } },
  { "flags.txt", "-ignorechan 0:1,5\n", masked "", { 19, 23, 24 } },
  { "kill.txt", "1\n0\n" .. ("1\n"):rep(22), masked "killfile:", { 2 } },
  { "found.singlepulse", "# DM Sigma Time\n 30.00 9.5 0.020000 20 2\n", first_candidate, { 0.0205, 30, 9.5, 0.002 } },
  { "found.cand", "9.5 20 2e-2 1 3 30 5 19 21\n", first_candidate, { 0.0205, 30, 9.5, 0.002 } },
  { "found.csv", "time_s,DM,snr,width_s\n0.02, 30, 9.5, 2e-3\n", first_candidate, { 0.02, 30, 9.5, 0.002 } },
  {
    "a.zaplist",
    "# Freq Width\n50 Hz 20 Hz mains\nB 1e2 20\n",
    function(path)
      local ranges = zaplist.read(path, { start_s = 0, length_s = 10, telescope = "" })
      return { ranges[1].from_hz, ranges[1].to_hz, ranges[2].from_hz }
    end,
    { 40, 60, 90 - 100 * 1.05e-4 },
  },
  {
    "a.par",
    "PSRJ J0534+2200\nC a remark\nRAJ 05:34:30\nDECJ +22:00:00\nF0 2.5D1 1\nDM 60\nPEPOCH 60000.25\nUNITS TDB\n",
    function(path)
      local target = spin(path, setmetatable({ barycentric = true }, { __index = h }))
      return { target.period_s, target.dm, target.position.ra_deg }
    end,
    { 0.04, 60, 83.625 },
  },
  {
    "polyco.dat",
    POLYCO,
    function(path)
      local target = polyco(path, h)
      return { target.period_s, target.dm }
    end,
    { 1 / (25 + 900 / 60), 60 },
  },
  {
    "pulsars.txt",
    "Name P0 DM\nB0100-00 0.5 30\n",
    function(path)
      local pulsar = catalogue.read(path).pulsars[1]
      return { pulsar.freq_hz, pulsar.dm }
    end,
    { 2, 30 },
  },
  {
    "series.inf",
    INF,
    function(path)
      support.write(folder .. "/series.dat", ("\0"):rep(16))
      local own = ws.open(path).header
      return { own.mjd, own.tsamp_s, own.dm, own.ref_freq_mhz }
    end,
    { 60000.5, 0.002, 30, 1499 },
  },
  {
    "picks.txt",
    "Stacking velocities\nCDP TWT (ms) Vrms (km/s)\n5 250 1.8\n5 1000 2.4\n",
    function(path)
      package.path = "examples/kirchhoff/?.lua;" .. package.path
      local pick = require("velocity").load(path)[1]
      return { pick.place.cdp, pick.time_s[2], pick.v[2] }
    end,
    { 5, 1, 2400 },
  },
}

describe("however it is saved,", function()
  for _, case in ipairs(FILES) do
    local name, text, read, expected = table.unpack(case)
    it(name .. " gives the same", function()
      for way, change in pairs(WAYS) do
        local ok, values = pcall(formats.warns, {}, read, support.write(folder .. "/" .. name, change(text)))
        assert(ok and #values == #expected, ("with %s: %s"):format(way, ok and table.concat(values, " ") or values))
        for i, value in ipairs(expected) do
          assert.near(value, values[i], 1e-9 * value, way)
        end
      end
    end)
  end

  it("a list names the same files, or ones that are not there", function()
    for way, change in pairs(WAYS) do
      local list = support.write(folder .. "/night.txt", change "# Tonight\nbeam.fil 1\n")
      local named = formats.warns({}, names.expand, { list })
      assert.same({ { file = folder .. (way == "upper case" and "/BEAM.FIL" or "/beam.fil") } }, named, way)
    end
    assert.matches("BEAM.FIL: No such file", support.run { "info", folder .. "/BEAM.FIL" }.stderr)
  end)

  it("a recipe prints the same, or its line is named", function()
    for way, change in pairs(WAYS) do
      local text = change "-- Doubles.\nx = 21\nprint(2 * x)\n"
      local result = support.run { support.write(folder .. "/recipe.lua", text) }
      if way == "upper case" then
        assert.matches("recipe.lua:3: 'PRINT' is not defined", result.stderr)
      else
        assert.equal("42\n", result.stdout, way)
      end
    end
  end)

  it("UTF-16 is read, or named as the cause", function()
    for _, case in ipairs(FILES) do
      local text = "\255\254" .. case[2]:gsub(".", "%0\0")
      local ok, values = pcall(case[3], support.write(folder .. "/" .. case[1], text))
      if ok then
        assert.same(case[3](support.write(folder .. "/" .. case[1], case[2])), values)
        text = text .. "a"
      end
      formats.fails({ case[1], "UTF-16" }, case[3], support.write(folder .. "/" .. case[1], text))
    end
  end)
end)
