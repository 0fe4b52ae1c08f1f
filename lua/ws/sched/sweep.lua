-- A sweep: tasks whose items and results become the rows of one table.
local check = require "ws.check"
local format = require "ws.format"
local lists = require "ws.lists"
local run = require "ws.sched.run"
local streams = require "ws.stream"
local tables = require "ws.table"

local IS_CELL = { number = true, string = true, boolean = true }

---A parameter may be anything, such as a stream or a list of ranges; its column then holds text.
---@param value any
---@return number|string|boolean
local function as_cell(value)
  if IS_CELL[type(value)] then
    return value
  elseif check.is(value, "stream") then
    return streams.state(value).steps[1].files[1] and streams.state(value).steps[1].files[1].path or "stream"
  end
  return check.is(value, "record") and format.literal(value) or check.describe(value)
end

---Runs with the task, so that a result which fits no table fails that task alone.
---@param result any
---@return table rows a table, or a list of one record
local function rows_of(result)
  if check.is(result, "table") then
    return result
  elseif result == nil or IS_CELL[type(result)] then
    return { { result = result } }
  end
  for name, value in pairs(check.is(result, "record") and result or { result }) do
    if type(name) ~= "string" then
      check.fail("a sweep's function must return named values, as in {count = 3}, not %s", check.describe(result))
    elseif not IS_CELL[type(value)] then
      check.fail("a sweep's '%s' must be a number, string or boolean, not %s; see ws.map", name, check.describe(value))
    end
  end
  return { result }
end

---Turns a column into text if its values are of several types.
---@param rows table[]
---@param name string
local function settle_type(rows, name)
  local kind, mixed
  for _, row in ipairs(rows) do
    kind = kind or row[name] ~= nil and type(row[name])
    mixed = mixed or row[name] ~= nil and type(row[name]) ~= kind
  end
  for _, row in ipairs(mixed and rows or {}) do
    row[name] = row[name] ~= nil and tostring(row[name]) or nil
  end
end

---@class ws.SweepRows
---@field rows table[]
---@field parameters table<string, boolean>
---@field fields table<string, boolean>

---@param sweep ws.SweepRows
---@param point table
---@param fields table
local function add_row(sweep, point, fields)
  local row = {}
  for name, value in pairs(point) do
    row[name], sweep.parameters[name] = as_cell(value), true
  end
  for name, value in pairs(fields) do
    name = point[name] ~= nil and point[name] ~= value and name .. "_result" or name
    row[name], sweep.fields[name] = value, true
  end
  sweep.rows[#sweep.rows + 1] = row
end

---@param point table
---@return string
local function point_name(point)
  local parts = {}
  for i, name in ipairs(lists.sorted_names(point)) do
    parts[i] = ("%s = %s"):format(name, as_cell(point[name]))
  end
  return table.concat(parts, ", ")
end

---Parameters in which two points differ, although they need one search, act after it. Points that differ only in
---those belong on one worker. That is worth it only if it leaves a group for every worker.
---@param points table
---@return fun(a: integer, b: integer, workers: integer): string[]?
local function learner(points)
  local downstream = {}
  return function(a, b, workers)
    local learnt, other = false, points[b]
    for name, value in pairs(points[a]) do
      if other[name] ~= value and not downstream[name] then
        learnt, downstream[name] = true, true
      end
    end
    local keys, seen, groups = {}, {}, 0
    for i = 1, learnt and #points or 0 do
      local point, parts = points[i], {}
      for _, name in ipairs(lists.sorted_names(point)) do
        local value = point[name]
        parts[#parts + 1] = not downstream[name] and (IS_CELL[type(value)] and "%q" or "%p"):format(value) or nil
      end
      keys[i] = table.concat(parts, " ")
      groups, seen[keys[i]] = groups + (seen[keys[i]] and 0 or 1), true
    end
    return groups >= workers and keys or nil
  end
end

---@param points table
---@param f function
---@param opt table
---@return table
---@return ws.TaskFailure[]
return function(points, f, opt)
  local sweep, returned = { rows = {}, parameters = {}, fields = {} }, {}
  opt.name = opt.name or point_name
  local function task(point, index)
    return rows_of(f(point, index))
  end
  local work = { title = "ws.sweep", list = points, f = task, opt = opt }
  work.regroup = not opt.affinity and learner(points) or nil
  function work.deliver(rows, index, failure)
    returned = check.is(rows, "table") and #returned == 0 and rows.columns or returned
    for _, fields in ipairs(rows or { { error = failure.error:match "[^\n]*" } }) do
      add_row(sweep, points[index], fields)
    end
  end

  local failures = run.tasks(work)
  local order = lists.ordered_names(check.is(points, "table") and points.columns or {}, sweep.parameters)
  sweep.fields.error = #failures == 0 and sweep.fields.error or nil
  order = lists.ordered_names(lists.append(order, returned), sweep.fields)
  order = lists.ordered_names(order, { error = #failures > 0 or nil })
  for _, name in ipairs(order) do
    settle_type(sweep.rows, name)
  end
  return tables.from_rows(sweep.rows, order), failures
end
