-- The figure of a polarised pulse: its position angle, its I, L and V, and its waterfall; and beside those the
-- Faraday spectrum, and Q and U across the band.
local bursts = require "ws.polarisation.burst"
local dynspec = require "ws.plot.dynspec"
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local measures = require "ws.polarisation.measure"
local reader = require "ws.c.dynspec"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local figures = {}

local BLUE, RED, GREY = figure.COLOURS[1], figure.COLOURS[2], 0xb0b0b0
local MOST_PA_ERROR_DEG = 9.6 -- L is 3 sigma
local LIGHT_M_MHZ = 299.792458

---Angles are wrapped about their mean, so that a flat one is not split between the panel's edges.
---@param profile any as in ws_polarised_views
---@param x table the columns' places
---@param roles integer[]
---@param mean_deg number? none if no L is seen
---@return ws.Panel
local function angle_panel(profile, x, roles, mean_deg)
  local dots, bars = { kind = "dots", x = {}, y = {}, radius = 1.4 }, { kind = "line", x = {}, y = {}, width = 0.6 }
  local errors, reach = profile[5]:totable(), 15
  for i, angle in ipairs(profile[4]:totable()) do
    if mean_deg and errors[i] < MOST_PA_ERROR_DEG and roles[i] ~= measures.OFF then
      local at, y = x.first + (i - 1) * x.step, (angle - mean_deg + 90) % 180 - 90 + mean_deg
      dots.x[#dots.x + 1], dots.y[#dots.y + 1] = at, y
      lists.append(bars.x, { at, at, 0 / 0 })
      lists.append(bars.y, { y - errors[i], y + errors[i], 0 / 0 })
      reach = math.max(reach, 1.1 * (math.abs(y - mean_deg) + errors[i]))
    end
  end
  return { y = { label = "PA (°)", from = (mean_deg or 0) - reach, to = (mean_deg or 0) + reach }, bars, dots }
end

---@param profile any
---@param x table
---@return ws.Panel
local function profile_panel(profile, x)
  local panel = { row = 2, y = { label = "Intensity (σ)" } }
  for i, name in ipairs { "I", "L", "V" } do
    panel[i] = { kind = "line", x = x, y = profile[i], steps = true, name = name, colour = ({ nil, RED, BLUE })[i] }
  end
  return panel
end

---@param faraday any
---@param v table the values
---@return ws.Panel
local function faraday_panel(faraday, v)
  local rms, snrs = faraday[1], faraday[2]
  local x = { label = "RM (rad m⁻²)", from = rms[1], to = rms[#rms] }
  local y = { label = "S/N of L", from = 0, to = 1.1 * snrs:max() }
  local panel = { row = 1, last_row = 2, column = 2, x = x, y = y }
  panel[1] = { kind = "line", x = rms, y = snrs }
  if v.rm_rad_m2 then
    panel[2] = { kind = "line", x = { v.rm_rad_m2, v.rm_rad_m2 }, y = { 0, panel.y.to }, colour = GREY, dashed = true }
  end
  return panel
end

---Channels are averaged as far as the S/N wants, but not over more than a quarter of a turn of Q + iU.
---@param views table
---@param v table the values
---@param frequency ws.Axis
---@return ws.Panel
local function spectrum_panel(views, v, frequency)
  local freqs, nchan = ws.array(views.freqs_mhz), #views.freqs_mhz
  local turn = 4 * math.abs(v.rm_rad_m2 or 0) * LIGHT_M_MHZ ^ 2 * (freqs:max() - freqs:min()) / nchan / freqs:min() ^ 3
  local live = views.spectrum[1]:eq(views.spectrum[1])
  local wanted = live:sum() / math.max(8, math.min(v.polarised_snr ^ 2 / 16, 128))
  local group = math.floor(math.max(1, math.min(wanted, math.pi / 2 / turn)))
  local function sums(values)
    local kept = ws.where(live, values, 0):slice { to = nchan // group * group }
    return kept:reshape { -1, group }:sum { axis = 2 }
  end
  local counts = sums(1.0)
  local y = sums(freqs) / counts
  local panel = { row = 3, column = 2, x = { label = "Q and U (σ)" }, y = { from = frequency.from, to = frequency.to } }
  for i, colour in ipairs { RED, BLUE } do
    local dots = { kind = "dots", x = sums(views.spectrum[i]) / counts:sqrt(), y = y, colour = colour, radius = 1.2 }
    panel[i], dots.name = dots, i == 1 and "Q" or "U"
  end
  for i, colour in ipairs(v.rm_rad_m2 and { RED, BLUE } or {}) do
    panel[2 + i] = { kind = "line", x = sums(views.spectrum[2 + i]) / counts:sqrt(), y = y, colour = colour }
  end
  return panel
end

---@param v table the values
---@param views table as measured, with `roles` and `freqs_mhz`
---@param x {first: number, step: number, count: integer} the columns' places on the axis
---@param waterfall ws.Panel
---@return ws.Figure
function figures.arrange(v, views, x, waterfall)
  local axis = waterfall.x
  local fig = { rows = { 0.8, 1.5, 2.2 }, columns = { 3, 2 }, notes = {} }
  fig[1], fig[2] = angle_panel(views.profile, x, views.roles, v.pa_deg), profile_panel(views.profile, x)
  fig[1].x, fig[2].x = { from = axis.from, to = axis.to }, { from = axis.from, to = axis.to }
  fig[3], waterfall.row = waterfall, 3
  fig[4], fig[5] = faraday_panel(views.faraday, v), spectrum_panel(views, v, waterfall.y)
  for i, row in ipairs(measures.summary(v)) do
    fig.notes[i] = table.concat(row, " ")
  end
  return fig
end

---@param stream userdata
---@param b table what ws.burst measured
---@param opt table span_s and nchan, both optional
---@return ws.Figure
function figures.burst(stream, b, opt)
  local h, place = streams.values(stream), b.polarised
  local v, views = bursts.measure(stream, place, true)
  local request, window_s = views.cut, math.max(place.to_s - place.from_s, h.tsamp_s)
  local shown = math.ceil(window_s / h.tsamp_s / request.bin)
  request.skip_first, request.skip_end = request.columns // 2 - shown, request.columns // 2 + shown
  local cut <close>, info = reader.read(bursts.cleaned(stream, place), request)
  local unit, unit_s = "ms", 1e-3
  if window_s < 2e-4 or window_s > 1 then
    unit, unit_s = window_s > 1 and "s" or "µs", window_s > 1 and 1 or 1e-6
  end
  info.first_s, info.step_s = (info.first_s - b.time_s) / unit_s, info.step_s / unit_s
  local x = { first = info.first_s + info.step_s / 2, step = info.step_s, count = info.columns }
  local middle, reach = x.first + (x.count - 1) / 2 * x.step, (opt.span_s or (4 * window_s)) / 2 / unit_s
  reach = math.min(math.max(reach, 8 * x.step), x.count / 2 * x.step)
  local image = dynspec.image(cut, info, opt.nchan or math.floor(math.max(16, math.min(b.snr ^ 2 / 4 / shown, 256))))
  image.low, image.bar = -2, nil
  image.high = math.max(4.5, 0.8 * ws.where(image.values:gt(0), image.values, 0):max())
  local axis = { label = ("Time (%s)"):format(unit), from = middle - reach, to = middle + reach }
  local fig = figures.arrange(v, views, x, { x = axis, y = select(2, dynspec.frequency_axis(info)), image })
  fig.title = words.title(h, streams.state(stream).inputs)
  fig.notes[#fig.notes + 1] = ("time 0 is %.5f s at DM %.6g"):format(b.time_s, place.dm)
  return fig
end

---@param from ws.StokesProfiles
---@param v table the values
---@param views table
---@return ws.Figure
function figures.profile(from, v, views)
  local nchan, nbin = table.unpack(from.cube.shape, 2)
  local group, start = -(-nchan // 64), views.first_bin / nbin - (views.first_bin > 0.7 * nbin and 1 or 0)
  local rows = views.intensity:slice { to = nchan // group * group }:reshape { -1, group, nbin }:sum { axis = 2 }
  rows = rows - rows:median { axis = 2 }:reshape { -1, 1 }
  local channels = { freqs_mhz = from.freqs_mhz, rows = nchan, row_width_mhz = from.chan_width_mhz } ---@type any
  local centres, frequency = dynspec.frequency_axis(channels)
  local image = { kind = "image", values = rows, x0 = start, x1 = start + 1, y0 = centres.first - centres.step / 2 }
  image.y1, image.low, image.high = image.y0 + #rows * group * centres.step, rows:min(), rows:max()
  local x, first, last = { first = start + 0.5 / nbin, step = 1 / nbin, count = nbin }, nil, nil
  for bin, role in ipairs(views.roles) do
    first, last = first or role == measures.ON and bin, role == measures.ON and bin or last
  end
  local margin = math.max(last - first, 8)
  local axis = { label = "Phase", from = start + math.max(first - margin, 0) / nbin }
  axis.to = start + math.min(last + 1.5 * margin, nbin) / nbin
  local fig = figures.arrange(v, views, x, { x = axis, y = frequency, image })
  fig.title = from.title
  return fig
end

return figures
