-- Search many files or beams for single pulses or pulsars, and match the beams.
local FOR_BOTH = "min_dm max_dm loss min_score mask clean strategy"
local FOR_PULSES = "min_snr max_width_s subbands zero_dm tsamp_s nchan"
local FOR_PULSARS = "method min_period_s max_period_s max_accel_m_s2 accel_loss harmonics min_sigma folds "
  .. "max_jerk_m_s3 exhaustive segments "
  .. "keep_zero_dm zaplist catalogue site"

---The first of these options that the command line names.
local function named(options)
  for name in options:gmatch "%S+" do
    for _, word in ipairs(arg) do
      local flag = word:match "^%-%-[^=]+"
      if flag and flag:gsub("^%-%-no%-", "--"):gsub("%-", "_") == "__" .. name then
        return flag
      end
    end
  end
end

local opt, files = ws.params {
  help = "Join each beam's consecutive files, search every beam as `whistler search` would, and list all the "
    .. "bursts in DIR/candidates.csv; or with --periodic, the pulsars, as `whistler periodic` would. A file that "
    .. "cannot be searched is named, the rest go on, and the status is 1.",
  files = "observations, folders of them, quoted patterns, or text files that list them",
  options = {
    { "min_dm", from = "ws.dm_plan" },
    { "max_dm", from = "ws.dm_plan" },
    { "loss", from = "ws.dm_plan" },
    { "min_snr", from = "stream:pulses" },
    { "min_score", from = "stream:pulses" },
    { "max_width_s", from = "stream:pulses" },
    { "subbands", from = "stream:pulses" },
    { "zero_dm", from = "stream:pulses" },
    { "tsamp_s", "number", above = 0, help = "voltages only: time resolution to search at; 16e-6 unless given" },
    { "nchan", "integer", min = 1, help = "voltages only: channels to cut them into; chosen unless given" },
    { "periodic", "boolean", default = false, help = "search for pulsars, with the options from here to --common" },
    { "segment_s", from = "groups:periodic" },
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
    { "folds", from = "stream:periodic" },
    { "keep_zero_dm", from = "stream:periodic" },
    { "zaplist", "path", help = "a file of known interference: a zaplist, or a list of birdies" },
    { "catalogue", "path", help = "a file of known pulsars, by which to name the rows" },
    { "site", "string", help = "the telescope, if the header does not name one that is known; as for `fold`" },
    { "common", "boolean", default = false, help = "remove lasting undispersed signals, and slow pulsars of low DM" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "max_gap_s", from = "ws.group" },
    { "max_beams", from = "groups:search" },
    { "out", "path", help = "the folder DIR for the results; required, except with --dry-run" },
    { "report", "boolean", default = false, help = "also write DIR/report.html, one page for the whole batch" },
    { "export", from = "batch:save_folder" },
    { "dry_run", "boolean", default = false, help = "only print the grouping" },
  },
  validate = function(given)
    local stray = named(given.periodic and FOR_PULSES .. " export" or FOR_PULSARS .. " segment_s common")
    return not (given.out or given.dry_run) and "--out is required"
      or given.min_dm > given.max_dm and ("--min-dm is above --max-dm, which is %g"):format(given.max_dm)
      or stray and stray .. (given.periodic and " is for single pulses, not --periodic" or " needs --periodic")
      or (given.min_period_s or 0) >= given.max_period_s and "--min-period-s must be below the maximum"
      or given.harmonics & (given.harmonics - 1) ~= 0 and "--harmonics must be 1, 2, 4, 8, 16 or 32"
  end,
}

-- Only these go to the workers, so --resume may change the others.
local wanted = {}
for name in (FOR_BOTH .. " " .. (opt.periodic and FOR_PULSARS .. " common" or FOR_PULSES)):gmatch "%S+" do
  wanted[name] = opt[name]
end

---Returns what to search, and how.
local function prepare(obs)
  if obs.header.voltages then
    return obs, wanted
  elseif wanted.tsamp_s or wanted.nchan then
    error("--tsamp-s and --nchan are for voltages; to overrule a header, use --open", 0)
  end
  local data = wanted.mask and obs:mask(wanted.mask) or obs
  data = wanted.clean and data:clean { strategy = wanted.strategy } or data
  local plan = ws.dm_plan(obs, { min_dm = wanted.min_dm, max_dm = wanted.max_dm, loss = wanted.loss })
  local options = { min_snr = wanted.min_snr, max_width_s = wanted.max_width_s, subbands = wanted.subbands }
  options.min_score, options.zero_dm = wanted.min_score, wanted.zero_dm
  return data:dedisperse(plan), options
end

---The same for pulsars, as in `whistler periodic`.
local function prepare_periodic(obs)
  local data, options = wanted.mask and obs:mask(wanted.mask) or obs, { min_score = wanted.min_score }
  if wanted.clean and (wanted.strategy or not obs.header.dm) then
    data = data:clean { common = wanted.common, strategy = wanted.strategy }
  end
  for name in FOR_PULSARS:gmatch "%S+" do
    options[name] = wanted[name]
  end
  local ffa, range = wanted.method == "ffa", { min_dm = wanted.min_dm, max_dm = wanted.max_dm, loss = wanted.loss }
  range.min_width_s = (wanted.min_period_s or ffa and 0.1 or 0.001) / (ffa and 250 or 2 * wanted.harmonics)
  return data:dedisperse(ws.dm_plan(obs, range)), options
end

if not opt.dry_run then
  ws.claim_folder(opt.out)
  ws.claim_outputs(opt.out .. "/", {
    writes = { "candidates.csv", "rejected.csv", "groups.csv", "files.csv" },
    clears = { "report.html", "groups/*" },
    inputs = { opt.mask, opt.strategy, opt.zaplist, opt.catalogue, table.unpack(files) },
  })
end

local groups = ws.group(files, { open = opt.open, max_gap_s = opt.max_gap_s })
local say = ws.settings().quiet and not opt.dry_run and ws.note or print
say(groups)

local failures = groups.failures
if not opt.dry_run then
  local journal = ws.settings().journal == "auto" and opt.out .. "/.journal" or nil
  local how = { max_beams = opt.max_beams, journal = journal, segment_s = opt.segment_s }
  local found = opt.periodic and groups:periodic(prepare_periodic, how) or groups:search(prepare, how)
  local saved = found:save_folder(opt.out, { export = opt.export })
  say(found)
  if saved and opt.report then
    found:report(opt.out .. "/report.html")
  end
  failures = found.failures
end
if #failures > 0 then
  error(("%d not searched:\n  %s"):format(#failures, table.concat(failures.error, "\n  ")), 0)
end
