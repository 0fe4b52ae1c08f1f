-- Times the cases of function_cases.lua at one size, in a folder that everything.py has filled. Prints a line for
-- each: its name, seconds, the bytes that it takes and gives, its array type and its peer; or its name and a fault.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"

local opt = ws.params {
  options = {
    { "names", "path", help = "a file of the cases to time, one a line; without it, all are listed" },
    { "side", "integer", default = 64, help = "the length of each axis of the arrays" },
    { "count", "integer", default = 256, help = "the cases' m" },
    { "batch_s", "number", default = 0.002, help = "quick calls are repeated for so long" },
  },
}
local cases = dofile((arg[0]:gsub("functions%.lua$", "function_cases.lua")))
local BATCHES, LONG_S = 3, 1
local ELEMENT_BYTES = { bool = 1, float32 = 4, complex128 = 16 }
local say, settings, on_cpu = io.stdout, ws.settings(), ws.device() == "cpu"
_G.arg = { [0] = "functions" } -- for ws.params

local given, makers = { n = opt.side ^ 2 // 1 | 0, m = opt.count, print = ws.show, dtype = "float32" }, {}
setmetatable(given, {
  __index = function(_, name)
    if not makers[name] then
      return _G[name]
    end
    given[name] = makers[name]()
    return given[name]
  end,
})

---@param seed number
---@return any array
local function scattered(seed)
  local function part(phase)
    return ((ws.range(1, given.n):to() + phase):sin() * 43758.5453 % 1 * 9.9 + 0.1):reshape { opt.side, -1 }
  end
  local values = given.dtype:find "complex" and ws.complex(part(seed), part(seed + 0.25)) or part(seed)
  return values:copy { dtype = given.dtype }
end

for name, code in pairs {
  obs = 'ws.open "beam.fil"',
  volts = 'ws.open "volts.dada"',
  plan = "ws.dm_plan(obs, {max_dm = 500})",
  found = "obs:clean():dedisperse(plan):pulses()",
  rows = 'ws.load "rows.csv"',
  mask = "a:real():gt(5)",
} do
  makers[name] = assert(load("return " .. code, "=" .. name, "t", given))
end
for seed, name in ipairs { "a", "b" } do
  makers[name] = function()
    return scattered(seed / 2)
  end
end

---@param value any
---@return number
local function bytes_of(value)
  if check.is(value, "array") then
    return value.size * (ELEMENT_BYTES[value.dtype] or 8)
  elseif check.is(value, "stream") then
    local stat = require("ws.c.system").stat
    return stat(value.header.voltages and "volts.dada" or "beam.fil").bytes
  end
  return 0
end

---A stream only describes work, so it is made to do it.
---@param value any
---@return any
local function finish(value)
  if not check.is(value, "stream") then
    return value
  end
  return (value.header.voltages and value:detect { tsamp_s = 64e-6 } or value):timeseries { max_rows = 1000 }
end

---@param case BenchCase
---@return function? work nil if the example does not reach its function here
---@return number bytes that it reads
local function prepare(case)
  local env = setmetatable({}, { __index = given })
  local chunk = load("return " .. case.code, "=case", "t", env) or assert(load(case.code, "=case", "t", env))
  local declaration, values = case.title and declare.find(case.title), nil
  local bytes = 0
  for name in case.code:gmatch "[%a_]+" do
    bytes = bytes + (makers[name] and not rawget(env, name) and bytes_of(given[name]) or 0)
    env[name] = makers[name] and given[name]
  end
  if not declaration then
    return chunk, bytes
  end
  local run = declaration.run
  function declaration.run(...)
    values = table.pack(...)
    error "enough"
  end

  local ran, fault = pcall(chunk)
  declaration.run = run
  assert(ran or values, fault)
  return values and function()
    return declaration.call(table.unpack(values, 1, values.n))
  end, bytes
end

---The least time a call, of a few batches. The first call counts only if it is long.
---@param work function
---@param clock fun(): number
---@return number seconds
---@return any result
local function time(work, clock)
  local started, result = clock(), work()
  local call = check.is(result, "stream") and function() return finish(work()) end or work
  finish(result)
  ws.wait()
  local best, calls = clock() - started, 1
  for _ = 1, best > LONG_S and 0 or best > LONG_S / 10 and 1 or BATCHES do
    repeat
      started = clock()
      for _ = 1, calls do
        call()
      end
      ws.wait()
      local seconds = clock() - started
      best = seconds >= opt.batch_s and math.min(best, seconds / calls) or best
      calls = seconds < opt.batch_s and 4 * calls or calls
    until seconds >= opt.batch_s
  end
  return best, result
end

---@param case BenchCase
---@return string
local function measure(case)
  if case.dtype and case.dtype ~= given.dtype then
    given.dtype, given.a, given.b, given.mask = case.dtype, nil, nil, nil
  end
  -- Peers have one thread, and CPU time is the steadier.
  local alone = on_cpu and case.peer
  ws.settings { threads = alone and 1 or settings.threads }
  local work, bytes = prepare(case)
  if not work then
    return "its example does not call it here"
  end
  collectgarbage()
  local seconds, result = time(work, alone and os.clock or ws.now_s)
  bytes = bytes + (check.is(result, "array") and bytes_of(result) or 0)
  return ("%g\t%d\t%s\t%s"):format(seconds, bytes, case.dtype or "", case.peer or "")
end

for title in pairs((declare.all())) do
  local cache = declare.option(title, "cache") or {}
  cache.default = false
end
local wanted = {}
for name in opt.names and io.lines(opt.names) or function() end do
  wanted[name] = true
end
-- By type, so that arrays are made once.
for _, group in ipairs((lists.group(cases, function(case) return case.dtype or "" end))) do
  for _, case in ipairs(group) do
    if not opt.names then
      say:write("case\t", case.name, "\n")
    elseif wanted[case.name] then
      say:write("\ncase\t", case.name, "\t", (tostring(select(2, pcall(measure, case))):gsub("\n", " ")), "\n"):flush()
    end
  end
end
for _, recipe in ipairs(opt.names and {} or ws.recipe()) do
  say:write("case\twhistler ", recipe.name, "\n")
end
