-- Find a repeating source's period from its single pulses.
local opt, files = ws.params {
  help = "Find the period at which a source's single pulses keep one phase, and the chance that random times would.",
  files = "one table of pulses, as from `whistler search`, with time_s or mjd",
  options = {
    { "min_dm", "number", help = "take only the rows from this DM" },
    { "max_dm", "number", help = "and up to this one" },
    { "min_period_s", from = "ws.find_period" },
    { "max_period_s", from = "ws.find_period" },
  },
  validate = function(_, files)
    return #files > 1 and "name one table"
  end,
}

local pulses = ws.load(files[1])
if opt.min_dm or opt.max_dm then
  pulses = pulses:filter { dm = { min = opt.min_dm, max = opt.max_dm } }
end
print(ws.find_period(pulses, { min_period_s = opt.min_period_s, max_period_s = opt.max_period_s }))
