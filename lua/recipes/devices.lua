-- List what this machine can run on.
ws.params { help = "List the devices that --device can name." }

local devices, why_no_gpu = ws.devices()
for _, row in ipairs(devices) do
  local threads = row.device == "cpu" and (", %d threads"):format(ws.settings().threads) or ""
  print(("%-6s %s, %.1f GiB%s"):format(row.device, row.name, row.memory_bytes / 2 ^ 30, threads))
end
if why_no_gpu then
  print("no GPU: " .. why_no_gpu)
end
