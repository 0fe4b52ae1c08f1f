-- Makes Lua's own ways to read files, write them and load code tell the run's record.
local c = require "ws.c.io_log"
local facts = require "ws.record.facts"
local files = require "ws.files"
local forward = require "ws.record.forward"
local io_log = require "ws.record.io_log"
local task_hooks = require "ws.task_hooks"
local sandbox = require "ws.c.sandbox"
local system = require "ws.c.system"

local watch = {}

local MAX_HASHED_BYTES = 256 << 20 -- Lua may only be looking at the start of an observation

local open = io.open
local started = false

---Whether the library called the function that calls this. What it opens for itself is no part of the run.
---@return boolean
local function called_by_library()
  local caller = not debug.getinfo(2, "t").istailcall and debug.getinfo(3, "S")
  return caller and caller.source:find "^=whistler/ws/" ~= nil or false
end

---@param path any
function watch.note_read(path)
  local status = type(path) == "string" and system.stat(path)
  if status and not (status.path:find "^/proc/" or status.path:find "^/sys/") then
    pcall(c.read_all, path, MAX_HASHED_BYTES) -- a pipe, a folder or a missing file is no input
    pcall(files.identity, path) -- so that --resume can tell if it changes
  end
end

---@param path any
---@param mode any as io.open takes it
local function note_opening(path, mode)
  mode = type(mode) == "string" and mode or "r"
  if not mode:find "^w" then
    watch.note_read(path)
  end
  if mode:find "[wa+]" and type(path) == "string" then
    io_log.note_written(path)
  end
end

---The text of a Lua file that is about to be loaded, which the record then holds.
---@param path string
---@param name? string if it is a module
---@return string?
function watch.keep_code(path, name)
  local file <close> = open(path, "rb")
  local text = file and file:seek "end" and file:seek "set" and file:read "a" or nil
  if text then
    facts.add("modules", { name = name, path = path, text = text })
    pcall(files.identity, path)
  end
  return text
end

---@param library table
---@param name string
---@param note fun(...)
local function before(library, name, note)
  local original = library[name]
  library[name] = function(...)
    if not called_by_library() then
      note(...)
    end
    return forward(name, original, ...)
  end
end

---@param path any
local function keep_file(path)
  if type(path) == "string" then
    watch.keep_code(path)
  end
end

local function watch_modules()
  local search = package.searchers[2]
  package.searchers[2] = function(name)
    local loader, path = forward("require", search, name)
    if type(loader) == "function" then
      watch.keep_code(path, name)
    end
    return loader, path
  end
  local load_file = loadfile
  function _G.dofile(path)
    keep_file(path)
    local chunk, fault = forward("dofile", load_file, path)
    return (chunk or error(fault, 0))()
  end

  before(_G, "loadfile", keep_file)
end

---A sandbox has functions of its own, which do their own noting.
local function watch_lua()
  if started or sandbox.is_on() then
    return
  end
  started = true
  before(io, "open", note_opening)
  before(io, "lines", watch.note_read)
  before(io, "input", watch.note_read)
  before(io, "output", function(path)
    note_opening(path, "w")
  end)
  before(os, "rename", function(_, path)
    note_opening(path, "w")
  end)
  watch_modules()
end

---@param level "noting"|"hashing" for the I/O log
function watch.start(level)
  io_log.start(level)
  watch_lua()
end

task_hooks.register {
  module = "ws.record.watch",
  send = function()
    return started
  end,
  receive = function(wanted)
    if wanted then
      watch_lua()
    end
  end,
}

return watch
