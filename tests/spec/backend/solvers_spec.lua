-- ws.integrate and ws.ode against closed forms. tests/oracle/test_kernels.py compares them with SciPy.
local support = require "support"

local INFINITY, PI = math.huge, math.pi

local function fails(text, f, options)
  local ok, message = pcall(f, options)
  assert.is_false(ok, "no error about " .. text)
  assert.matches(text, message, 1, true)
end

-- Each is {integrand, from, to, value}. One kernel holds them all.
local KNOWN = {
  { "x * x", 0, 3, 9 },
  { "x * x", 3, 3, 0 },
  { "exp(-x * x)", -INFINITY, INFINITY, math.sqrt(PI) },
  { "exp(x)", -INFINITY, 1, math.exp(1) },
  { "x * x * x / expm1(x)", 0, INFINITY, PI ^ 4 / 15 },
  { "1 / (1 + x * x)", INFINITY, 0, -PI / 2 },
  { "1 / sqrt(1 - x * x)", -1, 1, PI },
  { "log(x)", 1, 0, 1 },
  { "pow(x, -0.9)", 0, 1, 10 },
  { "sin(x)", 0, 2 * PI, 0 },
  { "sin(x) / x", -1, 1, 1.892166140734366 },
  { "x < 0.3", 0, 1, 0.3 },
  { "x < 0.501", 0, 1, 0.501 }, -- these three jump between a piece's outermost node and its end
  { "x < 0.999", 0, 1, 0.999 },
  { "x > 2.001", 2, 3, 0.999 },
  { "fabs(x - 0.3)", 0, 1, 0.29 },
  { "cos(100 * x)", 0, 10, math.sin(1000) / 100 },
  { "exp(-x)", 0, 1e6, 1 },
  { "exp(-x / 1e6)", 0, INFINITY, 1e6 },
  { "exp(-x * 1e6)", 0, INFINITY, 1e-6 },
  { "1e-3 / (1e-6 + x * x)", -1, 2, math.atan(1000) + math.atan(2000) },
}

local function all_known()
  local cases, from, to = {}, {}, {}
  for i, case in ipairs(KNOWN) do
    cases[i], from[i], to[i] = ("if (which == %d) return %s;"):format(i, case[1]), case[2], case[3]
  end
  local integrand = table.concat(cases) .. "return 0;"
  return { integrand = integrand, from = from, to = to, params = { which = ws.range(1, #KNOWN) } }
end

-- The heat equation's slowest mode, on a grid, decays at a known rate.
local function heat(n, options)
  options.start = (ws.range(1, n) * (PI / (n + 1))):sin()
  options.derivative = [[for (int i = 0; i < nstate; i++)
    dydt[i] = d * ((i > 0 ? y[i - 1] : 0) - 2 * y[i] + (i + 1 < nstate ? y[i + 1] : 0));]]
  options.times, options.params = 1, { d = 100 }
  return options, options.start * math.exp(-400 * math.sin(PI / (2 * n + 2)) ^ 2)
end

describe("ws.integrate", function()
  support.each_device(function(_, it)
    it("matches closed forms, within its own estimates", function()
      local value, err = ws.integrate(all_known())
      for i, case in ipairs(KNOWN) do
        assert.is_true(math.abs(value[i] - case[4]) <= err[i], case[1] .. " = " .. value[i])
        assert.is_true(err[i] <= math.max(1e-10 * math.abs(case[4]), case[4] == 0 and 1e-12 or 0), case[1])
      end
    end)

    it("broadcasts limits and parameters, and reads tables", function()
      local k, to = ws.range(0.5, 50, { step = 0.5 }):reshape { -1, 1, 1 }, ws.range(1, 40) / 10
      local value = ws.integrate {
        integrand = "scale[row] * decay(k * x) + shift",
        helpers = "double decay(double a) { return exp(-a); }",
        from = 0,
        to = to,
        params = { k = k, row = ws.array({ { 1 }, { 0 } }, { dtype = "int64" }), shift = 0 },
        tables = { scale = { 2, 3 } },
      }
      assert.same({ 100, 2, 40 }, value.shape)
      assert.near(0, (value / (ws.array { { 3 }, { 2 } } * (1 - (-k * to):exp()) / k) - 1):abs():max(), 1e-12)
    end)
  end)

  it("warns of integrals that diverge, are not numbers or saw only zeros, and returns numbers for numbers", function()
    local result = support.run { "-e", [[for _, from in ipairs{0, -1, 4, 1e300, 1} do
      print((ws.integrate{integrand = "sqrt(x) / (x * x)", from = from, to = from > 4 and 2 * from or 4})) end]] }
    assert.equal(2, select(2, result.stderr:gsub("1 of 1 integrals missed the tolerance", "")))
    assert.equal(1, select(2, result.stderr:gsub("was 0 wherever it was tried", "")))
    assert.near(1, tonumber(result.stdout:match "(%S+)\n$"), 1e-12)
  end)

  it("refuses wrong use", function()
    fails("[2] and [3] do not broadcast", ws.integrate, { integrand = "x", from = { 0, 1 }, to = { 1, 2, 3 } })
    fails("from must be a number, a list or an array", ws.integrate, { integrand = "x", from = "0", to = 1 })
    fails('"x" cannot name a value', ws.integrate, { integrand = "x", from = 0, to = 1, params = { x = 1 } })
    fails("must end with `return`", ws.integrate, { integrand = "double a = x; a;", from = 0, to = 1 })
    fails("solvers_spec.lua:" .. debug.getinfo(1).currentline, ws.integrate, { integrand = "x * kt", from = 0, to = 1 })
  end)
end)

describe("ws.ode", function()
  support.each_device(function(_, it)
    it("follows a driven decay at any stiffness, from each start", function()
      local k, start, times = ws.array { { 1 }, { 1e3 }, { 1e9 } }, ws.array { { 0 }, { 5 } }, { 0.5, 0.501, 0.501, 7 }
      local y = ws.ode { derivative = "dydt[0] = k * (cos(t) - y[0]);", start = start, from = 0.5, times = times,
        params = { k = k } }
      assert.same({ 3, 2, 4, 1 }, y.shape)
      local function driven(t)
        return k * (k * math.cos(t) + math.sin(t)) / (k * k + 1)
      end
      for i, t in ipairs(times) do
        local exact = driven(t) + (start:reshape(2) - driven(0.5)) * (-k * (t - 0.5)):exp()
        assert.near(0, (y:slice { axis = 3, at = i }:reshape { 3, 2 } - exact):abs():max(), 1e-7)
      end
    end)

    it("follows a drive that is switched on at any time", function()
      support.slow()
      local on = ws.range(0, 200) / 200
      local y = ws.ode { derivative = "dydt[0] = t > on; dydt[1] = max(t - on, 0.0);", start = { 0, 0 }, times = 1,
        params = { on = on } }:transpose()
      assert.near(0, (y[1] - (1 - on)):abs():max(), 1e-7)
      assert.near(0, (y[2] - (1 - on) ^ 2 / 2):abs():max(), 1e-7)
    end)

    it("solves a banded system by differences", function()
      support.slow()
      local options, exact = heat(100, { band = 1 })
      assert.near(0, (ws.ode(options) - exact):abs():max(), 1e-8)
    end)
  end)

  it("gives NaN and a warning for a system that blows up, and solves the rest", function()
    local result = support.run { "-e", [[y = ws.ode{derivative = "dydt[0] = y[0] * y[0];", start = {{1}, {0.1}},
      times = {0.5, 2}} print(("%.6f %s %.6f"):format(y[1][1][1], y[1][2]:isnan()[1], y[2][2][1]))]] }
    assert.equal("2.000000 true 0.125000\n", result.stdout)
    assert.matches("1 of 2 systems could not be solved", result.stderr)
  end)

  it("refuses wrong use", function()
    fails("rise from 0", ws.ode, { derivative = ";", start = { 1 }, times = { 2, 1 } })
    fails("rise from 0", ws.ode, { derivative = ";", start = { 1 }, times = INFINITY * ws.range(1, 1) })
    fails("1 to 32 equations", ws.ode, { derivative = ";", start = ws.zeros(33), times = 1 })
    fails("cannot use `return`", ws.ode, { derivative = "return -y[0];", start = { 1 }, times = 1 })
    fails("no dydt[1]; C counts from 0", ws.ode, { derivative = "dydt[1] = -y[1];", start = { 1 }, times = 1 })
    fails("index of y is 1", ws.ode, { derivative = "dydt[0] = y[nstate];", start = { 1 }, times = 1, checked = true })
  end)
end)

it("the solvers compile for a GPU that is not here", function()
  support.slow()
  local kernels, compile = require "ws.kernel", require "ws.kernel.compile"
  local run = kernels.run
  finally(function()
    kernels.run = run
  end)
  function kernels.run(state, ...)
    local ok, why = pcall(compile.for_gpu, state, "sm_90")
    if not ok and (why:find "without its cuda plugin" or why:find "cannot load NVRTC") then
      support.skip "no NVRTC"
    end
    assert.is_true(ok, why)
    return run(state, ...)
  end

  assert.near(9, ws.integrate(all_known())[1], 1e-12)
  local options, exact = heat(5, { checked = true })
  assert.near(0, (ws.ode(options) - exact):abs():max(), 1e-10)
  assert.near(0.7, ws.ode { derivative = "dydt[0] = t > 0.3;", start = { 0 }, times = 1 }[1], 1e-7)
  local plasma = dofile "examples/spectra/plasma.lua"
  local helium, kt_ev = plasma.element("He", 2, 1, 3), ws.array { 10 }
  assert.near(1, plasma.history(plasma.rates(helium, kt_ev), ws.array { 1, 0, 0 }, { 1e10 }):sum(), 1e-10)
  assert.is_true(plasma.continuum({ helium }, kt_ev, ws.array { 50, 60 }):sum() > 0)
end)
