-- Checks values against declared parameters. declare.lua lists the types. src/bind/check.c tests them, and calls
-- this file for the words of a fault.
local lists = require "ws.lists"
local suggest = require "ws.suggest"

---@class ws.Parameter
---@field [1] string name
---@field [2] string|string[] type, or the words that are allowed
---@field help? string
---@field default? any
---@field required? boolean options are optional unless this is set
---@field optional? boolean arguments are required unless this is set, or there is a default
---@field min? number
---@field max? number
---@field above? number
---@field below? number
---@field among? string[] the words that a string, or each of a list of them, may be
---@field fields? ws.Parameter[] what a record holds, when it is a flag

---@class ws.Check
---@field is fun(value: any, kind: string|string[]): boolean whether it has a type, such as "plan|number[]"
---@field value fun(owner: string, parameter: ws.Parameter, value: any, required?: boolean): any it, or the default
---@field options fun(owner: string, declared: ws.Parameter[], given: any): table<string, any> a copy, with defaults
---@field limit_broken_by fun(parameter: ws.Parameter, value: number): string?
---@field checker fun(declaration: ws.Declaration, ...: any): function
local check = require "ws.c.check"

local NOUNS = {
  any = "a value",
  number = "a finite number",
  integer = "a whole number",
  path = "a file name",
  boolean = "true or false",
  record = "a table of named values",
}
local LIMITS = { min = "at least", max = "at most", above = "above", below = "below" }

---Raises an error for the user. The shell adds their line.
---@param format string
---@param ... any
function check.fail(format, ...)
  error(format:format(...), 0)
end

---The declared class of one of our objects.
---@param value any
---@return ws.Class?
function check.class_of(value)
  local metatable = getmetatable(value)
  return type(metatable) == "table" and rawget(metatable, "__class") or nil
end

---@param noun string
---@return string
local function with_article(noun)
  return (noun:find "s$" and "" or noun:find "^[aeiou]" and "an " or "a ") .. noun
end

---@param kind string|string[]
---@return string
local function describe_type(kind)
  if type(kind) == "table" then
    return 'one of "' .. table.concat(kind, '", "') .. '"'
  end
  local phrases = {}
  for name in kind:gmatch "[^|]+" do
    local element = name:match "^(.*)%[%]$"
    local singular = NOUNS[name] or with_article(name)
    local plural = element and describe_type(element):gsub("^an? ", ""):gsub("s?$", "s", 1)
    phrases[#phrases + 1] = plural and "a list of " .. plural or singular
  end
  return table.concat(phrases, " or ")
end

---@param t table
---@return string
local function describe_table(t)
  if check.is(t, "list") then
    return "this list"
  end
  for key in pairs(t) do
    if math.type(key) ~= "integer" or key < 1 then
      return "a Lua table"
    end
  end
  local hole = 1
  while rawget(t, hole) ~= nil do
    hole = hole + 1
  end
  return ("a list whose item %d is nil"):format(hole)
end

---A value as an error message names it.
---@param value any
---@return string
function check.describe(value)
  local class = check.class_of(value)
  if class then
    return with_article(class.name)
  elseif type(value) == "string" then
    return ('"%s"'):format(#value > 60 and value:sub(1, 57) .. "..." or value)
  elseif type(value) == "table" then
    return describe_table(value)
  elseif type(value) == "number" or type(value) == "boolean" or value == nil then
    return value ~= value and "nan" or tostring(value)
  end
  return with_article(type(value))
end

---@param words string[]
---@param value string|string[]
---@return string?
local function stranger(words, value)
  for _, word in ipairs(type(value) == "table" and value or { value }) do
    if not check.is(word, words) then
      return ("must be %s, not %s"):format(describe_type(words), check.describe(word))
    end
  end
end

---What is wrong with a value, as the end of a sentence about it; nil if nothing is.
---@param parameter ws.Parameter
---@param value any
---@return string?
function check.fault(parameter, value)
  local has_type = check.is(value, parameter[2])
  local limit = has_type and type(value) == "number" and check.limit_broken_by(parameter, value)
  local wanted = not has_type and describe_type(parameter[2])
    or limit and ("%s %.10g"):format(LIMITS[limit], parameter[limit])
  return wanted and ("must be %s, not %s"):format(wanted, check.describe(value))
    or parameter.among and stranger(parameter.among, value)
end

---@param argument ws.Parameter
---@return boolean
function check.is_optional(argument)
  return argument.optional or argument.default ~= nil
end

---@param parameters ws.Parameter[]
---@return string[]
function check.names(parameters)
  return lists.map(parameters, 1)
end

-- What follows is called by check.c.

---@param t table
---@return table
function check.entries(t)
  return lists.merge({}, t)
end

---@param kind string|string[]
---@param text string which starts with "~/"
---@return string
function check.at_home(kind, text)
  return tostring(kind):find "path" and (os.getenv "HOME" or "~") .. text:sub(2) or text
end

---@param owner string the function, for the message
---@param parameter ws.Parameter
---@param value any
function check.refuse_value(owner, parameter, value)
  if value == nil then
    check.fail("%s needs %s, %s", owner, parameter[1], describe_type(parameter[2]))
  end
  check.fail("%s: %s %s", owner, parameter[1], check.fault(parameter, value))
end

---@param owner string
---@param declared ws.Parameter[]
---@param given any
function check.refuse_options(owner, declared, given)
  if given ~= nil and not check.is(given, "record") or given and given[1] ~= nil then
    check.fail("%s takes named options, as in {%s = ...}, not %s", owner, declared[1][1], check.describe(given))
  end
  local names, entries = check.names(declared), check.entries(given or {})
  for name in pairs(entries) do
    if not check.is(name, names) then
      check.fail("%s has no option '%s'%s", owner, tostring(name), suggest.hint(name, names))
    end
  end
  for _, parameter in ipairs(declared) do
    check.value(owner, parameter, entries[parameter[1]], parameter.required)
  end
end

---An example says more than a list of types.
---@param declaration ws.Declaration
---@param parameter ws.Parameter
---@param value any
function check.refuse_type(declaration, parameter, value)
  local example = declaration.example and "\n  example: " .. declaration.example:match "[^\n]*$" or ""
  local unread = check.is(value, "stream") and tostring(parameter[2]):find "array"
  local hint = unread and "; :read() gives a stream's samples as an array" or example
  check.fail("%s: %s %s%s", declaration.title, parameter[1], check.fault(parameter, value), hint)
end

---@param title string
function check.refuse_self(title)
  check.fail("%s is a method: call it with a colon, as in x%s(...)", title, title:match ":.*")
end

---@param title string
---@param value any
function check.refuse_surplus(title, value)
  check.fail("%s was given one argument too many, %s; see help '%s'", title, check.describe(value), title)
end

return check
