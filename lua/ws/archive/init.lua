-- Folded archives, as ws.load gives them.
local c = require "ws.c.archive"
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local dispersion = require "ws.dispersion"
local format = require "ws.format"
local lists = require "ws.lists"
local read = require "ws.archive.read"
local tables = require "ws.table"

local archives = { EXAMPLE = 'obs:fold{period_s = 0.1, dm = 30}:save "pulsar.ar"\nws.load "pulsar.ar"' }

local Archive, states, new

---@param name string
---@param help string
---@return ws.Field
local function array_field(name, help)
  return { name, "array", help = help, get = function(archive) return states[archive][name]:copy() end }
end

---@param archive table
---@return table
local function subints(archive)
  local state = states[archive]
  local columns = { period_s = state.periods_s, length_s = state.lengths_s }
  columns.time_s = lists.map(state.epochs_s, function(epoch_s) return epoch_s - state.start_s end)
  return tables.from_columns(columns, #state.epochs_s, { "time_s", "length_s", "period_s" }, state.inputs)
end

Archive, states, new = declare.sealed_class {
  name = "archive",
  help = "Folded profiles from a PSRFITS file, by sub-integration, polarisation product and channel.",
  fields = {
    { "source", "string", help = "its name" },
    { "telescope", "string", help = "as the file has it" },
    { "mjd", "number", help = "the start, in UTC" },
    { "ra_deg", "number", optional = true, help = "J2000" },
    { "dec_deg", "number", optional = true, help = "J2000" },
    { "nsubint", "integer", help = "sub-integrations" },
    { "npol", "integer", help = "polarisation products" },
    { "nchan", "integer", help = "channels" },
    { "nbin", "integer", help = "bins in a turn" },
    { "pol_type", "string", help = "what the products are, such as `INTEN`, `AABBCRCI` or `IQUV`" },
    { "feed", "string", help = "`linear` or `circular`" },
    { "centre_mhz", "number", help = "the frequency that dedispersion refers to" },
    { "bandwidth_mhz", "number", optional = true, help = "negative if frequency falls from channel to channel" },
    { "dm", "number", help = "the header's, or else the ephemeris's" },
    { "rm_rad_m2", "number", help = "the header's" },
    { "dedispersed", "boolean", help = "whether the stored channels are" },
    { "backend_delay_s", "number", help = "`BE_DELAY`, which arrival times include" },
    { "par", "string", optional = true, help = "the text of the `.par` file that it carries" },
    array_field("freqs_mhz", "[sub-integration, channel]"),
    array_field("weights", "[sub-integration, channel]; 0 for what is masked"),
    { "subints", "table", help = "`time_s` of each one's first bin, `length_s` and `period_s`", get = subints },
  },
}

function Archive.__tostring(archive)
  local a, subint = states[archive].values, format.count(archive.nsubint, "sub-integration")
  return format.block(format.printable(("archive of %s"):format(a.source)), {
    { "start", format.printable(("MJD %.8f at %s"):format(a.mjd, a.telescope)) },
    { "time", ("%s, %s"):format(format.duration(ws.array(states[archive].lengths_s):sum()), subint) },
    { "band", ("%.6g MHz, %s"):format(a.centre_mhz, format.count(a.nchan, "channel")) },
    { "period", ("%.12g s, %d bins"):format(states[archive].periods_s[1], a.nbin) },
    { "DM", ("%.8g%s"):format(a.dm, a.dedispersed and ", dedispersed" or "") },
    { "products", format.printable(a.pol_type) },
  })
end

---@param archive table
---@return ws.ArchiveState
function archives.state(archive)
  return states[archive]
end

---@param path string
---@return table
function archives.load(path)
  return new(read.state(path))
end

---The delay at a frequency after the archive's centre.
---@generic T
---@param state ws.ArchiveState
---@param freq_mhz T a number or an array
---@return T
function archives.delay_s(state, freq_mhz)
  return dispersion.CONSTANT * state.values.dm * (freq_mhz ^ -2 - state.values.centre_mhz ^ -2)
end

---Total intensity, dedispersed to the centre frequency and summed in runs of sub-integrations and of channels.
---@param state ws.ArchiveState
---@param nrows integer
---@param nbands integer
---@param later? number[] turns by which to delay each sub-integration
---@return any profiles [row, band, bin]
---@return any weights [row, band]
---@return any freqs_mhz [row, band]
function archives.scrunch(state, nrows, nbands, later)
  local a, by_subint = state.values, { -1, 1 }
  local delays_s = archives.delay_s(state, state.freqs_mhz) * (a.dedispersed and 0 or 1)
  local turns = delays_s / ws.array(state.periods_s):reshape(by_subint) - ws.array(later or { 0 }):reshape(by_subint)
  local nproducts = a.npol == 1 and 1 or c.intensity_products(a.pol_type)
  if nproducts == 0 then
    local message = "%s: POL_TYPE %s does not say which products add up to intensity"
    check.fail(message, state.path, check.describe(a.pol_type))
  end
  local wanted = { nproducts = nproducts, nrows = nrows, nbands = nbands }
  return c.scrunch(state.profiles, state.weights, state.freqs_mhz, turns, wanted)
end

declare.define {
  name = "archive:read",
  help = "The profiles as they are stored, with their scales applied: [sub-integration, product, channel, bin].",
  returns = "array",
  example = archives.EXAMPLE .. ":read()",
  run = function(archive)
    return states[archive].profiles:copy()
  end,
}

archives.profile = declare.define {
  name = "archive:profile",
  help = "The weighted mean profile of total intensity, dedispersed to the centre frequency.",
  options = { { "by", { "time", "frequency" }, help = "keep sub-integrations or channels apart, as [row, bin]" } },
  returns = "array",
  example = archives.EXAMPLE .. ':profile{by = "time"}',
  run = function(archive, opt)
    local nrows, nbands = opt.by == "time" and archive.nsubint or 1, opt.by == "frequency" and archive.nchan or 1
    return archives.scrunch(states[archive], nrows, nbands):reshape(opt.by and { -1, archive.nbin } or { -1 })
  end,
}

define_plot {
  class = "archive",
  help = "Draw the profile of total intensity, and the pulse through time and across the band.",
  size = { 7, 6.4 },
  example = archives.EXAMPLE .. ':plot "pulsar.png"',
  inputs = function(archive)
    return states[archive].inputs
  end,
  figure = function(archive)
    return require "ws.archive.figure" (states[archive], function(nrows, nbands)
      return archives.scrunch(states[archive], nrows, nbands)
    end)
  end,
}

return archives
