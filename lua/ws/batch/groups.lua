-- Sorts a night's files into groups, each of which is one beam's observation.
local chains = require "ws.batch.chains"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local names = require "ws.batch.names"
local streams = require "ws.stream"
local tables = require "ws.table"
local warnings = require "ws.warnings"

---@class ws.Group
---@field parts ws.Part[] in order of time
---@field order integer of the first that was named
---@field description table of its stream
---@field header table that stream's, without its lists
---@field warnings string[] from opening it
---@field beam? integer

---@class ws.GroupsExtra
---@field list ws.Group[]
---@field failures ws.Named[]
---@field options table of ws.open

local groups = {}

local KEPT = lists.split "source telescope beam ra_deg dec_deg mjd mjd_day mjd_s length_s tsamp_s ref_freq_mhz voltages"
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
Groups.__derived_keep_class, Groups.__key_column = true, "group_id"

---@param group ws.Group
---@return string
function groups.files_text(group)
  local first, last = group.parts[1].file, group.parts[#group.parts].file
  local beside = first:match "^.*/" == last:match "^.*/"
  local last_shown = beside and files.base_name(last) or last
  return format.printable(first == last and first or ("%s to %s"):format(first, last_shown))
end

function Groups.__layout(t)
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
  return { title = title, rows = #t > 0 and rows or nil, right = { true, true, false, true, true, true } }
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
  if paths[1] == "-" or (require("ws.c.system").stat(paths[1]) or {}).is_pipe then -- opening it might never end
    error(paths[1] .. ": is a pipe, and a batch needs files; whistler search takes one", 0)
  end
  return warnings.catch(ws.open, paths, options)
end

---@param parts ws.Part[]
---@param fault string
---@return integer? index of the file that it names first
function groups.blame(parts, fault)
  local index, earliest = nil, math.huge
  for i, part in ipairs(parts) do
    for _, name in ipairs { part.file, part.path } do
      for _, after in ipairs { ":", " " } do
        local at = (" " .. fault):find(" " .. name .. after, 1, true)
        if at and at < earliest then
          index, earliest = i, at
        end
      end
    end
  end
  return index
end

---@param parts ws.Part[]
---@param options table
---@return ws.Group
local function join(parts, options)
  local paths, order = lists.map(parts, "file"), lists.least(parts, function(part) return part.order end).order
  local obs, caught = open(paths, options)
  local header = lists.pick(streams.values(obs), KEPT)
  return { parts = parts, order = order, description = obs.description, header = header, warnings = caught }
end

---The reader has the last word: a chain that it will not join is cut there.
---@param extra ws.GroupsExtra
---@param parts ws.Part[]
local function add_chain(extra, parts)
  local ok, joined = pcall(join, parts, extra.options)
  if ok then
    table.insert(extra.list, joined)
  elseif #parts == 1 then
    table.insert(extra.failures, { file = parts[1].file, error = naming(parts[1].file, joined) })
  else
    local blamed = groups.blame(parts, tostring(joined)) or 1
    local cut = blamed > 1 and blamed or #parts // 2 + 1
    ws.warn(format.printable(tostring(joined)) .. "; it starts a new group")
    add_chain(extra, table.move(parts, 1, cut - 1, 1, {}))
    add_chain(extra, table.move(parts, cut, #parts, 1, {}))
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

---@param rows table
---@param extra ws.GroupsExtra
---@return table
local function as_groups(rows, extra)
  local state = tables.state(rows)
  state.extra = extra
  return tables.new(state, Groups)
end

---@param words string[]
---@param opt table
---@return table
function groups.new(words, opt)
  local extra, parts = { list = {}, failures = {}, options = opt.open }, {} ---@type ws.GroupsExtra, ws.Part[]
  for i, named in ipairs(names.expand(words)) do
    local ok, obs = false, named.error ---@type boolean, any
    if not named.error then
      ok, obs = pcall(open, { named.file }, opt.open)
    end
    if ok then
      parts[#parts + 1] = chains.part(named.file, i, streams.values(obs))
      parts[#parts].path = obs.description[1].files[1].path
    else
      table.insert(extra.failures, { file = named.file, error = naming(named.file, obs) })
    end
  end
  for _, chain in ipairs(chains.find(parts, opt.max_gap_s)) do
    add_chain(extra, chain)
  end
  number_beams(lists.sort_by(extra.list, "order"))
  local rows, inputs = {}, {}
  for number, group in ipairs(extra.list) do
    rows[number] = row_of(group, number)
    warnings.give_once(group.warnings)
    lists.append(inputs, lists.map(group.description[1].files, "path"))
  end
  for _, failure in ipairs(extra.failures) do
    ws.warn("not searched: " .. failure.error)
  end
  return as_groups(tables.from_rows(rows, COLUMNS, inputs), extra)
end

---The same groups, but with gaps in place of files that opened and then could not be read.
---@param t table
---@param row integer
---@param fault string that names a file of that row's group
---@return table? groups nil if the other files cannot be joined
function groups.without_faulty(t, row, fault)
  local old = tables.state(t).extra --[[@as ws.GroupsExtra]]
  local number = tables.column(t, "group_id")[row]
  local parts, failures = lists.copy(old.list[number].parts), lists.copy(old.failures)
  local ok, joined = false, fault ---@type boolean, any
  while not ok do
    local index = #parts > 1 and groups.blame(parts, tostring(joined))
    if not index then
      return nil
    end
    local file = table.remove(parts, index).file
    failures[#failures + 1] = { file = file, error = naming(file, joined) }
    ok, joined = pcall(join, parts, old.options)
  end
  for i = #old.failures + 1, #failures do
    ws.warn("not searched: " .. failures[i].error)
  end
  warnings.give_once(joined.warnings)
  local extra, rows = { list = lists.append({}, old.list), failures = failures }, t:totable()
  joined.beam, extra.list[number], extra.options = old.list[number].beam, joined, old.options
  for name, value in pairs(row_of(joined, number)) do
    rows[row][name] = rows[row][name] and value
  end
  return as_groups(tables.from_rows(rows, t.columns, tables.state(t).inputs), extra)
end

return groups
