local catalogue = require "ws.periodic.catalogue"
local formats = require "support.formats"
local support = require "support"

local function header(values)
  local h = { mjd = 60000, length_s = 600, freq_lo_mhz = 1200, freq_hi_mhz = 1500, ref_freq_mhz = 1500 }
  return setmetatable(values or {}, { __index = h })
end

local function file(name, text)
  return support.write(support.tmpfile(name), text)
end

local function match(known, period_s, dm, h, period_bary_s)
  local candidate = { period_s = period_s, period_bary_s = period_bary_s, dm = dm, dm_error = 0.5 }
  return { catalogue.match(known, candidate, h or header()) }
end

-- Two made-up pulsars, the second of which has no DM.
local LISTINGS = {
  ["a.csv"] = "Name,Period (ms),DM,RA,Dec\nB0100-00,500.000001,30,01:00:00,-00:30:00\nJ0200+10,123.456789,,,\n",
  ["b.csv"] = "psr;freq_hz;dm;ra_deg;dec_deg\nB0100-00;2,0000001;30;15;-0,5\nJ0200+10;8,1000001;;;\n",
  ["c.txt"] = "# name p0 dm raj decj\nB0100-00 0.50000001 30 01:00 -00:30\n\nJ0200+10 0.123456789 * * *\n",
  ["long.txt"] = [[
------------------------------------------------------------------------------------------------------
#     NAME              P0                     DM                RAJ                 DECJ
                        (s)                    (cm^-3 pc)        (hms)               (dms)
------------------------------------------------------------------------------------------------------
1     B0100-00  ab+01   0.50000001   3  ab+01  30.0   2  ab+01   01:00:00  1  ab+01  -00:30:00  1  ab+01
2     J0200+10  cd02    0.123456789 12  cd02   *      0  *       *         0  *      *          0  *
------------------------------------------------------------------------------------------------------
]],
  ["psrcat.csv"] = [[
#;NAME;;F0;;;DM;;;RAJ;;;DECJ;;;
;;;(Hz);;;(cm^-3pc);;;(hms);;;(dms);;;
1;B0100-00;ab+01;2.0000000;1e-7;ab+01;30;1;ab+01;01:00:00;1;ab+01;-00:30:00;1;ab+01;
2;J0200+10;cd02;8.1000001;1e-7;cd02;*;0;*;*;0;*;*;0;*;
3;J0300+10;cd02;*;0;*;*;0;*;*;0;*;*;0;*;
]],
  ["psrcat.db"] = [[
#CATALOGUE 9.9
PSRB     B0100-00        ab+01
PSRJ     J0102-0014
RAJ      01:00:00    1   ab+01
DECJ     -00:30:00   1   ab+01
P0       0.50000001  3   ab+01
DM       30.0        2   ab+01
@-----------------------------
PSRJ     J0200+10        cd02
F0       8.1000001D0
@-----------------------------
]],
}

describe("a catalogue", function()
  for name, text in pairs(LISTINGS) do
    it("is read from " .. name, function()
      local known = formats.warns({}, catalogue.read, file(name, text))
      local first = known.pulsars[1]
      assert.same({ 2, 30, 15, -0.5 }, { #known.pulsars, first.dm, first.ra_deg, first.dec_deg })
      assert.same({ "B0100-00", "1" }, match(known, 0.5, 30))
      assert.same({ "J0200+10", "1" }, match(known, 0.123456789, 400))
    end)
  end

  it("gives the harmonic, and nothing at another period or DM", function()
    local known = catalogue.read { { name = "A", period_s = 0.71451970, dm = 26.8 } }
    for text, ratio in pairs { ["1"] = 1, ["2"] = 2, ["1/3"] = 1 / 3, ["3/2"] = 1.5, ["17"] = 17 } do
      assert.same({ "A", text }, match(known, 0.7145197 / ratio, 27))
    end
    assert.same({}, match(known, 0.716, 27))
    assert.same({}, match(known, 0.7145197, 35))
    assert.same({ "A", "1" }, match(known, 0.7145197, 35, header { dm = 35 }))
  end)

  it("allows for the Earth's motion, an orbit and spin-down", function()
    local isolated = "PSRJ J1\nF0 300.000000 1 1e-9\nDM 10\n"
    local known = catalogue.read(file("a.par", isolated))
    assert.same({ "J1", "1" }, match(known, 1 / 300.028, 10))
    assert.same({ "J1", "1" }, match(known, 1 / 300.028, 10, nil, 1 / 300))
    assert.same({}, match(known, 1 / 300.028, 10, nil, 1 / 300.056))
    assert.same({}, match(known, 1 / 300.2, 10))
    known = catalogue.read(file("a.par", isolated .. "BINARY ELL1\nPB 0.1\nA1 1.0\n")) -- v/c is 7.3e-4
    assert.same({ "J1", "1" }, match(known, 1 / 300.2, 10))
    assert.same({}, match(known, 1 / 300.3, 10))
    known = catalogue.read { file("young.par", "F0 29.500000\nF1 -3.7D-10\nPEPOCH 50000\n"), file("b.par", isolated) }
    assert.same({ "young", "1" }, match(known, 1 / (29.5 - 3.7e-10 * 864e6), 10))
    assert.same({}, match(known, 1 / 29.5, 10))
  end)

  it("prefers the pulsar in the beam", function()
    local columns = { name = { "A", "B" }, period_s = { 0.5000001, 0.5001001 } }
    columns.ra_deg, columns.dec_deg = { 10, 200 }, { 0, 0 }
    local known = catalogue.read(ws.table(columns))
    assert.same({ "B", "1" }, match(known, 0.5, 10, header { ra_deg = 200.3, dec_deg = 0 }))
    assert.same({ "A", "1" }, match(known, 0.5, 10, header { ra_deg = 10, dec_deg = 1 }))
  end)

  it("of 4,000 pulsars seldom matches by chance", function()
    math.randomseed(1)
    local function draw()
      return { name = "A", period_s = 10 ^ (2 * math.random() - 1.5), dm = 300 * math.random() ^ 2, dm_error = 2 }
    end
    local rows = {}
    for i = 1, 4000 do
      rows[i] = draw()
      rows[i].ra_deg, rows[i].dec_deg = 270 + 20 * math.random(), 120 * math.random() - 60
    end
    local known = catalogue.read(rows)
    for h, most in pairs { [header()] = 15, [header { ra_deg = 280, dec_deg = 0 }] = 6 } do
      local matches = 0
      for _ = 1, 300 do
        matches = matches + (catalogue.match(known, draw(), h) and 1 or 0)
      end
      assert(matches <= most, matches .. " matches")
    end
    for i = 1, 50 do
      local h = header { ra_deg = rows[i].ra_deg, dec_deg = rows[i].dec_deg }
      assert.equal("1", select(2, catalogue.match(known, rows[i], h)))
    end
  end)

  it("names what is wrong", function()
    formats.fails({ "a.csv", "no periods" }, catalogue.read, file("a.csv", "name,dm\nA,3\n"))
    formats.fails({ "row 1", "no name" }, catalogue.read, file("a.csv", "period_s,dm\n1.5,3\n"))
    formats.fails({ "row 2", '"soon"' }, catalogue.read, file("a.csv", "name,p0\nA,1.5\nB,soon\n"))
    formats.fails({ "row 1", "above 0" }, catalogue.read, { { name = "A", period_s = -1 } })
    formats.fails({ "line 1", "position" }, catalogue.read, file("a.par", "F0 1\nRAJ 01:00\nDECJ 95:00\n"))
    formats.fails({ "line 2", "expected 3 values" }, catalogue.read, file("a.txt", "name p0 dm\nA 1.5\n"))
    formats.fails({ "row 1" }, catalogue.read, { 5 })
  end)
end)
