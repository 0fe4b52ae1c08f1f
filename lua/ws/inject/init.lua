-- :inject, and the table of what was injected.
local c = require "ws.c.inject"
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local signals = require "ws.inject.signals"
local streams = require "ws.stream"
local tables = require "ws.table"

local inject = {}

---Gives a pulsar its lags, over the times at which what reaches the stream's channels reached the highest.
---@param pulsar table
---@param h table
local function add_lags(pulsar, h)
  local motion, spin = require "ws.fold.motion", require "ws.fold.spin"
  pulsar.dm = pulsar.dm or spin(pulsar.par, h, nil, pulsar.ephemeris).dm
    or check.fail("%s has no DM; give dm", pulsar.par)
  local lowest_mhz = math.min(h.freqs_mhz[1], h.freqs_mhz[h.nchan])
  local sweep_s = math.abs(pulsar.dm * dispersion.sweep_s(h.ref_freq_mhz, lowest_mhz))
  local reach_s = math.min(sweep_s + 10 * pulsar.period_s, 1e5)
  local wide = lists.merge(lists.copy(h), { start_s = h.start_s - reach_s, length_s = h.length_s + 2 * reach_s })
  local delay = pulsar.orbit and motion.orbit_delay(pulsar.orbit, h)
  local pieces = delay and require("ws.fold.chebyshev").pieces(function(time_s)
    return (time_s - delay(time_s)) / pulsar.period_s
  end, wide) or spin(pulsar.par, wide, nil, pulsar.ephemeris).pieces
  pulsar.lags = motion.lags(pieces, pulsar.period_s)
end

---Pulses, then pulsars, as C takes them.
---@param step table
---@param h table
---@return table[]
local function all_signals(step, h)
  local all = lists.copy(step.pulses)
  for _, pulsar in ipairs(lists.copy(step.pulsars)) do
    pulsar.time_s, pulsar.width_s = pulsar.phase * pulsar.period_s, pulsar.duty_cycle * pulsar.period_s
    all[#all + 1] = pulsar
    if pulsar.par or pulsar.orbit then
      add_lags(pulsar, h)
    end
  end
  return all
end

local repeat_step = streams.stage("inject", function(input, step)
  local counts = {}
  counts[1] = (step.pulses[1] or not step.pulsars[1]) and format.count(#step.pulses, "pulse") or nil
  counts[#counts + 1] = step.pulsars[1] and format.count(#step.pulsars, "pulsar")
  local function make()
    return c.inject(input, step, all_signals(step, streams.values(input)))
  end
  return streams.derive(input, step, make, { label = "inject " .. table.concat(counts, " and ") })
end)

---@param stream userdata
---@param opt table with checked `pulses` and `pulsars`
---@return userdata
function inject.stage(stream, opt)
  return repeat_step(stream, {
    stage = "inject",
    pulses = opt.pulses,
    pulsars = opt.pulsars,
    seed = opt.seed,
    quantise = opt.quantise ~= false,
    dispersion_constant = (opt.dispersion_constant or dispersion.CONSTANT) + 0.0,
  })
end

declare.define {
  name = "stream:inject",
  help = "Add bursts and pulsars, each at the S/N that an ideal search would give it. They follow each channel's "
    .. "noise, and leave out channels that are dead or already masked.",
  options = {
    signals.PULSES,
    signals.PULSARS,
    {
      "quantise",
      "boolean",
      default = true,
      help = "keep a file's integers, so that bright bursts saturate; false gives floats, which search more slowly",
    },
    { "seed", "integer", default = 0, help = "for rounding to those integers at random" },
    dispersion.option(),
  },
  returns = "stream",
  example = "obs:inject{pulses = {{time_s = 0.2, dm = 100, width_s = 0.002, snr = 15}}}",
  run = function(stream, opt)
    streams.need_intensities(stream)
    local h = streams.values(stream)
    if not h.dm then
      streams.need_channels(stream, "stream:inject")
    end
    opt.pulses = signals.checked("stream:inject", "pulses", opt.pulses, h)
    opt.pulsars = signals.checked("stream:inject", "pulsars", opt.pulsars, h)
    return inject.stage(stream, opt)
  end,
}

local COLUMNS = { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz", "scattering_s" }
local OUTCOMES = { "recorded_snr", "peak_sigma", "band_share" }

---@param stream userdata
---@param rows table[]
local function add_rows(stream, rows)
  local state = streams.state(stream)
  local step = state.steps[#state.steps]
  if state.input then
    add_rows(state.input, rows)
  end
  if step.stage == "inject" then
    local all = all_signals(step, streams.values(stream))
    for i, outcome in ipairs(c.outcomes(stream, #all)) do
      for _, name in ipairs(OUTCOMES) do
        all[i][name] = tonumber(("%.5g"):format(outcome[name])) + 0.0
      end
      rows[#rows + 1], all[i].lags, all[i].ephemeris, all[i].par, all[i].orbit = all[i], nil, nil, nil, nil
    end
  end
end

declare.define {
  name = "stream:injected",
  help = "List the bursts and pulsars that were added, as given and with `recorded_snr` (what saturation and the "
    .. "ends of the data leave), `peak_sigma` (in one sample of one channel) and `band_share` (of the signal's "
    .. "channels, those that are alive).",
  returns = "table",
  example = "ws.simulate{pulses = {{time_s = 1, dm = 300, snr = 20}}}:injected()",
  run = function(stream)
    local rows, order = {}, { table.unpack(COLUMNS) }
    add_rows(stream, rows)
    return tables.from_rows(rows, lists.append(order, OUTCOMES), streams.state(stream).inputs)
  end,
}

return inject
