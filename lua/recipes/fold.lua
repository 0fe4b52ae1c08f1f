-- Fold an observation at a pulsar's period.
local opt, files = ws.params {
  help = "Fold an observation by a period, a .par file, polycos, a predictor or a list of candidates, and write "
    .. "a diagnostic figure and an archive for each.",
  files = "one observation: a file, or its consecutive parts",
  options = {
    { "period_s", from = "stream:fold" },
    { "dm", from = "stream:fold" },
    { "accel_m_s2", from = "stream:fold" },
    { "period_dot", from = "stream:fold" },
    { "jerk_m_s3", from = "stream:fold" },
    { "jerk_error_m_s3", from = "stream:fold", help = "refine the jerk, this far either way" },
    { "par", from = "stream:fold" },
    { "polyco", from = "stream:fold" },
    { "candidates", "path", help = "fold every row of a table, or of PRESTO's or peasoup's list" },
    { "barycentric", from = "stream:fold_all" },
    { "refine", from = "stream:fold" },
    { "nbin", from = "stream:fold" },
    { "nsubint", from = "stream:fold" },
    { "subint_s", from = "stream:fold" },
    { "single_pulses", from = "stream:fold" },
    { "nchan", from = "stream:fold" },
    { "stokes", "boolean", default = false, help = "fold I, Q, U and V, and also write NAME.polarisation.png" },
    { "diode", "path", help = "calibrate with this recording or `.cf` of a noise diode; implies --stokes" },
    { "site", "string", help = "a telescope's name, or ITRF x,y,z in metres; the header's telescope unless given" },
    { "tsamp_s", "number", above = 0, help = "voltages only: time resolution to detect them at; 8e-6 unless given" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "out", "path", help = "write NAME.png, and NAME.ar in PSRFITS; for a list, NAME.csv and NAME_0001.png..." },
    { "report", "boolean", default = false, help = "also write NAME.html, a page with the figure and the mask" },
  },
  validate = function(given)
    local models = (given.period_s and 1 or 0) + (given.par and 1 or 0) + (given.polyco and 1 or 0)
    return models ~= (given.candidates and 0 or 1) and "give one of --period-s, --par, --polyco and --candidates"
      or given.candidates and given.report and "--report is for one fold; a list gets NAME.png and NAME.csv"
      or given.candidates and given.single_pulses and "--single-pulses is for one fold, not a list"
      or given.barycentric ~= nil and not given.candidates and "--barycentric goes with --candidates"
      or given.accel_m_s2 and given.period_dot and "give --accel-m-s2 or --period-dot, not both"
      or (given.accel_m_s2 or given.period_dot or given.jerk_m_s3) and not given.period_s
      and "a derivative goes with --period-s"
      or given.report and not given.out and "--report needs --out NAME"
  end,
}

ws.device() -- a GPU starts while the rest is prepared

local name = opt.out and opt.out:gsub("%.ar$", ""):gsub("%.png$", ""):gsub(opt.candidates and "%.csv$" or "^$", "")
if name then
  local endings = { opt.candidates and ".csv" or ".ar", ".png", opt.report and ".html" or nil }
  local inputs = { opt.mask, opt.strategy, opt.par, opt.polyco, opt.candidates, opt.diode }
  local clears = { ".html", ".polarisation.png", ".ar", ".csv", "_????*.png", "_????*.ar" }
  clears = opt.candidates and clears or { table.unpack(clears, 1, 2) }
  ws.claim_outputs(name, { writes = endings, clears = clears, inputs = inputs })
end

local stokes, dm = opt.stokes or opt.diode ~= nil, opt.dm

---@param paths string|string[]
---@return any
local function intensities(paths)
  local stream = ws.open(paths, opt.open)
  if stream.header.voltages then
    local ephemeris = (opt.par or opt.polyco) and { par = opt.par, polyco = opt.polyco, site = opt.site }
    dm = dm or ephemeris and stream:predict(ephemeris).dm
    if not dm then
      error("voltages are dedispersed coherently before they are folded, which needs --dm or an ephemeris with a DM", 0)
    end
    local detection = { tsamp_s = opt.tsamp_s or 8e-6, stokes = stokes and "IQUV" or nil }
    return stream:coherent { dm = dm, nchan = opt.nchan }:detect(detection)
  elseif opt.tsamp_s then
    error("--tsamp-s is for voltages; to overrule a header, use --open", 0)
  elseif opt.candidates and opt.dm then
    error("with --candidates, --dm is only for voltages: each candidate has its own", 0)
  end
  return stokes and stream:stokes() or stream
end

---@param fold any
---@param stem string
local function write(fold, stem)
  fold:save(stem .. ".ar")
  fold:plot(stem .. ".png")
  if fold.linear_fraction then
    fold:polarisation():plot(stem .. ".polarisation.png")
  end
end

local data = intensities(files)
if opt.diode then
  local is_folded = opt.diode:find "%.cf$" or opt.diode:find "%.ar$"
  data = data:calibrate { diode = is_folded and ws.load(opt.diode) or intensities(opt.diode), site = opt.site }
end
data = opt.mask and data:mask(opt.mask) or data
data = opt.clean and data:clean { strategy = opt.strategy } or data

if opt.candidates then
  local found = data:fold_all(opt.candidates, {
    barycentric = opt.barycentric,
    refine = opt.refine,
    nbin = opt.nbin,
    nsubint = opt.nsubint,
    subint_s = opt.subint_s,
    nchan = opt.nchan,
    site = opt.site,
    each = function(fold, number)
      if name then
        write(fold, ("%s_%04d"):format(name, number))
      end
    end,
  })
  found:save(name and name .. ".csv" or "-")
  if name then
    found:plot(name .. ".png")
  end
  if name and not ws.settings().quiet then
    print(found)
  end
  return
end

local fold = data:fold {
  period_s = opt.period_s,
  dm = opt.dm,
  accel_m_s2 = opt.accel_m_s2,
  period_dot = opt.period_dot,
  jerk_m_s3 = opt.jerk_m_s3,
  jerk_error_m_s3 = opt.jerk_error_m_s3,
  par = opt.par,
  polyco = opt.polyco,
  refine = opt.refine,
  nbin = opt.nbin,
  nsubint = opt.nsubint,
  subint_s = opt.subint_s,
  single_pulses = opt.single_pulses,
  nchan = opt.nchan,
  site = opt.site,
}

if name then
  write(fold, name)
end
if opt.report then
  fold:report(name .. ".html")
end
if not (name and ws.settings().quiet) then
  print(fold)
end
