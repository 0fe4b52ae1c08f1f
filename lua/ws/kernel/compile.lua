-- The one way in which a user's C becomes code that runs.
local c = require "ws.c.kernel"
local check = require "ws.check"
local facts = require "ws.record.facts"
local origin = require "ws.kernel.origin"
local source = require "ws.kernel.source"

local compile = {}

-- By device and text, so that a kernel defined anew in each task is loaded once.
local MAX_KEPT = 64
local kept, nkept = {}, 0

---What C needs to build the kernel. Nothing else makes such a text.
---@param state ws.KernelState
---@return table
function compile.text(state)
  facts.add("kernels", state.definition)
  if not state.text then
    local checked = state.definition.checked or os.getenv "WHISTLER_CHECKED" == "1"
    state.text = source.generate(state.signature, state.definition, state.template, state.callers, checked)
  end
  return state.text
end

---@param state ws.KernelState
---@param target string
---@param log string
local function fail_compiling(state, target, log)
  local errors = origin.explain(log, state.definition --[[@as table]], state.callers)
  for part, text in pairs(state.definition) do
    local code = type(text) == "string" and source.without_comments(text):gsub("%b{}", "") or ""
    errors = code:find "[{}]" and ("%s\n  the braces in its %s do not match"):format(errors, part) or errors
  end
  check.fail("%s does not compile for %s:\n%s", state.signature.title, target, errors)
end

---@param state ws.KernelState
---@param device string
---@return userdata
function compile.program(state, device)
  local text = compile.text(state)
  if state.programs[device] then
    return state.programs[device]
  end
  local key = table.concat({ device, text.name, tostring(text.fast), text.sites or "", text.source }, "\0")
  if not kept[key] then
    local program, log = c.load(text, device)
    if not program then
      fail_compiling(state, "the " .. device:sub(1, 3), log)
    end
    if nkept == MAX_KEPT then
      kept, nkept = {}, 0
    end
    kept[key], nkept = program, nkept + 1
  end
  state.programs[device] = kept[key]
  return kept[key]
end

---@param state ws.KernelState
---@param architecture string
function compile.for_gpu(state, architecture)
  local done, log = c.compile_for(compile.text(state), architecture)
  if not done then
    fail_compiling(state, architecture, log)
  end
end

return compile
