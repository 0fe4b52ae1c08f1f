-- Running a function over many items, on every worker.
--
-- The function goes to worker processes with copies of the upvalues and globals that it uses, and its result comes
-- back as a copy: what it changes outside itself is lost. A class says how its objects travel in its metatable:
--
--   function Kernel.__pack(kernel) return { source = ... } end    -- anything that can travel, streams included
--   function Kernel.__unpack(data) return new_kernel(data.source) end
--
-- Table classes have these already, and send `extra` too; see also declare.sealed_class. Any other Lua table
-- goes as its contents.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"

local MAX_POINTS = 10000000

---@param on_failure string the default
---@param ... ws.Parameter further options
---@return ws.Parameter[]
local function options(on_failure, ...)
  return {
    { "cost", "function|number[]", help = "each task's relative cost: a list, or a function of the item and index" },
    { "name", "function|string[]", help = "what messages call each task; a list or a function" },
    { "affinity", "function|list", help = "a string or number for each task; equal ones go to one worker if they can" },
    { "device", "function|list|string", help = "`cpu`, `gpu` or `any`: who may take every task, or each" },
    { "workers", "integer", min = 1, max = 4096, help = "for each GPU, or for the CPU, unless `--workers` says" },
    { "journal", "path", help = "where finished tasks are kept for `--resume`, in place of a hidden file" },
    { "retries", "integer", default = 2, min = 0, max = 100, help = "further tries of a task whose worker crashed" },
    { "reissue", "boolean", default = false, help = "tasks are safe to run twice at once, so race a slow worker's" },
    {
      "on_failure",
      { "report", "raise", "return" },
      default = on_failure,
      help = "once the rest have run: name the failed tasks and exit 1 in the end, raise an error, or only return them",
    },
    ...,
  }
end

---@param value any
---@param failures ws.TaskFailure[]
---@param opt table
---@return any value
---@return ws.TaskFailure[]? failures if there are any, or the caller asked for them
local function outcome(value, failures, opt)
  if #failures > 0 or opt.on_failure == "return" then
    return value, failures
  end
  return value
end

---Library functions would take the index for something else: math.log, for its base.
---@param f function
---@return function
local function as_task(f)
  local takes_index = debug.getinfo(f, "S").what ~= "C" and not declare.title_of(f)
  return takes_index and f or function(item)
    return f(item)
  end
end

---@param a any
---@param b any
---@return any
local function add(a, b)
  return a + b
end

declare.define {
  name = "map",
  help = "Call `f(item, index)` for each item, on every worker, and return the results in order. A task that fails "
    .. "gives `false` and the rest go on; a second list then has each failure's `index`, `name` and `error`.",
  args = {
    { "list", "list|table", help = "the items; a table gives its rows" },
    { "f", "function", help = "works on copies of the variables that it uses, and returns one value" },
  },
  options = options("report", {
    "each",
    "function",
    help = "takes `(result, index, failure)` here, in order, as tasks finish; results are then not kept",
  }),
  returns = "list",
  example = "counts = ws.map({100, 200}, function(dm) return #obs:clean():dedisperse(dm):pulses() end)",
  run = function(list, f, opt)
    local results = {}
    local function keep(result, index)
      results[index] = result
    end
    local work = { title = "ws.map", list = list, f = as_task(f), opt = opt, deliver = opt.each or keep }
    work.streams = opt.each ~= nil
    return outcome(results, require("ws.sched.run").tasks(work), opt)
  end,
}

declare.define {
  name = "reduce",
  help = "Call `f(item, index)` for each item, on every worker, and fold the results into one. They are combined "
    .. "here and in the list's order, so the total is the same on any workers, and only a few are held at once.",
  args = {
    { "list", "list|table", help = "the items; a table gives its rows" },
    { "f", "function", help = "as for `ws.map`" },
    { "combine", "function", optional = true, help = "takes `(total, result, index)` and returns the new total; `+`" },
  },
  options = options("raise", { "initial", "any", help = "the total to start from; the first result unless given" }),
  returns = "any",
  example = "ws.reduce({1, 2, 3}, function(x) return x * x end, function(total, x) return total + x end)",
  run = function(list, f, combine, opt)
    local total = { value = opt.initial }
    local work = { title = "ws.reduce", list = list, f = as_task(f), opt = opt, streams = true, total = total }
    function work.deliver(result, index, failure)
      if not failure and total.value == nil then
        total.value = result
      elseif not failure then
        total.value = (combine or add)(total.value, result, index)
      end
    end

    local failures = require("ws.sched.run").tasks(work)
    return outcome(total.value, failures, opt)
  end,
}

declare.define {
  name = "grid",
  help = "List every combination of some values, as records. Names go alphabetically, and the last varies fastest.",
  args = { { "axes", "record", help = "a list or array of values for each name, or one value for all points" } },
  returns = "record[]",
  example = "ws.grid{threshold = {3, 4, 5}, min_snr = {6, 7, 8}}",
  run = function(axes)
    local names, values, count = lists.sorted_names(axes), {}, 1
    if #names == 0 or axes[1] ~= nil then
      check.fail "ws.grid takes named lists, as in ws.grid{threshold = {3, 4}, min_snr = {6, 7}}"
    end
    for i, name in ipairs(names) do
      local axis = require("ws.table").as_list(axes[name])
      values[i] = check.is(axis, "list") and axis or { axis }
      count = count * #values[i]
      if count == 0 then
        check.fail("ws.grid: %s has no values", name)
      elseif count > MAX_POINTS then
        check.fail("ws.grid: these lists make over %d points, the limit", MAX_POINTS)
      end
    end
    local points = {}
    for n = 1, count do
      local point, rest = {}, n - 1
      for i = #names, 1, -1 do
        point[names[i]], rest = values[i][rest % #values[i] + 1], rest // #values[i]
      end
      points[n] = point
    end
    return points
  end,
}

declare.define {
  name = "sweep",
  help = "Call `f(point, index)` for each point, on every worker, and return one table of the points and what `f` "
    .. "returned. Points that need the same search share it. If any fail, the column `error` says why.",
  args = {
    { "points", "record[]|table", help = "named parameters, as from `ws.grid`" },
    { "f", "function", help = "returns named values, one value for the column `result`, or a table for many rows" },
  },
  options = options "report",
  returns = "table",
  example = [[
ws.sweep(ws.grid{threshold = {3, 4}, min_snr = {7, 8}}, function(p)
  return {count = #obs:clean{threshold = p.threshold}:dedisperse(plan):pulses{min_snr = p.min_snr}}
end)]],
  run = function(points, f, opt)
    local rows, failures = require "ws.sched.sweep" (points, as_task(f), opt)
    return outcome(rows, opt.on_failure == "return" and failures or {}, opt) -- the table has them too
  end,
}

declare.define {
  name = "workers",
  help = "List the workers that a long `ws.map` would use, by `node`, `rank`, `worker`, `device`, `threads` and "
    .. "`memory_bytes`.",
  returns = "table",
  example = "print(#ws.workers())",
  run = function()
    local rows = {}
    for i, place in ipairs(require("ws.sched.run").places { tasks = math.maxinteger, cpu_only = 0, gpu_only = 0 }) do
      rows[i] = { node = place.node, rank = place.rank, worker = place.slot, device = place.device }
      rows[i].threads, rows[i].memory_bytes = place.threads, place.memory_bytes
    end
    return require("ws.table").from_rows(rows, { "node", "rank", "worker", "device", "threads", "memory_bytes" })
  end,
}
