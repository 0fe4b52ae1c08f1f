-- What a run's record says beside its files. Any module adds to it in one line:
--
--   require("ws.record.facts").add("kernels", { name = name, source = source })
--
-- The record then lists that value under `facts.kernels`. Facts added in a task come back with its result.
-- Files, the streams given to declared functions, their options, seeds and coverage are recorded without this.
local format = require "ws.format"

local facts = {}

local MAX_OF_A_KIND = 5000

local lists = {} ---@type table<string, any[]>
local known = {} ---@type table<string, boolean>
local fresh = {} ---@type {[1]: string, [2]: any}[]

---Equal values are kept once.
---@param kind string a plural noun
---@param value any numbers, strings, booleans, and lists or records of them
function facts.add(kind, value)
  local list = lists[kind] or {}
  lists[kind] = list
  local key = #list < MAX_OF_A_KIND and kind .. format.literal(value)
  if key and not known[key] then
    known[key], list[#list + 1] = true, format.copy(value)
    fresh[#fresh + 1] = { kind, list[#list] }
  end
end

---@return table<string, any[]>
function facts.all()
  return lists
end

---The facts added since the last call, each as {kind, value}.
---@return {[1]: string, [2]: any}[]?
function facts.take_fresh()
  local taken = fresh[1] and fresh
  fresh = taken and {} or fresh
  return taken
end

return facts
