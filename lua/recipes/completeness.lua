-- Measure which bursts a search of an observation would find, by injecting them.
local opt, files = ws.params {
  help = "Inject bursts over a grid of S/N, DM and width, search for them with the options of `whistler search` or "
    .. "with a recipe of your own, and give the fraction recovered and the S/N at which it reaches 90%.",
  files = "one observation: a file, or its consecutive parts",
  options = {
    { "out", "path", help = "write NAME.csv, NAME.limits.csv, NAME.bursts.csv and NAME.png, not to standard output" },
    { "snrs", "number[]", help = "the ideal S/N to inject at; eight from 0.7 to 3 times --min-snr unless given" },
    { "dms", "number[]", help = "the DMs to inject at; three between --min-dm and --max-dm unless given" },
    { "widths_s", from = "ws.completeness" },
    { "count", from = "ws.completeness" },
    { "scattering_s", from = "ws.completeness" },
    { "band_fill", from = "ws.completeness" },
    { "spacing_s", from = "ws.completeness" },
    { "seed", from = "ws.completeness" },
    { "min_dm", from = "ws.dm_plan" },
    { "max_dm", from = "ws.dm_plan" },
    { "loss", from = "ws.dm_plan" },
    { "min_snr", from = "stream:pulses" },
    { "min_score", from = "stream:pulses" },
    { "max_width_s", from = "stream:pulses" },
    { "subbands", from = "stream:pulses" },
    { "zero_dm", from = "stream:pulses" },
    { "open", options_of = "ws.open" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "recipe", from = "ws.completeness", help = "search with this Lua file, and not with the options above" },
    { "recipe_args", "string", help = 'that recipe\'s options, as in --recipe-args="--threshold 5"' },
  },
  validate = function(given)
    return given.min_dm > given.max_dm and ("--min-dm is above --max-dm, which is %g"):format(given.max_dm)
      or given.recipe_args and not given.recipe and "--recipe-args needs --recipe FILE"
  end,
}

local name = opt.out and opt.out:gsub("%.csv$", "")
if name then
  local endings = { ".csv", ".limits.csv", ".bursts.csv", ".png" }
  ws.claim_outputs(name, { writes = endings, inputs = { opt.mask, opt.strategy, opt.recipe } })
end

---@param obs table
---@return table candidates
local function search(obs)
  local data = opt.mask and obs:mask(opt.mask) or obs
  data = opt.clean and data:clean { strategy = opt.strategy } or data
  local plan = ws.dm_plan(obs, { min_dm = opt.min_dm, max_dm = opt.max_dm, loss = opt.loss })
  return data:dedisperse(plan):pulses {
    min_snr = opt.min_snr,
    min_score = opt.min_score,
    max_width_s = opt.max_width_s,
    subbands = opt.subbands,
    zero_dm = opt.zero_dm,
  }
end

local snrs, words = {}, {}
for i, sevenths in ipairs { 5, 6, 7, 8, 9, 10, 12, 20 } do
  snrs[i] = opt.min_snr * sevenths / 7
end
for word in (opt.recipe_args or ""):gmatch "%S+" do
  words[#words + 1] = word
end

local result = ws.completeness(ws.open(files, opt.open), {
  pipeline = not opt.recipe and search or nil,
  recipe = opt.recipe,
  recipe_args = words,
  snrs = opt.snrs or snrs,
  dms = opt.dms,
  widths_s = opt.widths_s,
  count = opt.count,
  scattering_s = opt.scattering_s,
  band_fill = opt.band_fill,
  spacing_s = opt.spacing_s,
  seed = opt.seed,
  min_dm = opt.min_dm,
  max_dm = opt.max_dm,
})

result:save(name and name .. ".csv" or "-")
if name then
  result.limits:save(name .. ".limits.csv")
  result.bursts:save(name .. ".bursts.csv")
  result:plot(name .. ".png")
end
if name and not ws.settings().quiet then
  print(result)
else
  ws.note(result)
end
