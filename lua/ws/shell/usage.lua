-- The commands and flags that the program has.
local embedded = require "ws.c.embedded"
local flags = require "ws.flags"
local format = require "ws.format"
local lists = require "ws.lists"
local settings = require "ws.settings"

local usage = {}

usage.FORMS = {
  { "whistler", "the prompt" },
  { "whistler COMMAND ...", "a command from below; COMMAND --help gives its options" },
  { "whistler SCRIPT.lua ...", "run a script" },
  { "whistler -e CODE", "run some Lua" },
  { "whistler -i ...", "stay at the prompt afterwards" },
  { "whistler --jupyter FILE", "how Jupyter starts it, after whistler jupyter --install" },
  { "whistler --version", "print the version" },
}

---@type ws.Parameter[]
usage.COMMON = lists.append({ table.unpack(settings.OPTIONS) }, {
  { "profile", "boolean", help = "print where the time went" },
  { "timeline", "path", help = "draw which worker ran which task, into this file" },
  table.unpack(require("ws.shell.recording").FLAGS),
})

---@type string[] the common flags as they were typed, for a command that passes them on
usage.common_words = {}

---The built-in recipes. Each one's first line is a comment that sums it up.
---@return {name: string, summary: string}[]
function usage.recipes()
  local list = {}
  for _, path in ipairs(lists.sorted_names(embedded)) do
    local name = path:match "^recipes/(.*)%.lua$"
    list[#list + 1] = name and { name = name, summary = embedded[path]:match "^%-%- ([^\n]*)" }
  end
  return list
end

---@return string
function usage.common()
  return flags.describe("options of every command:", usage.COMMON)
end

---@return string
function usage.text()
  local commands = {}
  for i, recipe in ipairs(usage.recipes()) do
    commands[i] = { recipe.name, recipe.summary }
  end
  return table.concat({
    format.glossary("usage:", usage.FORMS),
    format.glossary("commands:", commands),
    usage.common(),
  }, "\n\n")
end

return usage
