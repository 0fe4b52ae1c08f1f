-- Files whose names come from --out. A command replaces or removes only what it wrote itself and nobody has edited.
-- It knows those by a mark on each, or else by the hashes in the earlier run's record.
local check = require "ws.check"
local files = require "ws.files"
local folders = require "ws.c.folders"
local format = require "ws.format"
local hash_file = require("ws.c.io_log").hash_file
local io_log = require "ws.record.io_log"
local paths = require "ws.record.paths"
local sandbox = require "ws.c.sandbox"
local session = require "ws.c.session"
local system = require "ws.c.system"
local task_hooks = require "ws.task_hooks"

local out_files = {}

local MAX_HASHED_BYTES = 16 << 20 -- a larger file is known by its size and time

---@class ws.Claim
---@field command string
---@field prefix string absolute; the names that start with it are the command's
---@field clears string[] patterns of the endings that only some runs write

local claims = {} ---@type ws.Claim[]
local recorded = {} ---@type table<string, table<string, ws.RecordedOutput>> by prefix, and then by path

---The files that this run has moved out of its way: new paths by old.
out_files.kept = {} ---@type table<string, string>

---@param path string
---@return string?
local function absolute(path)
  local place = sandbox.find(path, "write")
  return place and place.name
end

---@param path string absolute
---@return string
local function shown(path)
  local relative = paths.relative(path, absolute "." or "/")
  return format.printable(relative:find "^%.%./" and path or relative)
end

---@param path string absolute
---@return ws.Claim? claim the latest that covers it
local function claim_of(path)
  for i = #claims, 1, -1 do
    if path:sub(1, #claims[i].prefix) == claims[i].prefix then
      return claims[i]
    end
  end
end

---Holds the mark where the file system has no extended attributes.
---@param path string
---@return string
local function mark_file(path)
  return ("%s/.%s.whistler"):format(paths.folder(path), paths.name(path))
end

---@param path string
---@return string?
local function hash_of(path)
  local read, hash = pcall(hash_file, path, { 0, math.maxinteger })
  return read and hash or nil
end

---@param path string
---@return string maker the command, and the names that it gave
---@return string state
local function describe(path)
  local claim, status = assert(claim_of(path)), assert(system.stat(path))
  local maker = ("%s %q %q"):format(claim.command, paths.name(path), path:sub(#claim.prefix + 1))
  return maker, ("%d %s"):format(status.bytes, status.bytes <= MAX_HASHED_BYTES and hash_of(path) or status.modified_ns)
end

---@param path string
local function set_mark(path)
  local mark = ("%s\n%s"):format(describe(path))
  if not system.set_mark(path, mark) then
    local _ <close> = io_log.pause()
    pcall(system.write_file, mark_file(path), mark) -- without it, the next run keeps the file
  end
end

---@param path string
---@return string? maker
---@return string? state
local function get_mark(path)
  local mark = system.get_mark(path)
  local file <close> = not mark and io.open(mark_file(path), "rb") or nil
  return (mark or file and file:read "a" or ""):match "^(.*)\n(.*)$"
end

---Marks are lost when files are copied, and hashes are not.
---@param path string
---@return ws.RecordedOutput?
local function find_in_record(path)
  local claim = assert(claim_of(path))
  local prefix = claim.prefix
  if not recorded[prefix] then
    recorded[prefix] = {}
    local _ <close> = io_log.pause()
    for _, name in ipairs { ".run.json", "candidates.run.json", "/candidates.run.json", "index.run.json" } do
      local read, record = pcall(require("ws.record.stored").read, prefix .. name)
      local is_ours = read and files.base_name(record.recipe.name) == claim.command
        and paths.name(record.path) == paths.name(prefix .. name)
      for _, output in ipairs(is_ours and record.outputs or {}) do
        recorded[prefix][paths.moved(output.path, record, prefix .. name)] = output
      end
    end
  end
  return recorded[prefix][path]
end

---@param path string of a file that exists
---@return "own"|"edited"|"other"|nil origin "other" is another command's result
local function origin_of(path)
  local marked_by, marked_state = get_mark(path)
  local maker, state = describe(path)
  if marked_state == state then
    return marked_by == maker and "own" or "other"
  end
  local listed = find_in_record(path)
  if listed and listed.bytes == system.stat(path).bytes and hash_of(path) == listed.hash then
    return "own"
  end
  return (listed or marked_by == maker) and "edited" or nil
end

---@param path string
---@return boolean
local function is_recording(path)
  local _ <close> = io_log.pause()
  return (require("ws.warnings").catch(pcall, require("ws.c.stream").open, { path }, {}))
end

---Calls `write(...)`, with the file that has the name moved aside if there is a reason. A failure moves it back.
---@param path string
---@param why? string
---@param write function
local function write_keeping(path, why, write, ...)
  if not why then
    return write(...)
  end
  local ending = path:match "%.run%.json$" or path:match "%.[^./]*$" or ""
  local kept
  for number = 1, math.maxinteger do
    kept = ("%s.kept-%d%s"):format(path:sub(1, #path - #ending), number, ending)
    if not system.stat(kept) then
      break
    end
  end
  local moved, fault = os.rename(path, kept)
  if not moved then
    check.fail("%s: %s, and cannot be kept under another name: %s", path, why, fault)
  end
  local _ <close> = setmetatable({}, {
    __close = function()
      return system.stat(path) or os.rename(kept, path)
    end,
  })
  write(...)
  out_files.kept[path] = kept
  session.warn(("%s %s, so it is kept as %s"):format(shown(path), why, shown(kept)))
end

local EDITED = "has been changed since it was written"

---Fails if a recording has the name: other programs, and lists of files, know it by that.
---@param given string
---@return string? path absolute, if it comes from --out
---@return string? why the file there must be kept
function out_files.check(given)
  local path = claims[1] and absolute(given)
  if not (path and claim_of(path)) then
    return nil
  end
  local status = system.stat(path)
  if not status or status.bytes == 0 then
    return path
  end
  system.check_writable(given)
  local origin = origin_of(path)
  if origin == "own" then
    return path
  elseif origin ~= "other" and is_recording(path) then
    check.fail("%s: is a recording and will not be replaced; choose another --out, or remove it", given)
  end
  return path, origin == "edited" and EDITED or "is not an earlier result of this command"
end

---@param given string
---@param write function
local function write_result(given, write, ...)
  local path, why = out_files.check(given)
  write_keeping(path or given, why, write, ...)
  if path and system.stat(path) then
    set_mark(path)
  end
end

---Takes a result that the command has added to since it was written as still its own.
---@param given string
function out_files.adopt(given)
  local path = absolute(given)
  if path and claim_of(path) and system.stat(path) then
    set_mark(path)
  end
end

---A record shows by its contents what it is, so even a run without --out can spare another file of its name.
---@param path string absolute
---@param text string
---@param before? function called if an earlier record is about to be replaced
function out_files.write_record(path, text, before)
  local exists = not sandbox.is_on() and system.stat(path)
  local marked_state = exists and claim_of(path) and select(2, get_mark(path))
  local why = exists and not pcall(require("ws.record.stored").read, path) and "is not a run record"
    or marked_state and marked_state ~= select(2, describe(path)) and EDITED
    or nil
  if not why and before and system.stat(path) then
    before()
  end
  write_keeping(path, why, system.write_file, path, text)
  if claim_of(path) then
    set_mark(path)
  end
end

---From now on, names that start with `name` come from --out. A sandbox has stricter rules of its own.
---@param name string
---@param clears? string[]
function out_files.start(name, clears)
  local prefix = not sandbox.is_on() and absolute(name)
  if prefix then
    prefix = name:find "/$" and prefix:gsub("/?$", "/", 1) or prefix
    table.insert(claims, { command = files.base_name(arg and arg[0] or ""), prefix = prefix, clears = clears or {} })
  end
end

---@param out any a script's --out, to which it may add endings, or whose own ending it may change
function out_files.start_script(out)
  if type(out) == "string" and not claims[1] then -- a recipe may run another
    out_files.start((out:gsub("([^/])/+$", "%1"):gsub("([^/.])%.%a%w*$", "%1")))
  end
end

---@param pattern string
---@param written table<string, boolean> real paths
local function remove_stale(pattern, written)
  local listed, found = pcall(folders.glob, pattern)
  for _, path in ipairs(listed and found or {}) do
    local status = system.stat(path)
    local origin = status and not written[status.path] and origin_of(path)
    local is_figure = files.extension(path) == "png" -- of which there may be too many to try every reader on
    if origin == "edited" then
      session.warn(shown(path) .. " is from an earlier run, and is left because it has been changed")
    elseif origin == "own" and pcall(system.check_writable, path) and (is_figure or not is_recording(path)) then
      os.remove(path)
      os.remove(mark_file(path))
    end
  end
end

---Removes what an earlier run of the command wrote and this one did not, unless this one wrote nothing there.
function out_files.clear_stale()
  local written, used = {}, {}
  for _, output in ipairs(claims[1] and io_log.outputs() or {}) do
    written[output.path], used[claim_of(output.name) or false] = true, true
  end
  for _, claim in ipairs(claims) do
    for _, ending in ipairs(used[claim] and claim.clears or {}) do
      remove_stale(files.as_pattern(claim.prefix) .. ending, written)
    end
  end
end

function out_files.stop()
  claims = {}
end

task_hooks.register {
  module = "ws.record.out_files",
  send = function()
    return claims
  end,
  receive = function(sent)
    claims = sent
  end,
}

files.guard(write_result)

return out_files
