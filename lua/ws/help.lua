-- Help at the prompt.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"
local manual = require "ws.manual"
local suggest = require "ws.suggest"

local MOST_IN_FULL = 2 -- functions of one name

local FIRST_STEPS = [[
A first search:
  obs = ws.open "beam28.fil"
  obs:slice{from_s = 1.9, to_s = 2.5}:plot()
  plan = ws.dm_plan(obs, {max_dm = 2000})
  found = obs:clean():dedisperse(plan):pulses{min_snr = 7}
  found:save "beam28.csv"

Type a name to see its value; _ is the last one. Options go in braces. Lua counts from 1.
?name or help(f) explains a function, and help(obs) lists what a value can do.]]

---@param title string
---@param parameters ws.Parameter[]?
---@return string?
local function parameter_list(title, parameters)
  local rows = {}
  for i, parameter in ipairs(parameters or {}) do
    local default, kind = manual.default_of(parameter), manual.type_of(parameter)
    local name = parameter[1] .. (parameter.default ~= nil and " = " .. default or "")
    rows[i] = { name, ("%s (%s%s)"):format(parameter.help or "", kind, parameter.required and ", required" or "") }
  end
  return rows[1] and format.glossary(title, rows)
end

---@param declaration ws.Declaration
---@return string
local function function_help(declaration)
  local parts = { manual.signature(declaration) .. "\n" .. format.wrap(declaration.help, "  ") }
  parts[#parts + 1] = parameter_list("Arguments:", declaration.args)
  parts[#parts + 1] = parameter_list("Options:", declaration.options)
  parts[#parts + 1] = declaration.example and "Example:\n  " .. declaration.example:gsub("\n", "\n  ")
  return table.concat(parts, "\n\n")
end

---@param class ws.Class
---@return string
local function class_help(class)
  local parts = { class.name .. "\n" .. format.wrap(class.help or "", "  ") }
  local fields, methods = {}, {}
  repeat
    for _, field in ipairs(class.fields) do
      fields[#fields + 1] = { "." .. field[1], field.help or "" }
    end
    for _, declaration in ipairs(manual.declarations(class)) do
      methods[#methods + 1] = { declaration.name:match ":.*", manual.first_sentence(declaration.help) }
    end
    class = class.parent
  until not class
  parts[#parts + 1] = fields[1] and format.glossary("Fields:", fields)
  parts[#parts + 1] = methods[1] and format.glossary("Methods:", methods)
  return table.concat(parts, "\n\n")
end

---@return string
local function overview()
  local rows = {}
  for _, class in ipairs { false, table.unpack(manual.classes()) } do
    local names = lists.map(lists.map(manual.declarations(class or nil), "name"), string.match, "[^:]*$")
    rows[#rows + 1] = names[1] and { class and class.name .. ":" or "ws.", table.concat(names, " ") }
  end
  return FIRST_STEPS .. "\n\n" .. format.glossary("Functions and methods:", rows)
end

---@param value any
---@return string?
local function help_on_value(value)
  local class, declaration = check.class_of(value), type(value) == "function" and declare.find(value)
  return class and class_help(class)
    or declaration and function_help(declaration)
    or rawequal(value, ws) and overview()
    or nil
end

---@param name string
---@return string? text what an option of that name means to each function that has one
local function option_help(name)
  local by_title, parts = declare.all(), {}
  for _, title in ipairs(lists.sorted_names(by_title)) do
    for _, option in ipairs(by_title[title].options or {}) do
      parts[#parts + 1] = option[1] == name and parameter_list(("Option of %s:"):format(title), { option }) or nil
    end
  end
  return parts[1] and table.concat(parts, "\n\n")
end

---A method that many classes have: a stream's in full, or else the first, and a line on each of the others.
---@param titles string[]
---@return string
local function help_on_many(titles)
  local by_title, others = declare.all(), {}
  local main = by_title["stream:" .. titles[1]:match "[^.:]*$"] or by_title[titles[1]]
  for _, title in ipairs(titles) do
    others[#others + 1] = title ~= main.title and { "?" .. title, manual.first_sentence(by_title[title].help) } or nil
  end
  return function_help(main) .. "\n\n" .. format.glossary("See also:", others)
end

---@param name string
---@return string
local function help_on_name(name)
  local by_title, classes = declare.all()
  local path = name:match "^([%w_.:]+)[(){}]*$"
  local evaluate = path and load("return " .. path:gsub(":", "."))
  local evaluated, value = pcall(evaluate or error)
  local exact = by_title[name] and function_help(by_title[name]) or evaluated and help_on_value(value)
  if exact then
    return exact
  end
  local word, texts, known, titles = (path or name):match "[^.:]*$", {}, {}, {}
  texts[1] = classes[word] and class_help(classes[word])
  for _, title in ipairs(lists.sorted_names(by_title)) do
    known[#known + 1] = title:match "[^.:]*$"
    titles[#titles + 1] = known[#known] == word and title or nil
  end
  if #titles > MOST_IN_FULL then
    return help_on_many(titles)
  end
  for _, title in ipairs(titles) do
    texts[#texts + 1] = function_help(by_title[title])
  end
  texts[1] = texts[1] or option_help(word)
  if #texts == 0 then
    check.fail("there is no help on '%s'%s", name, suggest.hint(word, known))
  end
  return table.concat(texts, "\n\n\n")
end

declare.define {
  name = "help",
  help = "Explain a function or a value. It is also the global `help`, and `?name` at the prompt.",
  args = { { "topic", "any", optional = true, help = "a function, its name, or a value such as a stream" } },
  example = 'help(ws.open)\nhelp "pulses"',
  run = function(topic)
    local text = topic == nil and overview() or type(topic) == "string" and help_on_name(topic) or help_on_value(topic)
    print(text or check.fail("there is no help on %s; help() lists what there is", check.describe(topic)))
  end,
}

return { on_value = help_on_value, on_class = class_help }
