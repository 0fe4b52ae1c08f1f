-- What can be made of a fold: arrays, files, a figure and a page.
local c = require "ws.c.fold"
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local dispersion = require "ws.dispersion"
local files = require "ws.files"
local measures = require "ws.polarisation.measure"
local predictors = require "ws.fold.predictor"
local profiles = require "ws.polarisation.profile"
local results = require "ws.fold.result"
local sites = require "ws.fold.sites"
local streams = require "ws.stream"
local tables = require "ws.table"

local EXAMPLE = "obs:fold{period_s = 0.1, dm = 30}"
local ARCHIVES = { ar = true, rf = true, fits = true }

local MARGIN_S = 10 -- of an archive's predictor, beyond the data

---What an archive holds besides its profiles. The predictor lets PSRCHIVE add sub-integrations, and refold them.
---@param fold table
---@return table
local function archive_labels(fold)
  local state = results.state(fold)
  local h, site = streams.values(state.stream), state.target.site
  local position = state.target.position or h
  local labels = { source = results.source(fold), ra_deg = position.ra_deg, dec_deg = position.dec_deg, par = {} }
  labels.telescope = h.barycentric and "SSB" or site and sites.named(site.name) and site.name or h.telescope
  for _, line in files.lines(state.target.par or "") do
    local plain = line:sub(1, 1024):gsub("%s", " "):gsub("[^ -~]", "?")
    labels.par[#labels.par + 1] = plain:find "^ *[^ #]" and plain or nil
  end
  local function word(text)
    return (text or "") ~= "" and text:gsub("[^!-~]", "_"):sub(1, 60) or "unknown"
  end
  local predicted = { name = word(labels.source), site = word(sites.code(labels.telescope or "")), dm = fold.dm }
  predicted.centre_mhz = (h.freqs_mhz[1] + h.freqs_mhz[h.nchan]) / 2
  local sweep_s = state.target.starts_s and dispersion.sweep_s(h.ref_freq_mhz, predicted.centre_mhz) or 0
  labels.predictor = predictors.encode(function(time_s)
    return c.archive_phase(state.cube, state.stream, time_s)
  end, h, predicted, MARGIN_S + fold.period_s + math.abs(fold.dm * sweep_s))
  return labels
end

---@param fold table
local function need_stokes(fold)
  if not results.state(fold).stokes then
    check.fail "this fold holds total intensity alone; fold with stokes = true"
  end
end

declare.define {
  name = "fold:profile",
  help = "The dedispersed profile at the refined values, less its mean and in units of its noise.",
  options = {
    { "by", { "time", "frequency" }, help = "keep sub-integrations or sub-bands apart, as [row, bin]" },
    { "product", { "I", "Q", "U", "V" }, default = "I", help = "of a fold of Stokes parameters, in I's units" },
  },
  returns = "array",
  example = EXAMPLE .. ':profile{by = "time"}',
  run = function(fold, opt)
    require "ws.array"
    if opt.product ~= "I" then
      need_stokes(fold)
    end
    local rows = c.profiles(results.state(fold).cube, opt.by or "whole", ("IQUV"):find(opt.product) - 1)
    return opt.by and rows or rows[1]
  end,
}

declare.define {
  name = "fold:polarisation",
  help = "Measure the polarisation of a fold of Stokes parameters, perhaps at a known RM. The result can be drawn.",
  options = measures.OPTIONS,
  returns = "polarisation",
  example = profiles.EXAMPLE,
  run = function(fold, opt)
    need_stokes(fold)
    return profiles.new(results.stokes_profiles(fold), opt)
  end,
}

declare.define {
  name = "fold:save",
  help = "Write the fold as a PSRFITS archive (`.ar`, `.rf` or `.fits`), or its measurements as a table of one row.",
  args = { { "path", "path", help = "the archive, or a `.csv` or `.npy` file" } },
  example = EXAMPLE .. ':save "pulsar.ar"',
  run = function(fold, path)
    local state, extension = results.state(fold), files.extension(path)
    if ARCHIVES[extension] then
      files.replace(path, results.inputs(fold), c.save, state.cube, state.stream, path, archive_labels(fold))
    elseif extension == "csv" or extension == "npy" or path == "-" then
      local row = results.row(fold)
      tables.from_rows({ row }, getmetatable(row).__order, results.inputs(fold)):save(path)
    else
      check.fail("%s: a fold is written as .ar, .rf or .fits, and its measurements as .csv or .npy", path)
    end
  end,
}

define_plot {
  class = "fold",
  help = "Draw the profile, the pulse through time and across the band, and S/N against DM, period and derivative.",
  size = { 10, 6.4 },
  example = EXAMPLE .. ':plot "pulsar.png"',
  inputs = results.inputs,
  figure = function(fold, _, target)
    return require "ws.fold.figure" (fold, target)
  end,
}
