-- Sets the bursts that `make demo` put in beside the candidates found, and fails if one is missing.
local bursts, candidates = ws.load(arg[1]), ws.load(arg[2])

---@param burst {time_s: number, dm: number, fwhm_s: number}
---@return {time_s: number, dm: number, snr: number}?
local function brightest_near(burst)
  for i = 1, #candidates do
    local candidate = candidates[i]
    if math.abs(candidate.time_s - burst.time_s) < 0.02 and math.abs(candidate.dm - burst.dm) < 15 then
      return candidate
    end
  end
end

local COLUMNS = "%9.4f %7.1f %6.1f"
print("\n          put in                    found\n" .. ("   time_s      dm    snr"):rep(2, "  "))
local count = 0
for i = 1, #bursts do
  local burst = bursts[i]
  local found = brightest_near(burst)
  local beside = found and COLUMNS:format(found.time_s, found.dm, found.snr) or "   missed"
  print(COLUMNS:format(burst.time_s, burst.dm, burst.snr) .. "  " .. beside)
  count = count + (found and 1 or 0)
end
print(("\nFound %d of %d bursts, among %d candidates in %s."):format(count, #bursts, #candidates, arg[2]))
os.exit(count == #bursts)
