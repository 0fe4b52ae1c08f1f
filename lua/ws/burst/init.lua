-- ws.burst: one burst's DM, time, components, spectrum, scattering and fluence.
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local dispersion = require "ws.dispersion"
local fields = require "ws.burst.fields"
local files = require "ws.files"
local fits = require "ws.burst.fit"
local lists = require "ws.lists"
local polarisation = require "ws.polarisation.measure"
local session = require "ws.c.session"
local streams = require "ws.stream"
local tables = require "ws.table"
local text = require "ws.burst.text"
local words = require "ws.plot.words"

local bursts = {}

local Burst, states, new = declare.sealed_class {
  name = "burst",
  help = "What ws.burst measured.",
  fields = fields.BURST,
}

function Burst.__tostring(burst)
  return text.block(states[burst].values)
end

---@param stream userdata
---@param fit ws.BurstFit
---@return table burst
function bursts.new(stream, fit)
  local values = lists.merge({ components = fields.components(fit.values) }, fit.values)
  return new { values = values, stream = stream, model = fit.model, cleaning = fit.cleaning }
end

---@type ws.Parameter[]
bursts.OPTIONS = {
  { "dm", "number", min = -1e6, max = 1e6, help = "hold the DM at this, for the fit, the times and the figure" },
  { "sefd_jy", "number", above = 0, help = "system equivalent flux density toward the burst, to get its fluence" },
  { "npol", "integer", default = 2, min = 1, max = 2, help = "polarisations summed in the data, for the fluence" },
  { "distance_mpc", "number", above = 0, max = 1e7, help = "luminosity distance, to get the energy" },
  { "redshift", "number", default = 0, min = 0, max = 100, help = "for the energy" },
  { "site", "string|record", help = "for `mjd_bary`, as for `:fold`; the header's telescope if not given" },
  { "ra_deg", "number", min = 0, max = 360, help = "the source's position, for `mjd_bary`; the header's if not given" },
  { "dec_deg", "number", min = -90, max = 90, help = "likewise" },
  { "clean", "boolean", default = true, help = "remove interference as a search does, unless the stream is cleaned" },
  dispersion.option "the plan's, or the usual one, unless given",
  table.unpack(polarisation.OPTIONS),
}

---@param count integer
---@param dm number
---@return string
function bursts.unsmeared_warning(count, dm)
  local message = "%s narrower than the channels would smear it, so they are taken to be dedispersed already; to "
    .. "say so, open the file with coherent_dm=%.1f"
  return message:format(count > 1 and ("each of %d bursts is"):format(count) or "the burst is", dm)
end

declare.define {
  name = "burst",
  help = "Measure a burst by fitting scattered Gaussian components to its samples, together with any close neighbours. "
    .. "The burst is the one nearest to the given time, within two widths; with no `width_s`, it is the brightest "
    .. "within 50 ms.",
  args = {
    { "obs", "stream", help = "the observation" },
    { "candidate", "record|burst", help = "a row of candidates, or `{time_s =, dm =}` with perhaps `width_s`" },
  },
  options = lists.append({
    { "others", "table|record[]", help = "other candidates, each of which keeps the components that are nearer to it" },
  }, bursts.OPTIONS),
  returns = "burst",
  example = "ws.burst(obs, found[1], {sefd_jy = 30})",
  run = function(obs, candidate, opt)
    local stream, constant = streams.with_channels(obs)
    opt.dispersion_constant = opt.dispersion_constant or constant
    local guess = fits.guess(check.is(candidate, "burst") and states[candidate].values or candidate, stream, opt)
    fits.check_options(stream, opt)
    local others = check.is(opt.others, "table") and opt.others:totable() or opt.others or {}
    local fit = fits.measure(stream, guess, lists.map(others, fits.guess, stream, opt), opt)
    local b = fit.values
    if fits.is_clipped(b) then
      local message = "%.0f%% of the burst at %.4f s saturates the digitiser, so "
      local restored = ("the fit to its flanks supplies %.0f%% of its fluence"):format(100 * b.restored_share)
      local outcome = b.restored_share > 0.005 and restored or "its flux is too low"
      session.warn(message:format(100 * b.saturated_share, b.time_s) .. outcome)
    end
    if fits.has_strayed(b, check.is(candidate, "burst") and b or candidate) then
      local message = "the fit at %.4f s is far brighter or wider than its candidate, and may be of something else"
      session.warn(message:format(b.time_s))
    end
    if b.unsmeared then
      session.warn(bursts.unsmeared_warning(1, b.dm))
    end
    return bursts.new(stream, fit)
  end,
}

declare.define {
  name = "burst:save",
  help = "Write the measurements as a table of one row. Or write the dedispersed samples: as `.h5`, with the model, "
    .. "the axes and the measurements; or as `.ar`, a PSRFITS archive.",
  args = { { "path", "path", help = "a `.csv`, `.npy`, `.fits`, `.h5` or `.ar` file" } },
  options = {
    { "span_s", "number", above = 0, max = 1e6, help = "samples: the least time to keep; 8 times the burst's own" },
    { "nsamp", "integer", min = 32, max = 1 << 20, help = "samples: average to at most this many; 2048 if not given" },
    { "model", "boolean", default = false, help = "an archive: write the model in place of the samples" },
  },
  example = 'ws.burst(obs, found[1]):save "burst.csv"',
  run = function(burst, path, opt)
    local state = states[burst]
    local write = require("ws.burst.save")[files.extension(path)]
    if write then
      return write(path, state.stream, state, opt)
    end
    tables.from_rows({ burst:row() }, fields.NAMES, streams.state(state.stream).inputs):save(path)
  end,
}

declare.define {
  name = "burst:row",
  help = "The measurements as a row for ws.table, with NaN for those that it lacks.",
  returns = "record",
  example = "ws.table{ws.burst(obs, found[1]):row()}",
  run = function(burst)
    return fields.row(states[burst].values, fields.NAMES)
  end,
}

---@param stream userdata
---@param fit ws.BurstFit
---@param opt table
---@param target ws.PlotTarget
---@return ws.Figure
function bursts.figure(stream, fit, opt, target)
  if opt.polarisation and fit.values.linear_fraction then
    return require("ws.polarisation.figure").burst(stream, fit.values, opt)
  end
  local fig = require("ws.burst.figure").whole(stream, fit.values, opt, target, fit)
  fig.title, fig.notes = words.title(streams.values(stream), streams.state(stream).inputs), text.notes(fit.values)
  return fig
end

define_plot {
  class = "burst",
  help = "Draw the burst's profile with its fit, its dedispersed waterfall and spectrum, and its DM-time plane.",
  options = {
    { "span_s", "number", above = 0, max = 1e6, help = "the time to show; 24 widths if not given" },
    { "nchan", "integer", min = 1, help = "average channels to at most this many rows; chosen by S/N if not given" },
    { "nsamp", "integer", min = 2, help = "average in time to about this many columns; chosen by S/N if not given" },
    { "polarisation", "boolean", default = true, help = "draw that instead, if it was measured" },
    { "residuals", "boolean", default = false, help = "draw the data less the fit, in place of the DM-time plane" },
  },
  size = { 5, 6.2 },
  example = 'ws.burst(obs, found[1]):plot "burst.pdf"',
  inputs = function(burst)
    return streams.state(states[burst].stream).inputs
  end,
  figure = function(burst, opt, target)
    return bursts.figure(states[burst].stream, states[burst], opt, target)
  end,
}

return bursts
