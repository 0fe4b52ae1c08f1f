-- ws.verify and ws.diff.
local c = require "ws.c.sandbox"
local causes = require "ws.verify.causes"
local check = require "ws.check"
local comparison = require "ws.verify.comparison"
local contents = require "ws.verify.contents"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local io_log = require "ws.record.io_log"
local lists = require "ws.lists"
local outputs = require "ws.verify.outputs"
local paths = require "ws.record.paths"
local stored = require "ws.record.stored"
local system = require "ws.c.system"

local DIFFERENT = comparison.DIFFERENT

---@param keep? boolean
---@return {path: string} scratch removed when it is closed
local function make_scratch(keep)
  local path = c.real_path(c.make_scratch((os.getenv "TMPDIR" or "/tmp") .. "/whistler-verify-"))
  return setmetatable({ path = path }, { __close = keep and function() end or c.remove_scratch })
end

---@param findings ws.Findings
---@param record table
---@param record_path string
---@param data? string
---@return string[]? found each input's path, if the recipe may have them all
local function find_inputs(findings, record, record_path, data)
  local found, complete = {}, true
  for i, input in ipairs(record.inputs) do
    local file, name = contents.find_input(input, record, record_path, data), paths.name(input.path)
    if not file then
      comparison.add(findings, DIFFERENT, "input %s is missing: it was at %s", name, input.path)
    elseif file.change then
      comparison.add(findings, DIFFERENT, "input %s has changed: %s", file.path, file.change)
    elseif not file.admitted then
      comparison.add(findings, DIFFERENT, "input %s: the record does not show that its author had this file", file.path)
    end
    if input.changed_during_run then
      comparison.note(findings, "input %s changed while the run was reading it", name)
    end
    found[i], complete = file and file.path, complete and file ~= nil and file.admitted
  end
  if not complete then
    comparison.note(findings, "not rerun: name the folder of the inputs that it may read with --data DIR")
  end
  return complete and found or nil
end

---@param findings ws.Findings
---@param a table
---@param b table
local function compare_endings(findings, a, b)
  if a.status ~= b.status then
    local why = (b.error or a.error or ""):match "[^\n]*"
    local line = "the first run ended with status %d, and the second with %d%s"
    why = why:find "not enough memory" and why .. "; see --memory" or why
    comparison.add(findings, DIFFERENT, line, a.status, b.status, why == "" and "" or ": " .. why)
  elseif a.status ~= 0 then
    comparison.note(findings, "both runs ended with status %d", a.status)
  end
end

---@param path? string
---@return string? real
local function data_folder(path)
  local status = path and system.stat(path)
  if path and not (status and status.is_folder) then
    check.fail("%s is not a folder; `data` is the folder that holds the inputs", path)
  end
  return status and status.path
end

---@param path string
---@param opt table
---@return table
local function verify(path, opt)
  local _ <close> = io_log.pause()
  local record, real, data = stored.read(path), files.identity(path).path, data_folder(opt.data)
  local kernels = opt.allow_kernels or require("ws.shell.recording").allows_kernels()
  if record.facts and record.facts.kernels and not kernels then
    local message = "%s compiles kernels, which are native code that no sandbox holds. Read them in the record, "
      .. "under facts.kernels; if you trust them, give --allow-kernels"
    check.fail(message, path)
  end
  local pipe = record.facts and record.facts.pipes and record.facts.pipes[1]
  if pipe then
    local message = "%s cannot be rerun: its data came from a pipe, %s, and were not kept. To compare it with a run "
      .. "on a file of them, use whistler diff"
    check.fail(message, path, pipe.name)
  end
  local findings = comparison.start(path)
  local scratch <close> = make_scratch(opt.keep)
  local found = find_inputs(findings, record, real, data)
  outputs.find(findings, record, real, scratch.path)
  if found then
    local rerun = require "ws.verify.rerun" (record, real, found, scratch.path, kernels)
    compare_endings(findings, record, rerun)
    outputs.compare(findings, record, rerun.outputs, causes.note(findings, record, rerun))
  end
  if found and opt.keep then
    comparison.note(findings, "the rerun's files are in %s/files%s", scratch.path, paths.folder(record.path))
    comparison.note(findings, "what it printed is in %s/printed.txt, and may hold control codes", scratch.path)
  end
  return comparison.finish(findings)
end

---Pairs inputs by name, and the rest in order.
---@param findings ws.Findings
---@param a ws.RecordedInput[]
---@param b ws.RecordedInput[]
local function compare_inputs(findings, a, b)
  local function take(list, key, input)
    for i, other in ipairs(list) do
      if key(other) == key(input) then
        return table.remove(list, i)
      end
    end
  end
  local partners, left = {}, lists.append({}, b)
  local function hash(input) return input.hash end
  local function name(input) return paths.name(input.path) end
  local function kind(input) return files.extension(input.path) end
  for _, key in ipairs { hash, name, kind } do
    for _, input in ipairs(a) do
      partners[input] = partners[input] or take(left, key, input)
    end
  end
  for _, input in ipairs(a) do
    local other = partners[input]
    if not other then
      comparison.add(findings, DIFFERENT, "input %s: only in the first run", input.path)
    elseif name(input) ~= name(other) and input.hash ~= other.hash then
      comparison.add(findings, DIFFERENT, "input: %s, then %s", input.path, other.path)
    elseif input.bytes == other.bytes and format.literal(input.ranges) ~= format.literal(other.ranges) then
      comparison.note(findings, "input %s: the runs read other parts of it, so its hashes say nothing", name(input))
    elseif contents.change(input, other) then
      comparison.add(findings, DIFFERENT, "input %s has changed: %s", name(input), contents.change(input, other))
    end
  end
  for _, input in ipairs(left) do
    comparison.add(findings, DIFFERENT, "input %s: only in the second run", input.path)
  end
end

---Outputs answer to each other by what follows their record's NAME, or else by their whole name.
---@param findings ws.Findings
---@param path string
---@param scratch string
---@return table record
local function read_with_outputs(findings, path, scratch)
  local record = stored.read(path)
  local name = paths.name(record.path):gsub("%.run%.json$", "")
  for _, output in ipairs(outputs.find(findings, record, files.identity(path).path, scratch)) do
    output.key = output.name:sub(1, #name) == name and "/" .. output.name:sub(#name + 1) or output.name
  end
  return record
end

---@param first string
---@param second string
---@return table
local function diff(first, second)
  local _ <close> = io_log.pause()
  local findings = comparison.start(("%s and %s"):format(first, second))
  local scratch <close> = make_scratch()
  local a, b = read_with_outputs(findings, first, scratch.path), read_with_outputs(findings, second, scratch.path)
  compare_inputs(findings, a.inputs, b.inputs)
  compare_endings(findings, a, b)
  causes.note(findings, a, b)
  outputs.compare(findings, a, b.outputs, true)
  return comparison.finish(findings)
end

---An error may quote a record, or name a file that its recipe wrote.
---@param compare function
---@return function
local function guarded(compare)
  return function(...)
    local ok, result = pcall(compare, ...)
    return ok and result or error(type(result) == "string" and comparison.harmless(result) or result, 0)
  end
end

declare.define {
  name = "verify",
  help = "Check a run record's inputs and outputs, rerun its recipe in the sandbox, and compare the results.",
  args = { { "path", "path", help = "the record, `NAME.run.json`" } },
  options = {
    { "data", "path", help = "the folder that holds the inputs now; the recipe may read those that it names there" },
    { "keep", "boolean", default = false, help = "keep the rerun's files, and say where" },
    { "allow_kernels", "boolean", default = false, help = "run the recipe's kernels, which are native code" },
  },
  returns = "comparison",
  example = 'if io.open "beam.run.json" then print(ws.verify("beam.run.json").verdict) end',
  run = guarded(verify),
}

declare.define {
  name = "diff",
  help = "Compare two runs by their records, without rerunning either.",
  args = { { "first", "path", help = "a record" }, { "second", "path", help = "another" } },
  returns = "comparison",
  example = 'if io.open "a.run.json" then print(ws.diff("a.run.json", "b.run.json")) end',
  run = guarded(diff),
}
