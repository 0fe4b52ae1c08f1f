-- A fold's figure: its profile, the pulse through time and across the band, and S/N around its period and DM.
local c = require "ws.c.fold"
local canvas = require "ws.c.canvas"
local figure = require "ws.plot.figure"
local results = require "ws.fold.result"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local TRIALS, PLANE_TRIALS = 161, 61 -- odd, so that one is the fit
local PIXEL_POWER = 4 -- the S/N squared that each of the pulse's pixels should have
local PHASE = { label = "Phase", from = 0, to = 2 }
local GUIDE = 0xb0b0b0

---The largest divisor of `count` that is at most `wanted`, and at least 1.
---@param count integer
---@param wanted number
---@return integer
local function divisor(count, wanted)
  local group = math.max(1, math.floor(math.min(wanted, count)))
  while count % group ~= 0 do
    group = group - 1
  end
  return group
end

---Two turns of the profiles, with rows and bins summed in groups, still in units of their noise.
---@param profiles any [row, bin]
---@param rows integer
---@param bins integer
---@return any
local function two_turns(profiles, rows, bins)
  local nrow, nbin = profiles.shape[1] // rows, profiles.shape[2] // bins
  local summed = profiles:reshape { nrow, rows, nbin, bins }:sum { axis = 4 }:sum { axis = 2 } / math.sqrt(rows * bins)
  return (summed:reshape { nrow, 1, nbin } + ws.zeros { 1, 2, 1 }):reshape { nrow, 2 * nbin }
end

---@param state ws.FoldState
---@return ws.Panel
local function profile_panel(state)
  local f = state.values
  local bins = divisor(f.nbin, math.min(f.duty_cycle * f.nbin * math.min(8 / f.snr, 1 / 3), f.nbin / 32))
  local y = two_turns(c.profiles(state.cube, "whole"), 1, bins)[1]
  y = y - y:median()
  local line = { kind = "line", x = { first = 1 / #y, step = 2 / #y, count = #y }, y = y, steps = true, width = 0.8 }
  return { x = { from = 0, to = 2 }, y = { label = "Intensity (σ)" }, line }
end

---@param state ws.FoldState
---@param by "time"|"frequency"
---@param label string
---@param first number the first row's outer edge
---@param last number
---@return ws.Panel
local function phase_panel(state, by, label, first, last)
  local f, profiles = state.values, c.profiles(state.cube, by)
  local count = profiles.shape[1]
  local bins = divisor(f.nbin, math.min(f.duty_cycle * f.nbin * math.min(20 / f.snr, 0.6), f.nbin / 16))
  local rows = divisor(count, math.min(PIXEL_POWER * count / f.snr ^ 2, count / 16))
  local image = { kind = "image", values = two_turns(profiles, rows, bins), x0 = 0, x1 = 2, y0 = first, y1 = last }
  local least, most = canvas.extent(image.values)
  image.low, image.high, image.peaks = math.min(-2, 0.6 * least), math.max(3.5, 0.9 * most), true
  return { x = PHASE, y = { label = label, from = math.min(first, last), to = math.max(first, last) }, image }
end

---How the fitted pulse's S/N builds up: a steady pulsar follows the dashed line.
---@param state ws.FoldState
---@param axis ws.Axis
---@return ws.Panel
local function growth_panel(state, axis)
  local f, pulse, power = state.values, {}, 0
  for bin = 1, f.nbin do
    local away = ((bin - 0.5) / f.nbin - f.phase + 0.5) % 1 - 0.5
    pulse[bin] = 2 ^ (-(2 * away / f.duty_cycle) ^ 2)
  end
  local profiles, weights = c.profiles(state.cube, "time")
  local parts, x, y, steady, sum = (profiles * ws.array(pulse)):sum { axis = 2 }, { 0 }, { axis.from }, { 0 }, 0
  for i = 1, f.nsubint do
    sum, power = sum + parts[i] * math.sqrt(weights[i]), power + weights[i]
    x[i + 1], y[i + 1] = power > 0 and sum / math.sqrt(power) or 0, axis.from + i / f.nsubint * (axis.to - axis.from)
    steady[i + 1] = f.snr * math.sqrt(power / math.max(state.fit.weight, 1))
  end
  return {
    x = { label = "S/N", from = -0.25 * math.max(f.snr, 1) },
    y = { from = axis.from, to = axis.to },
    { kind = "line", x = steady, y = y, colour = GUIDE, dashed = true, width = 0.6 },
    { kind = "line", x = ws.array(x) * (x[#x] > 0 and f.snr / x[#x] or 0), y = y, width = 0.8 },
  }
end

---An offset's trials, and the quantity that they stand for.
---@class ws.FoldAxis
---@field name "freq"|"fdot"|"sweep"|"fddot"
---@field reach number turns either side of the fit
---@field label string
---@field centre number
---@field per_turn number

---@param seconds number
---@return string unit
---@return number unit_s
local function unit_for(seconds)
  for _, unit in ipairs { { "ms", 1e-3 }, { "µs", 1e-6 }, { "ns", 1e-9 } } do
    if seconds >= unit[2] then
      return unit[1], unit[2]
    end
  end
  return "ps", 1e-12
end

---@param state ws.FoldState
---@return ws.FoldAxis period
---@return ws.FoldAxis derivative
---@return ws.FoldAxis dm
---@return ws.FoldAxis? jerk if it was refined
local function trial_axes(state)
  local f, units = state.values, c.fit(state.cube).units
  local reach = math.min(12 * f.duty_cycle, 2)
  local period_s, period_dot = units.freq * f.period_s ^ 2, units.fdot * f.period_s ^ 2
  local unit, unit_s = unit_for(reach * period_s)
  local exponent = math.floor(math.log(reach / 2 * period_dot, 10))
  local dot_label = ("Ṗ offset (%s s/s)"):format(words.power_of_ten(exponent))
  local label = ("Period offset (%s)"):format(unit)
  local jerk = { name = "fddot", reach = reach / 2, label = "Jerk (m/s³)", centre = f.jerk_m_s3 }
  jerk.per_turn = -units.fddot * results.LIGHT_M_S * f.period_s
  return { name = "freq", reach = reach, label = label, centre = 0, per_turn = -period_s / unit_s },
    { name = "fdot", reach = reach / 2, label = dot_label, centre = 0, per_turn = -period_dot / 10 ^ exponent },
    { name = "sweep", reach = reach, label = words.DM, centre = f.dm, per_turn = units.sweep },
    state.target.uncertainty.fddot > 0 and jerk or nil
end

---@param axis ws.FoldAxis
---@return ws.Axis
local function page_axis(axis)
  local half = math.abs(axis.reach * axis.per_turn)
  local from = axis.name == "sweep" and axis.centre >= 0 and math.max(0, axis.centre - half) or axis.centre - half
  return { label = axis.label, from = from, to = axis.centre + half }
end

---S/N along each axis, and then over the first two together unless jerk takes that place.
---@param state ws.FoldState
---@param axes ws.FoldAxis[]
---@return any[]
local function snr_maps(state, axes)
  local wanted = {}
  for _, axis in ipairs(axes) do
    table.insert(wanted, { [axis.name] = TRIALS })
    table.insert(wanted, { [axis.name] = 2 * axis.reach / (TRIALS - 1) })
  end
  if not axes[4] then
    table.insert(wanted, { freq = PLANE_TRIALS, fdot = PLANE_TRIALS })
    table.insert(wanted, { freq = 2 * axes[1].reach / PLANE_TRIALS, fdot = 2 * axes[2].reach / PLANE_TRIALS })
  end
  return { c.maps(state.cube, table.unpack(wanted)) }
end

---@param map any
---@param axis ws.FoldAxis
---@return ws.Panel
local function curve_panel(map, axis)
  local step, y = 2 * axis.reach / (TRIALS - 1), map:reshape { TRIALS }
  local x = { first = axis.centre - axis.reach * axis.per_turn, step = step * axis.per_turn, count = TRIALS }
  local top = 1.1 * math.max(1, (select(2, canvas.extent(y))))
  local mark = { kind = "line", x = { axis.centre, axis.centre }, y = { 0, top }, colour = GUIDE, width = 0.5 }
  local curve = { kind = "line", x = x, y = y, width = 0.8 }
  return { x = page_axis(axis), y = { label = "S/N", from = 0, to = top }, mark, curve }
end

---@param values any
---@param across ws.FoldAxis
---@param up ws.FoldAxis
---@return ws.Panel
local function plane_panel(values, across, up)
  local image = { kind = "image", values = values, x1 = across.reach * across.per_turn, y1 = up.reach * up.per_turn }
  image.x0, image.y0, image.low, image.high = -image.x1, -image.y1, canvas.extent(values)
  image.high = math.max(image.high, image.low + 1)
  local mark = { kind = "dots", x = { 0 }, y = { 0 }, radius = 1.2, colour = figure.COLOURS[2] }
  return { x = page_axis(across), y = page_axis(up), image, mark }
end

---@param fig ws.Figure
---@param panel ws.Panel
---@param column integer
---@param row integer
---@param last_row? integer
local function place(fig, panel, column, row, last_row)
  panel.column, panel.row, panel.last_row = column, row, last_row
  fig[#fig + 1] = panel
end

---@param fold table
---@return string[]
local function notes_for(fold)
  local notes = { ("S/N %.1f"):format(fold.snr) }
  for _, row in ipairs(results.summary(fold)) do
    notes[#notes + 1] = row[1] .. " " .. row[2]
  end
  return notes
end

---A terminal without pictures gets only the panels of phase.
---@param fold table
---@param target ws.PlotTarget
---@return ws.Figure
return function(fold, target)
  local state, full = results.state(fold), not target.cells
  local h, has_band = streams.values(state.stream), fold.nchan > 1
  local fig = { rows = { 1, 1, 1.15 }, columns = full and { 3, 1 } or { 3 }, notes = notes_for(fold) }
  fig.title = results.title(fold)
  local in_time = phase_panel(state, "time", "Time (s)", h.start_s, h.start_s + h.length_s)
  local period, derivative, dm, jerk = trial_axes(state)
  local maps = full and snr_maps(state, { period, derivative, dm, jerk }) or {}
  place(fig, profile_panel(state), 1, 1)
  place(fig, in_time, 1, 2, 3)
  if full then
    place(fig, growth_panel(state, in_time.y), 2, 2, 3)
  end
  if has_band then
    local edges = h.freqs_mhz[1] > h.freqs_mhz[h.nchan] and { h.freq_hi_mhz, h.freq_lo_mhz }
      or { h.freq_lo_mhz, h.freq_hi_mhz }
    table.insert(fig.columns, 3)
    place(fig, phase_panel(state, "frequency", words.FREQUENCY, edges[1], edges[2]), #fig.columns, 1, full and 2 or 3)
  end
  if has_band and full and dm.per_turn > 0 then
    place(fig, curve_panel(maps[3], dm), #fig.columns, 3)
  end
  if full then
    table.insert(fig.columns, 2.6)
    place(fig, curve_panel(maps[1], period), #fig.columns, 1)
    place(fig, curve_panel(maps[2], derivative), #fig.columns, 2)
    place(fig, jerk and curve_panel(maps[4], jerk) or plane_panel(maps[4][1], period, derivative), #fig.columns, 3)
  end
  return fig
end
