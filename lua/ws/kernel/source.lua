-- Makes one text, which compiles for the CPU and for a GPU, from a kernel's definition.
--
-- A template is C in which @name@ stands for the user's part of that name. Its `functions` may take
-- WS_PARAMETERS and WS_INDEX_PARAMETERS, for which its `item` passes WS_ARGUMENTS and WS_INDICES.
local check = require "ws.check"
local embedded = require "ws.c.embedded"
local lists = require "ws.lists"
local origin = require "ws.kernel.origin"

---@class ws.KernelTemplate
---@field functions string
---@field item string
---@field arrays? table<string, ws.Indexed> its own arrays that the user's parts index

---@class ws.Indexed
---@field lengths string[] in C
---@field macro? string takes the indices; otherwise the array is packed

local source = {}

local PLAIN = { functions = "", item = "@body@" }
local BUILT_IN_HEADERS = " math.h tgmath.h float.h limits.h stdbool.h stdint.h stdio.h "
local GENERIC = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh "
  .. "asinh acosh atanh erf erfc tgamma lgamma hypot fabs floor ceil round trunc rint lrint lround fmod fmin fmax fma "
  .. "copysign"
local CPP_WORDS = "new delete class this template namespace public private protected try catch throw operator using "
  .. "friend virtual export concept requires"

local PRELUDE = ("%s\n#ifdef __CUDACC_RTC__\n%s\n%s\n#endif\n"):format(
  embedded["ws/kernel/prelude.h"],
  GENERIC:gsub("(%S+) ?", "WS_GENERIC(%1)\n#define %1(...) ws_%1(__VA_ARGS__)\n"),
  (CPP_WORDS:gsub("(%S+) ?", "#define %1 ws_%1\n"))
)

local ITEM = [[
#define WS_INDICES %s
#define WS_INDEX_PARAMETERS %s
@helpers@
%s
WS_INLINE void ws_item(WS_PARAMETERS, WS_INDEX_PARAMETERS) {%s}
]]

local ENTRY = [[
#ifdef __CUDACC_RTC__
struct ws_slots { ws_value at[@slots@]; };
extern "C" __global__ void WS_BOUNDS ws_entry(const ws_slots ws_given) {
    const ws_value *ws_at = ws_given.at;
    const long ws_items = @items@;
    long ws_rest = (long)blockIdx.x * blockDim.x + threadIdx.x, @indices@;
    if (ws_rest >= ws_items) return;
    if (ws_items >> 32) { @split_wide@ } else { @split_narrow@ }
    ws_item(@values@, @indices@);
}
#else
static __attribute__((noinline)) void ws_row(WS_PARAMETERS, @parameters@, long ws_end) {
    for (; @last@ < ws_end; @last@++) ws_item(WS_ARGUMENTS, @indices@);
}
__attribute__((visibility("default"))) void ws_entry(const ws_value *ws_at, long ws_rest, long @last@, long ws_end) {
    @split_row@
    ws_row(@values@, @indices@, ws_end);
}
#endif
]]

---Comments become spaces, and every line keeps its number.
---@param text string
---@return string
function source.without_comments(text)
  local pieces, at = {}, 1
  while at <= #text do
    local comment = text:match("^//[^\n]*", at) or text:match("^/%*.-%*/", at)
    local piece = comment or text:match('^"[^"\n]*"', at) or text:match('^.[^/"]*', at)
    pieces[#pieces + 1], at = comment and comment:gsub("[^\n]", " ") or piece, at + #piece
  end
  return table.concat(pieces)
end

---Another file would be in neither the cache's key nor the run's record, and NVRTC has none.
---@param title string
---@param text string
---@return string
local function without_includes(title, text)
  return (text:gsub("#%s-include[^\n]*", function(line)
    if not BUILT_IN_HEADERS:find(" " .. (line:match "<(.-)>" or "?") .. " ", 1, true) then
      check.fail("%s cannot have %s: put that code in its helpers", title, line:match "^(.-)%s*$")
    end
    return ""
  end))
end

---@param name string
---@param array ws.Indexed
---@param indices string[]
---@return string
local function element(name, array, indices)
  if array.macro then
    return ("%s(%s)"):format(array.macro, table.concat(indices, ", "))
  end
  local offset = indices[1]
  for axis = 2, #array.lengths do
    offset = ("(%s) * %s%s"):format(offset, array.lengths[axis], indices[axis] and " + " .. indices[axis] or "")
  end
  return (#indices < #array.lengths and "(%s + %s)" or "%s[%s]"):format(name, offset)
end

---Turns x[t][c] into an offset from x, since NVRTC lacks C's arrays of variable length.
---@param text string
---@param arrays table<string, ws.Indexed>
---@param line integer of the text's start
---@param guard fun(index: string, name: string, axis: integer, line: integer): string
---@return string
local function flatten(text, arrays, line, guard)
  local pieces, at = {}, 1
  local function advance(piece)
    at, line = at + #piece, line + select(2, piece:gsub("\n", ""))
    return piece
  end
  while at <= #text do
    local word = advance(text:match("^%.%s*[%w_]+", at) or text:match("^%->%s*[%w_]+", at) or text:match("^[%w_]+", at)
      or text:match('^"[^"\n]*"', at) or text:sub(at, at))
    local array, indices = arrays[word], {}
    while array and #indices < #array.lengths and text:find("^%s*%b[]", at) do
      local gap, inside = text:match("^(%s*)(%b[])", at)
      advance(gap)
      indices[#indices + 1] = gap .. guard(flatten(inside:sub(2, -2), arrays, line, guard), word, #indices + 1, line)
      advance(inside)
    end
    pieces[#pieces + 1] = indices[1] and element(word, array, indices) or word
  end
  return table.concat(pieces)
end

---The C parameters, in the order of the launch's slots after the ranges, and the arrays among them.
---@param sig ws.Signature
---@return {type: string, name: string, member: string}[]
---@return table<string, ws.Indexed>
local function parameters_of(sig)
  local parameters, arrays = {}, {}
  for _, argument in ipairs(sig.arguments) do
    local c_type, name = (argument.written and "" or "const ") .. argument.type, argument.name
    local member = argument.lengths and "pointer" or (c_type:find "float" or c_type:find "double") and "real"
    parameters[#parameters + 1] =
    { type = c_type .. (argument.lengths and " *" or ""), name = name, member = member or "integer" }
    arrays[name] = argument.lengths and { lengths = {} }
    for axis, length in ipairs(argument.lengths or {}) do
      local own = length.fixed and length.fixed .. "L" or ("ws_%s_%d"):format(name, axis)
      parameters[#parameters + 1] = not length.fixed and { type = "const long", name = own, member = "integer" } or nil
      arrays[name].lengths[axis] = own
    end
  end
  return parameters, arrays
end

---Statements that take the first `count` indices from ws_rest, in arithmetic of one type.
---@param sig ws.Signature
---@param count integer
---@param c_type string
---@param declared string
---@return string
local function split_rest(sig, count, c_type, declared)
  local steps = {}
  for axis = count, 1, -1 do
    local rest, length = ("(%s)ws_rest"):format(c_type), ("(%s)ws_at[%d].integer"):format(c_type, axis)
    local step = axis == 1 and "%s%s = %s;" or "%s%s = %s %% %s; ws_rest = %s / %s;"
    steps[#steps + 1] = step:format(declared, sig.indices[axis].name, rest, length, rest, length)
  end
  return table.concat(steps, " ")
end

---@param sig ws.Signature
---@param parameters table[]
---@return table<string, string> words for ENTRY
local function entry_words(sig, parameters)
  local rank, indices, ranges, values = #sig.indices, {}, {}, { "(long *)ws_at[0].pointer" }
  for axis, index in ipairs(sig.indices) do
    indices[axis], ranges[axis] = index.name, ("ws_at[%d].integer"):format(axis)
  end
  for i, parameter in ipairs(parameters) do
    values[i + 1] = ("(%s)ws_at[%d].%s"):format(parameter.type, rank + i, parameter.member)
  end
  return {
    slots = tostring(rank + #values),
    items = table.concat(ranges, " * "),
    values = table.concat(values, ", "),
    indices = table.concat(indices, ", "),
    parameters = "long " .. table.concat(indices, ", long "),
    last = indices[rank],
    split_wide = split_rest(sig, rank, "long", ""),
    split_narrow = split_rest(sig, rank, "unsigned", ""),
    split_row = split_rest(sig, rank - 1, "long", "const long "),
  }
end

---@param sig ws.Signature
---@param parameters table[]
---@return string
local function macros(sig, parameters)
  local lines, declared, names = {}, { "long *ws_report" }, { "ws_report" }
  for i, name in ipairs(lists.sorted_names(sig.constants)) do
    local value = sig.constants[name]
    lines[i] = (math.type(value) == "integer" and "#define %s (%d)\n" or "#define %s (%a)\n"):format(name, value)
  end
  for i, parameter in ipairs(parameters) do
    declared[i + 1] = parameter.type .. (parameter.member == "pointer" and "restrict " or " ") .. parameter.name
    names[i + 1] = parameter.name
  end
  return ("%s#define WS_PARAMETERS %s\n#define WS_ARGUMENTS %s\n")
    :format(table.concat(lines), table.concat(declared, ", "), table.concat(names, ", "))
end

---The text holds no file names or line numbers of the recipe, so moving a kernel does not compile it again.
---@param sig ws.Signature
---@param definition ws.KernelDefinition
---@param template? ws.KernelTemplate
---@param callers ws.Callers
---@param checked? boolean
---@return {name: string, source: string, sites: string?, fast: boolean?}
function source.generate(sig, definition, template, callers, checked)
  template = template or PLAIN
  local parameters, arrays = parameters_of(sig)
  lists.merge(arrays, template.arrays or {})
  local sites = {}
  local function paste(part)
    local function guard(index, name, axis, line)
      if not checked then
        return "(" .. index .. ")"
      end
      local place = origin.place(callers, part, definition[part], line):gsub("\n", " ")
      local which = #arrays[name].lengths > 1 and ("index %d"):format(axis) or "the index"
      sites[#sites + 1] = ("at %s, %s of %s"):format(place, which, name)
      return ("ws_checked((%s) | 0, %s, %d, ws_report)"):format(index, arrays[name].lengths[axis], #sites - 1)
    end
    local text = without_includes(sig.title, source.without_comments(definition[part] or ""))
    return ('\n#line 1 "%s"\n%s\n'):format(part, part == "helpers" and text or flatten(text, arrays, 1, guard))
  end
  local words = entry_words(sig, parameters)
  local index_parameters = words.parameters:gsub("long ", "const long ")
  local own = ITEM:format(words.indices, index_parameters, template.functions, template.item)
  local text = PRELUDE .. macros(sig, parameters) .. own:gsub("@(%a+)@", paste) .. ENTRY:gsub("@([%a_]+)@", words)
  local listed = checked and table.concat(sites, "\n") or nil
  return { name = sig.title, source = text, sites = listed, fast = definition.fast }
end

return source
