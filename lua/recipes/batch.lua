-- Search many files or beams for single pulses, and match the beams.
local opt, files = ws.params {
  help = "Join each beam's consecutive files, search every beam as `whistler search` would, and list all the "
    .. "bursts in DIR/candidates.csv. A file that cannot be searched is named, the rest go on, and the status is 1.",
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
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "flatten the band or remove interference" },
    { "strategy", from = "stream:clean" },
    { "max_gap_s", from = "ws.group" },
    { "max_beams", from = "groups:search" },
    { "out", "path", required = true, help = "the folder DIR for the results" },
    { "report", "boolean", default = false, help = "also write DIR/report.html, one page for the whole batch" },
    { "export", from = "batch:save_folder" },
    { "dry_run", "boolean", default = false, help = "only print the grouping" },
  },
  validate = function(given)
    return given.min_dm > given.max_dm and ("--min-dm is above --max-dm, which is %g"):format(given.max_dm)
  end,
}

-- Only these go to the workers, so --resume may change the others.
local wanted = {}
local SHARED = "min_dm max_dm loss min_snr min_score max_width_s subbands zero_dm tsamp_s nchan mask clean strategy"
for name in SHARED:gmatch "%S+" do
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

if not opt.dry_run then
  ws.claim_folder(opt.out)
  ws.claim_outputs(opt.out .. "/", {
    writes = { "candidates.csv", "rejected.csv", "groups.csv", "files.csv" },
    clears = { "report.html", "groups/*" },
    inputs = { opt.mask, opt.strategy, table.unpack(files) },
  })
end

local groups = ws.group(files, { open = opt.open, max_gap_s = opt.max_gap_s })
local say = ws.settings().quiet and not opt.dry_run and ws.note or print
say(groups)

local failures = groups.failures
if not opt.dry_run then
  local journal = ws.settings().journal == "auto" and opt.out .. "/.journal" or nil
  local found = groups:search(prepare, { max_beams = opt.max_beams, journal = journal })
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
