-- Many small stiff systems of ordinary differential equations.
local batch = require "ws.kernel.batch"
local check = require "ws.check"
local declare = require "ws.declare"
local embedded = require "ws.c.embedded"
local format = require "ws.format"
local lists = require "ws.lists"
local source = require "ws.kernel.source"

-- Each GPU thread holds two matrices, and the driver reserves that for every thread that could run.
local MAX_MATRIX = 1024

local TEMPLATE = {
  functions = "",
  item = "\n" .. embedded["ws/kernel/ode.c.in"],
  arrays = {
    y = { lengths = { "nstate" } },
    dydt = { lengths = { "nstate" } },
    jac = { lengths = { "nstate", "nstate" }, macro = "WS_JACOBIAN" },
  },
}

---@param opt table
---@return ws.Array
local function output_times(opt)
  local given = type(opt.times) == "number" and { opt.times } or opt.times
  local times = ws.array(batch.as_array("ws.ode", "times", given), { dtype = "float64" })
  local before = opt.from
  for _, time in ipairs(times:totable()) do
    if not check.is(time, "number") or time < before then
      check.fail("ws.ode: times must be a list of finite numbers that rise from %.9g", opt.from)
    end
    before = time
  end
  return times
end

---@param opt table
---@param nstate integer
---@return table<string, number>
local function constants_for(opt, nstate)
  local constants, band = lists.copy(opt.constants or {}), math.min(opt.band or nstate, nstate - 1)
  if nstate == 0 or nstate * math.min(nstate, 2 * band + 1) > MAX_MATRIX then
    check.fail("ws.ode takes 1 to 32 equations, or with `band` up to %d / (2 band + 1), not %d", MAX_MATRIX, nstate)
  end
  constants.nstate, constants.band__, constants.has_jacobian__ = nstate, band, opt.jacobian and 1 or 0
  constants.uses_time__ = source.without_comments(opt.derivative):find "%f[%w_]t%f[^%w_]" and 1 or 0
  return constants
end

---Counting from 1, as Lua does, would give wrong results without a word. Code that reads `nstate` may guard itself.
---@param code string
---@param nstate integer
local function check_indices(code, nstate)
  for name, index in (code:find "nstate" and "" or code):gmatch "%f[%w_.]([%a_][%w_]*)%s*%[%s*(%d+)%s*%]" do
    if (name == "y" or name == "dydt" or name == "jac") and tonumber(index) >= nstate then
      check.fail("ws.ode: there is no %s[%s]; C counts from 0, and `start` has %s", name, index,
        format.count(nstate, "state"))
    end
  end
end

declare.define {
  name = "ode",
  help = "Solve a stiff system dy/dt = f(t, y), written in C, once for each start and element of the parameters. "
    .. "Returns y as [system..., time, state]. A system that cannot be solved gives NaN from there on, and a warning.",
  options = batch.options {
    { "derivative", "string", required = true, help = "C that sets `dydt[i]` from `t` and `y[i]`, i < `nstate`" },
    { "start", "list|array", required = true, help = "y at `from`: one list of states, or an array of them" },
    { "times", "number|list|array", required = true, help = "when y is wanted, rising; one number drops that axis" },
    { "from", "number", default = 0, help = "when it starts" },
    { "setup", "string", help = "statements run once for each system, whose variables the others may read" },
    { "jacobian", "string", help = "C that sets each non-zero `jac[i][j]`, d dydt[i] / d y[j]; else differences" },
    { "band", "integer", min = 0, help = "`dydt[i]` depends only on states this near to i; 1 is tridiagonal" },
    { "rel_tol", "number", default = 1e-8, min = 1e-12, max = 0.1, help = "relative error to allow in a step" },
    { "abs_tol", "number", default = 1e-12, min = 1e-200, help = "an error that is allowed whatever the state" },
    { "max_steps", "integer", default = 10000, min = 1, max = 100000000, help = "steps to try between two times" },
  },
  returns = "array",
  example = 'ws.ode{derivative = "dydt[0] = -k * (y[0] - cos(t));", start = {0}, times = {1, 2}, params = {k = 1e6}}',
  run = function(opt)
    for _, part in ipairs { "setup", "derivative", "jacobian" } do
      if source.without_comments(opt[part] or ""):find "%f[%w_]return%f[^%w_]" then
        check.fail("ws.ode: %s cannot use `return`; it only sets values", part)
      end
    end
    local start, times = batch.as_array("ws.ode", "start", opt.start), output_times(opt)
    start = start.dtype == "float64" and start or start:copy { dtype = "float64" }
    local shape = start.shape
    local nstate = table.remove(shape)
    check_indices(source.without_comments(opt.derivative .. "\n" .. (opt.jacobian or "")), nstate)
    local work = batch.new("ws.ode", opt, {}, { "t", "y", "dydt", "jac", "nstate" }, shape)
    for _, name in ipairs { "from", "rel_tol", "abs_tol", "max_steps" } do
      work:add(("double %s__"):format(name), name .. "__", opt[name])
    end
    work:add("const double times__[ntimes__]", "times__", times)
    table.insert(work.prologue, ("const double *ws_start = %s;"):format(work:add_each("start__", start, { "nstate" })))
    table.insert(work.prologue, ("double *ws_result = %s;"):format(work:add_each("y__", nil, { "ntimes__", "nstate" })))
    local parts = { derivative = opt.derivative, setup = opt.setup, jacobian = opt.jacobian }
    parts.constants = constants_for(opt, nstate)
    local y = work:run(opt, parts, TEMPLATE, "systems could not be solved, and are NaN from where they failed")
    y = work.shape[1] and y or y[1]
    return type(opt.times) == "number" and y:slice { axis = -2, at = 1 } or y
  end,
}
