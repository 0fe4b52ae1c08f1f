-- The semi-coherent search of voltages.
local candidates = require "ws.search.candidates"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local merge = require "ws.coherent.merge"
local plans = require "ws.coherent.plan"
local search = require "ws.c.search"
local session = require "ws.c.session"
local streams = require "ws.stream"
local tables = require "ws.table"

---@param detected table a stream
---@param range {min_dm: number, max_dm: number}
---@param opt table
---@return table
local function dedispersed(detected, range, opt)
  local data = opt.mask and detected:mask(opt.mask) or detected
  local plan = ws.dm_plan(detected, { min_dm = range.min_dm, max_dm = range.max_dm, loss = opt.loss })
  return (opt.clean and data:clean() or data):dedisperse(plan)
end

---Adds a search of one trial, over `share` of the time, to the whole.
---@param whole table
---@param found table
---@param trial table
---@param share number
local function add(whole, found, trial, share)
  local covered, part = whole.coverage, found.coverage
  whole.names = whole.names or { table.unpack(tables.state(found).names) }
  for i = 1, #found do
    local row = found[i]
    row.coherent_dm = trial.dm
    whole.rows[#whole.rows + 1] = row
  end
  covered.from_s, covered.to_s = math.min(covered.from_s, part.from_s), math.max(covered.to_s, part.to_s)
  covered.whole_sweep_dm = math.min(covered.whole_sweep_dm, part.whole_sweep_dm)
  covered.trials = covered.trials + (trial.counted and 0 or part.trials)
  covered.masked_share = covered.masked_share + share * part.masked_share
  covered.bad_samples = math.max(covered.bad_samples, part.bad_samples)
  table.move(part.swamped, 1, #part.swamped, #covered.swamped + 1, covered.swamped)
  trial.counted = true
  whole.peaks, whole.memory_bytes = whole.peaks + found.peaks, math.max(whole.memory_bytes, found.memory_bytes)
  for i = 1, #found.profile do
    local step, sum = found.profile[i], whole.steps[i] or { seconds = 0.0, bytes = 0.0, operations = 0.0 }
    for _, name in ipairs { "seconds", "bytes", "operations" } do
      step[name] = step[name] + sum[name]
    end
    whole.steps[i] = step
  end
end

---Searches trials that share their forward transforms.
---@param whole table
---@param voltages table a stream
---@param plan ws.CoherentPlan
---@param trials table[]
---@param opt table
local function search_together(whole, voltages, plan, trials, opt)
  local dms, h = {}, plan.header
  for i, trial in ipairs(trials) do
    dms[i] = trial.dm
  end
  local detected = voltages:coherent { dm = dms, nchan = plan.nchan }:detect { tsamp_s = plan.tsamp_s }
  local options = { min_snr = opt.min_snr, max_width_s = opt.max_width_s, subbands = opt.subbands }
  for first = 0, h.nsamp - 1, plan.piece_samples do
    local count = math.min(plan.piece_samples, h.nsamp - first)
    local piece = { from_s = h.start_s + first * h.tsamp_s, to_s = h.start_s + (first + count) * h.tsamp_s }
    for i, trial in ipairs(trials) do
      local found = dedispersed(detected[i], trial, opt):slice(piece):pulses(options)
      add(whole, found, trial, count / h.nsamp / #plan.trials)
    end
  end
end

---@param voltages table a stream
---@param plan ws.CoherentPlan
---@param opt table
---@return table
local function search_all(voltages, plan, opt)
  local whole = { rows = {}, steps = {}, peaks = 0, memory_bytes = 0 }
  whole.coverage = { min_dm = opt.min_dm, max_dm = opt.max_dm, trials = 0, masked_share = 0.0, bad_samples = 0 }
  local covered = whole.coverage
  covered.from_s, covered.to_s, covered.whole_sweep_dm, covered.swamped = math.huge, -math.huge, math.huge, {}
  session.warn_once(true)
  local _ <close> = setmetatable({}, {
    __close = function()
      session.warn_once(false)
    end,
  })
  -- The highest DMs go first: if any needs too much memory, they do.
  for last = #plan.trials, 1, -plan.sharing do
    local together = table.move(plan.trials, math.max(1, last - plan.sharing + 1), last, 1, {})
    search_together(whole, voltages, plan, together, opt)
  end
  collectgarbage() -- frees what the last trials kept for each other
  return whole
end

declare.define {
  name = "stream:coherent_pulses",
  help = "Search voltages for single pulses: dedisperse coherently at DMs so close that no channel is smeared by "
    .. "more than a sample, and search incoherently between them. Candidates also have the column `coherent_dm`.",
  options = {
    { "min_dm", "number", default = 0, min = 0, help = "lowest DM, in pc cm^-3" },
    { "max_dm", "number", default = 2000, min = 0, help = "highest DM" },
    { "tsamp_s", "number", default = 16e-6, above = 0, help = "time resolution of a search of voltages" },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels to cut voltages into; chosen unless given" },
    { "loss", "number", default = search.DEFAULT_LOSS, above = 0, below = 1, help = "as for `ws.dm_plan`" },
    { "min_snr", "number", default = 7, min = search.LOWEST_FLOOR_SNR, help = "least S/N to list" },
    { "max_width_s", "number", default = 0.1, above = 0, help = "widest pulse to look for" },
    { "subbands", "boolean", default = false, help = "search parts of the band too, and fit each burst's band" },
    { "mask", "any", help = "what to give `:mask`, once the voltages are detected" },
    { "clean", "boolean", default = true, help = "flatten the band and remove interference" },
  },
  returns = "candidates",
  example = "volts:coherent_pulses{max_dm = 10}",
  run = function(voltages, opt)
    if opt.min_dm > opt.max_dm then
      check.fail("stream:coherent_pulses: min_dm, %g, is above max_dm, %g", opt.min_dm, opt.max_dm)
    end
    local plan = plans.make(voltages, opt)
    local detail = ("%s of %s"):format(format.count(plan.nchan, "channel"), format.duration(plan.tsamp_s))
    ws.note(("%s, in %s"):format(format.count(#plan.trials, "coherent trial"), detail))
    local whole = search_all(voltages, plan, opt)
    local rows = merge.distinct(whole.rows, plan.header, opt)
    local function stream_of(row)
      local dm = row and row.coherent_dm or plan.trials[1].dm
      return dedispersed(voltages:coherent { dm = dm, nchan = plan.nchan }:detect { tsamp_s = plan.tsamp_s }, opt, opt)
    end
    table.insert(whole.names, "coherent_dm")
    local state = tables.state(tables.from_rows(rows, whole.names))
    return candidates.new {
      names = whole.names,
      columns = state.columns,
      count = #rows,
      inputs = streams.state(voltages).inputs,
      extra = {
        coverage = whole.coverage,
        stream = stream_of(rows[1]),
        stream_of = stream_of,
        options = opt,
        device = session.open_device(),
        profile = tables.from_rows(whole.steps, { "step", "seconds", "bytes", "operations" }),
        peaks = whole.peaks,
        memory_bytes = whole.memory_bytes,
        cached = false,
      },
    }
  end,
}
