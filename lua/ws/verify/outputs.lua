-- Compares what two runs wrote.
local check = require "ws.check"
local compare = require "ws.verify.compare_tables"
local comparison = require "ws.verify.comparison"
local contents = require "ws.verify.contents"
local files = require "ws.files"
local paths = require "ws.record.paths"
local samples = require "ws.record.samples"
local system = require "ws.c.system"
local warnings = require "ws.warnings"

---@class ws.FoundOutput: ws.RecordedOutput
---@field name string for messages
---@field key string equal for the outputs of two runs that answer to each other
---@field file? string where its recorded bytes can be read

local outputs = {}

local DRAWINGS = " png pdf svg html "
local EQUIVALENT, DIFFERENT = comparison.EQUIVALENT, comparison.DIFFERENT

---Finds a record's outputs beside it, and names any that is no longer as it was written.
---@param findings ws.Findings
---@param record table
---@param record_path string real
---@param scratch string a folder for the tables that the record holds
---@return ws.FoundOutput[]
function outputs.find(findings, record, record_path, scratch)
  for i, output in ipairs(record.outputs) do
    output.name, output.key = paths.relative(output.path, paths.folder(record.path)), paths.normal(output.path)
    local status = contents.file_at(paths.moved(output.path, record, record_path))
    local change = status and contents.check(output, status)
    output.file = status and not change and status.path or nil
    if change then
      comparison.add(findings, DIFFERENT, "output %s has changed since it was written: %s", output.name, change)
    end
    if output.text_changed then
      comparison.add(findings, DIFFERENT, "the record's copy of %s has changed since it was written", output.name)
    elseif output.text and (output.text_hash or not output.file) then -- the file names its author's home, not ours
      output.file = ("%s/%p-%d.%s"):format(scratch, record, i, files.extension(output.key))
      system.write_file(output.file, output.text)
    end
  end
  return record.outputs
end

---@param record table
---@return ws.SearchContext
local function search_context(record)
  local context = { thresholds = {} }
  for _, search in ipairs(record.searches) do
    local options, covered = search.arguments[#search.arguments], search.coverage
    for _, column in ipairs(type(options) == "table" and { "snr", "sigma" } or {}) do
      local least = options["min_" .. column]
      if check.is(least, "number") then
        context.thresholds[column] = math.min(context.thresholds[column] or least, least)
      end
    end
    if check.is(covered.from_s, "number") and check.is(covered.to_s, "number") and covered.to_s > covered.from_s then
      context.length_s = math.max(context.length_s or 0, covered.to_s - covered.from_s)
    end
  end
  local stated = (record.options or {}).min_snr -- a recipe may search lower than it lists
  context.thresholds.snr = check.is(stated, "number") and stated or context.thresholds.snr
  return context
end

---@param output ws.FoundOutput
---@return table?
local function table_in(output)
  if files.extension(output.name) == "txt" then
    return nil -- it may be prose, whose changes a table's reader would skip as titles
  end
  local loaded, value = pcall(ws.load, output.file)
  return loaded and check.is(value, "table") and value or nil
end

---@param findings ws.Findings
---@param a ws.FoundOutput
---@param b ws.FoundOutput
---@return boolean compared
local function compare_samples(findings, a, b)
  local whole_a, whole_b = a.file and samples.open(a.file), b.file and samples.open(b.file)
  local fault, extent
  if whole_a and whole_b then
    fault, extent = samples.compare(whole_a, whole_b), ""
  elseif a.spots and b.spots then
    fault = samples.compare_spots(a.spots, b.spots)
    extent = (", at the %d places that the record keeps; bring the file to compare it all"):format(#a.spots.values)
  else
    return false
  end
  local verdict = fault or ("the same samples within tolerance" .. extent)
  comparison.add(findings, fault and DIFFERENT or EQUIVALENT, "%s: %s", a.name, verdict)
  return true
end

---@param findings ws.Findings
---@param a ws.FoundOutput
---@param b ws.FoundOutput
---@param context ws.SearchContext
local function compare_contents(findings, a, b, context)
  if files.extension(a.name) == "inf" and a.text and b.text then
    local same = a.text:gsub("^[^\n]*", "") == b.text:gsub("^[^\n]*", "") -- the first line is the file's own name
    local verdict = same and "the same but for its name" or "describes other data"
    comparison.add(findings, same and EQUIVALENT or DIFFERENT, "%s: %s", a.name, verdict)
  elseif not compare_samples(findings, a, b) then
    local table_a, table_b = table_in(a), table_in(b)
    if table_a and table_b then
      compare.tables(findings, a.name, table_a, table_b, context)
    else
      local absent = not (a.file and b.file) and "; the file is not here to be compared" or ""
      comparison.add(findings, DIFFERENT, "%s is not the same: %s%s", a.name, contents.change(a, b), absent)
    end
  end
end

---@param output ws.FoundOutput
---@return boolean
local function is_drawing(output)
  return DRAWINGS:find(" " .. files.extension(output.name) .. " ", 1, true) ~= nil
end

---Drawings have no tolerance. They name the device, version and files, so where those differ they are excused,
---provided that some numbers were compared.
---@param findings ws.Findings
---@param record table the first run's, with its outputs found
---@param later ws.FoundOutput[]
---@param other_machinery boolean
function outputs.compare(findings, record, later, other_machinery)
  local unmatched, has_numbers, context = {}, false, search_context(record)
  for _, b in ipairs(later) do
    unmatched[b.key] = b
    has_numbers = has_numbers or not is_drawing(b)
  end
  for _, a in ipairs(record.outputs) do
    local b = unmatched[a.key]
    unmatched[a.key] = nil
    if not b then
      comparison.add(findings, DIFFERENT, "%s was not written the second time", a.name)
    elseif a.hash ~= b.hash and is_drawing(a) then
      local level = other_machinery and has_numbers and EQUIVALENT or DIFFERENT
      comparison.add(findings, level, "%s is not drawn the same, byte for byte", a.name)
    elseif a.hash ~= b.hash or a.bytes ~= b.bytes then
      warnings.catch(compare_contents, findings, a, b, context) -- they would quote a stranger's files
    end
  end
  for _, b in ipairs(record.recipe.prompt and {} or later) do
    if unmatched[b.key] then
      comparison.add(findings, EQUIVALENT, "%s was written only the second time", b.name)
    end
  end
end

return outputs
