local support = require "support"

local NAN = 0 / 0

local function fails(pattern, action, ...)
  local ok, message = pcall(action, ...)
  assert.is_false(ok)
  assert.matches(pattern, tostring(message))
  assert.not_matches("%.lua:%d", message)
end

local function noise(count, seed)
  math.randomseed(seed)
  local values = {}
  for i = 1, count do
    values[i] = math.random() * 20 - 10
  end
  return values
end

describe("an array", function()
  it("takes its shape and type from nested lists", function()
    local a = ws.array { { 1, 2, 3 }, { 4, 5, 6 } }
    assert.same({ { 2, 3 }, 6, 2, "float64", "cpu" }, { a.shape, a.size, #a, a.dtype, a.device })
    assert.equal("bool", ws.array { true, false }.dtype)
    assert.same({ 1, 2 }, ws.array { true, 2 }:totable())
    assert.same({ { re = 1, im = 0 }, { re = 2, im = 3 } }, ws.array { 1, { re = 2, im = 3 } }:totable())
    assert.equal(math.maxinteger, ws.array({ math.maxinteger }, { dtype = "int64" })[1])
    assert.same({ 0 }, ws.array {}.shape)
    assert.same({ 2.5, 7 }, ws.array(ws.table { dm = { 2.5, 7 } }.dm):totable())
  end)

  it("counts out a range with both ends", function()
    assert.same({ 3, 2, 1 }, ws.range(3, 1, { step = -1 }):totable())
    assert.equal(4, #ws.range(0, 0.3, { step = 0.1 }))
    assert.equal(0, #ws.range(1, 0))
  end)

  it("prints its corners, however large it is", function()
    assert.equal("array [3] of float64 on cpu\n  1  2.5  nan", tostring(ws.array { 1, 2.5, NAN }))
    assert.matches("%[1000%]  99901 .* 100000$", tostring(ws.range(1, 1e5):reshape { 1000, 100 }))
    assert.is_true(#tostring(ws.zeros { 4, 4, 4, 4, 4, 4, 4, 4 }) < 2000)
  end)

  it("refuses what is not a block of numbers", function()
    local endless = {}
    endless[1] = endless
    fails("item %[2%] is not a list of 2", ws.array, { { 1, 2 }, { 3 } })
    fails("item %[1, 2%] is a string", ws.array, { { 1, "2" } })
    fails("named values", ws.array, { x = 1 })
    fails("at most 8 axes", ws.array, endless)
    fails("do not fit in float32", ws.array, { { re = 1, im = 1 } }, { dtype = "float32" })
    fails("differs from the first", ws.array, { ws.zeros(2), ws.zeros(1) })
    fails("cannot make", ws.zeros, { -1 })
    fails("cannot make", ws.zeros, { 1 << 40, 1 << 40 })
    fails("out of memory", ws.zeros, 1 << 45)
    fails("out of memory", ws.zeros { 1 << 40, 0 }.totable, ws.zeros { 1 << 40, 0 })
    fails("in steps of 0", ws.range, 1, 2, { step = 0 })
  end)

  it("explains wrong use", function()
    local a = ws.zeros { 2, 3 }
    for code, message in pairs {
      ["return a[0]"] = "count from 1",
      ["return a[1.5]"] = "whole number",
      ["a[3] = 1"] = "outside an axis of length 2",
      ["a[1] = {1, 2}"] = "cannot put shape %[2%] into shape %[3%]",
      ["a[1] = {re = 1, im = 1}"] = "do not fit",
      ["return a + {1, 2}"] = "shapes %[2, 3%] and %[2%] do not match",
      ["return a + nil"] = "got a nil",
      ["return a < 1"] = "a:lt",
      ["return a & a"] = "needs bool",
      ["return ws.where(a, 1, 2)"] = "needs bool",
      ["return ws.fft(a):gt(0)"] = "needs real",
      ["return ws.fft(a):median()"] = "needs real",
      ["return ws.rfft(ws.fft(a))"] = "needs real",
      ["return ws.irfft{1}"] = "too few",
      ["return ws.fft{}"] = "too few",
      ["return ws.fft(a, {n = math.maxinteger})"] = "cannot make",
      ["return a:sum{axis = 0}"] = "axes count from 1",
      ["return a:sum{axis = 3}"] = "no axis 3",
      ["return ws.array{}:max()"] = "no elements",
      ["return a:reshape{4, -1}"] = "cannot reshape",
      ["return a:reshape{-1, -1}"] = "cannot reshape",
      ["return a:reshape{1 << 62, 4, -1}"] = "cannot reshape",
      ["return a:transpose{1, 1}"] = "each of the 2 axes once",
      ["return a:slice{step = 0}"] = "cannot be 0",
      ["return a:slice{to = 3}"] = "outside",
      ["return a:to 'tpu'"] = "unknown device",
      ["a:save 'a.csv'"] = "saved as .npy",
    } do
      fails(message, assert(load("local a = ... " .. code)), a)
    end
  end)

  support.each_device(function(device, it)
    local function grid()
      return ws.range(1, 12):reshape { 3, 4 }:to()
    end

    it("is indexed from 1, and from -1 at the end", function()
      local a, seen = grid(), {}
      assert.matches(device, a.device)
      assert.same({ 7, 12, 9 }, { a[2][3], a[-1][-1], a[3][1] })
      for i, value in ipairs(a[2]) do
        seen[i] = value
      end
      assert.same({ 5, 6, 7, 8 }, seen)
    end)

    it("is sliced into views that share its memory", function()
      local a = grid()
      assert.same({ { 4, 2 }, { 8, 6 }, { 12, 10 } }, a:slice { axis = 2, step = -2 }:totable())
      assert.same({ 2, 6, 10 }, a:slice { axis = 2, at = 2 }:totable())
      assert.same({ 0, 4 }, a:slice { from = 3, to = 2 }.shape)
      assert.same({ 1, 4 }, a:slice { step = math.mininteger }.shape)
      local copy = a:copy()
      a:transpose()[2] = { -1, -2, -3 }
      a[1][1] = 0
      assert.same({ { 0, -1, 3, 4 }, { 5, -2, 7, 8 }, { 9, -3, 11, 12 } }, a:totable())
      assert.same(grid():totable(), copy:totable())
    end)

    it("can be assigned from a view of itself", function()
      local a = ws.range(1, 1e5):to()
      a:assign(a:slice { step = -1 })
      assert.is_true(a:eq(ws.range(1e5, 1, { step = -1 })):min())
    end)

    it("stacks, and takes in operands from the host", function()
      local a = ws.array({ grid()[1], ws.range(5, 8) }, { device = device }) * { 1, 0, 1, 0 }
      assert.matches(device, a.device)
      assert.same({ { 1, 0, 3, 0 }, { 5, 0, 7, 0 } }, a:totable())
    end)

    it("keeps single precision beside Lua's numbers", function()
      local a = ws.array({ 0.1 }, { dtype = "float32", device = device })
      assert.same({ "float32", "float64", "float32" }, { (a * 2).dtype, (a * { 2 }).dtype, (a * a:gt(0)).dtype })
      assert.is_true(a:eq(0.1)[1])
    end)

    it("reduces as plain loops do", function()
      for _, shape in ipairs { { 1, 1 }, { 2, 67 }, { 131, 40 }, { 3, 4100 } } do
        local a = ws.array(noise(shape[1] * shape[2], shape[1])):reshape(shape):to()
        for axis = 1, 2 do
          local lines, got = (axis == 2 and a or a:transpose()):totable(), {}
          for _, name in ipairs { "mean", "std", "median", "min", "argmax" } do
            got[name] = a[name](a, { axis = axis }):totable()
          end
          for i = 1, math.min(#lines, 200) do
            local line, sum, squares, best = lines[i], 0, 0, 1
            for j, x in ipairs(line) do
              sum, squares, best = sum + x, squares + x * x, x > line[best] and j or best
            end
            table.sort(line)
            assert.near(sum / #line, got.mean[i], 1e-12)
            assert.near(squares / #line - (sum / #line) ^ 2, got.std[i] ^ 2, 1e-10)
            assert.equal((line[(#line + 1) // 2] + line[#line // 2 + 1]) / 2, got.median[i])
            assert.same({ line[1], best }, { got.min[i], got.argmax[i] })
          end
        end
      end
    end)

    it("lets NaN win unless told to skip it", function()
      local a = ws.array { { 1, NAN, 4 }, { NAN, NAN, NAN } }:to()
      for name, wanted in pairs { mean = 2.5, std = 1.5, min = 1, max = 4, median = 2.5 } do
        local skipped = a[name](a, { axis = 2, skip_nan = true })
        assert.is_true(a[name](a, { axis = 2 }):isnan():min())
        assert.same({ wanted, true }, { skipped[1], skipped:isnan()[2] })
      end
      assert.same({ 5, 0 }, a:sum { axis = 2, skip_nan = true }:totable())
      assert.same({ 2, 3 }, { a:argmax(), a:argmax { skip_nan = true } })
      assert.equal(0, ws.array {}:to():sum())
    end)

    it("finds the first extreme of long rows, among ties, zeros of both signs and NaN", function()
      local threads = ws.settings().threads
      finally(function()
        ws.settings { threads = threads }
      end)
      for count, dtype in ipairs { "float32", "float64", "float32" } do
        ws.settings { threads = count }
        local a = (-(ws.range(1, 4 * 200003) % 7) - 1):reshape { 4, -1 }:copy { dtype = dtype }:to()
        a[1][70000], a[1][70001], a[1][190000] = -0.0, 0.0, 0.0
        a[2][1], a[2][-1], a[2][1025] = NAN, math.huge, -math.huge
        a[3], a[4] = NAN, -math.huge
        a[4][1], a[4][150000] = NAN, NAN
        assert.same({ 70000, 1, 1, 1 }, a:argmax { axis = 2 }:totable())
        assert.same({ 70000, 200003, 1, 2 }, a:argmax { axis = 2, skip_nan = true }:totable())
        assert.same({ 6, 1025, 1, 2 }, a:argmin { axis = 2, skip_nan = true }:totable())
        assert.same({ 0, -7, math.huge }, { a[1]:max(), a[1]:min(), a:max { skip_nan = true } })
        assert.same({ 200004, 2 * 200003 }, { a:argmin(), a:argmax { skip_nan = true } })
      end
    end)

    it("finds the median of ordered and of equal values", function()
      assert.equal(5e5 + 0.5, ws.range(1e6, 1, { step = -1, dtype = "float32" }):to():median())
      assert.equal(0, ws.zeros(1e6):to():median())
      assert.equal(math.huge, ws.array { -math.huge, math.huge, math.huge, math.huge }:to():median())
    end)

    it("finds the medians of a few long rows, with NaN among them", function()
      for _, dtype in ipairs { "float32", "float64" } do
        -- Each row is -35000 to 35000 in another order, over 3.
        local rows = (ws.range(1, 70001) * { { 7919 }, { 10007 }, { 3 } } % 70001 - 35000) / 3
        local a = (rows + { { 0 }, { -7 }, { 5 } }):copy { dtype = dtype }:to()
        assert.same({ 0, -7, 5 }, a:median { axis = 2 }:totable())
        a[1]:assign(ws.where(a[1]:gt(1.1), NAN, a[1]))
        a[3] = NAN
        assert.same({ true, false, true }, a:median { axis = 2 }:isnan():totable())
        local skipped = a:median { axis = 2, skip_nan = true }
        assert.near((-35000 + 3) / 6, skipped[1], 1e-3)
        assert.same({ -7, true }, { skipped[2], skipped:isnan()[3] })
      end
    end)

    it("computes in single precision what double precision rounds to", function()
      local a = ws.array(noise(2 * 1031, 1), { dtype = "float32" }):to()
      local x, y = a:slice { step = 2 }, a:slice { step = -2 }
      local wide_x, wide_y = x:copy { dtype = "float64" }:to "cpu", y:copy { dtype = "float64" }:to "cpu"
      for _, f in ipairs {
        function(u, v) return u / v end,
        function(u) return 3 - u end,
        function(u, v) return u:lt(v) end,
        function(_, v) return v:abs() end,
      } do
        local got = f(x, y)
        assert.same(f(wide_x, wide_y):copy { dtype = got.dtype }:totable(), got:totable())
      end
    end)

    it("sums to the same bits on any device and threads", function()
      local threads = ws.settings().threads
      finally(function()
        ws.settings { threads = threads }
      end)
      local a = (ws.range(1, 3e5):sin() * 1e6):reshape { 1000, 300 }
      local function results(x)
        return { x:sum(), x:std(), x:sum { axis = 1 }:totable(), x:mean { axis = 2 }:totable() }
      end
      ws.settings { threads = 1 }
      local wanted, spectrum = results(a), ws.rfft(a:to())
      ws.settings { threads = 5 }
      assert.same(wanted, results(a:to()))
      assert.is_true(spectrum:eq(ws.rfft(a:to())):min())
    end)

    it("transforms as the definition says, at any length", function()
      for _, n in ipairs { 1, 2, 3, 8, 15, 31, 97, 100 } do
        local x = noise(n, n)
        local a = ws.array(x):to()
        local full, half = ws.fft(a):totable(), ws.rfft(a):totable()
        assert.equal(n // 2 + 1, #half)
        for k = 1, n do
          local re, im = 0, 0
          for j = 1, n do
            local phase = -2 * math.pi * ((j - 1) * (k - 1) % n) / n
            re, im = re + x[j] * math.cos(phase), im + x[j] * math.sin(phase)
          end
          for _, got in ipairs { full[k], half[k] } do
            assert.near(0, math.abs(got.re - re) + math.abs(got.im - im), 1e-10)
          end
        end
        assert.near(0, (ws.ifft(ws.fft(a)) - a):abs():max(), 1e-12)
        local single = a:copy { dtype = "float32" }
        assert.near(0, (ws.irfft(ws.rfft(single), { n = n }) - a):abs():max(), 1e-4)
      end
    end)

    it("is saved and loaded", function()
      local path = support.tmpfile "grid.npy"
      local a = ws.fft(grid()):transpose()
      a:save(path)
      assert.same(a:totable(), ws.load(path):totable())
      support.write(path, support.read(path):sub(1, -2))
      fails("grid.npy", ws.load, path)
    end)

    -- Lua's own collector is stopped in these, as if it never noticed the arrays.
    local function run(script, ...)
      return support.run { "--device", device, "--threads", 1, "-e", "collectgarbage 'stop' " .. script, ... }
    end

    it("makes ten thousand large temporaries without running out", function()
      -- 640 GB in all on a GPU, and 10 GB on the CPU.
      local result = run(([[
        local a = ws.zeros(%d):to()
        for _ = 1, 10000 do a = a + 1 end
        print(a:min(), io.open "/proc/self/status":read "a":match "VmHWM:%%s*(%%d+)")
      ]]):format(device == "gpu" and 1 << 23 or 1 << 17))
      local least, peak_kib = result.stdout:match "(%S+)%s+(%S+)"
      assert.equal(10000, tonumber(least or ""), result.stderr)
      assert.is_true(device == "gpu" or tonumber(peak_kib) < 1 << 20)
    end)

    it("stays within --memory, and collects before giving up", function()
      local result = run(
        [[
        local function block() return ws.zeros(1 << 17, {device = ws.device()}) end
        coroutine.wrap(function() for _ = 1, 100 do block() end end)()
        local kept = {}
        print(pcall(function() for i = 1, 100 do kept[i] = block() end end))
        print(#kept)
        kept = nil
        print(block():sum())
      ]],
        "--memory",
        "8M"
      )
      assert.matches("^false.*out of memory on the " .. device .. ".*%-%-memory.*\n8\n0.0\n$", result.stdout)
    end)
  end)
end)
