-- Search an observation for single pulses, such as fast radio bursts.
local opt, files = ws.params {
  help = "Clean an observation, dedisperse it over a range of DMs, and list its bursts by falling S/N.",
  files = "one observation: a file or its consecutive parts; or live, - for standard input, a named pipe or dada:KEY",
  options = {
    { "min_dm", from = "ws.dm_plan" },
    { "max_dm", from = "ws.dm_plan" },
    { "loss", from = "ws.dm_plan" },
    { "min_snr", from = "stream:pulses" },
    { "min_score", from = "stream:pulses" },
    { "max_width_s", from = "stream:pulses" },
    { "subbands", from = "stream:pulses" },
    { "zero_dm", from = "stream:pulses" },
    { "tsamp_s", "number", above = 0, help = "voltages only: time resolution; 16e-6 unless given, or chosen if live" },
    { "nchan", "integer", min = 1, help = "voltages only: channels to cut them into; chosen unless given" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "follow", from = "ws.open" },
    { "idle_s", from = "ws.open" },
    { "live", "boolean", help = "give each row as soon as it is final; the default, but for finished files" },
    { "latency_s", "number", min = 0.05, help = "live: from a sweep's end to its row; 1 unless given" },
    { "max_lag_s", from = "stream:each_pulse" },
    { "on_pulse", from = "stream:live_search" },
    { "out", "path", help = "write NAME.csv and NAME.rejected.csv, and no table to standard output" },
    { "report", "boolean", default = false, help = "also write NAME.html, a page with the best candidates' figures" },
    {
      "export",
      "string[]",
      among = { "presto", "heimdall", "your", "fetch", "fits" },
      help = "also write files for any of presto, heimdall, your, fetch and fits, joined by commas",
    },
  },
  validate = function(given)
    return given.min_dm > given.max_dm and ("--min-dm is above --max-dm, which is %g"):format(given.max_dm)
      or given.report and not given.out and "--report needs --out NAME"
      or given.export and not given.out and "--export needs --out NAME"
      or given.idle_s and not given.follow and "--idle-s goes with --follow"
      or given.live == false and (given.latency_s or given.max_lag_s or given.on_pulse)
      and "--latency-s, --max-lag-s and --on-pulse do not go with --no-live"
  end,
}

ws.device() -- a GPU starts while the rest is prepared

local name = opt.out and opt.out:gsub("%.csv$", "")
local endings = { ".csv", ".rejected.csv", opt.report and ".html" or nil }
local EXPORTED = { presto = ".singlepulse", heimdall = ".cand", your = ".your.csv", fits = ".fits" }
for _, program in ipairs(opt.export or {}) do
  endings[#endings + 1] = EXPORTED[program]
end
if name then
  local optional = { ".html", ".singlepulse", ".inf", ".cand", ".your.csv", ".fits", "_*.h5" }
  local inputs = { opt.mask, opt.strategy, opt.on_pulse, table.unpack(files) }
  ws.claim_outputs(name, { writes = endings, clears = optional, inputs = inputs })
end

---@param obs table intensities
---@return table trials
---@return table options of the search
local function prepare(obs)
  local data = opt.mask and obs:mask(opt.mask) or obs
  data = opt.clean and data:clean { strategy = opt.strategy } or data

  local plan = ws.dm_plan(obs, { min_dm = opt.min_dm, max_dm = opt.max_dm, loss = opt.loss })
  return data:dedisperse(plan), {
    min_snr = opt.min_snr,
    min_score = opt.min_score,
    max_width_s = opt.max_width_s,
    subbands = opt.subbands,
    zero_dm = opt.zero_dm,
  }
end

---@param obs table intensities
---@return table candidates
local function search(obs)
  local trials, options = prepare(obs)
  return trials:pulses(options)
end

---@param obs table intensities
---@return table candidates
---@return string? fault what ended the data early
local function search_live(obs)
  local trials, options = prepare(obs)
  options.latency_s, options.max_lag_s = opt.latency_s, opt.max_lag_s
  options.out, options.on_pulse = name, opt.on_pulse
  return trials:live_search(options)
end

if opt.follow then
  opt.open = opt.open or {}
  opt.open.follow, opt.open.idle_s = true, opt.idle_s or opt.open.idle_s
end
local obs = ws.open(files, opt.open)
local live = opt.live or opt.live == nil and (obs.header.pipe or opt.latency_s or opt.max_lag_s or opt.on_pulse)
if obs.header.pipe and (opt.report or table.concat(opt.export or {}, " "):find "fetch") then
  error(obs.header.pipe .. ": is a pipe, and --report and --export fetch read the samples again; use a file", 0)
end
local found, fault
if obs.header.voltages and live then
  local power = obs:filterbank { min_dm = opt.min_dm, max_dm = opt.max_dm, tsamp_s = opt.tsamp_s, nchan = opt.nchan }
  local h = power.header
  ws.note(("coherent at DM %.7g, in %d channels of %.4g us"):format(h.coherent_dm, h.nchan, 1e6 * h.tsamp_s))
  found, fault = search_live(power)
elseif obs.header.voltages then
  found = obs:coherent_pulses {
    min_dm = opt.min_dm,
    max_dm = opt.max_dm,
    tsamp_s = opt.tsamp_s,
    nchan = opt.nchan,
    loss = opt.loss,
    min_snr = opt.min_snr,
    min_score = opt.min_score,
    max_width_s = opt.max_width_s,
    subbands = opt.subbands,
    zero_dm = opt.zero_dm,
    mask = opt.mask,
    clean = opt.clean,
    strategy = opt.strategy,
  }
elseif opt.tsamp_s or opt.nchan then
  error("--tsamp-s and --nchan are for voltages; to overrule a header, use --open", 0)
elseif live then
  found, fault = search_live(obs)
else
  found = search(obs)
  if found.unsmeared_dm and not (opt.open or {}).coherent_dm and not obs.header.pipe then
    local open = { coherent_dm = found.unsmeared_dm }
    for option, value in pairs(opt.open or {}) do
      open[option] = value
    end
    ws.warn(("searching again with --open coherent_dm=%g"):format(open.coherent_dm))
    found = search(ws.open(files, open))
  end
end

if name or not live then
  found:save(name and name .. ".csv" or "-")
end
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
if opt.export then
  found:export(name, { to = opt.export })
end
if fault then
  error(fault, 0)
end
