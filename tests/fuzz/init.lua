-- Writes one target's seeds, and gives driver.c the functions that try an input and change one.
local lfs = require "lfs"

package.path = ("@/?.lua;@/?/init.lua;"):gsub("@", { ["@"] = lfs.currentdir() .. "/tests" }) .. package.path
ws = require "ws" -- luacheck: globals ws

local support = require "support"
local warnings = require "ws.warnings"

local scratch, folder, seconds = os.getenv "TMPDIR", os.getenv "FUZZ_FOLDER", tonumber(os.getenv "FUZZ_SECONDS")
ws.settings { device = "cpu", threads = 1, journal = "none" }

local targets = require "fuzz.targets"
local target = targets[os.getenv "FUZZ_TARGET"]
if not target then
  print(table.concat(require("ws.lists").sorted_names(targets), " "))
  os.exit(true)
end
assert(lfs.chdir(scratch))
local path = scratch .. "/" .. target.file

for i, seed in ipairs(require("fuzz.seeds")[os.getenv "FUZZ_TARGET"]()) do
  support.write(("%s/corpus/seed-%d"):format(folder, i), seed)
  local ok, message = pcall(warnings.catch, target.read, support.write(path, seed), seed)
  assert(ok or i > 1, message) -- or the fuzzer would never get past the first check
end

local seen, started = {}, os.clock()

-- Lua's own errors start with a place in the source, and ours name the file.
local function is_fault(message)
  return message:find "^[%w_/]+%.lua:%d+:" or not message:find(target.file:match "^[^.]*", 1, true)
end

local function report(message, bytes)
  local kind = message:match "^[%w_/]+%.lua:%d+:" or message:gsub("[%d\"'].*", "")
  if not seen[kind] then
    seen[kind], seen[#seen + 1] = true, kind
    local saved = support.write(("%s/fault-%d"):format(folder, #seen), bytes)
    io.stderr:write(("FOUND %q in %s\n"):format(message:sub(1, 200), saved))
  end
end

local fuzz = { mutate = require "fuzz.mutate" }

-- Returns whether time is up.
function fuzz.try(bytes)
  os.remove(path) -- a new file, which no cache knows
  local ok, message = pcall(warnings.catch, target.read, support.write(path, bytes), bytes)
  if not ok and is_fault(tostring(message)) then
    report(tostring(message), bytes)
  end
  collectgarbage("step", 64) -- files close when they are collected
  return os.clock() - started > seconds
end

return fuzz
