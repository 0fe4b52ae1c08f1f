-- Fold an observation at a pulsar's period.
local opt, files = ws.params {
  help = "Fold an observation by a period, a .par file or polycos, and write its diagnostic figure and an archive.",
  files = "one observation: a file, or its consecutive parts",
  options = {
    { "period_s", from = "stream:fold" },
    { "dm", from = "stream:fold" },
    { "accel_m_s2", from = "stream:fold" },
    { "period_dot", from = "stream:fold" },
    { "par", from = "stream:fold" },
    { "polyco", from = "stream:fold" },
    { "refine", from = "stream:fold" },
    { "nbin", from = "stream:fold" },
    { "nsubint", from = "stream:fold" },
    { "nchan", from = "stream:fold" },
    { "site", "string", help = "a telescope's name, or ITRF x,y,z in metres; the header's telescope unless given" },
    { "tsamp_s", "number", above = 0, help = "voltages only: time resolution to detect them at; 8e-6 unless given" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "out", "path", help = "write NAME.png, and NAME.ar in PSRFITS" },
    { "report", "boolean", default = false, help = "also write NAME.html, a page with the figure and the mask" },
  },
  validate = function(given)
    local models = (given.period_s and 1 or 0) + (given.par and 1 or 0) + (given.polyco and 1 or 0)
    return models ~= 1 and "give one of --period-s, --par and --polyco"
      or given.accel_m_s2 and given.period_dot and "give --accel-m-s2 or --period-dot, not both"
      or (given.accel_m_s2 or given.period_dot) and not given.period_s and "a derivative goes with --period-s"
      or given.report and not given.out and "--report needs --out NAME"
  end,
}

ws.device() -- a GPU starts while the rest is prepared

local name = opt.out and opt.out:gsub("%.ar$", ""):gsub("%.png$", "")
if name then
  local endings = { ".ar", ".png", opt.report and ".html" or nil }
  local inputs = { opt.mask, opt.strategy, opt.par, opt.polyco }
  ws.claim_outputs(name, { writes = endings, clears = { ".html" }, inputs = inputs })
end

local data = ws.open(files, opt.open)
if data.header.voltages then
  if not opt.dm then
    error("voltages are dedispersed coherently before they are folded, which needs --dm", 0)
  end
  data = data:coherent { dm = opt.dm, nchan = opt.nchan }:detect { tsamp_s = opt.tsamp_s or 8e-6 }
elseif opt.tsamp_s then
  error("--tsamp-s is for voltages; to overrule a header, use --open", 0)
end
data = opt.mask and data:mask(opt.mask) or data
data = opt.clean and data:clean { strategy = opt.strategy } or data

local fold = data:fold {
  period_s = opt.period_s,
  dm = opt.dm,
  accel_m_s2 = opt.accel_m_s2,
  period_dot = opt.period_dot,
  par = opt.par,
  polyco = opt.polyco,
  refine = opt.refine,
  nbin = opt.nbin,
  nsubint = opt.nsubint,
  nchan = opt.nchan,
  site = opt.site,
}

if name then
  fold:save(name .. ".ar")
  fold:plot(name .. ".png")
end
if opt.report then
  fold:report(name .. ".html")
end
if not (name and ws.settings().quiet) then
  print(fold)
end
