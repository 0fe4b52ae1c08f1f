-- A burst's dedispersed samples and its model, in HDF5 or as an archive.
local c = require "ws.c.burst"
local dynspec = require "ws.plot.dynspec"
local fields = require "ws.burst.fields"
local files = require "ws.files"
local fits = require "ws.burst.fit"
local lists = require "ws.lists"
local polarisation = require "ws.polarisation.measure"
local reader = require "ws.c.dynspec"
local streams = require "ws.stream"

local save = {}

local LEAST_COLUMNS, USUAL_COLUMNS = 256, 2048
local SPANS = 8 -- of the burst's own; the rest gives the noise

---A power of two of columns, as programs that read archives like, with the burst in their middle.
---@param stream userdata
---@param fit ws.BurstFit
---@param opt table
---@return any cut
---@return ws.DynspecInfo
---@return any stokes [I, Q, U, V][channel][time] in the stream's units, if it has them
local function read(stream, fit, opt)
  local h, b = streams.values(stream), fit.values
  local own = (b.to_s - b.from_s) / h.tsamp_s
  local samples = opt.span_s and opt.span_s / h.tsamp_s or math.max(SPANS * own, LEAST_COLUMNS)
  local most = 1 << math.floor(math.log(math.min(opt.nsamp or USUAL_COLUMNS, dynspec.most_columns(stream)), 2))
  local bin = math.ceil(samples / most)
  local columns = 1 << math.max(5, math.ceil(math.log(samples / bin, 2)))
  local half = math.min(math.ceil(own / bin), columns // 2)
  local request = {
    first = math.floor(((b.from_s + b.to_s) / 2 - h.start_s) / h.tsamp_s) - columns // 2 * bin,
    bin = bin,
    columns = columns,
    skip_first = columns // 2 - half,
    skip_end = columns // 2 + half,
  }
  local cut, info = fits.read(stream, fit, request)
  return cut, info, polarisation.wanted(stream) and not opt.model and require("ws.c.polarisation").cut(stream, request)
end

---@param path string
---@param stream userdata
---@param fit ws.BurstFit
---@param opt table
function save.h5(path, stream, fit, opt)
  local cut <close>, info, stokes = read(stream, fit, opt)
  local h, times = streams.values(stream), {}
  for i = 1, info.columns do
    times[i] = info.first_s + (i - 0.5) * info.step_s
  end
  local arrays = { { "time_s", ws.array(times) }, { "freq_mhz", ws.array(info.freqs_mhz) } }
  for i, name in ipairs { "data", "model", "model_with_neighbours" } do
    local _ = i > 1 and c.draw(cut, fit.model, i == 3)
    arrays[#arrays + 1] = { name, reader.sums(cut, { group = 1 }) }
  end
  for i, name in ipairs(stokes and { "i", "q", "u", "v" } or {}) do
    arrays[#arrays + 1] = { "stokes_" .. name, stokes[i] }
  end
  local parts = fields.components(fit.values)
  for _, name in ipairs(fields.COMPONENT) do
    arrays[#arrays + 1] = { "component_" .. name, ws.array(parts[name]) }
  end
  local attributes = { { "source", h.source }, { "telescope", h.telescope }, { "tsamp_s", info.step_s } }
  lists.append(attributes, { { "start_mjd_day", h.mjd_day }, { "start_mjd_s", h.mjd_s } })
  local row = fields.row(fit.values, fields.NAMES)
  row.unsmeared = row.unsmeared and 1 or 0
  for _, name in ipairs(fields.NAMES) do
    attributes[#attributes + 1] = { name, row[name] }
  end
  files.write(path, require("ws.c.hdf5").encode(arrays, attributes), streams.state(stream).inputs)
end

---@param path string
---@param stream userdata
---@param fit ws.BurstFit
---@param opt table
function save.ar(path, stream, fit, opt)
  local cut <close>, _, stokes = read(stream, fit, opt)
  if opt.model then
    c.draw(cut, fit.model, true)
  end
  files.replace(path, streams.state(stream).inputs, c.save_archive, cut, stream, path, fit.values, stokes)
end

return save
