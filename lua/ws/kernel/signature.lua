-- Reads a kernel's `args` and `over`.
local check = require "ws.check"
local lists = require "ws.lists"

---@class ws.Length a whole number, worked out from names at each call
---@field text string
---@field names string[]
---@field value fun(known: table<string, integer>): integer
---@field fixed? integer if it has no names but constants

---@class ws.KernelArgument
---@field name string
---@field type string in C
---@field dtype? string of an array
---@field lengths? ws.Length[] of an array
---@field written? boolean
---@field text string as it was declared

---@class ws.Signature
---@field title string for messages
---@field arguments ws.KernelArgument[] those declared, then a `long` for each other name in a length
---@field named table<string, ws.KernelArgument>
---@field indices {name: string, length: ws.Length}[]
---@field constants table<string, number>

local MAX_AXES = 8
local DTYPES = {
  float = "float32",
  double = "float64",
  long = "int64",
  bool = "bool",
  complex64 = "complex64",
  complex128 = "complex128",
}
local SCALARS = { int = true, long = true, float = true, double = true, bool = true }
local SYNONYMS = { int64_t = "long", ["long long"] = "long", int32_t = "int" }

local signature = {}

---The C type of each of the arrays' types.
signature.C_TYPES = {}
for c_type, dtype in pairs(DTYPES) do
  signature.C_TYPES[dtype] = c_type
end

---@param text string
---@return string[]
local function split(text)
  local items = {}
  for item in text:gsub("/%*.-%*/", " "):gsub("//[^\n]*", " "):gmatch "[^,;]+" do
    items[#items + 1] = item:gsub("%s+", " "):match "^ ?(.*%S)"
  end
  return items
end

---@param sig ws.Signature
---@param text string
---@return ws.Length
local function parse_length(sig, text)
  text = text:match "^%s*(.-)%s*$"
  local names, plain = {}, text:find "^[%w_ +*/%%()-]+$" and not text:find "%-%-"
  local code = text:gsub("/", "//"):gsub("[%w_]+", function(word)
    if word:find "^%d" or sig.constants[word] then
      return ("(%s)"):format(sig.constants[word] or word)
    end
    names[#names + 1] = word
    return ("known[%q]"):format(word)
  end)
  local evaluate = plain and load("local known = ... return " .. code, "=length", "t", {})
  if not evaluate then
    check.fail("%s: '%s' is not a length; write one such as n, 64 or (n + 1) / 2", sig.title, text)
  end
  local function value(known)
    local ok, result = pcall(evaluate --[[@as function]], known)
    if not (ok and math.type(result) == "integer" and result >= 0) then
      check.fail("%s: the length %s comes to %s", sig.title, text, ok and result or "no whole number")
    end
    return result
  end
  return { text = text, names = names, value = value, fixed = not names[1] and value {} or nil }
end

---@param sig ws.Signature
---@param text string
---@return ws.KernelArgument
local function parse_argument(sig, text)
  local words, name, brackets = text:match "^([%w_ ]+) ([%a_][%w_]*) ?(.*)$"
  if not words or brackets:gsub("%b[] ?", "") ~= "" then
    check.fail("%s: cannot read the argument '%s'; write one such as 'const float x[nt][nchan]' or 'int width'",
      sig.title, text)
  end
  local c_type, constant = (" " .. words .. " "):gsub(" const ", " ")
  c_type = SYNONYMS[c_type:sub(2, -2)] or c_type:sub(2, -2)
  local argument = { name = name, type = c_type, text = text }
  local allowed = brackets == "" and SCALARS or DTYPES
  if not allowed[c_type] then
    check.fail("%s: '%s' has the type %s; %s is one of %s", sig.title, name, c_type,
      brackets == "" and "a scalar" or "an array", table.concat(lists.sorted_names(allowed), ", "))
  elseif brackets ~= "" then
    argument.dtype, argument.written, argument.lengths = DTYPES[c_type], constant == 0, {}
    for length in brackets:gmatch "%[(.-)%]" do
      table.insert(argument.lengths, parse_length(sig, length))
    end
    if #argument.lengths > MAX_AXES then
      check.fail("%s: '%s' has over %d axes", sig.title, name, MAX_AXES)
    end
  end
  return argument
end

---@param sig ws.Signature
---@param name any
---@param taken table<string, boolean>
local function claim(sig, name, taken)
  if type(name) ~= "string" or not name:find "^[%a_][%w_]*$" or name:lower():find "^ws_" then
    check.fail("%s: %s cannot be a name: it must be one in C, and not start with ws_", sig.title, check.describe(name))
  elseif taken[name] then
    check.fail("%s: the name '%s' is used twice", sig.title, name)
  end
  taken[name] = true
end

---@param sig ws.Signature
---@param argument ws.KernelArgument
---@param taken table<string, boolean>
local function add_argument(sig, argument, taken)
  claim(sig, argument.name, taken)
  sig.arguments[#sig.arguments + 1], sig.named[argument.name] = argument, argument
end

---@param sig ws.Signature
---@param length ws.Length
---@param taken table<string, boolean>
local function add_sizes(sig, length, taken)
  for _, name in ipairs(length.names) do
    local argument = sig.named[name]
    if not argument then
      add_argument(sig, { name = name, type = "long", text = name }, taken)
    elseif argument.lengths or argument.type ~= "int" and argument.type ~= "long" then
      check.fail("%s: the length %s needs a whole number, not '%s'", sig.title, length.text, argument.text)
    end
  end
end

---@param title string
---@param definition ws.KernelDefinition
---@return ws.Signature
function signature.parse(title, definition)
  local sig = { title = title, arguments = {}, named = {}, indices = {}, constants = definition.constants or {} }
  local taken, lengths = {}, {}
  for name, value in pairs(sig.constants) do
    claim(sig, name, taken)
    check.value(title, { "the constant " .. name, "number" }, value)
  end
  for _, text in ipairs(split(definition.args)) do
    local argument = parse_argument(sig, text)
    add_argument(sig, argument, taken)
    lists.append(lengths, argument.lengths or {})
  end
  local ranges = split(definition.over)
  for i, text in ipairs(ranges) do
    local name, length = text:match "^([%w_]+) ?<([^=].*)$"
    if not name then
      check.fail("%s: cannot read '%s' in over; write it as in 't < nt, c < nchan'", title, text)
    end
    claim(sig, name, taken)
    sig.indices[i] = { name = name, length = parse_length(sig, length) }
    lengths[#lengths + 1] = sig.indices[i].length
  end
  if #ranges < 1 or #ranges > MAX_AXES then
    check.fail("%s: over needs 1 to %d indices, as in 't < nt, c < nchan'", title, MAX_AXES)
  end
  for _, length in ipairs(lengths) do
    add_sizes(sig, length, taken)
  end
  return sig
end

return signature
