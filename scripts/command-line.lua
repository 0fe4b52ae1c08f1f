-- Prints the man page or a shell's completion, from the commands' own declarations. `make install` runs it.
local flags = require "ws.flags"
local params = require "ws.params"
local usage = require "ws.shell.usage"
local wording = require "ws.wording"

---@class ws.Documented
---@field name string
---@field summary string
---@field spec table what its recipe gives to ws.params
---@field options ws.Parameter[]

---Runs a recipe as far as its call of ws.params.
---@param name string
---@return table
local function spec_of(name)
  local stopping = setmetatable({ params = coroutine.yield }, { __index = ws })
  local globals = setmetatable({ ws = stopping, arg = { "--help" } }, { __index = _G })
  return coroutine.wrap(assert(load(ws.recipe(name) --[[@as string]], "=" .. name, "t", globals)))()
end

local commands, names = {}, {} ---@type ws.Documented[], string[]
for i, recipe in ipairs(usage.recipes()) do
  local spec = spec_of(recipe.name)
  wording.speak_for(params.options(spec))
  local options = require("ws.lists").map(params.options(spec), wording.reword_help)
  commands[i] = { name = recipe.name, summary = recipe.summary, spec = spec, options = options }
  names[i] = recipe.name
end

---@param text string
---@return string
local function roff(text)
  text = text:gsub("\\", "\\e"):gsub("%-", "\\-"):gsub("`(.-)`", "\\fB%1\\fR"):gsub("'", "\\(aq")
  return "\\&" .. text:gsub("[\xC2-\xF4][\x80-\xBF]+", function(character)
    return ("\\[u%04X]"):format(utf8.codepoint(character))
  end)
end

---@param row string[] a term and its meaning
local function print_term(row)
  print((".TP\n\\fB%s\\fR\n%s"):format(roff(row[1]), roff(row[2])))
end

---@param options ws.Parameter[]
local function print_options(options)
  for _, option in ipairs(options) do
    print_term(flags.describe_option(option))
  end
end

local printers = {}

function printers.man()
  print(('.TH WHISTLER 1 "" "whistler %s"\n.nh\n.ad l'):format(require "ws.version"))
  print ".SH NAME\nwhistler \\- find fast radio bursts and pulsars in radio telescope data\n.SH SYNOPSIS"
  for _, form in ipairs(usage.FORMS) do
    print_term(form)
  end
  print ".SH OPTIONS\nEvery command and script takes these."
  print_options(usage.COMMON)
  print ".SH COMMANDS"
  for _, command in ipairs(commands) do
    local spec = command.spec
    print(('.SS "whistler %s %s"\n%s'):format(command.name, params.form(spec), roff(spec.help or command.summary)))
    if spec.files or spec.command then
      print_term { spec.files and "FILE..." or "COMMAND...", spec.files or spec.command }
    end
    print_options(command.options)
  end
  print ".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for wrong use, and 128 + N after signal N.\n.SH SEE ALSO"
  print(roff "`help()` at the prompt describes the Lua functions. The manual starts at `share/doc/whistler/README.md`,")
  print "in the folder where whistler is installed."
end

---@param option ws.Parameter
---@return string flag
---@return string? choices with spaces between; "" for any text, and nil for a file's name or a switch
local function completion_of(option)
  local kind, flag = option[2], flags.describe_option(option)[1]:match "%S+"
  if type(kind) == "table" then
    return flag, table.concat(kind, " ")
  end
  return flag, option[1] == "device" and "auto cpu gpu" or kind ~= "boolean" and not kind:find "path" and "" or nil
end

---Statements that add the options to `flags`, and set `values` if one of them is the word before.
---@param options ws.Parameter[]
---@param indent string
---@return string
local function bash_options(options, indent)
  local spellings, cases = {}, {}
  for i, option in ipairs(options) do
    local flag, choices = completion_of(option)
    spellings[i] = flag
    cases[#cases + 1] = choices and ("%s) values='%s' ;;"):format(flag, choices)
  end
  local lines = { ("flags+=' %s'"):format(table.concat(spellings, " ")), "case $before in", table.unpack(cases) }
  return indent .. table.concat(lines, "\n" .. indent) .. "\n" .. indent .. "esac"
end

function printers.bash()
  print(([=[
_whistler() {
    local word=$2 before=$3 command='' flags=--help values=files typed
    for typed in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ ${command:-submit} == submit && ' %s ' == *" $typed "* ]] && command=$typed
    done]=]):format(table.concat(names, " ")))
  print(bash_options(usage.COMMON, "    ") .. "\n    case $command in\n    '') flags+=' --version' ;;")
  for _, command in ipairs(commands) do
    print(("    %s)\n%s\n        ;;"):format(command.name, bash_options(command.options, "        ")))
  end
  print(([=[
    esac
    if [[ $word == -* ]]; then
        values=$flags
    elif [[ $values == files ]]; then
        compopt -o default 2>/dev/null
        values=''
        [[ ${command:-submit} == submit || $command == recipes ]] && values='%s'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$values" -- "$word")
}
complete -F _whistler whistler]=]):format(table.concat(names, " ")))
end

---@param text string
---@return string
local function quote(text)
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

---@param options ws.Parameter[]
---@return string specs for zsh's _arguments
local function zsh_options(options)
  local specs = {}
  for i, option in ipairs(options) do
    local flag, choices = completion_of(option)
    local help = flags.describe_option(option)[2]:gsub("[][\\:]", "\\%0")
    local action = not choices and "_files" or choices == "" and " " or "(" .. choices .. ")"
    local form = option[2] == "boolean" and "%s[%s]" or "%s=[%s]:%s:%s"
    specs[i] = "\n    " .. quote(form:format(flag, help, option[1], action))
  end
  return table.concat(specs)
end

function printers.zsh()
  print "#compdef whistler\n\nlocal typed command\nlocal -a commands specs\ncommands=("
  for _, command in ipairs(commands) do
    print("    " .. quote(command.name .. ":" .. command.summary))
  end
  print((")\nspecs=(\n    '--help[describe the options]'%s\n)"):format(zsh_options(usage.COMMON)))
  print [=[
for typed in ${words[2,CURRENT-1]}; do
    [[ ${command:-submit} == submit && -n ${commands[(r)${(b)typed}:*]} ]] && command=$typed
done
case $command in
'') specs+=('--version[print the version]' '*-e[run some Lua]:code: ' '-i[stay at the prompt afterwards]') ;;]=]
  for _, command in ipairs(commands) do
    print(("%s) specs+=(%s\n) ;;"):format(command.name, zsh_options(command.options)))
  end
  print [=[
esac
_whistler_word() {
    local found=1
    [[ ${command:-submit} == submit || $command == recipes ]] && _describe command commands && found=0
    _files || return found
}
_arguments $specs '*: :_whistler_word']=]
end

local opt = ws.params { options = { { "print", { "man", "bash", "zsh" }, required = true, help = "what to print" } } }
printers[opt.print]()
