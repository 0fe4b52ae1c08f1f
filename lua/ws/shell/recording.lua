-- The flags for a run's record and for the sandbox.
local c = require "ws.c.sandbox"
local copies = require "ws.table.copies"
local errors = require "ws.errors"
local flags = require "ws.flags"
local folders = require "ws.c.folders"
local io_log = require "ws.record.io_log"
local out_files = require "ws.record.out_files"
local recorder = require "ws.record"
local sandbox = require "ws.record.sandbox"
local system = require "ws.c.system"
require "ws.record.random"

local recording = {}

---@type ws.Parameter[]
recording.FLAGS = {
  { "record", "boolean", default = true, help = "hash files, or write NAME.run.json beside the results" },
  { "sandbox", "boolean", help = "run no commands or native code; read only named files, and write in one folder" },
  { "allow_read", "path[]", help = "further files or folders that the sandbox may read, with commas between" },
  { "allow_write", "path", help = "a folder where the sandbox may write, and replace files that are not its own" },
  { "allow_kernels", "boolean", help = "let the sandbox or verify compile and run a recipe's kernels" },
}

local given = {} ---@type table<string, any>

---Moves these flags' values out of the common ones.
---@param common table<string, any>
function recording.take_flags(common)
  for _, flag in ipairs(recording.FLAGS) do
    given[flag[1]], common[flag[1]] = common[flag[1]], nil
  end
end

---@return boolean
function recording.allows_kernels()
  return given.allow_kernels or false
end

---@param arguments string[]
---@return string[] values every word or flag's value but that of --out
---@return string? out
local function split_arguments(arguments)
  local values, out = {}, nil
  for i, word in ipairs(arguments) do
    if arguments[i - 1] == "--out" or word:find "^%-%-out=" then
      out = word:gsub("^%-%-out=", "")
    else
      values[#values + 1] = word:match "^%-%-[^=]*=(.*)" or word
    end
  end
  return values, out
end

---@param words string[]
---@return string[] real_paths
local function named_inputs(words)
  local inputs = {}
  for _, word in ipairs(words) do
    for _, path in ipairs(not c.real_path(word) and word:find "[*?[]" and folders.glob(word) or { word }) do
      inputs[#inputs + 1] = c.real_path(path)
    end
    inputs[#inputs + 1] = word:find "%.dat$" and c.real_path((word:gsub("dat$", "inf"))) or nil
    inputs[#inputs + 1] = word:find "%.inf$" and c.real_path((word:gsub("inf$", "dat"))) or nil
  end
  for _, path in ipairs(given.allow_read or {}) do
    inputs[#inputs + 1] = c.real_path(path) or flags.wrong_use("--allow-read: there is no %s", path)
  end
  return inputs
end

---@param out? string
---@return string
local function output_folder(out)
  local status = out and system.stat(out)
  local folder = given.allow_write or status and status.is_folder and out or (out or ""):match "^(.*/)[^/]" or "."
  local real = c.real_path(folder)
  if not real then
    flags.wrong_use("the sandbox's output folder, %s, does not exist", folder)
  end
  return real
end

---@param recipe ws.Recipe
local function enter_sandbox(recipe)
  local words, out = split_arguments(recipe.arguments)
  local inputs = named_inputs(words)
  inputs[#inputs + 1] = recipe.text and not recipe.built_in and c.real_path(recipe.name) or nil
  local folder = recipe.name:match "^[^;?]*/" or ""
  sandbox.enter {
    output_folder = output_folder(out),
    maker = not given.allow_write and ("%s %s"):format(recipe.built_in and recipe.name or c.real_path(recipe.name), out)
      or nil,
    inputs = inputs,
    module_path = ("%s?.lua;%s"):format(folder, package.path),
    code_folder = c.real_path(folder .. "."),
    kernels = given.allow_kernels,
  }
end

---@param recipe ws.Recipe
---@param has_prompt boolean
function recording.start(recipe, has_prompt)
  if given.sandbox and has_prompt then
    flags.wrong_use "--sandbox is for a script, a command or -e, and not for the prompt"
  elseif given.sandbox and require("ws.settings").change().resume then
    flags.wrong_use "the sandbox keeps no journal, so there is nothing to --resume"
  elseif given.sandbox then
    enter_sandbox(recipe)
  elseif given.allow_read or given.allow_write then
    flags.wrong_use "--allow-read and --allow-write go with --sandbox"
  end
  if given.record ~= false then
    recorder.start(recipe)
  else
    require("ws.record.watch").start "noting"
  end
  if recipe.text and not recipe.built_in then
    io_log.protect(recipe.name)
  end
end

---@param status integer
---@param failure? ws.Failure
function recording.finish(status, failure)
  local value = failure and failure.value
  io_log.warn_of_growth()
  copies.report(true)
  out_files.clear_stale()
  recorder.finish(status, failure and (flags.is_exit(value) and tostring(value) or errors.explain(failure)))
  out_files.stop()
end

return recording
