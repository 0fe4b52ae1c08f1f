-- Keeps the samples around each burst as ID.fil, and draws them as ID.png:
--   whistler search - --on-pulse examples/on_pulse/save_samples.lua
local FOLDER = os.getenv "BURST_FOLDER" or "."

---@param row table
---@param cutout? table a stream
return function(row, cutout)
  if cutout then
    local name = ("%s/%s"):format(FOLDER, row.id)
    cutout:save(name .. ".fil")
    cutout:plot(name .. ".png")
  end
end
