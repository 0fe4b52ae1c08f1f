-- Are there bursts beneath a radar? Its chirps sweep the band as a dispersed pulse does, so ordinary cleaning leaves
-- them in, but they repeat exactly. This filter takes from each sample what its channel held whole periods before
-- and after. Without a file it searches a simulated radar with one burst, at 3.21 s and DM 250.
--
--   whistler examples/radar_filter.lua beam.fil --period-s 0.1024 --out found
local opt, files = ws.params {
  help = "Search for bursts after subtracting interference that repeats with a known period.",
  files = "one observation; a simulated one if none is given",
  min_files = 0,
  options = {
    { "period_s", "number", default = 0.1024, above = 0, help = "the time from one chirp to the next" },
    { "turns", "integer", default = 8, min = 3, max = 100, help = "periods to look back and ahead" },
    { "max_dm", "number", default = 500, min = 0, help = "the highest DM to search" },
    { "out", "path", default = "radar_filter", help = "write NAME.csv" },
  },
}

local subtract_repeats = ws.kernel {
  name = "subtract_repeats",
  args = "const float x[nt][nchan], float y[nt][nchan], double period",
  over = "t < nt, c < nchan",
  constants = { TURNS = opt.turns },
  body = [[
    float sum = 0, count = 0, highest = -INFINITY, lowest = INFINITY;
    for (int turn = -TURNS; turn <= TURNS; turn++) {
      long at = t + lround(turn * period);
      if (turn == 0 || at < 0 || at >= nt || isnan(x[at][c])) continue;
      sum += x[at][c], count += 1;
      highest = max(highest, x[at][c]), lowest = min(lowest, x[at][c]);
    }
    // Leaving out the extremes keeps a bright burst from casting negative copies of itself.
    y[t][c] = count > 2 ? x[t][c] - (sum - highest - lowest) / (count - 2) : NAN;
  ]],
}

local obs = files[1] and ws.open(files) or ws.simulate {
  length_s = 6,
  nchan = 64,
  pulsars = { { period_s = opt.period_s, dm = 80, duty_cycle = 0.02, snr = 200 } },
  pulses = { { time_s = 3.21, dm = 250, width_s = 0.002, snr = 18 } },
}
local period = opt.period_s / obs.header.tsamp_s
local filtered = obs:apply(subtract_repeats, { halo = math.ceil(opt.turns * period), args = { period = period } })

local plan = ws.dm_plan(obs, { max_dm = opt.max_dm })
local before, found = obs:clean():dedisperse(plan):pulses(), filtered:clean():dedisperse(plan):pulses()
print(("candidates: %d without the filter, %d with it"):format(#before, #found))
print(found)
found:save(opt.out .. ".csv")
