-- The process that `verify` starts: runs a record's recipe in the sandbox, in a mirror of its folders.
local lists = require "ws.lists"
local recorder = require "ws.record"
local sandbox = require "ws.record.sandbox"
local stored = require "ws.record.stored"

---@param rerun {record: string, mirror: string, result: string, kernels: boolean?}
return function(rerun)
  local record = stored.read(rerun.record)
  local recipe = record.recipe
  _G.arg = { [0] = recipe.name, table.unpack(recipe.arguments) }
  sandbox.enter {
    mirror = rerun.mirror,
    folder = record.folder,
    home = record.home,
    modules = recipe.modules,
    clock = record.facts and record.facts.clock_readings,
    kernels = rerun.kernels,
  }
  recorder.start(lists.copy(recipe), rerun.result)
  local scripts = require "ws.shell.scripts"
  scripts.run(recipe)
  if recipe.prompt then
    assert(sandbox.load_file_text(recipe.prompt, "prompt"))()
  end
end
