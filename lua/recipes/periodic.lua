-- Search an observation for pulsars.
local opt, files = ws.params {
  help = "Clean an observation, dedisperse it over a range of DMs, and list its periodic sources by falling S/N.",
  files = "one observation: a file, or its consecutive parts",
  options = {
    { "min_dm", from = "ws.dm_plan" },
    { "max_dm", from = "ws.dm_plan" },
    { "loss", from = "ws.dm_plan" },
    { "method", from = "stream:periodic" },
    { "min_period_s", from = "stream:periodic" },
    { "max_period_s", from = "stream:periodic" },
    { "max_accel_m_s2", from = "stream:periodic" },
    { "max_jerk_m_s3", from = "stream:periodic" },
    { "accel_loss", from = "stream:periodic" },
    { "exhaustive", from = "stream:periodic" },
    { "segments", from = "stream:periodic" },
    { "harmonics", from = "stream:periodic" },
    { "min_sigma", from = "stream:periodic" },
    { "min_score", from = "stream:periodic" },
    { "folds", from = "stream:periodic" },
    { "keep_zero_dm", from = "stream:periodic" },
    { "zaplist", "path", help = "a file of known interference: a zaplist, or a list of birdies" },
    { "catalogue", "path", help = "a file of known pulsars, by which to name the rows" },
    { "site", "string", help = "the telescope, if the header does not name one that is known; as for `fold`" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "common", "boolean", default = false, help = "remove lasting undispersed signals, and slow pulsars of low DM" },
    { "out", "path", help = "write NAME.csv and NAME.rejected.csv, and no table to standard output" },
    { "report", "boolean", default = false, help = "also write NAME.html, a page with the folded sources' figures" },
  },
  validate = function(given)
    return given.min_dm > given.max_dm and ("--min-dm is above --max-dm, which is %g"):format(given.max_dm)
      or (given.min_period_s or 0) >= given.max_period_s and "--min-period-s must be below --max-period-s"
      or given.harmonics & (given.harmonics - 1) ~= 0 and "--harmonics must be 1, 2, 4, 8, 16 or 32"
      or given.segments & (given.segments - 1) ~= 0 and "--segments must be 1, 2, 4, 8 and so on"
      or given.report and not given.out and "--report needs --out NAME"
  end,
}

ws.device() -- a GPU starts while the rest is prepared

local name = opt.out and opt.out:gsub("%.csv$", "")
if name then
  local endings = { ".csv", ".rejected.csv", opt.report and ".html" or nil }
  local inputs = { opt.mask, opt.zaplist, opt.catalogue }
  ws.claim_outputs(name, { writes = endings, clears = { ".html" }, inputs = inputs })
end

local obs = ws.open(files, opt.open)
local data = opt.mask and obs:mask(opt.mask) or obs
if opt.clean and (opt.strategy or not obs.header.dm) then -- the search itself detrends a time series
  data = data:clean { common = opt.common, strategy = opt.strategy }
end

-- Neither method resolves a pulse narrower than this, so the DMs need be no closer.
local ffa = opt.method == "ffa"
local narrowest_s = (opt.min_period_s or ffa and 0.1 or 0.001) / (ffa and 250 or 2 * opt.harmonics)
local plan = ws.dm_plan(obs, { min_dm = opt.min_dm, max_dm = opt.max_dm, loss = opt.loss, min_width_s = narrowest_s })

local found = data:dedisperse(plan):periodic {
  method = opt.method,
  min_period_s = opt.min_period_s,
  max_period_s = opt.max_period_s,
  max_accel_m_s2 = opt.max_accel_m_s2,
  max_jerk_m_s3 = opt.max_jerk_m_s3,
  accel_loss = opt.accel_loss,
  exhaustive = opt.exhaustive,
  segments = opt.segments,
  harmonics = opt.harmonics,
  min_sigma = opt.min_sigma,
  min_score = opt.min_score,
  folds = opt.folds,
  keep_zero_dm = opt.keep_zero_dm,
  zaplist = opt.zaplist,
  catalogue = opt.catalogue,
  site = opt.site,
}

found:save(name and name .. ".csv" or "-")
if name then
  found.rejected:save(name .. ".rejected.csv")
end
if name and not ws.settings().quiet then
  print(found)
else
  ws.note(found)
end
if opt.report then
  found:report(name .. ".html")
end
