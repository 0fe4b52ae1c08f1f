local support = require "support"

local function fails(text, f, ...)
  local ok, message = pcall(f, ...)
  assert.is_false(ok)
  assert.matches(text, message, 1, true)
end

describe("a declared function", function()
  local zap = ws.define {
    name = "test_zap",
    args = { { "path", "path", optional = true } },
    options = {
      { "from_mhz", "number", required = true, above = 0 },
      { "max_dm", "number", default = 2000 },
      { "count", "integer", min = 1, max = 9 },
      { "fill", { "median", "zero" }, default = "median" },
      { "keep", "boolean", default = true },
    },
    run = function(path, opt)
      return opt, path
    end,
  }

  it("fills in defaults, keeps false, and leaves the caller's table alone", function()
    local given = { from_mhz = 1, keep = false, count = 8 / 2 }
    local opt = zap(given)
    assert.same({ from_mhz = 1, max_dm = 2000, fill = "median", keep = false, count = 4 }, opt)
    assert.equal("integer", math.type(opt.count))
    assert.is_nil(given.max_dm)
  end)

  it("lets an optional argument be left out before the options", function()
    assert.equal("a.png", select(2, zap("a.png", { from_mhz = 1 })))
    assert.is_nil(select(2, zap { from_mhz = 1 }))
  end)

  it("takes ~/ as the home folder", function()
    assert.equal((os.getenv "HOME" or "~") .. "/a", select(2, zap("~/a", { from_mhz = 1 })))
  end)

  it("names the nearest option", function()
    for typed, meant in pairs { form_mhz = "from_mhz", from = "from_mhz", dm_max = "max_dm", maxDM = "max_dm" } do
      fails(("no option '%s'; did you mean '%s'?"):format(typed, meant), zap, { [typed] = 1 })
    end
    fails("there are: from_mhz, max_dm, count, fill, keep", zap, { wavelength = 1 })
  end)

  it("refuses wrong values by name", function()
    fails("needs from_mhz", zap, {})
    fails("from_mhz must be a finite number, not nan", zap, { from_mhz = 0 / 0 })
    fails("from_mhz must be a finite number, not inf", zap, { from_mhz = math.huge })
    fails('from_mhz must be a finite number, not "3"', zap, { from_mhz = "3" })
    fails("from_mhz must be above 0, not 0", zap, { from_mhz = 0 })
    fails("count must be a whole number, not 1.5", zap, { from_mhz = 1, count = 1.5 })
    fails("count must be at most 9", zap, { from_mhz = 1, count = 10 })
    fails('fill must be one of "median", "zero"', zap, { from_mhz = 1, fill = "mean" })
    fails("takes named options", zap, "a", 3)
    fails("one argument too many", zap, "a", { from_mhz = 1 }, 3)
    fails("path must be a file name", zap, "a\0b", { from_mhz = 1 })
  end)

  it("passes the data through when no arguments are declared", function()
    local scale = ws.define {
      name = "test_scale",
      options = { { "by", "number", default = 2 } },
      run = function(x, opt)
        return x * opt.by
      end,
    }
    assert.same({ 6, 9 }, { scale(3), ws.test_scale(3, { by = 3 }) })
  end)

  it("can be a method, which kinds of that class share", function()
    ws.define {
      name = "table:test_size",
      run = function(t)
        return #t
      end,
    }
    local t = ws.table { a = { 1, 2 } }
    assert.equal(2, t:test_size())
    fails("call it with a colon", t.test_size)
  end)
end)

describe("a list with a hole", function()
  it("is refused with the hole's place", function()
    fails("not a list whose item 2 is nil", function()
      ws.map({ 1, nil, 3 }, print)
    end)
  end)
end)

describe("an unknown name", function()
  it("is an error that suggests the nearest", function()
    fails("did you mean 'open'?", function()
      return ws.opne
    end)
    fails("did you mean 'filter'?", function()
      return ws.table({}).fliter
    end)
    fails("did you mean 'tsamp_s'?", function()
      return ws.simulate({}).header.tsamp
    end)
  end)
end)

describe("start-up", function()
  it("loads no library module that the code does not use", function()
    local result = support.run { "-e", 'print(package.loaded["ws.stream"], package.loaded["ws.array"])' }
    assert.equal("nil\tnil\n", result.stdout)
  end)
end)
