-- Sorts a night's files into groups, each of which is one beam's observation.
local chains = require "ws.batch.chains"
local format = require "ws.format"
local names = require "ws.batch.names"
local streams = require "ws.stream"
local tables = require "ws.table"
local warnings = require "ws.warnings"

---@class ws.Group
---@field parts ws.Part[] in order of time
---@field order integer of the first that was named
---@field description table of its stream
---@field header table that stream's `source`, `mjd`, `length_s` and `voltages`
---@field warnings string[] from opening it
---@field beam? integer

---@class ws.GroupsExtra
---@field list ws.Group[]
---@field failures ws.Named[]

local groups = {}

local COLUMNS = { "group_id", "beam", "source", "mjd", "length_s", "missing_s", "files", "file" }

local Groups = tables.class {
  name = "groups",
  help = "A table with one row for each beam's observation: `group_id`, `beam`, `source`, `mjd`, `length_s`, "
    .. "`missing_s` (between its files), `files` (how many) and `file` (the first).",
  fields = {
    {
      "failures",
      "table",
      help = "the files that could not be read, by `file` and `error`",
      get = function(t)
        return tables.from_rows(tables.state(t).extra.failures, { "file", "error" })
      end,
    },
  },
}
Groups.__derived_keep_class = true

---@param group ws.Group
---@return string
function groups.files_text(group)
  local first, last = group.parts[1].file, group.parts[#group.parts].file
  local beside = first:match "^.*/" == last:match "^.*/"
  return format.printable(first == last and first or ("%s to %s"):format(first, beside and last:match "[^/]*$" or last))
end

function Groups.__tostring(t)
  local extra = tables.state(t).extra --[[@as ws.GroupsExtra]]
  local rows, nfiles = { { "group", "beam", "source", "mjd", "length_s", "files" } }, 0
  for i, number in ipairs(tables.column(t, "group_id")) do
    local group = extra.list[number]
    local h = group.header
    local numbers = { ("%.6f"):format(h.mjd), ("%.3f"):format(h.length_s), tostring(#group.parts) }
    rows[i + 1] = { tostring(number), tostring(group.beam), format.printable(h.source), table.unpack(numbers) }
    table.insert(rows[i + 1], groups.files_text(group))
    nfiles = nfiles + #group.parts
  end
  local title = ("%s in %s"):format(format.count(nfiles, "file"), format.count(#t, "group"))
  title = extra.failures[1] and ("%s; %d could not be read"):format(title, #extra.failures) or title
  return #t == 0 and title or format.block(title, rows, { true, true, false, true, true, true })
end

---A message that names the file, whether or not the error did.
---@param file string
---@param fault any
---@return string
local function naming(file, fault)
  local message = tostring(fault)
  return format.printable(message:find(file, 1, true) and message or file .. ": " .. message)
end

---@param paths string[]
---@param options table
---@return any stream
---@return string[] warnings
local function open(paths, options)
  return warnings.catch(ws.open, paths, options)
end

---@param parts ws.Part[]
---@param fault string
---@return integer
local function culprit(parts, fault)
  for i = 2, #parts do
    if fault:sub(1, #parts[i].file + 1) == parts[i].file .. ":" then
      return i
    end
  end
  return #parts // 2 + 1
end

---The reader has the last word: a chain that it will not join is cut there.
---@param extra ws.GroupsExtra
---@param parts ws.Part[]
---@param options table
local function add_chain(extra, parts, options)
  local paths, order = {}, math.maxinteger
  for i, part in ipairs(parts) do
    paths[i], order = part.file, math.min(order, part.order)
  end
  local ok, obs, caught = pcall(open, paths, options)
  if ok then
    local h = streams.values(obs)
    local header = { source = h.source, mjd = h.mjd, length_s = h.length_s, voltages = h.voltages }
    local group = { parts = parts, order = order, description = obs.description, header = header, warnings = caught }
    table.insert(extra.list, group)
  elseif #parts == 1 then
    table.insert(extra.failures, { file = paths[1], error = naming(paths[1], obs) })
  else
    local cut = culprit(parts, tostring(obs))
    ws.warn(format.printable(tostring(obs)) .. "; it starts a new group")
    add_chain(extra, table.move(parts, 1, cut - 1, 1, {}), options)
    add_chain(extra, table.move(parts, cut, #parts, 1, {}), options)
  end
end

---Whether a source of beam numbers tells apart the groups that start together.
---@param together ws.Group[]
---@param field string
---@return boolean
local function tells_apart(together, field)
  local seen = {}
  for _, group in ipairs(together) do
    local beam = group.parts[1][field]
    if not beam or seen[beam] then
      return false
    end
    seen[beam] = true
  end
  return true
end

---Converters often write one beam number in every header, and then the names know better.
---@param list ws.Group[]
local function number_beams(list)
  local by_start = {}
  for number, group in ipairs(list) do
    local first = group.parts[1]
    if first.named_beam ~= group.parts[#group.parts].named_beam then
      first.named_beam = nil -- it counts the files, as in beam_0001.fil
    end
    local start = ("%d %.0f"):format(first.mjd_day, first.mjd_s)
    by_start[start] = by_start[start] or {}
    table.insert(by_start[start], group)
    group.beam = first.beam or first.named_beam or number
  end
  for _, together in pairs(by_start) do
    if not tells_apart(together, "beam") and tells_apart(together, "named_beam") then
      for _, group in ipairs(together) do
        group.beam = group.parts[1].named_beam
      end
    end
  end
end

---@param group ws.Group
---@param number integer
---@return table
local function row_of(group, number)
  local h, missing_s = group.header, 0.0
  for i = 2, #group.parts do
    local before = group.parts[i - 1]
    local gap_s = chains.seconds_between(before, group.parts[i]) - before.length_s
    missing_s = missing_s + (gap_s > before.slack_s and gap_s or 0)
  end
  local row = { group_id = number, beam = group.beam, source = h.source, mjd = h.mjd, length_s = h.length_s }
  row.missing_s, row.files, row.file = tonumber(("%.4f"):format(missing_s)), #group.parts, group.parts[1].file
  return row
end

---@param words string[]
---@param opt table
---@return table
function groups.new(words, opt)
  local extra, parts = { list = {}, failures = {} }, {} ---@type ws.GroupsExtra, ws.Part[]
  for i, named in ipairs(names.expand(words)) do
    local ok, obs = false, named.error ---@type boolean, any
    if not named.error then
      ok, obs = pcall(open, { named.file }, opt.open)
    end
    if ok then
      parts[#parts + 1] = chains.part(named.file, i, streams.values(obs))
    else
      table.insert(extra.failures, { file = named.file, error = naming(named.file, obs) })
    end
  end
  for _, chain in ipairs(chains.find(parts, opt.max_gap_s)) do
    add_chain(extra, chain, opt.open)
  end
  table.sort(extra.list, function(a, b)
    return a.order < b.order
  end)
  number_beams(extra.list)
  local rows, inputs = {}, {}
  for number, group in ipairs(extra.list) do
    rows[number] = row_of(group, number)
    warnings.give_once(group.warnings)
    for _, file in ipairs(group.description[1].files) do
      inputs[#inputs + 1] = file.path
    end
  end
  for _, failure in ipairs(extra.failures) do
    ws.warn("not searched: " .. failure.error)
  end
  local state = tables.state(tables.from_rows(rows, COLUMNS, inputs))
  state.extra = extra
  return tables.new(state, Groups)
end

return groups
