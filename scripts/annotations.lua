-- Prints a definition file of `ws` for lua-language-server. `make install` puts it in share/whistler.
local check = require "ws.check"
local manual = require "ws.manual"

local RENAMED = { path = "string", list = "any[]", record = "table" }
for _, class in ipairs(manual.classes()) do
  RENAMED[class.name] = "ws." .. class.name
end

---@param kind string|string[]
---@return string
local function lua_type(kind)
  return type(kind) == "table" and manual.type_of { "", kind } or (kind --[[@as string]]):gsub("[%w_]+", RENAMED)
end

---@param tag string
---@param parameter ws.Parameter
---@param optional? boolean
local function print_parameter(tag, parameter, optional)
  local default = parameter.default ~= nil and " (" .. manual.default_of(parameter) .. ")" or ""
  local line = "---@%s %s%s %s # %s%s"
  print(line:format(tag, parameter[1], optional and "?" or "", lua_type(parameter[2]), parameter.help or "", default))
end

---@param declaration ws.Declaration
local function print_function(declaration)
  local options_class, names = "ws." .. declaration.name:gsub(":", ".") .. ".options", check.names(declaration.args)
  if declaration.options then
    print("\n---@class (exact) " .. options_class)
    for _, option in ipairs(declaration.options) do
      print_parameter("field", option, not option.required)
    end
  end
  print("\n---" .. declaration.help)
  for _, argument in ipairs(declaration.args) do
    local may_be_options = declaration.options and check.is_optional(argument)
    local widened = { argument[1], manual.type_of(argument) .. "|record", help = argument.help }
    print_parameter("param", may_be_options and widened or argument, check.is_optional(argument))
  end
  if declaration.options then
    print("---@param options? " .. options_class)
    names[#names + 1] = "options"
  end
  names[#names + 1] = declaration.variadic and "..." or nil
  if declaration.returns then
    print("---@return " .. lua_type(declaration.returns) .. "\n---@return any ...")
  end
  local name = declaration.class and "_" .. declaration.name or declaration.title
  print(("function %s(%s) end"):format(name, table.concat(names, ", ")))
end

print "---@meta\n\n---@class ws\nws = {}"
for _, declaration in ipairs(manual.declarations()) do
  print_function(declaration)
end
print "\nhelp = ws.help"

for _, class in ipairs(manual.classes()) do
  local parent = class.parent and ": ws." .. class.parent.name or ""
  print(("\n---%s\n---@class ws.%s%s"):format(class.help or "", class.name, parent))
  for _, field in ipairs(class.fields) do
    print_parameter("field", field, field.optional)
  end
  if class.has_index then
    print "---@field [integer|string] any"
  end
  print(("local _%s = {}"):format(class.name))
  for _, declaration in ipairs(manual.declarations(class)) do
    print_function(declaration)
  end
end
