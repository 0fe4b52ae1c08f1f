local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local open, holds, warns, fails = formats.open, formats.holds, formats.warns, formats.fails
local value = formats.pattern(100)

for _, format in ipairs { "fil", "fits" } do
  local function parts(options)
    return formats.small(fixtures.with({ format = format, parts = { 30, 40, 25 } }, options or {}))
  end

  describe("parts of a ." .. format .. " observation", function()
    it("read as one file in any order, even across midnight", function()
      local p = parts { start_s = 86399.95 }
      for _, order in ipairs { { p[1], p[2], p[3] }, { p[3], p[1], p[2] }, { p[2], p[3], p[1] } } do
        holds(open(order), 95, 24, value)
        assert.equal(60000, open(order).header.mjd_day)
      end
    end)

    it("report a missing one, which moves no later time", function()
      local p = parts()
      holds(warns({ "gap of 0.04 s", "at 0.030000 s", p[1], p[3] }, ws.open, { p[3], p[1] }), 95, 24, function(t, c)
        return (t < 30 or t >= 70) and value(t, c) or 0
      end)
    end)

    for difference, options in pairs {
      band = { top_mhz = 1400 },
      ["number of channels"] = { nchan = 32 },
      ["bits a sample"] = { nbits = 16 },
      ["sample time"] = { tsamp_s = 0.002 },
      polarisations = { npol = 2 },
      signedness = { signed = true },
      beam = { header = format == "fil" and { ibeam = 3 } or { IBEAM = 3 } },
      PSRFITS = { format = format == "fil" and "fits" or "fil" },
      ["too much for one observation"] = { mjd = 60001 },
      overlaps = { start_s = 21599.998 },
    } do
      it("are refused for: " .. difference, function()
        local p, other = parts(), parts(options)[3]
        fails({ other, difference }, ws.open, { p[1], p[2], other })
      end)
    end

    it("are refused if one is listed twice", function()
      local p = parts()
      fails({ p[2], "twice" }, ws.open, { p[1], p[2], p[2] })
    end)

    it("may outnumber the file descriptors", function()
      local lengths = {}
      for i = 1, 200 do
        lengths[i] = 10
      end
      local paths, out = parts { parts = lengths }, support.tmpfile "joined.fil"
      local code = ('ws.open{"%s"}:save "%s"'):format(table.concat(paths, '","'), out)
      local result = support.exec { "sh", "-c", 'ulimit -n 40 && exec "$0" -e "$1"', support.whistler, code }
      assert.equal(0, result.status, result.stderr)
      holds(open(out), 2000, 24, value)
    end)
  end)
end

describe("parts of a filterbank", function()
  it("join when samples are shorter than the precision of tstart", function()
    holds(open(formats.small { parts = { 31, 33, 36 }, tsamp_s = 1e-7 }), 100, 24, value)
  end)
end)
