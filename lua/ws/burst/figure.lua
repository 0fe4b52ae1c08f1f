-- The figure of a burst or a candidate: its profile, its dedispersed waterfall and its DM-time plane.
local burst_c = require "ws.c.burst"
local c = require "ws.c.dynspec"
local canvas = require "ws.c.canvas"
local dispersion = require "ws.dispersion"
local dynspec = require "ws.plot.dynspec"
local figure = require "ws.plot.figure"
local fits = require "ws.burst.fit"
local lists = require "ws.lists"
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
---@field parts? table[] its components, if it was fitted

---Where the burst lies in the cut-out.
---@class ws.BurstFrame
---@field unit string of the time axis
---@field unit_s number
---@field from number the axis's ends
---@field to number
---@field step_s number a column's length
---@field middle integer the burst's column, from 0
---@field half integer columns shown on each side of it
---@field shown {from: integer, to: integer} those columns, from 1
---@field width integer columns
---@field band {first_row: integer, end_row: integer}
---@field band_share number

local figures = {}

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
---@param fit? ws.BurstFit
---@return integer half the columns shown on each side of the middle one
---@return any cut
---@return ws.DynspecInfo
local function read(stream, burst, opt, fit)
  local h = streams.values(stream)
  local finest, several = burst.width_s / clamp(burst.snr / 6, 2.5, 12), fit and burst.parts[2]
  for _, part in ipairs(several and burst.parts or {}) do
    finest = math.min(finest, math.max(part.fwhm_s, burst.width_s / 40) / clamp(part.snr / 6, 2, 6))
  end
  local own_s = fit and math.max(fit.values.to_s - burst.time_s, burst.time_s - fit.values.from_s) or 0
  local widths = opt.widths or several and 3 or WIDTHS_SHOWN
  local usual_s = math.max(widths * burst.width_s, 2 * own_s, widths / 2 * (burst.scattering_s or 0), 20 * h.tsamp_s)
  local reach_s = opt.span_s and opt.span_s / 2 or usual_s
  local step_s = opt.nsamp and 2 * reach_s / opt.nsamp or finest
  local most = math.min(dynspec.most_columns(stream) // 4, MOST_COLUMNS)
  local bin = math.max(1, math.floor(step_s / h.tsamp_s + 0.5), math.ceil(reach_s / h.tsamp_s / most))
  local half = math.ceil(reach_s / (bin * h.tsamp_s))
  -- A hasty figure reads only as far as its DM-time plane can reach, and so knows its noise to about 5%.
  local margin = math.min(NOISE_COLUMNS // 2, opt.hasty and 3 * half or math.maxinteger)
  local middle, width = half + math.max(half, margin), math.ceil(burst.width_s / (bin * h.tsamp_s))
  local request = {
    first = math.floor((burst.time_s - h.start_s) / h.tsamp_s - (middle + 0.5) * bin + 0.5),
    bin = bin,
    columns = 2 * middle + 1,
    dm = burst.dm,
    dispersion_constant = burst.dispersion_constant,
    skip_first = middle - math.min(3 * width, half),
    skip_end = middle + math.min(6 * width, half) + 1,
    steady_over = math.min(math.max(width, 4), middle),
  }
  if fit then
    return half, fits.read(stream, fit, request)
  elseif opt.cleaning ~= nil then
    return half, burst_c.read(fits.reader(stream, opt.cleaning), request)
  end
  return half, c.read(stream, request)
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
---@param frame ws.BurstFrame
---@return ws.Panel
---@return number noise what the sum was divided by
local function profile_panel(cut, info, frame)
  local line, noise = dynspec.profile(cut, info, frame.band)
  line.x = { first = frame.from + info.step_s / 2, step = info.step_s, count = 2 * frame.half + 1 }
  line.y = line.y:slice(frame.shown) - select(2, c.noise(line.y)) -- other bursts raise the rows' means
  return { y = { label = "Intensity (σ)" }, line }, noise
end

---Replaces the cut-out's samples by the model, and draws its profile. Other bursts' part in that is dashed.
---@param panel ws.Panel
---@param cut userdata
---@param fit ws.BurstFit
---@param frame ws.BurstFrame
---@param noise number
local function add_fit(panel, cut, fit, frame, noise)
  for _, with_neighbours in ipairs { false, fit.values.neighbours > 0 or nil } do
    burst_c.draw(cut, fit.model, with_neighbours)
    local y = c.sums(cut, frame.band)[1]:slice(frame.shown)
    local line = { kind = "line", x = panel[1].x, y = y / noise, colour = figure.COLOURS[with_neighbours and 1 or 2] }
    line.width, line.dashed, line.name = 0.9, with_neighbours, with_neighbours and "with neighbours" or "fit"
    table.insert(panel, 2, line)
  end
end

---A dot at each component's centre.
---@param waterfall ws.Panel
---@param burst ws.BurstPicture
---@param frame ws.BurstFrame
local function mark_components(waterfall, burst, frame)
  local dots = { kind = "dots", x = {}, y = {}, colour = figure.COLOURS[2], radius = 2, guide = true }
  for _, part in ipairs(burst.parts[2] and burst.parts or {}) do
    dots.y[#dots.y + 1], dots.x[#dots.x + 1] = part.centre_mhz or (0 / 0), (part.time_s - burst.time_s) / frame.unit_s
  end
  waterfall[2] = dots.x[1] and dots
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
---@param unit? string
---@return ws.BurstFrame
local function frame_burst(info, burst, half, unit)
  local step_s, band, middle = info.step_s, rows_of_band(info, burst), info.columns // 2
  unit = unit or half * step_s > 2 and "s" or half * step_s < 5e-4 and "µs" or "ms"
  info.first_s, info.step_s = (info.first_s - burst.time_s) / UNITS_S[unit], step_s / UNITS_S[unit]
  return {
    unit = unit,
    unit_s = UNITS_S[unit],
    from = info.first_s + (middle - half) * info.step_s,
    to = info.first_s + (middle + half + 1) * info.step_s,
    step_s = step_s,
    middle = middle,
    half = half,
    shown = { from = middle - half + 1, to = middle + half + 1 },
    width = math.max(1, math.floor(burst.width_s / step_s + 0.5)),
    band = band,
    band_share = (band.end_row - band.first_row) / info.rows,
  }
end

---@param burst ws.BurstPicture
---@param frame ws.BurstFrame
---@return integer rows that leave the burst visible in each
local function rows_for(burst, frame)
  return math.floor(clamp(burst.snr ^ 2 / (1.5 * frame.width * PIXEL_POWER * frame.band_share), 16, 256))
end

---@param stream userdata
---@param burst ws.BurstPicture
---@param opt table nchan, nsamp, span_s, residuals, hasty, and `cleaning` as from fits.cleaning; all optional
---@param target ws.PlotTarget
---@param fit? ws.BurstFit
---@return ws.Figure
function figures.whole(stream, burst, opt, target, fit)
  local half, cut <close>, info = read(stream, burst, opt, fit)
  local frame = frame_burst(info, burst, half)
  local profile, noise = profile_panel(cut, info, frame)
  local fig, rows = { rows = { 1 }, profile }, opt.nchan or math.min(rows_for(burst, frame), target.down * 2 // 3)
  local waterfall = info.rows > 1 and waterfall_panel(cut, info, frame, rows, (select(2, canvas.extent(profile[1].y))))
  local time_label = ("Time (%s)"):format(frame.unit)
  local group = { group = -(-info.rows // rows) }
  local samples = waterfall and opt.residuals and c.sums(cut, group)
  local plane = waterfall and not samples and dm_time_panel(cut, info, burst, frame) or nil
  if fit and (samples or not target.cells) then
    add_fit(profile, cut, fit, frame, noise)
  end
  if waterfall and samples then
    local image = lists.merge({}, waterfall[1])
    image.values, image.low, image.high = (samples - c.sums(cut, group)) / c.noise(samples), -3.5, 3.5
    image.bar = "Residual (σ)"
    plane = { row = 3, x = { from = frame.from, to = frame.to, label = time_label }, y = waterfall.y, image }
  end
  if waterfall then
    local _ = fit and waterfall.y.label == words.FREQUENCY and mark_components(waterfall, burst, frame)
    arrange(fig, waterfall, plane, frame, target.cells)
  end
  for _, panel in ipairs(fig) do
    local label = (panel.last_row or panel.row or 1) == #fig.rows and time_label or nil
    panel.x = panel.x or { from = frame.from, to = frame.to, label = label }
  end
  return fig
end

---The profile and the waterfall alone, with only the columns that are shown, for a gallery.
---@param stream userdata
---@param fit ws.BurstFit
---@return ws.Panel profile
---@return ws.Panel? waterfall
function figures.small(stream, fit)
  local half, cut <close>, info = read(stream, fit.values, { widths = 3 }, fit)
  local frame = frame_burst(info, fit.values, half, "ms")
  local profile, noise = profile_panel(cut, info, frame)
  local rows, peak = math.min(rows_for(fit.values, frame), 128), select(2, canvas.extent(profile[1].y))
  local waterfall = info.rows > 1 and waterfall_panel(cut, info, frame, rows, peak) or nil
  add_fit(profile, cut, fit, frame, noise)
  profile.x = { from = frame.from, to = frame.to }
  if waterfall then
    local image = waterfall[1]
    image.values = image.values:slice { axis = 2, from = frame.shown.from, to = frame.shown.to }
    waterfall.x, image.x0, image.x1, image.bar = { from = frame.from, to = frame.to }, frame.from, frame.to, nil
  end
  return profile, waterfall
end

return figures
