local lfs = require "lfs"
local support = require "support"

local function fails(text, f, ...)
  local ok, message = pcall(f, ...)
  assert.is_false(ok, "no error about " .. text)
  assert.matches(text, message, 1, true)
end

local function run_recipe(text, command)
  command = command or {}
  command.cwd = support.tmpdir()
  support.write(command.cwd .. "/recipe.lua", text)
  table.insert(command, "recipe.lua")
  return support.run(command)
end

local AXPY = {
  name = "axpy",
  args = "const double x[n], double y[n], double a",
  over = "i < n",
  body = "y[i] += a * x[i];",
}

-- Most of what docs/kernels.md promises of the language.
local LANGUAGE = {
  args = [[const float x[a][b][c], const complex64 z[N], const bool keep[N], double out[10], float sums[a][b],
    long count[1], int k, bool flag, float scale]],
  over = "i < a, j < b",
  constants = { N = 2, HALF = 0.5 },
  helpers = [[
    #include <math.h>
    typedef struct { double value; } box;
    static const int TABLE[3] = {5, 6, 7};
    float total(const float *restrict row, long n) { float s = 0; while (n--) s += row[n]; return s; }
  ]],
  body = [[
    sums[i][j] = scale * total(x[i][j], c); // x[ is only a comment
    atomic_add(&count[0], 1);
    if (i || j) return;
    box new = {k};
    int32_t class[N] = {1, 0};
    out[0] = x[class[0] ] [ class[1] ]
      [c - 1];
    out[1] = z[1].im + keep[1] + flag;
    out[2] = new.value * HALF + TABLE[2];
    out[3] = sizeof sqrt(2.0f) + 10 * sizeof sqrt(2) + 100 * sizeof pow(2.0f, 2);
    out[4] = min(max(k, 2.5), 9L) + clamp(k, 0, 1) + abs(-0.25);
    out[5] = M_PI, out[6] = isnan(NAN) && INFINITY > DBL_MAX;
    out[7] = (1 + DBL_EPSILON * k) * (1 - DBL_EPSILON * k) - 1;
  ]],
}

describe("a kernel", function()
  support.each_device(function(device, it)
    it("makes its output, or changes the one given, wherever that is", function()
      local axpy = ws.kernel(AXPY)
      local made = axpy { x = { 1, 2, 3 }, a = 2 }
      assert.same({ 2, 4, 6 }, made:totable())
      assert.matches(device, made.device)
      local grid = ws.range(1, 6):reshape { 3, 2 }
      axpy { x = made:slice { step = -1 }, y = grid:slice { axis = 2, at = 2 }, a = 10 }
      assert.same({ { 1, 62 }, { 3, 44 }, { 5, 26 } }, grid:totable())
      assert.equal("cpu", axpy({ x = made, a = 1 }, { device = "cpu" }).device)
      assert.equal(0, #axpy { x = ws.zeros(0), a = 1 })
    end)

    it("reads an input as it was, though the output overlaps it", function()
      local all = ws.range(1, 10000):to()
      ws.kernel(AXPY) { x = all:slice { to = -2 }, y = all:slice { from = 2 }, a = 1 }
      assert.equal(0, (all - (2 * ws.range(1, 10000) - 1)):abs():max())
    end)

    it("runs every item once, on any threads", function()
      local number = ws.kernel { args = "long y[a][b][c]", over = "i < a, j < b, k < c", body = [[
        y[i][j][k] += (i * b + j) * c + k + 1;]] }
      local threads = ws.settings().threads
      for case, shape in ipairs { { 1, 1, 1 }, { 3, 5, 7 }, { 1, 1, 200003 }, { 4999, 3, 1 }, { 17, 31, 129 } } do
        ws.settings { threads = case }
        local y = number { a = shape[1], b = shape[2], c = shape[3] }
        assert.equal(0, (y:reshape(-1) - ws.range(1, y.size)):abs():max())
      end
      ws.settings { threads = threads }
    end)

    it("speaks the same C", function()
      local out, sums, count = ws.kernel(LANGUAGE) {
        x = ws.range(1, 12, { dtype = "float32" }):reshape { 2, 2, 3 },
        z = { { re = 1, im = 2 }, { re = 3, im = 4 } },
        keep = { false, true },
        k = 3,
        flag = true,
        scale = 2,
      }
      assert.same({ 9, 6, 8.5, 884, 4.25, math.pi, 1, 0, 0, 0 }, out:totable())
      assert.same({ { 12, 30 }, { 48, 66 } }, sums:totable())
      assert.equal(4, count[1])
    end)

    it("works out lengths, and may round freely", function()
      local pairs_of = ws.kernel { args = "const double x[n + 1], double y[n / 2]", over = "i < n / 2", fast = true,
        body = "y[i] = x[2 * i + 1] / x[2 * i];" }
      assert.same({ 2, 3 }, pairs_of { x = { 1, 2, 4, 12, 5, 6 } }:totable())
    end)

    it("names the array, index and line that go out of bounds, and carries on", function()
      local result = run_recipe([==[
local k = ws.kernel{name = "shift", checked = true, args = "const double x[n][m], double y[n], int by", over = "i < n",
  body = [[
    /* a comment
       of two lines */
    long j = by;
    while (x[i][j] >= 0 && j > 0) j++;
    y[i + j] = 1;
  ]]}
print(pcall(k, {x = ws.zeros{5, 3}, by = 1}))
print(pcall(k, {x = ws.zeros{5, 0}, by = 0}))
print(pcall(k, {x = ws.zeros{5, 3}, by = -7}))
print(k{x = ws.zeros{5, 3}, by = 0}:sum())]==], { "--device", device })
      local fault = "false\tkernel 'shift' went out of bounds: at recipe.lua:6, index 2 of x is %d, "
        .. "where the length is %d\n"
      assert.equal(fault:format(3, 3) .. fault:format(0, 0) .. fault:format(-7, 3) .. "5.0\n", result.stdout)
    end)

    it("points compile errors at the recipe's lines", function()
      local result = run_recipe([==[
local helpers = [[
  double twice(double a) { return 2 * b; }
]]
ws.kernel{args = "const double x[n], double y[n]", over = "i < n", helpers = helpers, body = [[
  y[i] = twice(x[i]);
  x[i] = 1;
]]}:compile()]==], { "--device", device })
      assert.equal(1, result.status)
      assert.matches("recipe.lua:2: [^\n]*b[^\n]*\n +| double twice", result.stderr)
      assert.matches("recipe.lua:6: [^\n]*\n +| x%[i%] = 1;", result.stderr)
    end)

    it("is a stage that gives what one call on the whole stream does", function()
      local obs = ws.simulate { length_s = 0.7, nchan = 2048, tsamp_s = 256e-6 }:slice { from_s = 0.01 }
      local mix = ws.kernel {
        args = [[const float x[nt][nchan], float y[nt][nchan], const float gain[nchan], const double freqs_mhz[nchan],
          int reach, long first_sample]],
        over = "t < nt, c < nchan",
        body = [[y[t][c] = x[max(t - reach, 0)][c] * gain[c] - x[min(t + reach, nt - 1)][nchan - 1 - c]
          + (first_sample + t) % 7 + (float)freqs_mhz[c];]],
      }
      local gain = ws.range(1, 2048, { dtype = "float32" }) / 1000
      local whole = mix { x = obs:read(), gain = gain, freqs_mhz = obs.header.freqs_mhz, reach = 9, first_sample = 0 }
      local staged = obs:apply(mix, { halo = 9, args = { gain = gain, reach = 9 } })
      assert.equal(0, (staged:read() - whole):abs():max())
      local rebuilt = require("ws.stream").rebuild(staged.description)
      assert.equal(staged.key, rebuilt.key)
      assert.are_not.equal(staged.key, obs:apply(mix, { halo = 9, args = { gain = gain, reach = 8 } }).key)

      -- Even a halo that is too small gives the same values however they are read.
      local short = obs:apply(mix, { args = { gain = gain, reach = 9 } })
      local all, h = short:read(), obs.header
      local part = short:slice { from_s = h.start_s + 1000 * h.tsamp_s, to_s = h.start_s + 1100 * h.tsamp_s }
      assert.equal(0, (part:read() - all:slice { from = 1001, to = 1100 }):abs():max())
      assert.equal(0, (rebuilt:read() - whole):abs():max())
    end)

    it("sees masked samples as NaN, and masks with NaN", function()
      local obs = ws.simulate { length_s = 0.01, nchan = 4 }:mask { channels = { 2 } }
      local mark = ws.kernel { args = "const float x[n][m], float y[n][m]", over = "t < n, c < m",
        body = "y[t][c] = isnan(x[t][c]) ? 5 : t % 2 ? NAN : 1;" }
      assert.same({ 0, 5, 0, 0 }, obs:apply(mark):read()[2]:totable())
      assert.same({ 1, 5, 1, 1 }, obs:apply(mark):downsample { time = 2 }:read()[1]:totable())
    end)

    it("removes a radar from a search, in examples/radar_filter.lua", function()
      support.slow()
      local out = support.tmpfile "found"
      local result = support.run { "examples/radar_filter.lua", "--device", device, "--out", out }
      assert.is_true(tonumber(result.stdout:match "(%d+) without") > 50, result.stderr)
      local found = support.read_csv(out .. ".csv")
      assert.equal(1, #found)
      assert.near(3.21, found[1].time_s, 0.002)
      assert.near(250, found[1].dm, 5)
      assert.near(18, found[1].snr, 4)
    end)

    it("goes to workers, alone and in a stream", function()
      support.slow()
      local result = run_recipe([[
local add = ws.kernel{args = "const float x[n][m], float y[n][m], float a", over = "t < n, c < m",
  body = "y[t][c] = x[t][c] + a;"}
local obs = ws.simulate{length_s = 0.01, nchan = 4}
local raised = obs:apply(add, {args = {a = 100}})
print(table.unpack(ws.map({1, 2, 3, 4}, function(a)
  local started = ws.now_s()
  repeat until ws.now_s() > started + 0.1
  return (add{x = raised:read(), a = a} - obs:read()):mean()
end)))]], { "--device", device, "--workers", 2 })
      assert.equal("101.0\t102.0\t103.0\t104.0\n", result.stdout, result.stderr)
    end)
  end)

  it("refuses a wrong definition", function()
    local function define(args, over, more)
      more = more or {}
      more.args, more.over, more.body = args, over, more.body or ";"
      return ws.kernel(more):compile { device = "cpu" }
    end
    fails("cannot read the argument 'float *x'", define, "float *x", "i < n")
    fails("an array is one of bool, complex128", define, "int x[n]", "i < n")
    fails("'' is not a length", define, "float x[]", "i < n")
    fails("is not a length", define, "float x[n..n]", "i < n")
    fails("the length 1 / 0 comes to no whole number", define, "float x[1 / 0]", "i < 1")
    fails("the name 'x' is used twice", define, "float x[n]", "x < n")
    fails("needs a whole number, not 'float n'", define, "float x[n], float n", "i < n")
    fails("cannot read 'i <= n' in over", define, "float x[n]", "i <= n")
    fails("over needs 1 to 8 indices", define, "float x[n]", " ")
    fails("the constant N must be a finite number", define, "float x[N]", "i < N", { constants = { N = "1" } })
    fails('cannot have #include "mine.h"', define, "float x[n]", "i < n", { helpers = '#include "mine.h"' })
    fails("missing", define, "float x[n]", "i < n", { body = "float missing(void); x[i] = missing();" })
  end)

  it("refuses wrong arguments", function()
    local axpy, x = ws.kernel(AXPY), ws.zeros(3)
    fails("'const double x[n]' needs float64, not float32", axpy, { x = ws.zeros(3, { dtype = "float32" }), a = 1 })
    fails("needs 1 axis, and the shape given is [3, 1]", axpy, { x = x:reshape { 3, 1 }, a = 1 })
    fails("'double y[n]' needs the shape [3] to fit the rest, not [4]", axpy, { x = x, y = ws.zeros(4), a = 1 })
    fails("needs the shape [2]", axpy, { x = x, n = 2, a = 1 })
    fails("comes to -1", axpy, { x = x, n = -1, a = 1 })
    fails("needs an array, not this list", axpy, { x = x, y = { 1, 2, 3 }, a = 1 })
    fails("needs a value for 'double a'", axpy, { x = x })
    fails("a must be a finite number, not", axpy, { x = x, a = "1" })
    fails("has no argument 'xx'", axpy, { xx = x })
    fails("by name", axpy, { x })
    fails("must read one array and write one", function()
      return ws.simulate {}:apply(axpy)
    end)
    local two = ws.kernel { args = "double a[n], double b[n], int k", over = "i < m, j < m", body = ";" }
    fails("k must be at most", two, { n = 1, m = 1, k = 1 << 31 })
    fails("k must be a whole number", two, { n = 1, m = 1, k = 0.5 })
    fails("share memory", two, { a = x, b = x:slice { step = 1 }, m = 1, k = 0 }, { device = "cpu" })
    fails("work items are over the limit", two, { n = 1, m = 1 << 40, k = 0 })
  end)

  it("turns a crash on the CPU into an error", function()
    if os.getenv "WRAP" then
      support.skip "a memory checker would report the crash"
    end
    local wild = ws.kernel { args = "long y[n], long at, long by", over = "i < n", body = "y[at] = 1000 / by;" }
    for _ = 1, 2 do
      fails("it crashed", wild, { n = 100, at = 1 << 58, by = 1 }, { device = "cpu" })
    end
    assert.equal(500, wild({ n = 1, at = 0, by = 2 }, { device = "cpu" })[1])
  end)

  it("is compiled once for many processes, wherever it stands in the recipe, and again if damaged", function()
    local folder = support.tmpdir()
    support.write(folder .. "/cc", 'echo >>"$0.log"; exec cc "$@"')
    local code = 'print(ws.kernel{args = "long y[1]", over = "i < 1", body = "y[0] = 42;"}{}[1])'
    local env = { WHISTLER_CACHE = folder .. "/a cache [脉冲]", WHISTLER_CC = "sh " .. folder .. "/cc" }
    local function four_at_once(text)
      local loop = 'for i in 1 2 3 4; do "$0" --device cpu -e "$1" & done; wait'
      assert.equal(("42\n"):rep(4), support.exec { "sh", "-c", loop, support.whistler, text, env = env }.stdout)
      return #support.read(folder .. "/cc.log")
    end
    assert.equal(1, four_at_once(code))
    assert.equal(1, four_at_once("\n\n" .. code))
    for name in lfs.dir(env.WHISTLER_CACHE .. "/kernels") do
      local path = env.WHISTLER_CACHE .. "/kernels/" .. name
      if #name > 2 then
        support.write(path, support.read(path):sub(1, 5000))
      end
    end
    assert.equal(2, four_at_once(code))
    env.WHISTLER_CACHE = folder .. "/cc/not a folder"
    assert.equal("42\n", support.run { "--device", "cpu", "-e", code, env = env }.stdout)
    env.WHISTLER_CC = "no-such-compiler"
    assert.matches("kernels need a C compiler", support.run { "--device", "cpu", "-e", code, env = env }.stderr)
  end)

  it("compiles to PTX for a GPU that is newer than the toolkit", function()
    for architecture, is_ptx in pairs { sm_90 = false, sm_990 = true } do
      local cache = support.tmpdir()
      local code = 'ws.kernel{args = "long y[1]", over = "i < 1", body = "y[0] = 7;"}:compile{architecture = "%s"}'
      local result = support.run { "-e", code:format(architecture), env = { WHISTLER_CACHE = cache } }
      if result.stderr:find "without its cuda plugin" or result.stderr:find "cannot load NVRTC" then
        support.skip "no NVRTC"
      end
      assert.equal(0, result.status, result.stderr)
      assert.equal(is_ptx, support.exec { "grep", "-rqF", ".visible .entry ws_entry", cache }.status == 0)
    end
  end)

  it("compiles for a GPU that is not here, and from the cache without NVRTC", function()
    support.slow()
    local ok, why = pcall(ws.kernel(LANGUAGE).compile, ws.kernel(LANGUAGE), { architecture = "sm_90" })
    if not ok and (why:find "without its cuda plugin" or why:find "cannot load NVRTC") then
      support.skip "no NVRTC"
    end
    assert.is_true(ok, why)
    local recipe = [[
ws.kernel{args = "long y[1]", over = "i < 1", checked = true, body = "y[0] = 7;"}:compile{architecture = "sm_90"}
print(io.open "/proc/self/maps":read "a":find "libnvrtc" ~= nil)
ws.kernel{args = "long y[1]", over = "i < 1", body = "y[0] = nothing;"}:compile{architecture = os.getenv "THEN"}]]
    local first = run_recipe(recipe, { env = { THEN = "sm_90" } })
    assert.equal("true\n", first.stdout)
    assert.matches('recipe.lua:3: identifier "nothing" is undefined', first.stderr, 1, true)
    assert.equal("false\n", run_recipe(recipe).stdout)
  end)

  it("is in the run's record, and in a sandbox only if allowed", function()
    support.slow()
    for _, code in ipairs {
      'ws.kernel{args = "double y[1]", over = "i < 1", body = "y[0] = 0.25 * 2;"}{}[1]',
      'ws.integrate{integrand = "0.25 * 2", from = 0, to = 1}',
      'ws.ode{derivative = "dydt[0] = 0.25 * 2;", start = {0}, times = 1}[1]',
      [[ws.simulate{length_s = 0.01}:apply(ws.kernel{args = "const float x[n][m], float y[n][m]", over = "t < n, c < m",
        body = "y[t][c] = 0.25 * 2;"}):read():max()]],
    } do
      local recipe, allowed = ('ws.table{a = {(%s)}}:save "out.csv"'):format(code), { "--sandbox", "--allow-kernels" }
      assert.equal(0, run_recipe(recipe, allowed).status)
      assert.near(0.5, support.read_csv(allowed.cwd .. "/out.csv")[1].a, 1e-12)
      assert.matches("0.25 * 2", support.read(allowed.cwd .. "/out.run.json"):match '"kernels".*', 1, true)
      assert.matches("the sandbox refuses", run_recipe(recipe, { "--sandbox" }).stderr)
    end
  end)
end)
