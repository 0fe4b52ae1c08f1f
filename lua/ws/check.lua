-- Checks values against declared parameters. declare.lua lists the types.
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

local check = {}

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

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and not check.class_of(value)
end

---@param value any
---@return boolean
local function is_list(value)
  if not is_plain_table(value) then
    return false
  end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
  end
  return count == rawlen(value)
end

---@param name type
---@return fun(value: any): boolean
local function is_type(name)
  return function(value)
    return type(value) == name
  end
end

---@type table<string, {[1]: string, [2]: fun(value: any): boolean}>
local BASIC = {
  any = {
    "a value",
    function(value)
      return value ~= nil
    end,
  },
  number = {
    "a finite number",
    function(value)
      return type(value) == "number" and value - value == 0
    end,
  },
  integer = {
    "a whole number",
    function(value)
      return type(value) == "number" and math.tointeger(value) ~= nil
    end,
  },
  path = {
    "a file name",
    function(value)
      return type(value) == "string" and value ~= "" and not value:find "\0"
    end,
  },
  string = { "a string", is_type "string" },
  boolean = { "true or false", is_type "boolean" },
  ["function"] = { "a function", is_type "function" },
  list = { "a list", is_list },
  record = { "a table of named values", is_plain_table },
}

---A test for each type, made at its first use.
---@type table<string, fun(value: any): boolean>
local tests = {}

---@param kind string
---@return fun(value: any): boolean
local function make_test(kind)
  local first, others = kind:match "^(.-)|(.*)$"
  local element = kind:match "^(.*)%[%]$"
  if first then
    return function(value)
      return tests[first](value) or tests[others](value)
    end
  elseif element then
    return function(value)
      local matches, test = is_list(value), tests[element]
      for i = 1, matches and #value or 0 do
        matches = matches and test(value[i])
      end
      return matches
    end
  end
  return BASIC[kind] and BASIC[kind][2]
    or function(value)
      local class = check.class_of(value)
      while class and class.name ~= kind do
        class = class.parent
      end
      return class ~= nil
    end
end

setmetatable(tests, {
  __index = function(_, kind)
    tests[kind] = make_test(kind)
    return tests[kind]
  end,
})

---Whether a value has a type, such as "stream" or "plan|number[]".
---@param value any
---@param kind string
---@return boolean
function check.is(value, kind)
  return tests[kind](value)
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
    local singular = BASIC[name] and BASIC[name][1] or with_article(name)
    local plural = element and describe_type(element):gsub("^an? ", ""):gsub("s?$", "s", 1)
    phrases[#phrases + 1] = plural and "a list of " .. plural or singular
  end
  return table.concat(phrases, " or ")
end

---@param t table
---@return string
local function describe_table(t)
  if is_list(t) then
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

---@param parameter ws.Parameter
---@param value number
---@return string?
local function broken_limit(parameter, value)
  local p = parameter
  return p.min and value < p.min and ("at least %.10g"):format(p.min)
    or p.max and value > p.max and ("at most %.10g"):format(p.max)
    or p.above and value <= p.above and ("above %.10g"):format(p.above)
    or p.below and value >= p.below and ("below %.10g"):format(p.below)
    or nil
end

---@param parameter ws.Parameter
---@param value any
---@return boolean
function check.has_type(parameter, value)
  local kind = parameter[2]
  if type(kind) == "string" then
    return tests[kind](value)
  end
  for _, word in ipairs(kind) do
    if word == value then
      return true
    end
  end
  return false
end

---@param words string[]
---@param value string|string[]
---@return string?
local function stranger(words, value)
  for _, word in ipairs(type(value) == "table" and value or { value }) do
    if not check.has_type({ "", words }, word) then
      return ("must be %s, not %s"):format(describe_type(words), check.describe(word))
    end
  end
end

---What is wrong with a value, as the end of a sentence about it; nil if nothing is.
---@param parameter ws.Parameter
---@param value any
---@return string?
function check.fault(parameter, value)
  local wanted = not check.has_type(parameter, value) and describe_type(parameter[2])
    or type(value) == "number" and broken_limit(parameter, value)
  return wanted and ("must be %s, not %s"):format(wanted, check.describe(value))
    or parameter.among and stranger(parameter.among, value)
end

---Returns the value or its default, and raises if it does not fit.
---@param owner string the function, for the message
---@param parameter ws.Parameter
---@param value any
---@param required? boolean
---@return any
function check.value(owner, parameter, value, required)
  if value == nil and required then
    check.fail("%s needs %s, %s", owner, parameter[1], describe_type(parameter[2]))
  elseif value == nil then
    return parameter.default
  end
  local fault = check.fault(parameter, value)
  if fault then
    check.fail("%s: %s %s", owner, parameter[1], fault)
  end
  if type(value) == "string" and value:find "^~/" and tostring(parameter[2]):find "path" then
    return (os.getenv "HOME" or "~") .. value:sub(2)
  end
  return parameter[2] == "integer" and math.tointeger(value) or value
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

---Returns a new table of the options, with defaults filled in.
---@param owner string
---@param declared ws.Parameter[]
---@param given any
---@return table<string, any>
function check.options(owner, declared, given)
  if given ~= nil and not is_plain_table(given) or given and given[1] ~= nil then
    check.fail("%s takes named options, as in {%s = ...}, not %s", owner, declared[1][1], check.describe(given))
  end
  local options = {}
  if given then
    for name, value in pairs(given) do
      local at = #declared
      while at > 0 and declared[at][1] ~= name do
        at = at - 1
      end
      if at == 0 then
        check.fail("%s has no option '%s'%s", owner, tostring(name), suggest.hint(name, check.names(declared)))
      end
      options[name] = value
    end
  end
  for i = 1, #declared do
    local parameter = declared[i]
    local name = parameter[1]
    if options[name] ~= nil or parameter.required then
      options[name] = check.value(owner, parameter, options[name], parameter.required)
    elseif parameter.default ~= nil then
      options[name] = parameter.default
    end
  end
  return options
end

return check
