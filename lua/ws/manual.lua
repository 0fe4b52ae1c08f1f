-- The declarations, arranged for reading. Help, the reference manual and editor annotations all start here.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"

local manual = {}

---The functions of `ws`, or the methods that a class declares itself, by name.
---@param class? ws.Class
---@return ws.Declaration[]
function manual.declarations(class)
  local by_title, list = declare.all(), {}
  for _, title in ipairs(lists.sorted_names(by_title)) do
    list[#list + 1] = by_title[title].class == class and by_title[title] or nil
  end
  return list
end

---Streams and tables first, as people meet them.
---@return ws.Class[]
function manual.classes()
  local _, by_name = declare.all()
  return lists.take(by_name, lists.ordered_names({ "stream", "header", "table" }, by_name))
end

---@param declaration ws.Declaration
---@return string
function manual.signature(declaration)
  local names = {}
  for i, parameter in ipairs(declaration.args) do
    names[i] = check.is_optional(parameter) and "[" .. parameter[1] .. "]" or parameter[1]
  end
  names[#names + 1] = declaration.options and "{options}"
  local call = #declaration.args == 0 and declaration.options and "{options}" or "(" .. table.concat(names, ", ") .. ")"
  return declaration.title .. call .. (declaration.returns and " -> " .. declaration.returns or "")
end

---@param text string
---@return string
function manual.first_sentence(text)
  return text:match "^(.-%.) %u" or text:match "^(.-%.) `" or text
end

---@param parameter ws.Parameter
---@return string
function manual.type_of(parameter)
  local kind = parameter[2]
  return type(kind) == "table" and '"' .. table.concat(kind, '"|"') .. '"' or kind --[[@as string]]
end

---@param parameter ws.Parameter
---@return string
function manual.default_of(parameter)
  return parameter.required and "required" or parameter.default ~= nil and format.brief(parameter.default) or ""
end

return manual
