-- A script's own options.
local check = require "ws.check"
local declare = require "ws.declare"
local embedded = require "ws.c.embedded"
local flags = require "ws.flags"
local format = require "ws.format"
local lists = require "ws.lists"
local usage = require "ws.shell.usage"
local wording = require "ws.wording"

local params = {}

---The option, with what it leaves out taken from the declaration that `from` names.
---@param option any
---@return ws.Parameter
local function resolve(option)
  local name = option[1]
  local merged = lists.copy(option.from and declare.option(option.from, name) or {})
  local whole = option.options_of and declare.find(option.options_of)
  if whole and whole.options then
    merged[2], merged.fields = "record", whole.options
    local purpose = whole.title == "ws.open" and "supply or overrule the header" or "options of " .. whole.title
    merged.help = ("%s: %s"):format(purpose, table.concat(check.names(whole.options), ", "))
  end
  lists.merge(merged, option)
  if type(name) ~= "string" or not (type(merged[2]) == "string" or check.is(merged[2], "string[]")) then
    check.fail('ws.params: option %s needs a name and a type, as in {"max_dm", "number"}', check.describe(name))
  end
  if lists.places(check.names(usage.COMMON))[name] then
    check.fail("ws.params: every script already has --%s; read it from ws.settings()", name)
  end
  return merged
end

---@param spec table what ws.params takes
---@return ws.Parameter[]
function params.options(spec)
  return lists.map(spec.options or {}, resolve)
end

---What follows the script's name on a command line.
---@param spec table
---@return string
function params.form(spec)
  local files = spec.min_files == 0 and "[FILE...]" or "FILE..."
  return spec.command and "[options] COMMAND..." or spec.files and files .. " [options]" or "[options]"
end

---@param spec table
---@param options ws.Parameter[]
---@return string
local function help_text(spec, options)
  local sections = { ("usage: whistler %s %s"):format(arg[0], params.form(spec)) }
  sections[#sections + 1] = spec.help and format.wrap(spec.help)
  sections[#sections + 1] = spec.files and format.glossary("files:", { { "FILE...", spec.files } })
  sections[#sections + 1] = spec.command and format.glossary("command:", { { "COMMAND...", spec.command } })
  sections[#sections + 1] = options[1] and flags.describe("options:", lists.map(options, wording.reword_help))
  sections[#sections + 1] = usage.common()
  return table.concat(sections, "\n\n")
end

---@param spec table
---@param options ws.Parameter[]
---@return table<string, any> values
---@return string[] files
local function parse(spec, options)
  local values, files, at = {}, {}, 1
  while arg[at] and arg[at] ~= "--" do
    local word = arg[at]
    if word == "--help" or word == "-h" then
      print(help_text(spec, options))
      flags.exit(0)
    end
    local after = flags.take(options, arg, at, values)
    if not after and word:find "^%-." then
      flags.refuse(word, lists.append({ table.unpack(options) }, usage.COMMON))
    elseif not after and spec.command then
      return values, table.move(arg, at, #arg, 1, {})
    end
    files[#files + 1] = not after and word or nil
    at = after or at + 1
  end
  return values, table.move(arg, at + 1, #arg, #files + 1, files)
end

declare.define {
  name = "params",
  help = "Read a script's command line, and return its options and its files. `--help` describes them, and "
    .. "wrong use ends the script with status 2.",
  options = {
    { "help", "string", help = "what the script does" },
    { "files", "string", help = "what its files are; without this it takes none" },
    { "min_files", "integer", default = 1, min = 0, max = 1, help = "0 lets a script that takes files run with none" },
    {
      "command",
      "string",
      help = "in place of `files`: it takes a whole whistler command after its own options, and returns its words",
    },
    {
      "options",
      "record[]",
      help = 'each `{name, type, default =, required =, min =, max =, help =}`, or `{name, from = "ws.dm_plan"}` '
        .. "to borrow a function's option, or "
        .. '`{name, options_of = "ws.open"}` to take all of them, as in `--name nchan=8,nbits=2`',
    },
    { "validate", "function", help = "takes the options and files, and returns a message if they do not go together" },
  },
  returns = "record",
  example = 'opt = ws.params{options = {{"dm", "number", default = 56.77, min = 0, help = "DM to use"}}}',
  run = function(spec)
    local options = params.options(spec)
    if embedded[("recipes/%s.lua"):format(arg[0])] then
      wording.speak_for(options)
    end
    local values, files = parse(spec, options)
    if (spec.files or spec.command) and #files < spec.min_files then
      flags.wrong_use(spec.command and "name a command" or "name at least one file")
    elseif spec.command then
      files = lists.append({ table.unpack(usage.common_words) }, files)
    elseif not spec.files and #files > 0 then
      flags.wrong_use("unexpected argument %s", check.describe(files[1]))
    end
    for _, option in ipairs(options) do
      if values[option[1]] == nil and option.required then
        flags.wrong_use("%s is required", flags.spelling(option[1]))
      end
      values[option[1]] = check.value("ws.params", option, values[option[1]])
    end
    local fault = spec.validate and spec.validate(values, files)
    if fault then
      flags.wrong_use("%s", fault)
    end
    require("ws.record").note_options(values)
    require("ws.record.out_files").start_script(values.out)
    return values, files
  end,
}

return params
