-- Notes the calls that consume a stream or take a seed, so that no stage or sink has to.
local check = require "ws.check"
local declare = require "ws.declare"
local facts = require "ws.record.facts"
local lists = require "ws.lists"
local pipe_of = require("ws.c.stream").pipe

local calls = {}

local MAX_DEPTH, MAX_ARGUMENT_ITEMS = 12, 100

---A copy as plain data. Anything else becomes its description, and so does a list that is too long.
---@param value any
---@param max_items? integer
---@param depth? integer
---@return any
function calls.plain(value, max_items, depth)
  depth = depth or 0
  if value == nil or type(value) == "number" or type(value) == "string" or type(value) == "boolean" then
    return value
  elseif not check.is(value, "record") or depth > MAX_DEPTH then
    return check.describe(value)
  elseif max_items and rawlen(value) > max_items then
    return ("a list of %d"):format(rawlen(value))
  end
  local copy = {}
  for key, item in pairs(value) do
    if type(key) == "string" or math.type(key) == "integer" then
      copy[key] = calls.plain(item, max_items, depth + 1)
    end
  end
  return copy
end

---@param declaration ws.Declaration
---@return boolean
local function is_watched(declaration)
  local first = declaration.class and declaration.class.name or (declaration.args[1] or {})[2]
  local takes_seed = lists.places(check.names(declaration.options or {})).seed ~= nil
  return type(first) == "string" and first:find "stream" and declaration.returns ~= "stream" or takes_seed
end

---@param plan? table
---@return table?
local function describe_plan(plan)
  local segments = lists.map(plan and plan.segments or {}, calls.plain)
  return plan and { trials = #plan, options = calls.plain(plan.options), segments = segments }
end

---@param title string
---@param arguments table the stream, and what followed it, as from table.pack
---@param coverage? table if it was a search
function calls.note(title, arguments, coverage)
  local kind = coverage and "searches" or "calls"
  local pipe = (coverage or title == "stream:read" or title == "stream:save") and pipe_of(arguments[1])
  if pipe then
    facts.add("pipes", pipe)
  end
  if facts.has_room(kind) then
    local state, rest = require("ws.stream").state(arguments[1]), {}
    for i = 2, arguments.n do
      rest[i - 1] = calls.plain(arguments[i], MAX_ARGUMENT_ITEMS) or false
    end
    facts.add(kind, {
      call = title,
      arguments = rest,
      stages = calls.plain(state.steps),
      plan = describe_plan(state.plan),
      coverage = calls.plain(coverage),
    })
  end
end

---@param declaration ws.Declaration
---@param arguments table
---@param ... any the results
---@return any ...
local function note(declaration, arguments, ...)
  local options = declaration.options and arguments[arguments.n]
  if options and options.seed then
    facts.add("seeds", { call = declaration.title, seed = calls.plain(options.seed) })
  end
  if declaration.returns ~= "stream" and type(arguments[1]) == "userdata" and check.is(arguments[1], "stream") then
    local extra = check.is((...), "table") and require("ws.table").state((...)).extra or {}
    if not (extra.coverage and extra.stream == arguments[1]) then -- which its candidates have noted
      calls.note(declaration.title --[[@as string]], arguments, extra.coverage)
    end
  end
  return ...
end

---Runs a watched function on its checked arguments. They are noted afterwards, with the options it resolved.
---@param declaration ws.Declaration
---@param ... any
---@return any ...
local function run(declaration, ...)
  return note(declaration, table.pack(...), declaration.run(...))
end

declare.intercept(function(declaration)
  return is_watched(declaration) and run or nil
end)

return calls
