-- Finds the code that a command line names, and runs it.
local check = require "ws.check"
local embedded = require "ws.c.embedded"
local errors = require "ws.errors"
local flags = require "ws.flags"
local lists = require "ws.lists"
local sandbox = require "ws.record.sandbox"
local suggest = require "ws.suggest"
local system = require "ws.c.system"

local scripts = {}

---@param name string
---@return string? text
function scripts.built_in(name)
  return embedded[("recipes/%s.lua"):format(name)]
end

---@param name string
local function refuse_script(name)
  local nearest = suggest.nearest(name, lists.map(require("ws.shell.usage").recipes(), "name"))
  flags.wrong_use("no command or script named '%s'%s", name, nearest and "; did you mean '" .. nearest .. "'?" or "")
end

---A script may come down a pipe, so it is read once, and not through ws.files.
---@param name string
---@return string
local function read_script(name)
  local file <close>, fault = io.open(name, "rb")
  if not file and not system.stat(name) then
    refuse_script(name)
  elseif name:lower():find "%.fil$" or name:lower():find "%.fits$" or name:lower():find "%.sf$" then
    flags.wrong_use("%s is not a script; try: whistler info %s", name, name)
  elseif name:lower():find "%.run%.json$" then
    flags.wrong_use("%s is not a script; try: whistler verify %s", name, name)
  end
  local text, why = (file or check.fail("%s", fault)):read "a"
  return text or check.fail("%s: %s", name, why)
end

---@param name? string a command or a file
---@param code string[] from -e
---@param arguments string[]
---@return ws.Recipe
function scripts.read(name, code, arguments)
  local text = name and scripts.built_in(name)
  return {
    name = name or "-e",
    built_in = text ~= nil or nil,
    arguments = arguments,
    code = code,
    text = text or name and read_script(name),
  }
end

---@param recipe ws.Recipe
---@return function
local function load_script(recipe)
  if recipe.text == scripts.built_in(recipe.name) then
    return assert(sandbox.load(recipe.text, ("=whistler/recipes/%s.lua"):format(recipe.name)))
  end
  local chunk, fault = sandbox.load_file_text(recipe.text, recipe.name)
  return chunk or errors.raise_syntax(fault, recipe.name)
end

---@param code string
---@return function
local function load_code(code)
  local chunk, fault = sandbox.load(code, "=-e")
  errors.remember_source("-e", code)
  if not chunk and sandbox.load("return " .. code) then
    return assert(sandbox.load("ws.show(" .. code .. "\n)", "=-e"))
  end
  return chunk or errors.raise_syntax(fault, "-e")
end

---@param recipe ws.Recipe
function scripts.run(recipe)
  for _, code in ipairs(recipe.code) do
    load_code(code)(table.unpack(arg))
  end
  if recipe.text then
    load_script(recipe)(table.unpack(arg))
  end
end

return scripts
