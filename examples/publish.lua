-- What does a paper report? The bursts, a figure, and the S/N down to which the search is complete. The run also
-- writes NAME.run.json, with which a colleague checks all three, with or without a GPU:
--
--   whistler examples/publish.lua beam.fil --out paper
--   whistler verify paper.run.json --data /their/copy
local opt, files = ws.params {
  help = "Search an observation, and state what the search would have missed.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "max_dm", from = "ws.dm_plan", default = 400 },
    { "min_snr", from = "stream:pulses", default = 8 },
    { "count", from = "ws.completeness", default = 10 },
    { "out", "path", default = "paper", help = "write NAME.csv, NAME.png and NAME_completeness.csv" },
  },
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 30,
  nchan = 32,
  tsamp_s = 0.001,
  pulses = { { time_s = 11, dm = 250, width_s = 0.004, snr = 25 } },
}

---@param data table
---@return table candidates
local function search(data)
  return data:clean():dedisperse(ws.dm_plan(obs, { max_dm = opt.max_dm })):pulses { min_snr = opt.min_snr }
end

local found = search(obs)
found:save(opt.out .. ".csv")
print(found)
if #found > 0 then
  ws.burst(obs, found[1]):plot(opt.out .. ".png")
end

local least = opt.min_snr
local complete = ws.completeness(obs, {
  pipeline = search,
  snrs = { 0.75 * least, least, 1.25 * least, 1.5 * least, 2 * least },
  dms = { opt.max_dm / 2 },
  widths_s = { 0.002 },
  count = opt.count,
})
complete:save(opt.out .. "_completeness.csv")
print(complete)
