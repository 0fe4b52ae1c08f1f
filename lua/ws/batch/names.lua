-- The files that people mean by some words: files, folders, patterns, and text files that list any of those.
local files = require "ws.files"
local folders = require "ws.c.folders"
local format = require "ws.format"
local lists = require "ws.lists"
local records_of = require("ws.c.csv").records
local session = require "ws.c.session"
local system = require "ws.c.system"

local names = {}

local MAX_LIST_BYTES = 64 << 20
local MAX_PATH_BYTES = 4096
local FITS_BLOCK = 2880
local MAX_DEPTH = 32 -- of folders

local OBSERVATIONS = lists.places(lists.split "fil fits sf tim dat dada raw vdif m5b")
local LISTS = lists.places(lists.split "txt lst list csv tsv")

---@class ws.Named
---@field file string as typed, or as found
---@field error? string

---@param word string
---@return boolean
local function is_pattern(word)
  return #word <= MAX_PATH_BYTES and word:find "[*?[~]" ~= nil
end

---Whether this is a table from `--export fits` or `:save`, which is named like an observation and is none.
---@param path string
---@return boolean
local function is_saved_table(path)
  if files.extension(path) ~= "fits" then
    return false
  end
  local _ <close> = require("ws.record.io_log").pause()
  local read, head = pcall(system.read_file, path, 2 * FITS_BLOCK)
  return read and not head:find "FITSTYPE" and head:find("EXTNAME = 'TABLE   '", FITS_BLOCK, true) ~= nil
end

---@param found string[]
---@param others string[] files whose names are not those of observations
---@param folder string ending in a slash
---@param visited table<string, boolean>
---@param depth integer
local function walk(found, others, folder, visited, depth)
  local real = system.stat(folder).path
  if visited[real] then
    return
  elseif depth > MAX_DEPTH then
    error(("%s: is more than %d folders deep"):format(folder, MAX_DEPTH), 0)
  end
  visited[real] = true
  for _, path in ipairs(folders.glob(files.as_pattern(folder) .. "*")) do
    if path:find "/$" then
      walk(found, others, path, visited, depth + 1)
    elseif not is_saved_table(path) and not path:find "%.run%.json$" then
      table.insert(OBSERVATIONS[files.extension(path)] and found or others, path)
    end
  end
end

---@param folder string
---@return string[]
local function in_folder(folder)
  local found, others = {}, {}
  walk(found, others, folder:gsub("/*$", "/", 1), {}, 0)
  if not found[1] then
    error(folder .. ": holds no files named like observations, such as .fil or .fits", 0)
  elseif others[1] then
    local message = "%s: passed over %s not named like observations, such as %s"
    session.warn(format.printable(message:format(folder, format.count(#others, "file"), others[1])))
  end
  return found
end

---@param word string
---@return string[]
local function expand(word)
  local status = system.stat(word)
  local matches = not status and is_pattern(word) and folders.glob(word) or {}
  local found = {}
  for _, path in ipairs(matches[1] and matches or { word }) do
    local more = (status and status.is_folder or matches[1] and path:find "/$") and in_folder(path) or { path }
    lists.append(found, more)
  end
  return found
end

---A relative name is looked for beside its list, and then in the working folder.
---@param name string
---@param list string
---@return string path
---@return boolean exists
local function locate(name, list)
  local folder = not name:find "^[/~]" and list:match "^.*/" or ""
  local beside, here = system.stat(folder .. name), system.stat(name)
  if beside and here and beside.path ~= here.path then
    session.warn(format.printable(("%s: took %s to mean %s, not %s"):format(list, name, beside.path, here.path)))
  end
  if beside or here then
    return beside and folder .. name or name, true
  end
  for _, pattern in ipairs(is_pattern(name) and { files.as_pattern(folder) .. name, name } or {}) do
    if folders.glob(pattern)[1] then
      return pattern, true
    end
  end
  return folder .. name, false
end

---@param cell string
---@return string
local function trimmed(cell)
  cell = files.trimmed((cell:gsub("\u{a0}", " ")))
  return cell:match "^'(.*)'$" or cell:match '^"(.*)"$' or cell:match "^\u{201c}(.*)\u{201d}$" or cell
end

---The names on a line, which may also hold other columns and a comment.
---@param line string
---@param list string
---@return string[]
local function on_line(line, list)
  local path, exists = locate(trimmed(line), list)
  if exists then
    return { path }
  end
  local text, best, most = line:gsub("%s#.*", ""), {}, -1
  for _, separator in ipairs { "\t", ",", ";", " " } do
    local paths, existing = {}, 0
    for _, cell in ipairs(records_of(text, separator)[1] or {}) do
      cell = trimmed(cell)
      path, exists = locate(cell, list)
      exists = exists and cell:find "[^%d./]" ~= nil -- a column of numbers does not name folders
      paths[#paths + 1] = (exists or OBSERVATIONS[files.extension(cell)]) and path or nil
      existing = existing + (exists and 1 or 0)
    end
    if paths[1] and existing > most then
      best, most = paths, existing
    end
  end
  return best
end

---@param list string
---@return string[]
local function in_list(list)
  local words = {}
  for _, line in files.lines(files.read_text(list, MAX_LIST_BYTES)) do
    if trimmed(line):find "[^%s,;\"]" and not line:find "^%s*#" then
      local found = on_line(line, list)
      if not found[1] and not words[1] and not line:find "/" then
        session.warn(format.printable(("%s: skipped '%s' as a title"):format(list, trimmed(line))))
      else
        lists.append(words, found[1] and found or { (locate(trimmed(line), list)) })
      end
    end
  end
  return words[1] and words or error(list .. ": lists no files", 0)
end

---@param word string
---@return string? list the path, if the word names a list
local function as_list(word)
  local status = system.stat(word)
  return not status and word:match "^@(.+)" or status and not status.is_folder and LISTS[files.extension(word)] and word
    or nil
end

---Every file once, in the order given. A word that cannot be expanded is kept, with its error.
---@param words string[]
---@return ws.Named[]
function names.expand(words)
  local named, seen = {}, {}
  local function attempt(action, word)
    local ok, result = pcall(action, word)
    named[#named + 1] = not ok and { file = word, error = result } or nil
    return ok and result or {}
  end
  for _, word in ipairs(words) do
    local list = as_list(word)
    for _, entry in ipairs(list and attempt(in_list, list) or { word }) do
      for _, path in ipairs(attempt(expand, entry)) do
        local real = (system.stat(path) or {}).path or path
        if seen[real] then
          session.warn(format.printable(path .. " is named twice, and is searched once"))
        elseif (words[2] or path ~= word) and is_saved_table(path) then
          session.warn(format.printable(path .. " is a table of results, and is passed over"))
        else
          named[#named + 1], seen[real] = { file = path }, true
        end
      end
    end
  end
  return named
end

return names
