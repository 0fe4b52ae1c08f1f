-- Rerun a record, and say whether the results are the same.
local opt, files = ws.params {
  help = "Check a record's inputs and outputs, rerun its recipe in the sandbox, and compare the results. The status "
    .. "is 0 if they are identical, or equivalent within the tolerance between devices.",
  files = "records, as NAME.run.json",
  options = { { "data", from = "ws.verify" }, { "keep", from = "ws.verify" } },
}

local agreed = true
for _, path in ipairs(files) do
  local comparison = ws.verify(path, opt)
  print(comparison)
  agreed = agreed and comparison.verdict ~= "different"
end
os.exit(agreed)
