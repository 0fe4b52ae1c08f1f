-- Searches a file again and again in one process, leaving out the first time. Prints the median run's
-- seconds, then a line for each of its steps: name, seconds, bytes and operations.
local opt, files = ws.params {
  files = "the observation",
  options = {
    { "runs", "integer", default = 3, min = 1, help = "how many to time" },
    { "max_dm", from = "ws.dm_plan" },
    { "max_width_s", from = "stream:pulses" },
  },
}

---@return {seconds: number, steps: table}
local function search()
  local started = ws.now_s()
  local obs = ws.open(files)
  local plan = ws.dm_plan(obs, { max_dm = opt.max_dm })
  local found = obs:clean():dedisperse(plan):pulses {
    max_width_s = opt.max_width_s,
    cache = false,
  }
  return { seconds = ws.now_s() - started, steps = found.profile }
end

search()
local runs = {}
for i = 1, opt.runs do
  runs[i] = search()
end
table.sort(runs, function(a, b)
  return a.seconds < b.seconds
end)

local median = runs[#runs // 2 + 1]
print(median.seconds)
for i = 1, #median.steps do
  local step = median.steps[i]
  print(step.step, step.seconds, step.bytes, step.operations)
end
