-- Searches many groups as one list of tasks. A short group is one task, and a long one is cut into pieces.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local ids = require "ws.search.ids"
local lists = require "ws.lists"
local serialised = require "ws.sched.serialised"
local periodic = require "ws.batch.periodic"
local pieces = require "ws.search.pieces"
local split = require "ws.search.split"
local streams = require "ws.stream"
local tables = require "ws.table"
local warnings = require "ws.warnings"

---@class ws.GroupResult
---@field names? string[] with `columns`, `count` and `coverage`, unless nothing was searched
---@field columns? table<string, any[]>
---@field count? integer
---@field rejected? {names: string[], columns: table<string, any[]>, count: integer} absent from a journal of 0.1.0
---@field coverage? table
---@field options? table
---@field warnings string[]
---@field error? string
---@field fault? string the error as it was raised
---@field lost_share? number of its pieces

---@class ws.BatchSearch
---@field prepare function the user's
---@field periodic? boolean
---@field segment_s? number

---@class ws.Prepared
---@field description table
---@field stream userdata
---@field kind ws.Splittable
---@field opt table
---@field warnings string[]

local search = {}

local SHORT_S = 90 -- less than this is not worth planning here to see whether it has several pieces

---Kept for the group's next piece, as long as the search is.
local latest = setmetatable({}, { __mode = "k" }) ---@type table<ws.BatchSearch, ws.Prepared>

---@param how ws.BatchSearch
---@return string
local function title_of(how)
  return how.periodic and "groups:periodic" or "groups:search"
end

---@param description table
---@param how ws.BatchSearch
---@return ws.Prepared
function search.prepare(description, how)
  if latest[how] and latest[how].description == description then
    return latest[how]
  end
  local obs = warnings.catch(streams.rebuild, description) -- grouping gave those
  local job, caught = warnings.catch(function()
    local stream, given = how.prepare(obs)
    if not check.is(stream, "stream") then
      check.fail("%s: the function must return a stream, not %s", title_of(how), check.describe(stream))
    end
    local kind = how.periodic and periodic
      or require(streams.values(stream).voltages and "ws.coherent.search" or "ws.search.pulses")
    return { description = description, stream = stream, kind = kind, opt = kind.options(stream, given) }
  end)
  job.warnings, latest[how] = caught, job
  return job
end

---@param job ws.Prepared
---@param parts table[]
---@return ws.GroupResult
local function join(job, parts)
  local found, caught = warnings.catch(job.kind.join, job.stream, job.opt, parts)
  local state = tables.state(found)
  lists.append(caught, job.warnings)
  local result = { names = state.names, columns = state.columns, count = state.count, warnings = caught }
  result.rejected = lists.pick(tables.state(state.extra.rejected), { "names", "columns", "count" })
  result.coverage, result.options = state.extra.coverage, lists.pick(job.opt, { "min_snr", "max_width_s", "min_score" })
  return result
end

---@param description table
---@param how ws.BatchSearch
---@param task table
---@return table result the group's if this is its only piece, and otherwise the piece's
function search.run(description, how, task)
  local job = search.prepare(description, how)
  local part = warnings.catch(job.kind.search, job.stream, job.opt, task.index, task.count)
  return task.count == 1 and join(job, { part }) or part
end

---The dedispersed stream in which a group's candidate was found.
---@param group ws.Group
---@param how ws.BatchSearch
---@param row? table
---@return userdata
function search.stream_of(group, how, row)
  local job = search.prepare(group.description, how)
  return job.kind.stream_of and warnings.catch(job.kind.stream_of, job.stream, job.opt, row) or job.stream
end

---A fault in planning is left for the task to meet and report.
---@param group ws.Group
---@param how ws.BatchSearch
---@return integer
local function count_pieces(group, how)
  if how.periodic then
    return periodic.segments(group.header.length_s, how.segment_s)
  elseif group.header.length_s < SHORT_S and not group.header.voltages then
    return 1
  end
  local ok, count = pcall(function()
    local job = search.prepare(group.description, how)
    return (warnings.catch(job.kind.count, job.stream, job.opt))
  end)
  return ok and count or 1
end

---@param list ws.Group[]
---@param how ws.BatchSearch
---@return table[] tasks
---@return table options for ws.map
local function list_tasks(list, how)
  local tasks, opt = {}, { name = {}, cost = {}, device = {}, reissue = true, on_failure = "return" }
  for number, group in ipairs(list) do
    local count, bytes = count_pieces(group, how), 1
    for _, file in ipairs(group.description[1].files) do
      bytes = bytes + file.bytes
    end
    for index = 1, count do
      local n, name = #tasks + 1, group.parts[1].file
      tasks[n], opt.cost[n] = { group = number, index = index, count = count }, bytes / count
      opt.name[n] = count == 1 and name or ("%s, piece %d of %d"):format(name, index, count)
      opt.device[n] = group.header.voltages and split.one_kind_of_device() or "any"
    end
  end
  local run_length = #tasks > #list and not how.periodic and split.run_length(#tasks)
  opt.affinity = run_length and function(task)
    return ("%d %d"):format(task.group, (task.index - 1) // run_length)
  end or nil
  return tasks, opt
end

---What the pieces that worked have found is kept.
---@param group ws.Group
---@param how ws.BatchSearch
---@param done table[]
---@param count integer of its pieces
---@param fault string? of the first that failed
---@return ws.GroupResult
local function conclude(group, how, done, count, fault)
  local result = done[1] or { warnings = {} }
  if count > 1 and done[1] then
    local ok, joined = pcall(function()
      return join(search.prepare(group.description, how), done)
    end)
    result, fault = ok and joined or { warnings = {} }, fault or not ok and tostring(joined) or nil
  end
  if result.columns and not result.columns.id then -- from a journal of 0.1.0
    local rows = pieces.rows(result)
    ids.assign(rows, group.header)
    result.columns.id, result.names = lists.map(rows, "id"), lists.append({ table.unpack(result.names) }, { "id" })
  end
  result.fault, result.lost_share = fault, 1 - #done / count
  local partly = fault and result.columns
  result.error = partly and ("%d of %d pieces of time are missing: %s"):format(count - #done, count, fault) or fault
  return result
end

---@param list ws.Group[]
---@param how ws.BatchSearch
---@param journal? string
---@return ws.GroupResult[]
function search.all(list, how, journal)
  local _ <close> = setmetatable({}, {
    __close = function()
      latest[how] = nil
      pieces.rest()
    end,
  })
  local tasks, opt = list_tasks(list, how)
  local descriptions, hashes, results, done, fault = {}, {}, {}, {}, nil
  for i, group in ipairs(list) do
    descriptions[i], hashes[i] = group.description, serialised.hash { format.literal(group.description) }
  end
  -- Tasks are known by their files, so that a run can resume after others were repaired or added.
  local keys = {}
  for n, task in ipairs(tasks) do
    keys[n] = ("%s %d %d"):format(hashes[task.group], task.index, task.count)
  end
  opt.journal = journal
  local identity = { shared = how.periodic and how or how.prepare, keys = keys }
  local work = { title = title_of(how), list = tasks, streams = true, identity = identity }
  work.opt = check.options("ws.map", declare.find("ws.map").options, opt)
  function work.deliver(part, n, failure)
    local task = tasks[n]
    done[#done + 1], fault = not failure and part or nil, fault or failure and failure.error
    if task.index == task.count then
      results[task.group] = { done, task.count, fault }
      done, fault = {}, nil
    end
  end

  function work.f(task)
    return search.run(descriptions[task.group], how, task)
  end

  require("ws.sched.run").tasks(work)
  for i, group in ipairs(list) do
    results[i] = conclude(group, how, table.unpack(results[i], 1, 3))
  end
  return results
end

return search
