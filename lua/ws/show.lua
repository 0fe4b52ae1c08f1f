-- How the prompt prints a value.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"

local MAX_DEPTH, MAX_FIELDS, MAX_ITEMS, ONE_LINE = 3, 40, 12, 76

---@param value table
---@return any[] keys those outside its list, in the order that its metatable asks for
local function field_keys(value)
  local metatable, keys = getmetatable(value), {}
  local rank = lists.places(type(metatable) == "table" and metatable.__order or {})
  for key in pairs(value) do
    if math.type(key) ~= "integer" or key < 1 or key > rawlen(value) then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys, function(a, b)
    if rank[a] ~= rank[b] then
      return (rank[a] or math.huge) < (rank[b] or math.huge)
    end
    return tostring(a) < tostring(b)
  end)
  return keys
end

local render

---@param value table
---@param depth integer
---@return string[]
local function parts_of(value, depth)
  local keys = field_keys(value)
  local parts, count = {}, rawlen(value)
  for i = 1, count <= MAX_ITEMS and count or 3 do
    parts[i] = render(value[i], depth + 1)
  end
  if count > MAX_ITEMS then
    parts[4] = ("... %d more ..."):format(count - 4)
    parts[5] = render(value[count], depth + 1)
  end
  for i = 1, math.min(#keys, MAX_FIELDS) do
    local name = type(keys[i]) == "string" and keys[i]:match "^[%a_][%w_]*$" or "[" .. render(keys[i], MAX_DEPTH) .. "]"
    parts[#parts + 1] = name .. " = " .. render(value[keys[i]], depth + 1, name:find "^mjd" ~= nil)
  end
  parts[#parts + 1] = #keys > MAX_FIELDS and ("... %d more"):format(#keys - MAX_FIELDS) or nil
  return parts
end

---@param value any
---@param depth integer
---@param exact? boolean
---@return string
function render(value, depth, exact)
  local metatable = getmetatable(value)
  local declaration = type(value) == "function" and declare.find(value)
  if declaration then
    return ("function %s (see ?%s)"):format(declaration.title, declaration.name)
  elseif type(value) == "number" then
    -- Lua's 14 digits would round an MJD to 86 microseconds.
    local may_be_mjd = exact or value > 4e4 and value < 1e5
    return (may_be_mjd or value ~= value) and format.exact(value) or tostring(value)
  elseif type(value) == "string" then
    return depth > 0 and format.literal(value) or value
  elseif type(value) ~= "table" or type(metatable) == "table" and metatable.__tostring then
    return depth > 0 and check.class_of(value) and tostring(value):match "[^\n]*" or tostring(value)
  elseif depth >= MAX_DEPTH then
    return "{...}"
  end
  local parts = parts_of(value, depth)
  local line = "{" .. table.concat(parts, ", ") .. "}"
  if #line <= ONE_LINE and not line:find "\n" then
    return line
  end
  return "{\n  " .. table.concat(parts, ",\n"):gsub("\n", "\n  ") .. "\n}"
end

---@class ws.Notebook
---@field values fun(...: any)
---@field figure fun(png: string, width_in: number, title: string?)

local show = {}

---@type ws.Notebook? what shows values and figures in place of the terminal
show.notebook = nil

---@param value any
---@return string
function show.text(value)
  return render(value, 0)
end

---@param ... any
---@return string
function show.all(...)
  local texts, tall = table.pack(...), false
  for i = 1, texts.n do
    texts[i] = show.text(texts[i])
    tall = tall or texts[i]:find "\n" ~= nil
  end
  return table.concat(texts, tall and "\n" or "\t", 1, texts.n)
end

---@param ... any
function show.print(...)
  if show.notebook then
    show.notebook.values(...)
  else
    print(show.all(...))
  end
end

declare.define {
  name = "show",
  help = "Print a value as the prompt would, Lua tables included, and return it.",
  args = { { "value", "any", optional = true, help = "anything; more values may follow" } },
  variadic = true,
  returns = "any",
  example = "ws.show(found[1])",
  run = function(value, ...)
    show.print(value, ...)
    return value
  end,
}

return show
