-- Which cleaning copes with a bad site? Searches one simulated sky after each of two strategies, and counts the
-- bursts that each finds and the other rows that it lists. Put your own steps in `strategies`.
--
--   whistler examples/strategies.lua --kinds radar,sparks,diode --seed 3
local opt = ws.params {
  help = "Compare cleaning strategies on simulated interference and natural bursts.",
  options = {
    { "kinds", "string[]", help = "of interference, as in ws.simulate; all, if none are given" },
    { "seed", from = "ws.simulate" },
    { "out", "path", default = "strategies", help = "write NAME.csv" },
  },
}

local strategies = {
  { name = "levels only", clean = function(obs) return obs:normalise() end },
  { name = "default", clean = function(obs) return obs:clean() end },
}

local shapes = {
  { scattering_s = 0.005 },
  { centre_mhz = 1400, bandwidth_mhz = 80 },
  { centre_mhz = 1330, bandwidth_mhz = 90, components = 3, step_mhz = -30 },
  { scintle_mhz = 8 },
}
for i, burst in ipairs(shapes) do
  burst.time_s, burst.dm, burst.width_s, burst.snr = 1.5 * i, 100 + 50 * i, 0.002, 15
end
local sky = ws.simulate { length_s = 8, seed = opt.seed, interference = opt.kinds or true, pulses = shapes }
local plan = ws.dm_plan(sky, { max_dm = 500 })

local scores = {}
for i, strategy in ipairs(strategies) do
  local found, recovered = strategy.clean(sky):dedisperse(plan):pulses { min_snr = 8 }, 0
  for _, burst in ipairs(shapes) do
    local near = found:filter(function(row)
      return math.abs(row.time_s - burst.time_s) < 0.03 and math.abs(row.dm - burst.dm) < 30
    end)
    recovered = recovered + math.min(#near, 1)
  end
  scores[i] = { strategy = strategy.name, recovered = recovered, others = #found - recovered }
end

scores = ws.table(scores)
scores:save(opt.out .. ".csv")
print(scores)
