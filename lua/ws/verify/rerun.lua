-- Reruns a record in another process, which sees only a mirror of its folders with links to its inputs.
local c = require "ws.c.sandbox"
local check = require "ws.check"
local flags = require "ws.flags"
local format = require "ws.format"
local paths = require "ws.record.paths"
local stored = require "ws.record.stored"
local system = require "ws.c.system"

local RESULT = "/rerun.run.json"
local LOG = "printed.txt" -- a stranger's recipe must not reach the terminal
local PASSED_SETTINGS = { "device", "threads", "workers", "cpu_workers", "memory" }

---@param mirror string
---@param input ws.RecordedInput
---@param found string its real path here
local function link_input(mirror, input, found)
  local home = mirror .. paths.normal(input.path)
  c.make_parents(home)
  if system.stat(found).bytes == 0 then
    system.write_file(home, "") -- files in /proc say that they are empty, and are not
  else
    c.link(found, home)
  end
  for _, name in ipairs(input.other_names or {}) do
    local link = mirror .. paths.normal(name)
    if not system.stat(link) then -- the author's home folder may have had two names, where ours has one
      c.make_parents(link)
      c.link(home, link)
    end
  end
end

---@param rerun table for replay.lua
---@return string[]
local function command_line(rerun)
  local words = { "--no-record", "-e", "return require 'ws.verify.replay' " .. format.literal(rerun) }
  local settings = require("ws.settings").change()
  for _, name in ipairs(PASSED_SETTINGS) do
    words[#words + 1] = settings[name] and ("%s=%s"):format(flags.spelling(name), settings[name]) or nil
  end
  return words
end

---@param record table
---@param record_path string real
---@param found string[] the real path of each input
---@param scratch string
---@param kernels boolean
---@return table rerun its record, with its outputs found
return function(record, record_path, found, scratch, kernels)
  local mirror = scratch .. "/files"
  c.make_parents(mirror .. paths.normal(record.folder) .. "/")
  for i, input in ipairs(record.inputs) do
    link_input(mirror, input, found[i])
  end
  io.stdout:flush()
  local words = command_line { record = record_path, mirror = mirror, result = RESULT, kernels = kernels }
  local status = c.run_self(scratch, words, LOG)
  if status > 128 or not system.stat(mirror .. RESULT) then
    check.fail("%s: the rerun ended early, with status %d; with --keep, what it printed is in %s/%s", record_path,
      status, scratch, LOG)
  end
  local rerun = stored.read(mirror .. RESULT)
  for _, output in ipairs(rerun.outputs) do
    output.name, output.key = paths.relative(output.path, paths.folder(record.path)), paths.normal(output.path)
    output.file = mirror .. output.key
  end
  return rerun
end
