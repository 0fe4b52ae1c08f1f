-- The figure of a burst or a candidate: its profile, its dedispersed waterfall and its DM-time plane.
local c = require "ws.c.dynspec"
local canvas = require "ws.c.canvas"
local dispersion = require "ws.dispersion"
local dynspec = require "ws.plot.dynspec"
local figure = require "ws.plot.figure"
local streams = require "ws.stream"
local words = require "ws.plot.words"

---@class ws.BurstPicture
---@field time_s number
---@field dm number
---@field width_s number
---@field snr number
---@field freq_lo_mhz number
---@field freq_hi_mhz number
---@field scattering_s? number
---@field dispersion_constant? number
---@field curve? {first_s: number, step_s: number, values: number[]} the fitted profile

---Where the burst lies in the cut-out.
---@class ws.BurstFrame
---@field unit string of the time axis
---@field unit_s number
---@field from number the axis's ends
---@field to number
---@field step_s number a column's length
---@field middle integer the burst's column, from 0
---@field half integer columns shown on each side of it
---@field width integer columns
---@field band {first_row: integer, end_row: integer}
---@field band_share number

local UNITS_S = { s = 1, ms = 1e-3, ["µs"] = 1e-6 }
local WIDTHS_SHOWN = 12 -- on each side
local NOISE_COLUMNS = 512 -- read around those shown, to measure the noise
local PIXEL_POWER = 7 -- the S/N squared that each of the burst's pixels should have
local TRIALS = 161
local MOST_COLUMNS = 4096 -- shown on each side

---@param value number
---@param low number
---@param high number
---@return number
local function clamp(value, low, high)
  return math.max(low, math.min(value, high))
end

---Reads the columns to show, centred on the burst, and more on both sides.
---@param stream userdata
---@param burst ws.BurstPicture
---@param opt table
---@return any cut
---@return ws.DynspecInfo
---@return integer half the columns shown on each side of the middle one
local function read(stream, burst, opt)
  local h = streams.values(stream)
  local usual_s = math.max(WIDTHS_SHOWN * burst.width_s, 6 * (burst.scattering_s or 0), 20 * h.tsamp_s)
  local reach_s = opt.span_s and opt.span_s / 2 or usual_s
  local step_s = opt.nsamp and 2 * reach_s / opt.nsamp or burst.width_s / clamp(burst.snr / 6, 2.5, 12)
  local most = math.min(dynspec.most_columns(stream) // 4, MOST_COLUMNS)
  local bin = math.max(1, math.floor(step_s / h.tsamp_s + 0.5), math.ceil(reach_s / h.tsamp_s / most))
  local half = math.ceil(reach_s / (bin * h.tsamp_s))
  local middle, width = half + math.max(half, NOISE_COLUMNS // 2), math.ceil(burst.width_s / (bin * h.tsamp_s))
  local cut, info = c.read(stream, {
    first = math.floor((burst.time_s - h.start_s) / h.tsamp_s - (middle + 0.5) * bin + 0.5),
    bin = bin,
    columns = 2 * middle + 1,
    dm = burst.dm,
    dispersion_constant = burst.dispersion_constant,
    skip_first = middle - math.min(3 * width, half),
    skip_end = middle + math.min(6 * width, half) + 1,
    steady_over = math.min(math.max(width, 4), middle),
  })
  return cut, info, half
end

---@param info ws.DynspecInfo
---@param burst ws.BurstPicture
---@return {first_row: integer, end_row: integer}
local function rows_of_band(info, burst)
  local first, last
  for i, freq in ipairs(info.freqs_mhz) do
    if freq >= burst.freq_lo_mhz and freq <= burst.freq_hi_mhz then
      first, last = first or i, i
    end
  end
  return { first_row = (first or 1) - 1, end_row = last or info.rows }
end

---@param cut userdata
---@param info ws.DynspecInfo with times as on the axis
---@param burst ws.BurstPicture
---@param frame ws.BurstFrame
---@return ws.Panel?
local function dm_time_panel(cut, info, burst, frame)
  local band, half, step_s = frame.band, frame.half, frame.step_s
  local a, b = info.freqs_mhz[band.first_row + 1], info.freqs_mhz[band.end_row]
  if a == b then
    return nil
  end
  local top_mhz = math.max(info.freqs_mhz[1], info.freqs_mhz[info.rows])
  -- Far enough for the bow tie to reach the sides, but not for a narrow band to slide out of the picture.
  local own_sweep_s = dispersion.sweep_s(math.min(a, b), math.max(a, b))
  local reach = half * step_s * math.min(1.2 / own_sweep_s, 3 / dispersion.sweep_s(math.min(a, b), top_mhz))
  local dm_step = 2 * reach / (TRIALS - 1)
  local below = burst.dm < 0 and TRIALS // 2 or math.floor(math.min(TRIALS // 2, burst.dm / dm_step))
  local plane = { first_dm = burst.dm - below * dm_step, dm_step = dm_step, trials = below + TRIALS // 2 + 1 }
  plane.first_row, plane.end_row = band.first_row, band.end_row
  plane.min_width = 2 * math.floor(burst.width_s / step_s / 2) + 1 -- odd, to be centred on its column
  plane.first_column, plane.columns = frame.middle - half, 2 * half + 1
  local image = { kind = "image", values = dynspec.dm_time(cut, plane), peaks = true, bar = "S/N", low = -2 }
  image.high = math.max(6, (select(2, canvas.extent(image.values))))
  image.x0 = info.first_s + plane.first_column * info.step_s
  image.x1 = image.x0 + plane.columns * info.step_s
  image.y0, image.y1 = plane.first_dm - dm_step / 2, plane.first_dm + (plane.trials - 0.5) * dm_step
  return { row = 3, y = { label = words.DM, from = image.y0, to = image.y1 }, image }
end

---The sum of each of the waterfall's rows over the burst, in units of its noise.
---@param image table
---@param middle integer the burst's column, from 1
---@param width integer
---@param axis ws.Axis
---@return ws.Panel
local function spectrum_panel(image, middle, width, axis)
  local from, to = math.max(1, middle - width // 2), math.min(image.values.shape[2], middle + (width + 1) // 2)
  local sums = image.values:slice { axis = 2, from = from, to = to }:sum { axis = 2 }
  local snr = (sums / math.sqrt(to - from + 1)):totable()
  local x, y, step = {}, {}, (image.y1 - image.y0) / #snr
  for i, value in ipairs(snr) do
    x[2 * i - 1], x[2 * i], y[2 * i - 1], y[2 * i] = value, value, image.y0 + (i - 1) * step, image.y0 + i * step
  end
  local zero = { kind = "line", x = { 0, 0 }, y = { axis.from, axis.to }, colour = 0xb0b0b0, width = 0.5 }
  local y_axis = { from = axis.from, to = axis.to }
  local line = { kind = "line", x = x, y = y, width = 0.6 }
  return { row = 2, column = 2, x = { label = "S/N", on_top = true }, y = y_axis, zero, line }
end

---@param cut userdata
---@param info ws.DynspecInfo
---@param burst ws.BurstPicture
---@param frame ws.BurstFrame
---@param with_fit boolean
---@return ws.Panel
local function profile_panel(cut, info, burst, frame, with_fit)
  local line, noise = dynspec.profile(cut, info, frame.band)
  line.x = { first = frame.from + info.step_s / 2, step = info.step_s, count = 2 * frame.half + 1 }
  line.y = line.y:slice { from = frame.middle - frame.half + 1, to = frame.middle + frame.half + 1 }
  local panel, curve = { y = { label = "Intensity (σ)" }, line }, burst.curve
  if curve and with_fit then
    local x = { first = (curve.first_s - burst.time_s) / frame.unit_s, step = curve.step_s / frame.unit_s }
    x.count = #curve.values
    local y = ws.array(curve.values) * (math.sqrt(frame.step_s) / noise)
    panel[2] = { kind = "line", x = x, y = y, colour = figure.COLOURS[2], width = 0.9, name = "fit" }
  end
  return panel
end

---@param cut userdata
---@param info ws.DynspecInfo
---@param frame ws.BurstFrame
---@param rows integer at most
---@param peak number of the profile
---@return ws.Panel
local function waterfall_panel(cut, info, frame, rows, peak)
  local image, _, frequency = dynspec.image(cut, info, rows), dynspec.frequency_axis(info)
  image.low, image.high = -2, math.max(4.5, 1.15 * peak / math.sqrt(frame.band_share * #image.values) + 1.5)
  return { row = 2, y = frequency, image }
end

---Adds the panels that need channels. A terminal is wide and low, so there the plane goes at the side.
---@param fig ws.Figure with its profile
---@param waterfall ws.Panel
---@param plane ws.Panel?
---@param frame ws.BurstFrame
---@param cells boolean?
local function arrange(fig, waterfall, plane, frame, cells)
  fig[2], fig[3] = waterfall, plane
  if not cells then
    fig.rows, fig.columns = { 1.1, 2.3, plane and 1.7 }, { 5, 1 }
    fig[#fig + 1] = spectrum_panel(waterfall[1], frame.middle + 1, frame.width, waterfall.y)
  elseif plane then
    fig.rows, fig.columns, waterfall[1].bar = { 1, 2 }, { 3, 2 }, nil
    plane.row, plane.last_row, plane.column = 1, 2, 2
  else
    fig.rows = { 1, 2 }
  end
end

---Also puts the times in `info` as the axis has them: from the burst, in the frame's unit.
---@param info ws.DynspecInfo
---@param burst ws.BurstPicture
---@param half integer
---@return ws.BurstFrame
local function frame_burst(info, burst, half)
  local step_s, band, middle = info.step_s, rows_of_band(info, burst), info.columns // 2
  local unit = half * step_s > 2 and "s" or half * step_s < 5e-4 and "µs" or "ms"
  info.first_s, info.step_s = (info.first_s - burst.time_s) / UNITS_S[unit], step_s / UNITS_S[unit]
  return {
    unit = unit,
    unit_s = UNITS_S[unit],
    from = info.first_s + (middle - half) * info.step_s,
    to = info.first_s + (middle + half + 1) * info.step_s,
    step_s = step_s,
    middle = middle,
    half = half,
    width = math.max(1, math.floor(burst.width_s / step_s + 0.5)),
    band = band,
    band_share = (band.end_row - band.first_row) / info.rows,
  }
end

---@param stream userdata
---@param burst ws.BurstPicture
---@param opt table nchan, nsamp and span_s, all optional
---@param target ws.PlotTarget
---@return ws.Figure
return function(stream, burst, opt, target)
  local cut <close>, info, half = read(stream, burst, opt)
  local frame = frame_burst(info, burst, half)
  local fig = { rows = { 1 }, profile_panel(cut, info, burst, frame, not target.cells) }
  if info.rows > 1 then
    local by_snr = clamp(burst.snr ^ 2 / (1.5 * frame.width * PIXEL_POWER * frame.band_share), 16, 256)
    local rows = opt.nchan or math.min(math.floor(by_snr), target.down * 2 // 3)
    local _, peak = canvas.extent(fig[1][1].y)
    local plane = dm_time_panel(cut, info, burst, frame)
    arrange(fig, waterfall_panel(cut, info, frame, rows, peak), plane, frame, target.cells)
  end
  for _, panel in ipairs(fig) do
    local label = (panel.last_row or panel.row or 1) == #fig.rows and ("Time (%s)"):format(frame.unit) or nil
    panel.x = panel.x or { from = frame.from, to = frame.to, label = label }
  end
  return fig
end
