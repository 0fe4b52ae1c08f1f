-- Runs the command line and returns the exit status.
local errors = require "ws.errors"
local flags = require "ws.flags"
local guard = require "ws.c.guard"
local lifetime = require "ws.sched.lifetime"
local lists = require "ws.lists"
local recording = require "ws.shell.recording"
local scripts = require "ws.shell.scripts"
local settings = require "ws.settings"
local system = require "ws.c.system"
local usage = require "ws.shell.usage"
local wording = require "ws.wording"

ws = require "ws"

---@class ws.Command
---@field common table<string, any> the values of the flags that every command has
---@field code string[] from -e
---@field script? string
---@field args string[] the script's
---@field interactive? boolean
---@field connection? string the file from Jupyter, whose cells then take the place of the prompt

---@param text string
local function print_and_exit(text)
  print(text)
  flags.exit(0)
end

---Takes one of the program's own words, and returns the next word's position.
---@param command ws.Command
---@param argv string[]
---@param at integer
---@return integer
local function take_word(command, argv, at)
  local word = argv[at]
  if word == "-i" then
    command.interactive = true
  elseif command.script then
    table.insert(command.args, word)
  elseif word == "-e" then
    table.insert(command.code, argv[at + 1] or flags.wrong_use "-e needs some Lua code")
    return at + 2
  elseif word == "--jupyter" then
    command.connection = argv[at + 1] or flags.wrong_use "--jupyter needs a connection file"
    return at + 2
  elseif word == "--version" then
    print_and_exit("whistler " .. require "ws.version")
  elseif word == "help" and scripts.built_in(argv[at + 1] or "") then
    command.script, command.args = argv[at + 1], { "--help" }
    return at + 2
  elseif word == "--help" or word == "-h" or word == "help" then
    print_and_exit(usage.text())
  elseif word:find "^%-" then
    flags.refuse(word, usage.COMMON)
  else
    command.script = word
  end
  return at + 1
end

---@param argv string[]
---@return ws.Command
local function parse(argv)
  local command, at = { common = {}, code = {}, args = {} }, 1
  while argv[at] and argv[at] ~= "--" do
    local values = {} -- apart from the earlier ones, so that a later flag can overrule an alias's
    local after = flags.take(usage.COMMON, argv, at, values)
    table.move(argv, at, (after or at) - 1, #usage.common_words + 1, usage.common_words)
    at = after or take_word(command, argv, at)
    lists.merge(command.common, values)
  end
  table.move(argv, command.script and at or at + 1, #argv, #command.args + 1, command.args)
  return command
end

---@param command ws.Command
---@return boolean
local function has_prompt(command)
  return command.interactive or command.connection ~= nil or not (command.script or command.code[1])
end

---@param common table<string, any>
local function apply_common(common)
  if common.profile then
    require("ws.profile").start()
  end
  common.profile, common.timeline = nil, nil
  local ok, fault = pcall(settings.change, common)
  if not ok then
    flags.wrong_use("--%s", fault)
  end
end

---@param command ws.Command
local function run(command)
  local recipe = scripts.read(command.script, command.code, command.args)
  recording.take_flags(command.common)
  lifetime.start_script(recipe, command.common.timeline)
  apply_common(command.common)
  _G.arg = { [0] = recipe.name, table.unpack(recipe.arguments) }
  local runs_own_code = recipe.code[1] or recipe.text and not recipe.built_in
  if runs_own_code and (command.common.device or ""):find "^gpu" then
    ws.device()
  end
  recording.start(recipe, has_prompt(command))
  scripts.run(recipe)
end

---@param failure ws.Failure
---@param script? string
---@return integer status
local function report(failure, script)
  local program = script and scripts.built_in(script) and "whistler " .. script or "whistler"
  io.stdout:flush()
  if failure.signal then
    io.stderr:write(program, ": interrupted\n")
    return 128 + failure.signal
  elseif not flags.is_exit(failure.value) then
    local text, has_place = errors.explain(failure)
    io.stderr:write(has_place and "" or program .. ": ", has_place and text or wording.reword(text), "\n")
    return 1
  elseif failure.value.message then
    local asked = script and arg and (program ~= "whistler" or system.stat(script)) and " " .. script or ""
    io.stderr:write(("%s: %s\nTry 'whistler%s --help'.\n"):format(program, failure.value.message, asked))
  end
  return failure.value.status
end

---@param ... any
function _G.help(...)
  return ws.help(...)
end

---@param argv string[]
---@return integer status
---@return boolean? interrupted
local function run_command(argv)
  local command ---@type ws.Command?
  local is_server = false
  local ok, failure = guard.call(function()
    command = parse(argv)
    is_server = command.connection ~= nil -- and stays so if the kernel cannot start
    is_server = is_server and require("ws.jupyter.server").start(command.connection)
    return is_server or run(command)
  end)
  local status = ok and 0 or report(failure, command and command.script)
  if is_server then
    return ok and require("ws.jupyter.server").run() or status
  end
  local interrupted = not ok and failure.signal ~= nil
  status = lifetime.end_script(status)
  wording.speak_for()
  if not interrupted then
    ok, failure = guard.call(recording.finish, status, failure)
    status = ok and status or report(failure)
  end
  if command and status ~= 2 and has_prompt(command) then
    status = require(command.connection and "ws.shell.notebook" or "ws.shell.prompt").run(command.interactive)
  end
  if package.loaded["ws.profile"] then
    require("ws.profile").report()
  end
  return status, interrupted
end

---@param argv string[]
---@return integer
return function(argv)
  errors.catch_python_constants()
  local ok, outcome = guard.call(lifetime.join, argv)
  local status, interrupted = 0, nil
  if not ok then
    status, interrupted = outcome.signal and 128 + outcome.signal or report(outcome), true
  elseif outcome then
    status, interrupted = run_command(argv)
  end
  guard.call(lifetime.leave, interrupted)
  return status
end
