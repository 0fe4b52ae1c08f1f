-- Joins the verdicts that a review exported onto a table.
local check = require "ws.check"
local format = require "ws.format"
local lists = require "ws.lists"

local verdicts = {}

local KINDS = lists.places { "burst", "pulsar", "interference", "noise", "" }
local SIGMAS = 3

---@param value any a cell
---@return string
local function text_of(value)
  return (value == nil or value ~= value) and "" or tostring(value)
end

---A row's id; for a table that has none, its place.
---@param row table
---@return string
function verdicts.id_of(row)
  if text_of(row.id) ~= "" then
    return tostring(row.id)
  end
  local place = check.is(row.period_s, "number") and ("f%.4f"):format(1 / row.period_s)
    or ("t%.3f"):format(tonumber(row.time_s) or 0)
  local beam = text_of(row.group_id or row.beam)
  return ("row_%s_dm%.0f%s"):format(place, tonumber(row.dm) or 0, beam ~= "" and "_b" .. beam or "")
end

---What an id such as w3fa9c1_t12.346_dm413_b2 says: `at` is its time or frequency, to the nearest `step`.
---@param id string
---@return {within: string, at: number, step: number, dm: number}?
local function place_in(id)
  local observation, axis, whole, decimals, dm, ending = id:match "^(%w+)_([tf])(%d+)%.(%d+)_dm(%d+)(.*)$"
  return observation and {
    within = observation .. axis .. ending:gsub("_%d+%f[_%z]", ""), -- less its count among rows at one place
    at = tonumber(whole .. "." .. decimals),
    step = 10.0 ^ - #decimals,
    dm = tonumber(dm),
  }
end

---@param given string|table
---@return table<string, {verdict: string, note: string}> by id
local function read(given)
  local t, label = type(given) == "string" and ws.load(given, { format = "csv" }) or given, "the verdicts"
  label = type(given) == "string" and given or label
  local columns, by_id = lists.places(t.columns), {}
  if not (columns.id and columns.verdict) then
    check.fail("%s: needs the columns id and verdict, which a review's export has", label)
  end
  for number, row in ipairs(t:totable()) do
    local verdict = text_of(row.verdict):lower()
    if not KINDS[verdict] then
      local message = "%s, row %d: the verdict '%s' is none of burst, pulsar, interference and noise"
      check.fail(message, label, number, format.printable(verdict))
    end
    by_id[text_of(row.id)] = { verdict = verdict, note = text_of(row.note) }
  end
  return by_id
end

---A rerun's fit may round to the next id. Each verdict that no row has then goes to the first row, among those with
---none, that is within its width and its DM's error. browser/places.js does the same in a page.
---@param rows table[]
---@param found table<integer, table> verdicts by row; gains more
---@param left table<string, table> verdicts by id; loses those
local function match_places(rows, found, left)
  local places = {}
  for _, id in ipairs(lists.sorted_names(left)) do
    local place = place_in(id)
    places[#places + 1] = place and lists.merge(place, { id = id })
  end
  local _, sorted = lists.group(lists.sort_by(places, "at", "id"), "within")
  for number, row in ipairs(places[1] and rows or {}) do
    local own = not found[number] and place_in(verdicts.id_of(row))
    local reach = own and 1.5 * own.step + (check.is(row.width_s, "number") and math.min(row.width_s / 2, 0.5) or 0)
    local near = own and lists.between(sorted[own.within] or {}, "at", own.at - reach, own.at + reach) or {}
    local dm_reach = 1 + SIGMAS * (check.is(row.dm_error, "number") and row.dm_error or 0)
    local best = lists.least(near, function(other)
      return own and left[other.id] and math.abs(other.dm - own.dm) <= dm_reach and math.abs(other.at - own.at)
    end)
    if best then
      found[number], left[best.id] = left[best.id], nil
    end
  end
end

---Sets the `verdict` and `note` of the rows that have one, and leaves the others' as they are, or else empty.
---@param rows table[]
---@param given any an export, or several
---@return integer unmatched verdicts that are of no row
function verdicts.join(rows, given)
  local by_id, found = {}, {}
  for _, one in ipairs(check.is(given, "path[]") and given or { given }) do
    lists.merge(by_id, read(one))
  end
  local left = lists.merge({}, by_id)
  for number, id in ipairs(lists.map(rows, verdicts.id_of)) do
    found[number], left[id] = by_id[id], nil
  end
  match_places(rows, found, left)
  for number, row in ipairs(rows) do
    local mark = found[number] or row
    row.verdict, row.note = text_of(mark.verdict), text_of(mark.note)
  end
  return #lists.sorted_names(left)
end

return verdicts
