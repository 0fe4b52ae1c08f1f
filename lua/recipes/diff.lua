-- Compare two runs by their records.
local _, files = ws.params {
  help = "Say what differs between two runs: inputs, recipe, options, versions and results. Nothing is rerun. The "
    .. "status is 0 if the results are identical, or equivalent within the tolerance between devices.",
  files = "two records, as NAME.run.json",
  validate = function(_, files)
    return #files ~= 2 and "name two records"
  end,
}

local comparison = ws.diff(files[1], files[2])
print(comparison)
os.exit(comparison.verdict ~= "different")
