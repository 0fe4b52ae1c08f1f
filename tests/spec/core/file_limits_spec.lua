-- Every reader, with a file that is beyond the limits or that shrinks.
local every_format = require "support.every_format"
local format = require "ws.format"
local formats = require "support.formats"
local support = require "support"
local voltages = require "support.fixtures_voltages"

local GIB = 1 << 20

local function resize(path, bytes)
  assert.equal(0, support.exec { "truncate", "-s", bytes, path }.status)
  return path
end

-- The file is made larger than the cap, so that reading all of it would fail otherwise.
local function assert_refused(message, call, path, options)
  local code = ("%s(%q, %s)"):format(call, resize(path, "+64G"), format.literal(options))
  local result = support.run_capped(GIB, { "-e", code })
  assert.equal(1, result.status)
  assert.matches(message, result.stderr)
  return result.stderr
end

local function cards(...)
  return ("%-80s"):rep(select("#", ...)):format(...)
end

describe("in 1 GiB of memory,", function()
  it("too many channels are refused", function()
    for _, nchan in ipairs { (1 << 20) + 1, (1 << 31) - 1 } do
      for _, file in pairs(every_format(support.tmpfile "wide", nchan)) do
        assert_refused("1048576", "ws.open", table.unpack(file))
      end
    end
  end)

  it("the most channels are read", function()
    local path = resize(formats.small { header = { nchans = 1 << 20, foff = -1e-4 } }, "+2M")
    local result = support.run_capped(GIB, { "-e", ("print(ws.open(%q):read().shape[2])"):format(path) })
    assert.equal("1048576\n", result.stdout, result.stderr)
  end)

  it("a header that is too long is refused", function()
    local primary = cards("SIMPLE  = T", "BITPIX  = 8", "NAXIS   = 0")
    local psrfits = support.read(formats.small { format = "fits" })
    for _, case in ipairs {
      { "a.fil", ("<s4"):pack "HEADER_START" .. ("<s4i4"):pack("nbins", 1):rep(2000000), "25165824 bytes" },
      { "a.fits", primary, "4 MiB" },
      { "a.fits", psrfits:sub(1, psrfits:find "XTENSION" + 79), "4 MiB" },
      { "a.dada", voltages.dada_header():gsub("HDR_SIZE 4096", "HDR_SIZE 2e09"), "1 to 1048576" },
      { "a.raw", cards "OBSNCHAN= 4":rep(3000), "2560 cards" },
      { "a.npy", "\x93NUMPY\2\0" .. ("<I4"):pack(1 << 31), "10000 bytes", "ws.load" },
      { "a.fits", primary, "1 GiB", "ws.load" },
      { "a.csv", "a,b\n", "1024 MiB", "ws.load" },
    } do
      local path = support.write(support.tmpfile(case[1]), case[2])
      assert.matches(path, assert_refused(case[3], case[4] or "ws.open", path), 1, true)
    end
    assert_refused("a.inf: is over 1 MiB", "ws.open", (every_format(support.tmpfile "a").PRESTO[1]:gsub("dat$", "inf")))
  end)
end)

describe("a file that shrinks once it is open gives an error, as", function()
  for name, file in pairs(every_format(support.tmpfile "a")) do
    it(name, function()
      local stream, out = ws.open(file[1], file[2]), support.tmpfile "out.npy"
      resize(file[1], 40)
      formats.fails({ file[1], "shrunk" }, stream.read, stream)
      formats.fails({ file[1], "shrunk" }, stream.save, stream, out)
      assert.is_false(support.exists(out))
    end)
  end

  it("SEG-Y", function()
    local path = support.tmpfile "a.sgy"
    ws.save_segy({ samples = ws.zeros { 3, 5 } }, path, { tsamp_s = 0.004 })
    local segy = ws.open_segy(path)
    resize(path, 3700)
    formats.fails({ path, "shrunk" }, segy.read, segy)
  end)
end)
