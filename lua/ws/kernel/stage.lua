-- A kernel as a stage of a stream.
local arguments = require "ws.kernel.arguments"
local c = require "ws.c.kernel"
local check = require "ws.check"
local compile = require "ws.kernel.compile"
local declare = require "ws.declare"
local kernels = require "ws.kernel"
local lists = require "ws.lists"
local session = require "ws.c.session"
local streams = require "ws.stream"

---@param sig ws.Signature
---@param values table<string, any>
---@return string input
---@return string output
local function find_blocks(sig, values)
  local inputs, outputs, fitting = {}, {}, true
  for _, argument in ipairs(sig.arguments) do
    if argument.written or argument.lengths and values[argument.name] == nil then
      fitting = fitting and argument.type == "float" and #argument.lengths == 2
      table.insert(argument.written and outputs or inputs, argument.name)
    end
  end
  if not (fitting and #inputs == 1 and #outputs == 1 and values[outputs[1]] == nil) then
    check.fail("stream:apply: %s must read one array and write one, as in 'const float x[nt][nchan], "
      .. "float y[nt][nchan]', and any others must be const and given in args", sig.title)
  end
  return inputs[1], outputs[1]
end

---The user's values, and those that the stream offers for arguments of these names.
---@param sig ws.Signature
---@param input userdata
---@param step table
---@return table<string, any>
local function with_offered(sig, input, step)
  local h, values = streams.values(input), {}
  local offered = { halo = step.halo, first_sample = 0, start_s = h.start_s, tsamp_s = h.tsamp_s }
  offered.freqs_mhz = h.freqs_mhz
  for name, value in pairs(offered) do
    values[name] = sig.named[name] and value
  end
  lists.merge(values, step.args)
  if sig.named.first_sample and (step.args.first_sample or sig.named.first_sample.type ~= "long") then
    check.fail "stream:apply gives the kernel first_sample itself; declare it as a long"
  end
  return values
end

---@param input userdata
---@param step table
---@param state ws.KernelState
---@return userdata
local function apply(input, step, state)
  local sig, block = state.signature, { shape = { c.block_length(input, step.halo), streams.values(input).nchan } }
  local values = with_offered(sig, input, step)
  local x, y = find_blocks(sig, values)
  local slots, _, slot_of = arguments.slots(sig, arguments.bind(sig, values, { [x] = block, [y] = block }))
  slots[slot_of[x]], slots[slot_of[y]] = 0, 0
  local layout = { input_slot = slot_of[x], output_slot = slot_of[y], first_slot = slot_of.first_sample }
  layout.halo = step.halo
  return streams.derive(input, step, function()
    return c.apply(input, compile.text(state), slots, layout)
  end, { label = "apply " .. (state.definition.name or "kernel") })
end

streams.stage("apply", function(input, step)
  return apply(input, step, kernels.state(kernels.new(step.kernel, {})))
end)

declare.define {
  name = "stream:apply",
  help = "Pass the samples through your own kernel, a block at a time. It reads `const float x[nt][nchan]` and "
    .. "writes `float y[nt][nchan]`; in both, NaN is a masked or missing sample.",
  args = { { "kernel", "kernel", help = "from `ws.kernel`" } },
  options = {
    { "halo", "integer", default = 0, min = 0, max = 1 << 24, help = "how many samples it looks back or ahead" },
    { "args", "record", help = "its other arguments, by name" },
  },
  returns = "stream",
  example = [[
clip = ws.kernel{args = "const float x[nt][nchan], float y[nt][nchan], float limit", over = "t < nt, c < nchan",
  body = "y[t][c] = min(x[t][c], limit);"}
obs:apply(clip, {args = {limit = 160}})]],
  run = function(stream, kernel, opt)
    streams.need_intensities(stream)
    streams.need_channels(stream, "stream:apply")
    local state = kernels.state(kernel)
    local step = { stage = "apply", kernel = kernel.definition, halo = opt.halo, args = {} }
    for name, value in pairs(opt.args or {}) do
      local listed = check.is(value, "record") and require("ws.c.array_values").from_lists(value) or value
      step.args[name] = check.is(listed, "array") and listed:totable() or listed
    end
    local applied = apply(stream, step, state)
    compile.program(state, session.open_device())
    return applied
  end,
}
