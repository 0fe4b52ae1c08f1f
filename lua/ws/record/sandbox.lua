-- Runs other people's recipes. C (core/place.h) decides which files they reach. Here they get globals of their
-- own, from an allow-list, and the process as a whole loses its ways to start commands and load native code.
---@diagnostic disable: duplicate-set-field
-- luacheck: ignore 122
local c = require "ws.c.sandbox"
local check = require "ws.check"
local facts = require "ws.record.facts"
local forward = require "ws.record.forward"
local io_log = require "ws.record.io_log"
local lists = require "ws.lists"
local paths = require "ws.record.paths"
local task_hooks = require "ws.task_hooks"
local system = require "ws.c.system"
local watch = require "ws.record.watch"

---@class ws.SandboxRules
---@field kernels? boolean whether the recipe may compile kernels
---@field output_folder? string for --sandbox, with the next four
---@field maker? string the recipe, if it may replace only its own results
---@field inputs? string[] real paths of files and folders
---@field module_path? string
---@field code_folder? string real; the recipe's
---@field mirror? string for a rerun, with the rest
---@field folder? string
---@field home? string in records of version 0.1.0
---@field modules? {name: string?, path: string, text: string}[]
---@field clock? {time: integer}[]

local sandbox = { is_on = c.is_on }

local ALLOWED = {
  _G = "_VERSION assert collectgarbage error help ipairs next pairs pcall print rawequal rawget rawlen rawset select "
    .. "tonumber tostring type ws xpcall",
  coroutine = "close create isyieldable resume running status wrap yield",
  math = "abs acos asin atan ceil cos deg exp floor fmod huge log max maxinteger min mininteger modf pi rad random "
    .. "randomseed sin sqrt tan tointeger type ult",
  string = "byte char find format gmatch gsub len lower match pack packsize rep reverse sub unpack upper",
  table = "concat insert move pack remove sort unpack",
  utf8 = "char charpattern codepoint codes len offset",
  io = "lines open popen stderr stdout type",
  os = "clock date difftime execute remove rename time tmpname",
  package = "config loadlib path",
}
local REFUSED = { io = "input output popen tmpfile", os = "execute remove rename tmpname", package = "loadlib" }
local EXPORTED = "ws.record.sandbox.functions"
local MAX_CODE_BYTES = 16 << 20

local rules ---@type ws.SandboxRules?
local globals ---@type table?
local raw_open = io.open

---The globals of the recipe's code, whether or not there is a sandbox.
---@return table
function sandbox.globals()
  return globals or _G
end

---Writing goes first through ws_outfile, so that what is then opened is a new file and no link to another.
---@param path string
---@param mode? string
---@return file*?
---@return string? fault
local function open(path, mode)
  check.value("io.open", { "path", "string" }, path, true)
  if mode and not (type(mode) == "string" and mode:find "^[rwa]%+?b*$") then
    check.fail "bad argument #2 to 'open' (invalid mode)"
  end
  mode = mode or "r"
  local writes, kept = mode:find "[wa+]", not mode:find "^w" and system.stat(path)
  local place, fault = c.find(path, writes and "write" or "read")
  if place and writes then
    local done, why = pcall(function()
      local text = kept and system.read_file(path, kept.bytes) or ""
      local _ <close> = io_log.pause() -- Lua's io may replace what it has read, as it may outside the sandbox
      system.write_file(path, text)
    end)
    place, fault = done and place, why
    io_log.note_written(path)
  elseif place then
    watch.note_read(path)
  end
  if not place then
    return nil, fault
  end
  return raw_open(place.actual, mode)
end

---@param path string
---@param ... any formats
---@return function, nil, nil, file*
local function lines(path, ...)
  local file, fault = open(check.value("io.lines", { "path", "path" }, path, true))
  return (file or error(fault, 0)):lines(...), nil, nil, file --[[@as file*]]
end

local function disarm_process()
  for library, names in pairs(REFUSED) do
    for name in names:gmatch "%S+" do
      _G[library][name] = function()
        check.fail("%s.%s is not allowed in the sandbox", library, name)
      end
    end
  end
  io.open, io.lines, _G.dofile, _G.loadfile = open, lines, nil, nil
  package.searchers = { package.searchers[1] }
end

---Compiles text, never bytecode, for the recipe's globals.
---@param chunk string|function
---@param name? string
---@param _ any the mode
---@param ... table other globals
---@return function?
---@return string? fault
function sandbox.load(chunk, name, _, ...)
  return forward("load", load, chunk, name, "t", select("#", ...) > 0 and ... or sandbox.globals())
end

---@param text string
---@param path string
---@param ... table other globals
---@return function?
---@return string? fault
function sandbox.load_file_text(text, path, ...)
  if text:find "^\255\254" or text:find "^\254\255" then
    return nil, path .. " is encoded as UTF-16; save it as UTF-8"
  end
  require("ws.errors").remember_source(path, text)
  return sandbox.load(text:gsub("^\239\187\191", ""):gsub("^#[^\r\n]*", ""), "@" .. path, "t", ...)
end

---@param key "name"|"path"
---@param value string
---@return string? text
---@return string? path
local function recorded_code(key, value)
  for _, module in ipairs(rules and rules.modules or {}) do
    if module[key] == value then
      facts.add("modules", module)
      return module.text, module.path
    end
  end
end

---@param name string
---@return string? text
---@return string? path
local function module_text(name)
  if not (rules and rules.module_path) then
    return recorded_code("name", name)
  end
  local path = name:find "^[%w_][%w_.-]*$" and package.searchpath(name, rules.module_path)
  return path and (c.real_path(path) or ""):find "%.lua$" and watch.keep_code(path, name) or nil, path or nil
end

---@param path string
---@return string? text of a Lua file that lies with the recipe
local function neighbour_text(path)
  local real = rules and rules.code_folder and c.real_path(path)
  local is_near = real and real:find "%.lua$" and paths.is_openly_below(real, rules and rules.code_folder or "")
  return is_near and watch.keep_code(path) or nil
end

---@param chunk? function
---@param fault? string
---@return function
local function compiled(chunk, fault)
  return chunk or error(fault, 0)
end

---@param path string
---@param _ any
---@param ... table
---@return function?
---@return string? fault
local function load_file(path, _, ...)
  check.value("loadfile", { "path", "path" }, path, true)
  local text, fault = recorded_code("path", path) or neighbour_text(path), nil
  if not text then
    local _ <close> = io_log.pause()
    local status
    status, fault = system.stat(path)
    text = status and system.read_file(path, math.min(status.bytes, MAX_CODE_BYTES))
  end
  if not text then
    return nil, fault
  end
  facts.add("modules", { path = path, text = text })
  return sandbox.load_file_text(text, path, ...)
end

---@param env table
local function add_loaders(env)
  local loaded = { ws = env.ws }
  for name in pairs(ALLOWED) do
    loaded[name] = env[name]
  end
  env.package.loaded, env.load, env.loadfile = loaded, sandbox.load, load_file
  function env.dofile(path)
    return compiled(load_file(path))()
  end

  function env.require(name)
    if loaded[check.value("require", { "name", "string" }, name, true)] == nil then
      local text, path = module_text(name)
      if not text then
        check.fail("module '%s' is not allowed in the sandbox, which loads only the recipe's own Lua files", name)
      end
      local value = compiled(sandbox.load_file_text(text --[[@as string]], path --[[@as string]]))(name, path)
      loaded[name] = value == nil and (loaded[name] or true) or value
    end
    return loaded[name]
  end
end

---@param members any
---@return boolean
local function holds_built_in_code(members)
  for _, member in next, type(members) == "table" and members or {} do
    local source = type(member) == "function" and debug.getinfo(member, "S").source or ""
    if source == "=[C]" or source:find "^=whistler/" then
      return true
    end
  end
  return false
end

---The library's metatables lead to its insides, so a recipe sees and changes only those that it set, here or in
---the process that a value came from.
---@param env table
local function add_metatables(env)
  local own = setmetatable({}, { __mode = "k" })
  local function is_open(value)
    local metatable = debug.getmetatable(value)
    return not metatable
      or own[metatable]
      or not (holds_built_in_code(metatable) or holds_built_in_code(rawget(metatable, "__index")))
  end
  function env.getmetatable(value)
    return is_open(value) and getmetatable(value) or nil
  end

  function env.setmetatable(value, metatable)
    if not is_open(value) then
      check.fail "the sandbox does not allow changing this value's metatable"
    end
    forward("setmetatable", setmetatable, value, metatable)
    own[metatable or own] = true
    return value
  end
end

---@param env table
---@param clock {time: integer}[]
local function add_system(env, clock)
  local readings = 0
  function env.os.time(date)
    readings = readings + (date and 0 or 1)
    return not date and clock[readings] and clock[readings].time or os.time(date)
  end

  function env.os.getenv(name)
    return name == "HOME" and os.getenv "HOME" or nil
  end

  function env.os.exit(status)
    os.exit(status)
  end

  function env.io.write(...)
    return forward("write", io.write, ...)
  end

  function env.io.flush()
    return io.stdout:flush()
  end
end

---The scheduler sends a module's functions by name, and a worker has these once it is in the sandbox too.
---@param env table
local function export(env)
  local functions = {}
  for library in pairs(ALLOWED) do
    for name, value in pairs(env[library]) do
      functions[library .. "." .. name] = type(value) == "function" and value or nil
    end
  end
  package.preload[EXPORTED] = function()
    return functions
  end
  require(EXPORTED)
end

---@param given ws.SandboxRules
---@return table
local function make_globals(given)
  local env = {}
  for library, names in pairs(ALLOWED) do
    env[library] = library == "_G" and env or {}
    for name in names:gmatch "%S+" do
      env[library][name] = _G[library][name]
    end
  end
  env.arg = arg
  add_loaders(env)
  add_metatables(env)
  add_system(env, given.clock or {})
  export(env)
  return setmetatable(env, getmetatable(_G))
end

---@param given ws.SandboxRules
local function enter_mirror(given)
  c.mirror(given.mirror, given.folder)
  local getenv = os.getenv
  function os.getenv(name)
    return name == "HOME" and given.home or getenv(name)
  end
end

---The device and the machine's share are for whoever runs the recipe to choose. Results do not depend on them.
local function pin_settings()
  local change = require("ws.settings").change
  function ws.settings(opt)
    return change { quiet = check.is(opt, "record") and opt.quiet or nil }
  end
end

---There is no way back.
---@param given ws.SandboxRules
function sandbox.enter(given)
  if given.kernels then
    c.allow_kernels()
  end
  if given.mirror then
    enter_mirror(given)
  else
    c.confine(given.output_folder, given.maker)
  end
  for _, path in ipairs(given.inputs or {}) do
    c.allow(path, true)
  end
  pin_settings()
  disarm_process()
  rules, globals = given, make_globals(given)
end

task_hooks.register {
  module = "ws.record.sandbox",
  send = function()
    return rules and { rules = rules, written = lists.map(rules.inputs and io_log.outputs() or {}, "path") }
  end,
  receive = function(state)
    if state and not rules then
      sandbox.enter(state.rules)
    end
    for _, path in ipairs(state and state.written or {}) do
      c.allow(path, false)
    end
  end,
}

return sandbox
