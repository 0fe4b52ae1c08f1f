-- Print a file's source, position, start, band and size.
local opt, files = ws.params {
  help = "Print what each file's header says. If the files are parts of one observation, describe that too.",
  files = "filterbanks, time series, search-mode PSRFITS or voltages",
  options = { { "open", options_of = "ws.open" } },
}

local failed = false
for i, path in ipairs(files) do
  local opened, result = pcall(ws.open, path, opt.open)
  if opened then
    print((i > 1 and "\n" or "") .. tostring(result))
  else
    io.stdout:flush()
    io.stderr:write("whistler info: ", require("ws.wording").reword(result), "\n")
    failed = true
  end
end
if failed then
  os.exit(1)
end

if #files > 1 then
  local joined, result = pcall(ws.open, files, opt.open)
  if joined then
    print("\nAs one observation: " .. tostring(result))
  else
    print("\nThese are not parts of one observation: " .. result)
  end
end
