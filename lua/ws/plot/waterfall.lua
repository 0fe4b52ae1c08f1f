-- A stream against time: its waterfall, or its series if it has one channel.
local c = require "ws.c.dynspec"
local check = require "ws.check"
local columns = require "ws.plot.columns"
local dynspec = require "ws.plot.dynspec"
local figure = require "ws.plot.figure"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local waterfall = {}

-- Finer pixels show less: a burst's S/N is shared among more of them.
local COLUMNS, ROWS = 512, 128
local SERIES_COLUMNS = 1 << 22

-- Cleaning examines a whole window to give any of it, so a long cleaned stream is sampled in few places.
local LEAST_STRETCHES, MOST_STRETCHES = 16, 128

---About how many of the stream's samples its cleaning examines at once; nil unless it can be read anywhere.
---@param stream userdata
---@return integer?
local function cleaning_window(stream)
  local state = streams.state(stream)
  local window_s = state.cleaning and state.cleaning.window_s
  if window_s and not state.plan then
    return math.ceil(math.min(2 ^ 22, math.max(1.5 * window_s / streams.values(stream).tsamp_s, 2048)))
  end
end

---Unbroken stretches, spread evenly over the stream, each of which stands for the time up to the next.
---@param h table
---@param most_columns integer
---@param stretches integer
---@param length integer samples
---@param notes string[]
---@return table request
local function sample_stretches(h, most_columns, stretches, length, notes)
  stretches = math.min(stretches, most_columns)
  local stretch = math.min(most_columns // stretches, length)
  local request = { first = 0, stretch = stretch, columns = stretch * stretches, take = length // stretch }
  request.bin = h.nsamp // request.columns
  local message = "sampled: %s is drawn across each %s; slice, or plot with whole = true"
  local taken_s, across_s = stretch * request.take * h.tsamp_s, stretch * request.bin * h.tsamp_s
  notes[#notes + 1] = message:format(words.duration(taken_s), words.duration(across_s))
  return request
end

---Chooses what to read, and says in `notes` what is left out.
---@param stream userdata
---@param most_columns integer
---@param opt table
---@param notes string[]
---@return table request
local function choose_reading(stream, most_columns, opt, notes)
  local h = streams.values(stream)
  most_columns = math.min(most_columns, dynspec.most_columns(stream) // (h.nchan == 1 and 4 or 1))
  local count, affordable = h.nsamp, opt.whole and h.nsamp or dynspec.affordable(stream)
  local window = not opt.dm and h.nchan > 1 and cleaning_window(stream)
  if window then
    local stretches = math.max(LEAST_STRETCHES, math.min(affordable // window, MOST_STRETCHES))
    if count > math.max(affordable, stretches * window // 2) then
      return sample_stretches(h, most_columns, stretches, window // 8, notes)
    end
    affordable = count
  end
  -- A sweep reaches far past its start, so skipping about would save nothing.
  if count > affordable and (c.is_serial(stream) or h.dms) then
    count = affordable
    local message = "only the first %s of %s: slice, or plot with whole = true"
    notes[#notes + 1] = message:format(words.duration(count * h.tsamp_s), words.duration(h.length_s))
  end
  local bin = -(-count // (count > affordable and math.min(most_columns, 2 * COLUMNS) or most_columns))
  local request = { first = 0, bin = bin, columns = (count + bin // 2) // bin }
  if count > affordable then
    request.take = math.max(1, math.min(bin, affordable // 4 // request.columns))
    local message = "sampled: only the first %s of each %s was read; slice, or plot with whole = true"
    notes[#notes + 1] = message:format(words.duration(request.take * h.tsamp_s), words.duration(bin * h.tsamp_s))
  end
  return request
end

---A sweep that starts in a slice may end after it, so a dedispersed picture looks past the slice's end.
---@param stream userdata
---@return any wider
---@return integer first the stream's first sample in it
local function past_the_slice(stream)
  local state = streams.state(stream)
  local step = state.steps[#state.steps]
  if step.stage ~= "slice" and step.stage ~= "mask" and step.stage ~= "rfifind" then
    return stream, 0
  end
  local h, parent, first = streams.values(stream), past_the_slice(state.input)
  if step.stage == "mask" then
    return streams.derive(parent, step, require("ws.c.stream").mask), first
  elseif step.stage == "rfifind" then
    return parent:mask(step.file.path), first
  end
  return parent:slice { from_mhz = h.freqs_mhz[1], to_mhz = h.freqs_mhz[h.nchan] }, first + step.first
end

---@param h table
---@param info ws.DynspecInfo
---@param label string?
---@return ws.Axis
local function time_axis(h, info, label)
  return { label = label, from = h.start_s, to = h.start_s + math.min(h.length_s, info.columns * info.step_s) }
end

---@param stream userdata
---@param opt table
---@return ws.Figure
function waterfall.series(stream, opt)
  local steady, remark = require "ws.stream.ramp" (stream)
  local h, notes = streams.values(steady), { remark }
  local cut <close>, info = c.read(steady, choose_reading(steady, opt.nsamp or SERIES_COLUMNS, opt, notes))
  local line = dynspec.profile(cut, info)
  line.colour, line.width, line.steps = figure.COLOURS[1], 0.5, info.columns < 1000
  table.insert(notes, 1, words.duration(info.step_s) .. " a point")
  if h.dm then
    table.insert(notes, 1, ("DM %.7g, times at %.6g MHz"):format(h.dm, h.ref_freq_mhz))
  end
  local y = { label = "Intensity (σ)", from = opt.low, to = opt.high }
  return { notes = notes, { x = time_axis(h, info, "Time (s)"), y = y, line } }
end

---A cleaned stream has no bandpass left, so its panel shows the mask instead.
---@param stream userdata
---@param info ws.DynspecInfo
---@return ws.Panel
local function side_panel(stream, info)
  local centres, axis = dynspec.frequency_axis(info)
  local panel = { row = 2, column = 2, y = { from = axis.from, to = axis.to } }
  panel.x = { label = "Mean", log = columns.needs_log(info.levels) }
  panel[1] = { kind = "line", x = info.levels, y = centres, width = 0.5, colour = figure.COLOURS[1] }
  if streams.state(stream).cleaning then
    panel.x, panel[1].x = { label = "Masked (%)", from = -8, to = 108 }, ws.array(info.absent_shares) * 100
  end
  local places = (ws.range(0, info.rows - 1) * centres.step + centres.first):totable()
  columns.shade_masked(panel, "y", places, info.absent_shares, math.abs(centres.step))
  return panel
end

---The share of each pixel that is masked, which the waterfall shows only where it is all.
---@param cut userdata
---@param info ws.DynspecInfo
---@return table layer
local function mask_image(cut, info)
  local layer = dynspec.image(cut, info, info.rows)
  layer.values = ws.where(layer.values:isnan(), 100, 0)
  layer.low, layer.high, layer.bar = 0, 100, "Masked (%)"
  return layer
end

---@param stream userdata
---@param opt table with `mask`, a panel of the mask is added
---@param target ws.PlotTarget
---@return ws.Figure
function waterfall.figure(stream, opt, target)
  local h, notes = streams.values(stream), {}
  local most_columns = opt.nsamp or math.min(COLUMNS, target.across)
  local request, source = choose_reading(stream, most_columns, opt, notes), stream
  if opt.dm then
    source, request.first = past_the_slice(stream)
    request.dm, request.dispersion_constant = opt.dm, opt.dispersion_constant
  elseif h.nsamp == 1 then
    check.fail "stream:plot: a waterfall needs more than one time sample; :bandpass():plot() shows a single spectrum"
  end
  local cut <close>, info = c.read(source, request)
  local most_rows = opt.nchan or math.min(ROWS, target.cells and target.down * 4 // 5 or target.down)
  local image, group = dynspec.image(cut, info, most_rows)
  image.low, image.high = opt.low or -2.5, opt.high or 4.5

  local masked = ws.array(info.absent_shares):mean()
  local row_width = words.bandwidth(group * info.row_width_mhz)
  table.insert(notes, 1, ("pixels of %s × %s"):format(words.duration(info.step_s), row_width))
  if opt.dm then
    table.insert(notes, 1, ("dedispersed at DM %.7g, times at %.6g MHz"):format(opt.dm, h.ref_freq_mhz))
  end
  notes[#notes + 1] = masked > 0 and ("%.2g%% masked or missing"):format(math.min(100 * masked, 99)) or nil

  local _, frequency = dynspec.frequency_axis(info)
  local fig = { notes = notes, rows = { 1, 4 }, columns = { 6, not target.cells and 1 or nil } }
  fig[1] = { x = time_axis(h, info), y = { label = "Sum (σ)" }, (dynspec.profile(cut, info)) }
  fig[2] = { row = 2, x = time_axis(h, info, "Time (s)"), y = frequency, image }
  fig[3] = not target.cells and side_panel(stream, info) or nil
  if opt.mask then
    fig.rows[3], fig[2].x.label = 4, nil
    fig[4] = { row = 3, x = time_axis(h, info, "Time (s)"), y = select(2, dynspec.frequency_axis(info)) }
    fig[4][1] = mask_image(cut, info)
  end
  return fig
end

return waterfall
