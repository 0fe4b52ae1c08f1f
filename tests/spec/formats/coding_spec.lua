-- Samples with the wrong sign or byte order are noticed, and awkward but sound ones are left alone.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local voltages = require "support.fixtures_voltages"

local open, warns = formats.open, formats.warns

local function noise(options, more)
  local base = fixtures.with({ nchan = 32, nsamp = 1500, bursts = {} }, options)
  return fixtures.observation(fixtures.with(base, more or {}))
end

describe("a warning names the option that mends", function()
  for name, options in pairs {
    ["signed nibbles"] = { nbits = 4, signed = true, mean = 0, header = { signed = false } },
    ["signed bytes"] = { signed = true, mean = 0, header = { signed = false } },
    ["signed words"] = { nbits = 16, signed = true, mean = 0, sigma = 300, header = { signed = false } },
    ["signed PSRFITS"] = { format = "fits", signed = true, mean = 0, header = { SIGNINT = 0 } },
    ["unsigned bytes"] = { mean = 128, sigma = 20, header = { signed = -1 } },
    ["unsigned PSRFITS"] = { format = "fits", mean = 115, header = { SIGNINT = 1 } },
  } do
    it("wrapped " .. name, function()
      local path, signed = noise(options), options.signed or false
      warns({ path, "wrap around", "signed = " .. tostring(signed) }, ws.open, path)
      formats.equal(open(noise(options, { header = {} })), open(path, { signed = signed }))
    end)
  end

  for name, options in pairs {
    words = { nbits = 16, mean = 3000, sigma = 200 },
    ["quiet words"] = { nbits = 16, mean = 1030 },
    floats = { nbits = 32 },
    ["whole floats"] = { nbits = 32, round = true },
    PSRFITS = { format = "fits", nbits = 16, mean = 0, sigma = 500 },
  } do
    it("byte-swapped " .. name, function()
      local big_endian = options.format ~= "fits"
      local path = noise(options, { byte_order = big_endian and ">" or "<" })
      warns({ path, "byte-swapped", "big_endian = " .. tostring(big_endian) }, ws.open, path)
      formats.equal(open(noise(options)), open(path, { big_endian = big_endian }))
    end)
  end

  local function from(first, period, level)
    return function(t, spectrum)
      for c = 1, t % period < first and #spectrum or 0 do
        spectrum[c] = level
      end
    end
  end

  it("a file that begins with zeros", function()
    local late = { nsamp = 4000, signed = true, mean = 0, header = { signed = false }, edit = from(1100, 4000, 0) }
    warns({ "wrap around" }, ws.open, noise(late))
  end)

  it("voltages in offset binary", function()
    local codes = require("support").read(noise { mean = 128 }):sub(-40000)
    local path = voltages.file(voltages.dada_header {}, codes)
    warns({ path, "signed = false" }, ws.open, path)
    open(path, { signed = false })
  end)

  it("nothing in data that saturate, drop out, or fill their range", function()
    for _, options in ipairs {
      { mean = 20, sigma = 3, edit = from(1, 5, 255) },
      { mean = 20, sigma = 3, edit = from(1, 5, 200) },
      { mean = 235, sigma = 3, edit = from(1, 5, 0) },
      { mean = 128, sigma = 100 },
      { mean = 128, sigma = 1e4 },
      { nbits = 4, mean = 7.5, sigma = 5 },
      { nbits = 16, mean = 32768, sigma = 15000 },
      { nbits = 32, mean = 0, sigma = 1e-32 },
      { nbits = 32, edit = from(1, 2, 0 / 0) },
    } do
      open(noise(options))
    end
  end)
end)
