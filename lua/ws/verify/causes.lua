-- Names what two runs did not share: recipe, options, seeds, versions and devices.
local comparison = require "ws.verify.comparison"
local format = require "ws.format"
local lists = require "ws.lists"

local causes = {}

---@param value any
---@return string
local function shown(value)
  return format.shortened(value == nil and "not given" or type(value) == "string" and value or format.brief(value), 70)
end

---@param findings ws.Findings
---@param what string
---@param a any
---@param b any
---@return boolean differs
local function note_change(findings, what, a, b)
  local differs = a ~= b and format.literal(a) ~= format.literal(b)
  if differs then
    comparison.note(findings, "%s: %s, then %s", what, shown(a), shown(b))
  end
  return differs
end

---@param a table
---@param b table
---@return string[]
local function names_in_either(a, b)
  return lists.sorted_names(lists.merge(lists.copy(a), b))
end

---@param findings ws.Findings
---@param what string
---@param a? string
---@param b? string
local function note_text(findings, what, a, b)
  if a ~= b and not (a and b) then
    comparison.note(findings, "%s: only in the %s run", what, a and "first" or "second")
  elseif a ~= b then
    local next_a, next_b, number = (a or ""):gmatch "[^\n]*", (b or ""):gmatch "[^\n]*", 0
    local line_a, line_b
    repeat
      line_a, line_b, number = next_a(), next_b(), number + 1
    until line_a ~= line_b or not line_a
    comparison.note(findings, "%s, from line %d: %s, then %s", what, number, shown(line_a or ""), shown(line_b or ""))
  end
end

---@param record table
---@return table<string, string>
local function texts_of(record)
  local recipe = record.recipe
  local texts = { recipe = recipe.text, ["lines at the prompt"] = recipe.prompt }
  texts["-e code"] = recipe.code[1] and table.concat(recipe.code, "\n")
  for _, module in ipairs(recipe.modules or {}) do
    texts["module " .. (module.name or module.path)] = module.text
  end
  return texts
end

---@param record table
---@return string
local function devices_of(record)
  local names = {}
  for i, device in ipairs(record.devices) do
    names[i] = ("%s (%s)"):format(device.device, device.name)
  end
  table.sort(names)
  return table.concat(names, ", ")
end

---@param findings ws.Findings
---@param a table a record
---@param b table another
---@return boolean other_machinery whether the versions or the devices differ
function causes.note(findings, a, b)
  local texts_a, texts_b = texts_of(a), texts_of(b)
  for _, what in ipairs(names_in_either(texts_a, texts_b)) do
    note_text(findings, what, texts_a[what], texts_b[what])
  end
  local options_a, options_b = a.options or {}, b.options or {}
  for _, name in ipairs(names_in_either(options_a, options_b)) do
    if name ~= "out" then
      note_change(findings, "option " .. name, options_a[name], options_b[name])
    end
  end
  if not (a.options or b.options) then
    note_change(findings, "arguments", a.recipe.arguments, b.recipe.arguments)
  end
  note_change(findings, "seeds", { table.unpack(a.seeds, 2) }, { table.unpack(b.seeds, 2) })
  local other = note_change(findings, "version of whistler", a.whistler, b.whistler)
  for _, name in ipairs(names_in_either(a.versions, b.versions)) do
    other = note_change(findings, "version of " .. name, a.versions[name], b.versions[name]) or other
  end
  return a.devices[1] and b.devices[1] and note_change(findings, "device", devices_of(a), devices_of(b)) or other
end

return causes
