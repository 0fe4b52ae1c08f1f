-- What a run's record says beside its files. Any module adds to it in one line:
--
--   require("ws.record.facts").add("kernels", { name = name, source = source })
--
-- The record then lists that value under `facts.kernels`. Facts added in a task come back with its result.
-- Files, the streams given to declared functions, their options, seeds and coverage are recorded without this.
local format = require "ws.format"
local lists = require "ws.lists"

local facts = {}

-- These repeat in sweeps and loops, and a rerun needs none of them.
local LIMITS = { calls = 100, searches = 1000, seeds = 1000 }

local by_kind = {} ---@type table<string, any[]>
local known = {} ---@type table<string, any>
local used = {} ---@type table<any, true>
local fresh = {} ---@type {[1]: string, [2]: any}[]

---Whether there is room for another of a kind. If not, the record says that the list is cut short.
---@param kind string
---@return boolean
function facts.has_room(kind)
  local full = LIMITS[kind] and #(by_kind[kind] or {}) >= LIMITS[kind]
  if full then
    facts.add("cut_short", kind)
  end
  return not full
end

---Equal values are kept once.
---@param kind string a plural noun
---@param value any numbers, strings, booleans, and lists or records of them
function facts.add(kind, value)
  local key = kind .. format.literal(value)
  if not known[key] and facts.has_room(kind) then
    local list = by_kind[kind] or {}
    known[key] = lists.copy(value)
    by_kind[kind], list[#list + 1], fresh[#fresh + 1] = list, known[key], { kind, known[key] }
  end
  used[known[key] or key] = known[key] and true
end

---The facts that were added, or added again, since the last call.
---@return table<any, true>
function facts.take_used()
  local taken = used
  used = {}
  return taken
end

---@return table<string, any[]>
function facts.all()
  return by_kind
end

---The facts added since the last call, each as {kind, value}.
---@return {[1]: string, [2]: any}[]?
function facts.take_fresh()
  local taken = fresh[1] and fresh
  fresh = taken and {} or fresh
  return taken
end

return facts
