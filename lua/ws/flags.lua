-- Declared options as command-line flags: max_dm is --max-dm.
local check = require "ws.check"
local format = require "ws.format"
local lists = require "ws.lists"
local suggest = require "ws.suggest"

local flags = {}

local Exit = {
  __tostring = function(exit)
    return exit.message or "exit"
  end,
}

---Ends the running command by an error that the shell shows without a line number.
---@param status integer
---@param message? string
function flags.exit(status, message)
  error(setmetatable({ status = status, message = message }, Exit))
end

---@param value any
---@return boolean
function flags.is_exit(value)
  return getmetatable(value) == Exit
end

---@param message string
---@param ... any
function flags.wrong_use(message, ...)
  flags.exit(2, message:format(...))
end

---@param name string
---@return string
function flags.spelling(name)
  return "--" .. name:gsub("_", "-")
end

---@param word string a flag that is none of the options'
---@param options ws.Parameter[]
function flags.refuse(word, options)
  local known = { "help" }
  for i, option in ipairs(options) do
    known[i + 1] = (option.default == true and "no-" or "") .. option[1]:gsub("_", "-")
  end
  local nearest = suggest.nearest(word:match "^%-*([^=]*)", known)
  flags.wrong_use("unknown option %s%s", word, nearest and "; did you mean --" .. nearest .. "?" or "")
end

---@param text string
---@param kind string|string[]
---@return any
local function convert(text, kind)
  local element = type(kind) == "string" and kind:match "^(%w+)%[%]$"
  if element then
    return lists.map(lists.split(text, "[^,]+"), convert, element)
  elseif kind == "boolean" and (text == "true" or text == "false") then
    return text == "true"
  elseif type(kind) == "string" and (kind:find "number" or kind:find "integer") then
    local number = tonumber(text)
    return number and kind == "integer" and math.tointeger(number) or number or text
  end
  return text
end

---Reads "a=1,b=2,3" as {a = 1, b = {2, 3}}.
---@param flag string
---@param fields ws.Parameter[]
---@param text string
---@return table<string, any>
local function convert_record(flag, fields, text)
  local record, places = {}, lists.places(check.names(fields))
  for item in text:gsub(",%s*([%w_-]+%s*=)", "\n%1"):gmatch "[^\n]+" do
    local typed, value = item:match "^%s*([%w_-]+)%s*=%s*(.-)%s*$"
    local name = typed and typed:gsub("%-", "_")
    local field = fields[places[name]]
    if not name then
      flags.wrong_use("%s takes NAME=VALUE,..., not %s", flag, check.describe(item))
    elseif not field then
      flags.wrong_use("%s has no option '%s'%s", flag, name, suggest.hint(name, check.names(fields)))
    elseif record[name] ~= nil then
      flags.wrong_use("%s is given %s twice", flag, name)
    end
    record[name] = convert(value, field[2])
    local fault = check.fault(field, record[name])
    if fault then
      flags.wrong_use("%s: %s %s", flag, name, fault)
    end
  end
  return record
end

---If words[at] is the flag of one of the options, stores its value and returns the next word's position.
---@param options ws.Parameter[]
---@param words string[]
---@param at integer
---@param values table<string, any>
---@return integer?
function flags.take(options, words, at, values)
  local typed, equals, text = words[at]:match "^%-%-([^=]+)(=?)(.*)$"
  local name = typed and typed:gsub("%-", "_")
  for _, option in ipairs(options) do
    local flag, is_switch = flags.spelling(option[1]), option[2] == "boolean"
    if is_switch and equals == "" and (name == option[1] or name == "no_" .. option[1]) then
      values[option[1]] = name == option[1]
      return at + 1
    elseif name == option[1] then
      if equals == "" then
        at, text = at + 1, words[at + 1]
      end
      if not text or equals == "" and text:find "^%-%-" then
        flags.wrong_use("%s needs a value", flag)
      end
      local value = option.fields and convert_record(flag, option.fields, text) or convert(text, option[2])
      local fault = check.fault(option, value)
      if fault then
        flags.wrong_use("%s %s", flag, fault)
      elseif values[name] ~= nil then
        flags.wrong_use("%s is given twice", flag)
      end
      values[name] = value
      return at + 1
    end
  end
end

local PLACEHOLDERS = {
  number = "X",
  integer = "N",
  path = "NAME",
  ["path[]"] = "NAME,...",
  ["number[]"] = "X,X...",
  record = "NAME=X,...",
}

---@param option ws.Parameter
---@return string[] row how it is typed, and what it means
function flags.describe_option(option)
  local name, kind, help = option[1], option[2], option.help or ""
  if kind == "boolean" then
    return option.default and { flags.spelling("no_" .. name), "do not " .. help } or { flags.spelling(name), help }
  end
  local value = type(kind) == "table" and table.concat(kind, "|") or PLACEHOLDERS[kind] or name:upper()
  local note = option.required and "required" or option.default ~= nil and format.brief(option.default)
  return { flags.spelling(name) .. " " .. value, note and ("%s (%s)"):format(help, note) or help }
end

---@param title string
---@param options ws.Parameter[]
---@return string
function flags.describe(title, options)
  return format.glossary(title, lists.map(options, flags.describe_option))
end

return flags
