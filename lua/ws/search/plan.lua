-- DM plans, and dedispersion by one.
local c = require "ws.c.search"
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local streams = require "ws.stream"
local tables = require "ws.table"

---@class ws.PlanExtra
---@field handle userdata
---@field stream userdata what it was made for
---@field options table
---@field segments {first: integer, count: integer, downsample: integer}[]
---@field description table

---@param plan table
---@return ws.PlanExtra
local function extra(plan)
  return tables.state(plan).extra --[[@as ws.PlanExtra]]
end

---@param plan table
---@return integer? bytes
---@return string? why_not
local function memory_bytes(plan)
  return c.plan_memory(extra(plan).stream, extra(plan).handle)
end

---@param plan table
---@return table
local function segments(plan)
  local dms, tsamp_s, rows = plan.dm, streams.values(extra(plan).stream).tsamp_s, {}
  for i, segment in ipairs(extra(plan).segments) do
    local from, to = dms[segment.first], dms[segment.first + segment.count - 1]
    local step = segment.count > 1 and (to - from) / (segment.count - 1) or 0.0
    rows[i] = { min_dm = from, max_dm = to, trials = segment.count, dm_step = step }
    rows[i].downsample, rows[i].tsamp_s = segment.downsample, segment.downsample * tsamp_s
  end
  return tables.from_rows(rows, { "min_dm", "max_dm", "trials", "dm_step", "downsample", "tsamp_s" })
end

local Plan = tables.class {
  name = "plan",
  help = "The DMs to try: a table of trials, with the columns `dm` and `downsample`.",
  fields = {
    { "segments", "table", help = "the runs of trials that share a time resolution", get = segments },
    { "memory_bytes", "integer", optional = true, help = "the least that a search needs", get = memory_bytes },
    {
      "options",
      "record",
      help = "what it was made with, defaults included",
      get = function(plan)
        return lists.copy(extra(plan).options)
      end,
    },
  },
}

function Plan.__layout(plan, width)
  local options, dms = extra(plan).options, plan.dm
  local title = ("plan of %s, DM %.7g to %.7g"):format(format.count(#plan, "trial"), dms[1], dms[#dms])
  local layout = tables.layout(title, segments(plan), width)
  local lines = layout.notes
  if options.loss then
    local narrowest = options.min_width_s > 0 and format.duration(options.min_width_s) or "one sample"
    lines[#lines + 1] = ("S/N loss: at most %.3g%%, for pulses as narrow as %s"):format(100 * options.loss, narrowest)
  end
  local bytes, why_not = memory_bytes(plan)
  lines[#lines + 1] = "memory: " .. (bytes and "at least " .. format.bytes(bytes) or why_not)
  return layout
end

---@param stream userdata
---@param options table
---@param handle userdata
---@param contents {dms: number[], segments: table[]}
---@return table
local function new_plan(stream, options, handle, contents)
  local downsample = {}
  for _, segment in ipairs(contents.segments) do
    for i = segment.first, segment.first + segment.count - 1 do
      downsample[i] = segment.downsample
    end
  end
  return tables.new({
    names = { "dm", "downsample" },
    columns = { dm = contents.dms, downsample = downsample },
    count = #contents.dms,
    inputs = streams.state(stream).inputs,
    extra = { handle = handle, stream = stream, options = options, segments = contents.segments },
  }, Plan)
end

---@param stream userdata
---@param options table
---@return table
local function chosen_plan(stream, options)
  local plan = new_plan(stream, options, c.make_plan(stream, options))
  extra(plan).description = { options = options, stream = streams.state(stream).steps }
  return plan
end

declare.define {
  name = "dm_plan",
  help = "Choose the DMs to try, and their time resolution, so that no pulse loses more than a stated share "
    .. "of its S/N. A time series gets one trial, at its own DM.",
  args = { { "obs", "stream", help = "the data to be searched" } },
  options = {
    { "min_dm", "number", default = 0, min = 0, help = "lowest DM, in pc cm^-3" },
    { "max_dm", "number", default = 2000, min = 0, help = "highest DM" },
    {
      "loss",
      "number",
      default = c.DEFAULT_LOSS,
      above = 0,
      below = 1,
      help = "worst share of S/N lost to DM steps, downsampling and rounding; more is faster",
    },
    { "min_width_s", "number", default = 0, min = 0, help = "the loss holds down to this width; 0 is one sample" },
    dispersion.option(),
  },
  returns = "plan",
  example = "plan = ws.dm_plan(obs, {max_dm = 1000})",
  run = function(stream, opt)
    if opt.min_dm > opt.max_dm then
      check.fail("ws.dm_plan: min_dm, %g, is above max_dm, %g", opt.min_dm, opt.max_dm)
    elseif not streams.values(stream).dm then
      streams.need_channels(stream, "ws.dm_plan")
    end
    for name, value in pairs(opt) do
      opt[name] = value + 0.0 -- so that 100 and 100.0 describe one plan
    end
    return chosen_plan(stream, opt)
  end,
}

---@param stream userdata
---@param dms number[]
---@param constant number
---@return table
local function listed_plan(stream, dms, constant)
  if #dms == 0 then
    check.fail "stream:dedisperse was given an empty list of DMs"
  end
  local options = { dispersion_constant = constant + 0.0 }
  local plan = new_plan(stream, options, c.list_plan(dms, constant))
  extra(plan).description = { options = options, dms = lists.copy(plan.dm) }
  return plan
end

---@param stream userdata
---@param plan table
---@return userdata
local function dedisperse(stream, plan)
  local function make(input)
    return c.dedisperse(input, extra(plan).handle)
  end
  return streams.derive(stream, { stage = "dedisperse", plan = extra(plan).description }, make, { plan = plan })
end

streams.stage("dedisperse", function(input, step)
  local plan = step.plan
  if plan.dms then
    return dedisperse(input, listed_plan(input, plan.dms, plan.options.dispersion_constant))
  end
  return dedisperse(input, chosen_plan(streams.rebuild(plan.stream), plan.options))
end)

function Plan.__pack(plan)
  return { stream = extra(plan).stream, options = extra(plan).options, dms = extra(plan).description.dms }
end

function Plan.__unpack(plan)
  return plan.dms and listed_plan(plan.stream, plan.dms, plan.options.dispersion_constant)
    or chosen_plan(plan.stream, plan.options)
end

declare.define {
  name = "stream:dedisperse",
  help = "Sum the channels along the sweep of each trial DM. The result has one column a trial, and with one "
    .. "DM it is a time series. Times refer to the highest channel. Where a sweep runs off the end, the channels "
    .. "that exist are summed, so the series falls there unless `:clean` came first.",
  args = { { "dms", "plan|number|number[]", help = "a plan from `ws.dm_plan`, one DM, or a list" } },
  options = { dispersion.option "for one DM or a list, since a plan has its own" },
  returns = "stream",
  example = "obs:clean():dedisperse(300)",
  run = function(stream, dms, opt)
    local plan = check.is(dms, "plan") and dms
    if plan and opt.dispersion_constant then
      check.fail "stream:dedisperse: a plan has its own dispersion_constant; give it to ws.dm_plan"
    elseif not streams.values(stream).dm and streams.state(stream).plan then
      check.fail "stream:dedisperse: this stream is already dedispersed"
    end
    local constant = opt.dispersion_constant or dispersion.CONSTANT
    return dedisperse(stream, plan or listed_plan(stream, type(dms) == "number" and { dms } or dms, constant))
  end,
}
