local support = require "support"

-- Puts packed values at bytes counted from 1: {[byte] = {format, value}}.
local function header(size, order, fields)
  local bytes = ("\0"):rep(size)
  for at, field in pairs(fields) do
    local packed = string.pack(order .. field[1], field[2])
    bytes = bytes:sub(1, at - 1) .. packed .. bytes:sub(at + #packed)
  end
  return bytes
end

-- Two traces of three samples, built without whistler's writer.
local function made(spec)
  local order = spec.order or ">"
  local file = { [3217] = { "i2", 2000 }, [3221] = { "i2", 3 }, [3225] = { "i2", spec.code or 5 } }
  for at, field in pairs(spec.file or {}) do
    file[at] = field
  end
  local samples = string.pack(order .. (spec.kind or "f"):rep(3), table.unpack(spec.samples or { 1, -2, 3 }))
  local first, second = header(240, order, spec.trace or {}), header(240, order, spec.second or spec.trace or {})
  local bytes = header(3600, order, file) .. (spec.between or "") .. first .. samples .. second .. samples
  return support.write(support.tmpfile "地震 [1].sgy", bytes:sub(1, spec.cut))
end

describe("SEG-Y", function()
  it("is read in every format and either byte order", function()
    for code, kind in pairs { [2] = "i4", [3] = "i2", [5] = "f", [6] = "d", [8] = "i1", [9] = "i8", [11] = "I2" } do
      for _, order in ipairs { "<", ">" } do
        local samples = { 1, kind == "I2" and 65535 or -2, 100 }
        local trace = { [21] = { "i4", -7 } }
        local path = made { code = code, kind = kind, order = order, samples = samples, trace = trace }
        local read = ws.open_segy(path):read { from = 2 }
        assert.same({ { samples }, { -7 } }, { read.samples:totable(), read.cdp:totable() })
      end
    end
  end)

  it("has IBM floats, normalised or not", function()
    local segy = ws.open_segy(made { code = 1, kind = "I4", samples = { 0xc276a000, 0x42010000, 0x40280000 } })
    assert.same({ -118.625, 1, 0.15625 }, segy:read().samples[1]:totable())
    assert.same({ 2, 3, 0.002, "ibm32" }, { segy.ntraces, segy.nsamp, segy.tsamp_s, segy.format })
  end)

  it("has scaled coordinates, feet, angles and delays", function()
    local function x(scalar, file, units)
      local trace = { [71] = { "i2", scalar }, [73] = { "i4", 1250 }, [89] = { "i2", units or 1 } }
      return ws.open_segy(made { trace = trace, file = file }):read { samples = false }.source_x_m[1]
    end
    assert.same({ 12.5, 1250, 12500, 381 }, { x(-100), x(0), x(10), x(1, { [3255] = { "i2", 2 } }) })
    assert.is_true(x(1, nil, 2) ~= x(1, nil, 2))
    assert.equal(-0.04, ws.open_segy(made { trace = { [109] = { "i2", -40 } } }):read().start_s[2])
  end)

  it("may have more text, junk in unassigned bytes, or its lengths in the traces alone", function()
    for _, spec in ipairs {
      { file = { [3501] = { "i2", 256 }, [3505] = { "i2", 2 } }, between = ("@"):rep(6400) },
      { file = { [3505] = { "i2", 999 } } },
      {
        file = { [3217] = { "i2", 0 }, [3221] = { "i2", 0 } },
        trace = { [115] = { "i2", 3 }, [117] = { "i2", 2000 } },
      },
    } do
      local segy = ws.open_segy(made(spec))
      assert.same({ 0.002, { { 1, -2, 3 }, { 1, -2, 3 } } }, { segy.tsamp_s, segy:read().samples:totable() })
    end
  end)

  it("that is bad is refused, with the file and the cause", function()
    for cause, spec in pairs {
      ["shorter than the 3600 bytes"] = { cut = 100 },
      ["has no traces"] = { cut = 3600 },
      ["ends within trace 2"] = { cut = -2 },
      ["format code is 4"] = { code = 4 },
      ["number of samples"] = { file = { [3221] = { "i2", 0 } } },
      ["sample interval"] = { file = { [3217] = { "i2", 0 } } },
      ["extended text"] = { file = { [3501] = { "i2", 256 }, [3505] = { "i2", -1 } } },
      ["trace 2 says that it has 9 samples"] = { second = { [115] = { "i2", 9 } } },
      ["so 1 to 3 cannot be read"] = { to = 3 },
    } do
      local path = made(spec)
      local _, why = pcall(function()
        ws.open_segy(path):read { to = spec.to }
      end)
      assert.matches(path, why, 1, true)
      assert.matches(cause, why, 1, true)
    end
  end)

  it("is written in blocks, and read back in any range", function()
    local path, all = support.tmpfile "a.sgy", ws.range(1, 900 * 200, { dtype = "float32" }):reshape { 900, 200 }
    ws.save_segy(function(i)
      local samples = i <= 2 and all:slice { from = 450 * i - 449, to = 450 * i }
      local x, y = 3.85e7 * (i - 1), ws.range(1, 450) / 4 + 6e6
      return samples and { samples = samples, inline = i, cdp_x_m = x, cdp_y_m = y } or nil
    end, path, { tsamp_s = 0.0005, text = "First [line]!\nsecond" })
    local segy = ws.open_segy(path)
    local read = segy:read { from = 3, to = 899 }
    assert.equal(0, (read.samples - all:slice { from = 3, to = 899 }):abs():max())
    assert.same({ 6000000.75, 3.85e7, 1, 2 }, { read.cdp_y_m[1], read.cdp_x_m[-1], read.inline[448], read.inline[449] })
    assert.matches("C 1 First [line]!\nC 2 second\nC 3\n", segy.text, 1, true)
    assert.error_matches(function()
      ws.save_segy(read, path, { tsamp_s = 0.001 })
    end, "input")
  end)

  it("is not written at all if it cannot hold the traces", function()
    local path, samples = support.tmpfile "a.sgy", ws.zeros { 2, 5 }
    for cause, traces in pairs {
      ["cannot hold 1.5 as the cdp of trace 2"] = { samples = samples, cdp = { 1, 1.5 } },
      ["cannot hold 1e+12"] = { samples = samples, cdp_x_m = 1e12 },
      ["one for each of the 2"] = { samples = samples, inline = { 1 } },
      ["did you mean"] = { samples = samples, cdp_x = 1 },
      ["real array"] = { samples = ws.zeros(5) },
      ["of one length"] = function(i)
        return { samples = ws.zeros { 1, i } }
      end,
    } do
      assert.matches(cause, select(2, pcall(ws.save_segy, traces, path, { tsamp_s = 0.004 })), 1, true)
      assert.is_false(support.exists(path))
    end
  end)
end)
