-- What run records say of a saved table: which recordings were searched for it, and how they were opened.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local folders = require "ws.c.folders"
local lists = require "ws.lists"
local paths = require "ws.record.paths"
local stored = require "ws.record.stored"
local system = require "ws.c.system"

---@class ws.Origin
---@field files string[] as they are now, or else as they were
---@field steps table<string, table[]> the stages of each file's search, by the file's name; "*" if it was followed
---@field open? table options of ws.open
---@field piped? boolean
---@field options table the command's
---@field folders string[] where its relative paths may start

local records = {}

local TABLES = lists.places(lists.split "csv tsv txt cand cands singlepulse")
local NOT_RECORDINGS = lists.places(lists.split "json lua par mask inf zaplist birds db")

---@param path string
---@return string? path absolute, if it is a file that may be read
function records.existing(path)
  local allowed, status = pcall(system.stat, path)
  return allowed and status and not status.is_folder and not status.is_pipe and status.path or nil
end

---@param path string
---@return boolean
function records.is_table(path)
  return TABLES[files.extension(path)] ~= nil
end

---Those that may tell of a table: its own first, then its batch's, then the others beside it.
---@param path string absolute
---@return string[]
local function record_files(path)
  local folder, stem = paths.folder(path), path:gsub("%.%w+$", ""):gsub("%.rejected$", "")
  local found = { stem .. ".run.json", folder .. "/candidates.run.json" }
  found[3] = paths.name(folder) == "groups" and paths.folder(folder) .. "/candidates.run.json" or nil
  local listed, beside = pcall(folders.glob, files.as_pattern(folder) .. "/*.run.json")
  return lists.distinct(lists.append(found, listed and beside or {}))
end

---@param record table
---@param record_path string
---@param path string where the record says that a file was
---@return string
local function relocated(record, record_path, path)
  return records.existing(paths.moved(path, record, record_path)) or records.existing(path)
    or records.existing(paths.folder(record_path) .. "/" .. paths.name(path)) or path
end

---Only the files and the options of ws.open are taken on trust, and those go through its checks.
---@param record table
---@param record_path string
---@return ws.Origin
local function origin_of(record, record_path)
  local options, named, steps = record.options or {}, {}, {}
  local open = check.is(options.open, "record") and options.open or nil
  for _, search in ipairs(record.searches) do
    local first = check.is(search.stages, "record[]") and search.stages[1] or {}
    if first.follow and type(first.pipe) == "string" then -- a file, a folder or a pattern
      local path = first.pipe:find "^/" and first.pipe or paths.normal(record.folder .. "/" .. first.pipe)
      named[#named + 1], steps["*"], open = path, search.stages, first
    end
    for _, file in ipairs(check.is(first.files, "record[]") and first.files or {}) do
      if type(file.path) == "string" then
        named[#named + 1], steps[paths.name(file.path)], open = file.path, search.stages, first
      end
    end
  end
  local origin = { files = {}, steps = steps, options = options, piped = (record.facts or {}).pipes ~= nil }
  origin.open = open and lists.pick(open, declare.find("ws.open").options)
  if origin.open then
    origin.open.follow, origin.open.idle_s = nil, nil
  end
  for _, path in ipairs(lists.distinct(named[1] and named or lists.map(record.inputs, "path"))) do
    local is_recording = not records.is_table(path) and not NOT_RECORDINGS[files.extension(path)]
    origin.files[#origin.files + 1] = is_recording and relocated(record, record_path, path) or nil
  end
  origin.folders = { paths.moved(record.folder, record, record_path), record.folder }
  return origin
end

---@param record table
---@param name string a table's, without its folder
---@param wanted table<string, string> an id from each observation; loses those that the record's tables have
---@return boolean wrote that table
---@return boolean has_rows
local function compare(record, name, wanted)
  local wrote, has_rows = false, false
  for _, output in ipairs(record.outputs) do
    wrote = wrote or paths.name(output.path) == name
    for observation, id in pairs(record.searches[1] and output.text and wanted or {}) do
      if output.text:find(id, 1, true) then
        wanted[observation], has_rows = nil, true
      end
    end
  end
  return wrote, has_rows
end

---A table that was filtered or measured leads back to its search through its own record. One that another program
---saved has none, but the search's record, if it lies beside it, holds its ids.
---@param path string absolute
---@param wanted table<string, string> as for `compare`
---@param seen table<string, true> records and tables
---@return ws.Origin[]
function records.origins(path, wanted, seen)
  local origins, own = {}, nil
  for _, record_path in ipairs(not seen[path] and record_files(path) or {}) do
    local read, record = false, {}
    if not seen[record_path] and records.existing(record_path) then
      read, record = pcall(stored.read, record_path)
    end
    local wrote, has_rows = compare(read and record or { outputs = {} }, paths.name(path), wanted)
    seen[path], seen[record_path] = true, (wrote or has_rows) or seen[record_path]
    if has_rows or wrote and record.searches[1] then
      origins[#origins + 1] = origin_of(record, record_path)
    elseif wrote then
      own = origin_of(record, record_path)
      for _, input in ipairs(record.inputs) do
        local source = records.is_table(input.path) and relocated(record, record_path, input.path)
        lists.append(origins, source and records.origins(source, wanted, seen) or {})
      end
    end
    if wrote and (origins[1] or own and own.files[1]) or origins[1] and not next(wanted) then
      break
    end
  end
  return origins[1] and origins or { own }
end

return records
