-- Figures of a search: its plan, and what it found.
local c = require "ws.c.canvas"
local dispersion = require "ws.dispersion"
local figure = require "ws.plot.figure"
local format = require "ws.format"
local streams = require "ws.stream"
local tables = require "ws.table"
local words = require "ws.plot.words"

local search = {}

local NUMBERED = 5 -- of the best candidates
local BLUE, ORANGE, GREEN = table.unpack(figure.COLOURS)

---What blurs a pulse at each trial, in ms.
---@param plan table sorted by DM
---@param h table
---@param constant number
---@return table[] lines
local function blurs(plan, h, constant)
  local dms, middle_mhz = ws.array(plan.dm), (h.freq_lo_mhz + h.freq_hi_mhz) / 2
  local sampling = ws.array(plan.downsample) * (1e3 * h.tsamp_s)
  local smearing = (dms - h.coherent_dm):abs() * (h.dm and 0 or 2e3 * constant * h.chan_width_mhz / middle_mhz ^ 3)
  local stepping = ws.zeros(#dms)
  if #dms > 1 then
    local steps = dms:slice { from = 2 } - dms:slice { to = -2 }
    stepping:slice { to = -2 }:assign(steps * (1e3 * dispersion.sweep_s(h.freq_lo_mhz, h.freq_hi_mhz, constant) / 2))
    local before = stepping:slice { to = -2 }:copy()
    stepping:slice { from = 2 }:assign(stepping:slice { from = 2 }:maximum(before))
    stepping[#dms] = stepping[#dms - 1] -- the last step stops short, at the highest DM
  end
  local total = (sampling ^ 2 + smearing ^ 2 + stepping ^ 2):sqrt()
  return {
    { name = "all, in quadrature", y = total, width = 1.3 },
    { name = "smearing within a channel", y = smearing, colour = ORANGE, guide = true },
    { name = "half a DM step, across the band", y = stepping, colour = BLUE },
    { name = "sample time", y = sampling, colour = GREEN },
  }
end

---@param plan table
---@param opt table
---@return ws.Figure
function search.plan(plan, opt)
  local state, sorted = tables.state(plan), plan:sort "dm"
  local h, dms = streams.values(state.extra.stream), sorted.dm
  local log = opt.log_x or opt.log_x == nil and #dms > 30 and dms[#dms] > 30 * dms[2] and dms[1] >= 0
  local from = log and math.max(dms[1], dms[2] or 0, dms[#dms] / 2000) or nil
  from = from and from > 0 and from or nil
  local x, kind = { log = log, from = from, to = from and dms[#dms] }, #dms > 30 and "line" or "dots"
  local panel = { x = x, y = { label = opt.y_label or "Blur (ms)", log = opt.log_y ~= false }, legend_left = true }
  for i, line in ipairs(blurs(sorted, h, plan.options.dispersion_constant)) do
    line.kind, line.x, line.width, panel[i] = kind, dms, line.width or 0.9, line
  end
  local count = { kind = kind, x = dms, y = { first = 1, step = 1, count = #dms }, width = 0.9 }
  local labelled_x, loss = { label = opt.x_label or words.DM, log = log, from = x.from, to = x.to }, plan.options.loss
  return {
    title = words.title(h, state.inputs),
    notes = { tostring(plan):match "[^\n]*", loss and ("S/N loss at most %.3g%%"):format(100 * loss) },
    rows = { 5, 2 },
    panel,
    { row = 2, x = labelled_x, y = { label = "Trials", from = 0 }, count },
  }
end

---@param low number
---@param high number
---@param values number[] which may lie outside
---@param label string?
---@return ws.Axis
local function covering(low, high, values, label)
  local least, most = c.extent(values)
  low, high = math.min(low, least), math.max(high, most)
  return { label = label, from = low - 0.025 * (high - low), to = high + 0.025 * (high - low) }
end
search.covering = covering

---@param found table
---@return fun(x: number[], y: number[], radius: number, bar: string?): table
local function dot_maker(found)
  local log_widths = (ws.array(found.width_s) * 1e3):log10()
  local low, high = c.extent(log_widths)
  low, high = math.min(low - 0.05, high - 0.5), math.max(high + 0.05, low + 0.5)
  local sizes = ws.array(found.snr):sqrt()
  return function(x, y, radius, bar)
    local dots = { kind = "dots", x = x, y = y, radius = radius, shade = log_widths, low = low, high = high }
    dots.bar, dots.log_bar = #found > 0 and bar or nil, true
    dots.size, dots.unit_size = bar and sizes, math.sqrt(found.options.min_snr)
    return dots
  end
end

---@param found table
---@param opt table
---@param target ws.PlotTarget
---@return ws.Figure
function search.candidates(found, opt, target)
  local covered, dots, least = found.coverage, dot_maker(found), found.options.min_snr
  local _, most = c.extent(found.snr)
  local function snr_axis()
    local log = most > 5 * least
    local margin = 0.12 * (math.max(most, least + 3) - least)
    local from, to = log and least / 1.15 or least - margin / 2, log and most * 1.4 or least + margin * 9.5
    return { label = "S/N", log = log, from = from, to = to }
  end
  local function dm_axis(label)
    return opt.log_y and { label = label, log = true } or covering(covered.min_dm, covered.max_dm, found.dm, label)
  end
  local main = { row = 2, x = covering(covered.from_s, covered.to_s, found.time_s, opt.x_label or "Time (s)") }
  main.y = dm_axis(opt.y_label or words.DM)
  local fig = { title = words.title(streams.values(found.stream), tables.state(found).inputs), rows = { 1, 3 }, main }
  fig.notes = { tostring(found):match "([^\n]*)\n%s*([^\n]*)" }
  for i, interval in ipairs(covered.swamped) do
    main[i] = { kind = "band", x0 = interval.from_s, x1 = interval.to_s }
    fig.notes[3] = ("grey: %s swamped, and not searched"):format(format.count(i, "interval"))
  end
  if covered.whole_sweep_dm < covered.max_dm then
    local y = { covered.whole_sweep_dm, covered.whole_sweep_dm }
    main[#main + 1] = { kind = "line", x = { main.x.from, main.x.to }, y = y, dashed = true, colour = 0x888888 }
    fig.notes[#fig.notes + 1] = "above the dashes, only part of a sweep fits"
  end
  if #found.rejected > 0 then
    main[#main + 1] = { kind = "dots", x = found.rejected.time_s, y = found.rejected.dm, radius = 1, colour = 0xaaaaaa }
    fig.notes[#fig.notes + 1] = ("small grey dots: %d rejected"):format(#found.rejected)
  end
  main[#main + 1] = dots(found.time_s, found.dm, 2.2, "Width (ms)")
  for i = 1, math.min(#found, NUMBERED) do
    local away = math.min(2.2 * math.sqrt(found.snr[i] / least), 9) + 2
    main[#main + 1] = { kind = "text", x = found.time_s[i], y = found.dm[i], text = tostring(i), away = away }
  end
  local time_axis = covering(covered.from_s, covered.to_s, found.time_s)
  fig[2] = { x = time_axis, y = snr_axis(), dots(found.time_s, found.snr, 1.8) }
  if not target.cells then
    fig.columns = { 4, 1 }
    fig[3] = { row = 2, column = 2, x = snr_axis(), y = dm_axis(), dots(found.snr, found.dm, 1.8) }
  end
  return fig
end

return search
