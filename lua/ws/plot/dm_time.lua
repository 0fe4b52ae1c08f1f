-- The DM-time plane of a dedispersed stream. Reading thousands of trials by direct sums would take minutes, so
-- the picture comes from the stream's input, at the finest resolution that a second's work allows. A pixel holds
-- the highest S/N among its times, trials and widths, which keeps a burst narrower than it in sight.
local c = require "ws.c.dynspec"
local canvas = require "ws.c.canvas"
local dispersion = require "ws.dispersion"
local dynspec = require "ws.plot.dynspec"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local ADDITIONS, MAX_TRIALS = 3e9, 1 << 14
local MAX_SERIES = 1 << 17 -- columns; each thread keeps its own sub-bands of this length
local COLUMNS, ROWS = 240, 140 -- few enough that one bright pixel catches the eye
local TRIAL_STEP = 1.5 -- columns of sweep
local WIDEST = 32 -- columns
local WIDTH_ADDITIONS = 32 -- what trying the widths costs at each point
-- The S/N of the last colour: noise alone must not look bright, nor one bright burst make the others dim.
local LEAST_TOP_SNR, MOST_TOP_SNR = 8, 15

---@param stream userdata
---@param shown number samples
---@param sweep number samples, from the lowest DM to the highest
---@return integer bin samples a column
local function affordable_bin(stream, shown, sweep)
  local rows = math.min(streams.values(stream).nchan, c.MAX_ROWS)
  local by_work = math.sqrt((2 * math.sqrt(rows) + WIDTH_ADDITIONS) * shown * sweep / TRIAL_STEP / ADDITIONS)
  local by_memory = (shown + sweep) / math.min(dynspec.most_columns(stream), MAX_SERIES)
  return math.ceil(math.max(1, by_work, by_memory, sweep / TRIAL_STEP / MAX_TRIALS))
end

---@param stream userdata
---@param opt table
---@param target ws.PlotTarget
---@return ws.Figure
return function(stream, opt, target)
  local own, input, constant = streams.values(stream), streams.with_channels(stream)
  local h, notes = streams.values(input), {}
  local min_dm, max_dm = canvas.extent(own.dms)
  local sweep = (max_dm - min_dm) * dispersion.band_sweep_s(h, constant) / h.tsamp_s
  local first, count = math.floor((own.start_s - h.start_s) / h.tsamp_s + 0.5), own.length_s / h.tsamp_s
  local shown = opt.whole and count or math.min(count, math.max(dynspec.affordable(input), sweep / 2))
  local beyond = math.max(0, math.min(sweep, h.nsamp - first - shown))
  local bin = affordable_bin(input, shown, sweep)

  local request = { first = first, bin = bin, dm = min_dm, dispersion_constant = constant }
  request.columns = math.ceil((shown + beyond) / bin)
  local cut <close>, info = c.read(input, request)
  local trials = math.ceil(sweep / bin / TRIAL_STEP) + 1
  local rows = math.min(math.max(trials, #own.dms), ROWS, target.down)
  local plane = { first_dm = min_dm, trials = -(-trials // rows) * rows, columns = math.ceil(shown / bin) }
  plane.dm_step = math.max(max_dm - min_dm, 1e-9) / (plane.trials - 1)
  plane.pool = -(-plane.columns // math.min(opt.nsamp or COLUMNS, target.across))
  plane.max_width = math.max(1, math.min(WIDEST, plane.columns // 16))

  local values = dynspec.dm_time(cut, plane):reshape { rows, plane.trials // rows, -1 }
  values = values:max { axis = 2, skip_nan = true }
  local image = { kind = "image", values = values, peaks = true, bar = "S/N", low = opt.low }
  image.x0, image.x1 = info.first_s, info.first_s + image.values.shape[2] * plane.pool * info.step_s
  image.y0, image.y1 = min_dm - plane.dm_step / 2, min_dm + (plane.trials - 0.5) * plane.dm_step
  local _, peak = canvas.extent(image.values)
  image.high = opt.high or math.max(LEAST_TOP_SNR, math.min(peak, MOST_TOP_SNR))

  notes[1] = ("highest S/N in each pixel, for widths from %s"):format(words.duration(info.step_s))
  notes[2] = ("times at %.6g MHz"):format(h.ref_freq_mhz)
  notes[3] = peak > image.high and ("peak S/N %.0f"):format(peak) or nil
  if shown < count then
    local message = "only the first %s of %s: slice, or plot with whole = true"
    notes[#notes + 1] = message:format(words.duration(shown * h.tsamp_s), words.duration(own.length_s))
  end
  local x = { label = "Time (s)", from = info.first_s, to = info.first_s + shown * h.tsamp_s }
  return { notes = notes, { x = x, y = { label = words.DM, from = image.y0, to = image.y1 }, image } }
end
