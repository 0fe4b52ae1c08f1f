-- Many one-dimensional integrals of one integrand.
local batch = require "ws.kernel.batch"
local check = require "ws.check"
local declare = require "ws.declare"
local embedded = require "ws.c.embedded"
local source = require "ws.kernel.source"

local ITEM = [[
    @prologue@
    const ws_estimate ws_found = ws_integrate(from__, to__, WS_ARGUMENTS, WS_INDICES);
    @epilogue@
]]

---@param opt table
---@return boolean
local function is_any_wide(opt)
  local function limit(value)
    return batch.as_array("ws.integrate", "a limit", type(value) == "number" and { value } or value):to "cpu"
  end
  return limit(opt.from):ne(limit(opt.to)):max()
end

declare.define {
  name = "integrate",
  help = "Integrate an expression in C over `x`, once for each element of the limits and parameters, by adaptive "
    .. "Gauss-Kronrod quadrature. Returns the values and their errors, and warns if any missed the tolerance.",
  options = batch.options {
    { "integrand", "string", required = true, help = "an expression in `x`, or statements that `return` one" },
    { "from", "any", required = true, help = "the lower limit: a number, which may be `-math.huge`, or an array" },
    { "to", "any", required = true, help = "the upper limit, likewise" },
    { "rel_tol", "number", default = 1e-10, min = 0, max = 0.1, help = "the error to allow, over the value" },
    { "abs_tol", "number", default = 0, min = 0, help = "an error that is allowed whatever the value" },
    { "max_intervals", "integer", default = 2000, min = 1, max = 10000000, help = "intervals to try for each" },
  },
  returns = "array|number",
  example = 'value, err = ws.integrate{integrand = "exp(-k * x)", from = 0, to = math.huge, params = {k = {1, 2, 3}}}',
  run = function(opt)
    if not opt.integrand:find "%S" then
      check.fail "ws.integrate: the integrand is empty"
    end
    local work = batch.new("ws.integrate", opt, { from__ = opt.from, to__ = opt.to }, { "x" })
    work:add("double rel_tol__", "rel_tol__", opt.rel_tol)
    work:add("double abs_tol__", "abs_tol__", opt.abs_tol)
    work:add("long max_intervals__", "max_intervals__", opt.max_intervals)
    local epilogue = ("%s = ws_found.ws_sum; %s = ws_found.ws_error;")
      :format(work:add_each "value__", work:add_each "error__")
    local functions = embedded["ws/kernel/integrate.c.in"]
    if not source.without_comments(opt.integrand):find "%f[%w_]return%f[^%w_]" then
      if source.without_comments(opt.integrand):find ";%s*%S" then
        check.fail "ws.integrate: an integrand of several statements must end with `return`"
      end
      functions = functions:gsub("@integrand@", "return %0;")
    end
    local parts = { integrand = opt.integrand, epilogue = epilogue }
    local value, err = work:run(opt, parts, { functions = functions, item = ITEM },
      "integrals missed the tolerance, perhaps by more than their errors say; split the range at any singularity")
    if err.size > 0 and err:max() == 0 and is_any_wide(opt) then
      ws.warn "ws.integrate: the integrand was 0 wherever it was tried; if it has a narrow peak, set limits near that"
    end
    if not work.shape[1] then
      return value[1], err[1]
    end
    return value, err
  end,
}
