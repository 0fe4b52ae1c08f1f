-- Kernels that users write in C.
local arguments = require "ws.kernel.arguments"
local c = require "ws.c.kernel"
local check = require "ws.check"
local compile = require "ws.kernel.compile"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"
local origin = require "ws.kernel.origin"
local session = require "ws.c.session"
local signature = require "ws.kernel.signature"

---@class ws.KernelDefinition plain data, and all that the user wrote
---@field name? string
---@field args string
---@field over string
---@field constants? table<string, number>
---@field checked? boolean
---@field fast? boolean
---@field [string] any its parts in C, such as `body` and `helpers`

---@class ws.KernelState
---@field definition ws.KernelDefinition
---@field template? ws.KernelTemplate
---@field signature ws.Signature
---@field callers ws.Callers
---@field text? table
---@field programs table<string, userdata> by device

local kernels = {}

local MAX_TEXT_BYTES = 1 << 20
local states = setmetatable({}, { __mode = "k" }) ---@type table<table, ws.KernelState>

---@type ws.Parameter
kernels.DEVICE = { "device", "string", help = "cpu, gpu or gpu:N; the settings' if not given" }

---The options of all that compiles C, after its own.
---@param own ws.Parameter[]
---@return ws.Parameter[]
function kernels.options(own)
  local shared = {
    { "helpers", "string", help = "C that comes first: functions, types, macros and tables of constants" },
    { "constants", "record", help = "numbers by name that are fixed when it compiles, such as a local array's length" },
    { "checked", "boolean", help = "check each index of a named array; slower. `WHISTLER_CHECKED=1` sets it for all" },
    { "fast", "boolean", help = "let the compiler fuse, reorder and approximate arithmetic; devices then round apart" },
  }
  return lists.append(own, shared)
end

---@param title string
---@param definition ws.KernelDefinition
---@param callers ws.Callers
---@param template? ws.KernelTemplate
---@return ws.KernelState
function kernels.prepare(title, definition, callers, template)
  for part, text in pairs(definition) do
    if type(text) == "string" and (#text > MAX_TEXT_BYTES or text:find "\0") then
      check.fail("%s: %s must be text of at most 1 MiB", title, part)
    end
  end
  definition = lists.copy(definition)
  local sig = signature.parse(title, definition)
  return { definition = definition, template = template, signature = sig, callers = callers, programs = {} }
end

---@param state ws.KernelState
---@param given table<string, any>
---@param device? string
---@return ws.Array ...
function kernels.run(state, given, device)
  device = session.open_device(device)
  local bound = arguments.bind(state.signature, given)
  local program = compile.program(state, device)
  local outputs = arguments.outputs(state.signature, bound, device)
  local slots, written = arguments.slots(state.signature, bound)
  c.run(program, slots, written)
  return table.unpack(outputs)
end

---@param kernel table
---@return ws.KernelState
function kernels.state(kernel)
  return states[kernel]
end

local Kernel = declare.class {
  name = "kernel",
  help = "Your own C, for the CPU and the GPU. `kernel{x = x}` is short for `kernel:run{x = x}`.",
  fields = {
    {
      "definition",
      "record",
      help = "what `ws.kernel` was given",
      get = function(kernel)
        return lists.copy(states[kernel].definition)
      end,
    },
  },
}

---@param definition ws.KernelDefinition
---@param callers ws.Callers
---@return table
function kernels.new(definition, callers)
  local title = definition.name and ("kernel '%s'"):format(format.printable(definition.name)) or "the kernel"
  local kernel = setmetatable({}, Kernel)
  states[kernel] = kernels.prepare(title, definition, callers)
  return kernel
end

function Kernel.__pack(kernel)
  return { definition = states[kernel].definition, callers = states[kernel].callers }
end

function Kernel.__unpack(data)
  return kernels.new(data.definition, data.callers)
end

function Kernel.__newindex()
  check.fail "a kernel cannot be changed; make another with ws.kernel"
end

function Kernel.__tostring(kernel)
  local definition = states[kernel].definition
  local function tidy(text)
    return format.printable(text:gsub("%s+", " "):match "^ ?(.-) ?$")
  end
  return ("kernel %s(%s) over %s"):format(tidy(definition.name or ""), tidy(definition.args), tidy(definition.over))
end

declare.define {
  name = "kernel",
  help = "Define a kernel: C that runs once for each work item, on the CPU's threads or on a GPU. It is compiled "
    .. "at its first use on a device, and kept on disk. Indices in C count from 0.",
  options = kernels.options {
    { "name", "string", help = "what messages and the run's record call it" },
    { "args", "string", required = true, help = "as in C: `const float x[nt][nchan], float y[nt], int width`" },
    { "over", "string", required = true, help = "the items' indices: `t < nt, c < nchan`; the last varies fastest" },
    { "body", "string", required = true, help = "the statements for one work item" },
  },
  returns = "kernel",
  example = [[
scale = ws.kernel{args = "const double x[n], double y[n], double a", over = "i < n", body = "y[i] = a * x[i];"}
print(scale{x = {1, 2, 3}, a = 10})]],
  run = function(definition)
    return kernels.new(definition, origin.callers())
  end,
}

Kernel.__call = declare.define {
  name = "kernel:run",
  help = "Run the kernel, and return the arrays that it writes: those not declared `const`. Any left out are made "
    .. "on the device as zeros. On a GPU it returns at once, and reading a result waits for it.",
  args = { { "values", "record", help = "the arguments by name, and any length that no array gives" } },
  options = { kernels.DEVICE },
  returns = "array",
  example = [[
squares = ws.kernel{args = "long y[n]", over = "i < n", body = "y[i] = i * i;"}
print(squares:run({n = 5}, {device = "cpu"}))]],
  run = function(kernel, given, opt)
    return kernels.run(states[kernel], given, opt.device)
  end,
}

declare.define {
  name = "kernel:compile",
  help = "Compile the kernel now, or load it from the cache, and return it.",
  options = {
    kernels.DEVICE,
    { "architecture", "string", help = "such as `sm_90`: compile for that kind of GPU, which need not be here" },
  },
  returns = "kernel",
  example = 'ws.kernel{args = "long y[n]", over = "i < n", body = "y[i] = i;"}:compile()',
  run = function(kernel, opt)
    if not opt.architecture then
      compile.program(states[kernel], session.open_device(opt.device))
    elseif opt.architecture:find "^sm_%d+$" and not opt.device then
      compile.for_gpu(states[kernel], opt.architecture)
    else
      check.fail 'kernel:compile takes a device, or an architecture such as "sm_90"'
    end
    return kernel
  end,
}

declare.define {
  name = "wait",
  help = "Wait until a GPU has done all that it was given. Only timing needs this.",
  options = { kernels.DEVICE },
  example = "ws.wait()",
  run = function(opt)
    c.wait(session.open_device(opt.device))
  end,
}

return kernels
