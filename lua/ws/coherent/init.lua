-- Coherent dedispersion of voltages, and their detection.
local c = require "ws.c.coherent"
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local plans = require "ws.coherent.plan"
local session = require "ws.c.session"
local streams = require "ws.stream"

local TSAMP_SLACK = 0.01 -- a sample time that misses the wanted one by more is worth a warning

local Trials = declare.class {
  name = "trials",
  help = "Voltages dedispersed at several DMs. `#trials` counts them, and `trials[i]` is a stream.",
}

function Trials.__tostring(trials)
  local first, last = streams.values(trials[1]), streams.values(trials[#trials])
  local count = format.count(#trials, "coherent trial")
  return ("%s, DM %.7g to %.7g; :detect gives their streams"):format(count, first.coherent_dm, last.coherent_dm)
end

---@param stream userdata
---@param dm number
---@param opt table
---@return userdata
local function dedisperse(stream, dm, opt)
  local step = { stage = "coherent", dm = dm + 0.0, dispersion_constant = opt.dispersion_constant + 0.0 }
  step.nchan = opt.nchan or streams.values(stream).nchan
  local function make(input)
    local options = lists.copy(step)
    options.zero_copy = opt.zero_copy -- not in the step, because it changes no result
    return c.coherent(input, options)
  end
  return streams.derive(stream, step, make, { label = ("coherent at DM %.7g"):format(dm) })
end

streams.stage("coherent", function(input, step)
  return dedisperse(input, step.dm, step)
end)

---@param stream userdata
---@return userdata
local function warn_if_all_flagged(stream)
  local blocks, recording = c.convolution(stream), streams.lineage(stream)[1]
  local smearing_s, length_s = blocks.before_s + blocks.after_s, streams.values(recording).length_s
  if smearing_s >= length_s then
    local message = "at DM %.7g the lowest channel's smearing, %s, outlasts the %s of voltages, so all its samples "
      .. "are flagged: ask for more channels or a lower DM"
    local dm = streams.values(stream).coherent_dm
    session.warn(message:format(dm, format.duration(smearing_s), format.duration(length_s)))
  end
  return stream
end

declare.define {
  name = "stream:coherent",
  help = "Cut recorded voltages into channels, and remove the dispersion within each exactly. Delays between "
    .. "channels remain, for `:dedisperse`. Samples whose filter reaches past the data or into a gap read as 0.",
  options = {
    { "dm", "number|number[]", required = true, help = "in pc cm^-3; a list gives trials that share their work" },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels in all: a multiple of the recorded ones, or those" },
    { "zero_copy", "boolean", default = false, help = "a GPU reads the voltages in host memory, not from a copy" },
    dispersion.option(),
  },
  returns = "stream|trials",
  example = "volts:coherent{dm = 5, nchan = 16}",
  run = function(stream, opt)
    if type(opt.dm) == "number" then
      return warn_if_all_flagged(dedisperse(stream, opt.dm, opt))
    elseif #opt.dm == 0 or #opt.dm > c.MAX_SHARED_DMS then
      check.fail("stream:coherent: give from 1 to %d DMs, not %d", c.MAX_SHARED_DMS, #opt.dm)
    end
    local trials = lists.map(opt.dm, function(dm) return dedisperse(stream, dm, opt) end)
    warn_if_all_flagged(lists.least(trials, function(trial) return -streams.values(trial).coherent_dm end))
    return setmetatable(trials, Trials)
  end,
}

---@param h table
---@param tsamp_s? number
---@return integer
local function samples_to_average(h, tsamp_s)
  local finest_s = h.tsamp_s * (h.voltages == "real" and 2 or 1)
  if not (tsamp_s and h.voltages) then
    return 1
  end
  local factor = math.floor(math.max(1, math.min(tsamp_s / finest_s + 0.5, 2 ^ 53)))
  if math.abs(factor * finest_s / tsamp_s - 1) > TSAMP_SLACK and tsamp_s <= h.length_s then
    local message = "tsamp_s is %s, not %s: it must be a multiple of the channels' own %s"
    local duration = format.duration
    session.warn(message:format(duration(factor * finest_s), duration(tsamp_s), duration(finest_s)))
  end
  return factor
end

---Of trials that are detected together, the DM with the longest filter, which sets the blocks of them all.
---@param inputs userdata[]
---@return number?
local function widest_dm(inputs)
  local recording = inputs[2] and streams.state(inputs[1]).input
  local widest = recording and streams.values(recording).coherent_dm
  local recorded = widest
  for _, input in ipairs(recording and inputs or {}) do
    local dm = streams.values(input).coherent_dm
    widest = math.abs(dm - recorded) > math.abs(widest - recorded) and dm or widest
  end
  return widest
end

---@param inputs userdata[]
---@param factor integer
---@param stokes string
---@param beside? userdata a trial that has its say in the blocks, and is not computed
---@return userdata[]
local function detect_together(inputs, factor, stokes, beside)
  local detected = c.detect(inputs, factor, stokes == "IQUV", beside)
  local widest = widest_dm(beside and { beside, table.unpack(inputs) } or inputs)
  local blocks = c.convolution(detected[1])
  for i, stream in ipairs(detected) do
    local step = { stage = "detect", factor = factor, stokes = stokes }
    step.blocks = { blocks.length, blocks.lead, blocks.step }
    step.widest_dm = widest ~= streams.values(inputs[i]).coherent_dm and widest or nil
    streams.derive(inputs[i], step, function()
      return stream
    end, { label = "detect " .. stokes })
  end
  return detected
end

streams.stage("detect", function(input, step)
  local state = streams.state(input)
  local widest = step.widest_dm and dedisperse(state.input, step.widest_dm, state.steps[#state.steps])
  return detect_together({ input }, step.factor, step.stokes, widest)[1]
end)

---@param inputs userdata[]
---@param opt table
---@return userdata[]
local function detect(inputs, opt)
  return detect_together(inputs, samples_to_average(streams.values(inputs[1]), opt.tsamp_s), opt.stokes)
end

---@type ws.Parameter[]
local DETECTION = {
  { "tsamp_s", "number", above = 0, help = "time to average over, to the nearest voltage sample; one unless given" },
  { "stokes", { "I", "IQUV" }, default = "I", help = "`IQUV` gives a stream like that of `:stokes`" },
}

declare.define {
  name = "stream:detect",
  help = "Turn voltages into mean power, which can be searched, plotted and saved like any filterbank.",
  options = DETECTION,
  returns = "stream",
  example = 'volts:coherent{dm = 5, nchan = 16}:detect{tsamp_s = 64e-6}:save "detected.fil"',
  run = function(stream, opt)
    return detect({ stream }, opt)[1]
  end,
}

declare.define {
  name = "trials:detect",
  help = "Detect every trial, giving a list of streams. They share the reading and the forward transform: using "
    .. "one computes them all, and keeps as much for the others as a quarter of the memory holds.",
  options = DETECTION,
  returns = "stream[]",
  example = "detected = volts:coherent{dm = {4, 5, 6}, nchan = 16}:detect{tsamp_s = 64e-6}",
  run = detect,
}

declare.define {
  name = "stream:convolution",
  help = "How voltages are cut up for dedispersion. Blocks are `length` samples of a channel, or `length_s`, of which "
    .. "`step` are kept after the first `lead`. Up to `before_s` at the recording's start and `after_s` at its end are "
    .. "flagged.",
  returns = "record",
  example = "volts:coherent{dm = 5, nchan = 16}:convolution()",
  run = function(stream)
    return c.convolution(stream) or check.fail "stream:convolution: this stream has no :coherent or :detect"
  end,
}

declare.define {
  name = "stream:filterbank",
  help = "Turn voltages into one stream of power that suits a search of a range of DMs, as a live search does: "
    .. "`:coherent` at the middle of the range, and `:detect`.",
  options = {
    { "min_dm", "number", default = 0, min = 0, help = "the lowest DM to be searched" },
    { "max_dm", "number", required = true, min = 0, help = "the highest" },
    { "tsamp_s", "number", above = 0, help = "unless given, the shortest from 16e-6 that holds the smearing" },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels to cut voltages into; chosen unless given" },
  },
  returns = "stream",
  example = "volts:filterbank{max_dm = 10}",
  run = function(voltages, opt)
    if opt.min_dm > opt.max_dm then
      check.fail("stream:filterbank: min_dm, %g, is above max_dm, %g", opt.min_dm, opt.max_dm)
    end
    local plan = plans.single(voltages, opt)
    if plan.smearing_s > plan.tsamp_s then
      local message = "one coherent DM, %.7g, leaves up to %s of smearing at DM %.7g and %.7g, so narrower pulses lose "
        .. "S/N there: narrow the range of DMs, or ask for more channels"
      session.warn(message:format(plan.dm, format.duration(plan.smearing_s), opt.min_dm, opt.max_dm))
    end
    return voltages:coherent({ dm = plan.dm, nchan = plan.nchan }):detect { tsamp_s = plan.tsamp_s }
  end,
}

local coherent = {}

---Detects voltages at every DM but the first, in the blocks that they would have together with the first.
---@param voltages userdata
---@param dms number[]
---@param plan ws.CoherentPlan
---@return userdata[]
function coherent.detect_beside(voltages, dms, plan)
  local trials = {}
  for i, dm in ipairs(dms) do
    trials[i] = dedisperse(voltages, dm, { nchan = plan.nchan, dispersion_constant = dispersion.CONSTANT })
  end
  local first = warn_if_all_flagged(table.remove(trials, 1))
  return detect_together(trials, samples_to_average(streams.values(first), plan.tsamp_s), "I", first)
end

return coherent
