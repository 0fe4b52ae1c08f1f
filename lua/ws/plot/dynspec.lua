-- What the figures of streams share: how much to read, and the panels made from a cut-out.
local c = require "ws.c.dynspec"
local streams = require "ws.stream"
local words = require "ws.plot.words"

---What ws.c.dynspec.read says of a cut-out.
---@class ws.DynspecInfo
---@field rows integer
---@field columns integer
---@field first_s number
---@field step_s number
---@field row_width_mhz number
---@field freqs_mhz number[]
---@field levels number[]
---@field absent_shares number[]

local dynspec = {}


-- How many of the file's samples a plot reads unless it is asked for the whole: about a second's work.
local BUDGET = 1 << 29
local MAX_CELLS = 1 << 25

---How many of the stream's own time samples that comes to.
---@param stream userdata
---@return integer
function dynspec.affordable(stream)
  local file = streams.values(streams.lineage(stream)[1])
  local cost = file.nchan * streams.values(stream).tsamp_s / file.tsamp_s
  return math.max(1, math.floor(BUDGET / (c.is_serial(stream) and 2 * cost or cost)))
end

---How many columns a cut-out of the stream may have, within the user's memory.
---@param stream userdata
---@return integer
function dynspec.most_columns(stream)
  local memory = ws.settings().memory
  local cells = memory > 0 and math.min(memory // 8, MAX_CELLS) or MAX_CELLS
  return math.max(64, cells // math.min(streams.values(stream).nchan, c.MAX_ROWS))
end

---The rows' places on an axis: frequencies if they are evenly spaced, and otherwise numbers.
---@param info ws.DynspecInfo
---@return {first: number, step: number, count: integer} centres
---@return ws.Axis
function dynspec.frequency_axis(info)
  local freqs, rows = info.freqs_mhz, info.rows
  local step = rows > 1 and (freqs[rows] - freqs[1]) / (rows - 1) or info.row_width_mhz
  local first, label = freqs[1], words.FREQUENCY
  for i, freq in ipairs(freqs) do
    if step == 0 or math.abs(freq - freqs[1] - (i - 1) * step) > 0.5 * math.abs(step) then
      first, step, label = 1, 1, "Channel (uneven in frequency)"
      break
    end
  end
  local a, b = first - step / 2, first + (rows - 0.5) * step
  return { first = first, step = step, count = rows }, { label = label, from = math.min(a, b), to = math.max(a, b) }
end

---The waterfall as an image layer with at most `most` rows, and how many of the cut-out's are in each.
---@param cut userdata
---@param info ws.DynspecInfo
---@param most integer
---@return table layer
---@return integer group
function dynspec.image(cut, info, most)
  local centres, group = dynspec.frequency_axis(info), -(-info.rows // most)
  local values, y0 = c.sums(cut, { group = group }), centres.first - centres.step / 2
  local layer = { kind = "image", values = values / c.noise(values), bar = "Intensity (σ)" }
  layer.y0, layer.y1 = y0, y0 + #values * group * centres.step
  layer.x0, layer.x1 = info.first_s, info.first_s + info.columns * info.step_s
  return layer, group
end

---The sum over rows as a line layer, in units of its own noise, which real channels partly share.
---@param cut userdata
---@param info ws.DynspecInfo
---@param rows? {first_row: integer, end_row: integer}
---@return table layer
---@return number noise what the sum was divided by
function dynspec.profile(cut, info, rows)
  local x = { first = info.first_s + info.step_s / 2, step = info.step_s, count = info.columns }
  local sum = c.sums(cut, rows or {})[1]
  local noise = c.noise(sum)
  return { kind = "line", x = x, y = sum / noise, steps = true, width = 0.6 }, noise
end

---A DM-time plane, with S/N against the noise of its middle trial.
---@param cut userdata
---@param plane table the request
---@return any
function dynspec.dm_time(cut, plane)
  local middle = { first_dm = plane.first_dm + plane.trials // 2 * plane.dm_step, trials = 1 }
  middle.first_row, middle.end_row, middle.min_width = plane.first_row, plane.end_row, plane.min_width
  return c.dm_time(cut, plane) / c.noise(c.dm_time(cut, middle))
end

return dynspec
