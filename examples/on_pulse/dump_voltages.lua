-- Asks PSRDADA's dada_dbevent to dump the voltages around each bright burst:
--   DBEVENT=HOST:PORT whistler search dada:dada --on-pulse examples/on_pulse/dump_voltages.lua
-- Without DBEVENT it prints the message, and uses no network.
local ADDRESS = os.getenv "DBEVENT"
local UTC_START = os.getenv "DBEVENT_UTC_START" -- of the ring of voltages, if not that of the searched data
local MIN_SNR, MARGIN_S = 10, 0.1

local host, port = (ADDRESS or ""):match "^([%w.%-]+):(%d+)$"
assert(host or not ADDRESS, "DBEVENT must be HOST:PORT")

---@param h table
---@param time_s number
---@return string
local function utc(h, time_s)
  local us = math.floor(1e6 * (h.mjd_s + time_s) + 0.5)
  return ("%s.%06d"):format(os.date("!%F-%T", (h.mjd_day - 40587) * 86400 + us // 1000000), us % 1000000)
end

---@param row table
return function(row)
  if row.snr < MIN_SNR then
    return
  end
  local h, margin_s = row.header, MARGIN_S + 2 * row.width_s
  local sweep_s = row.dm / 2.41e-4 * (h.freq_lo_mhz ^ -2 - row.ref_freq_mhz ^ -2)
  local from, to = utc(h, math.max(row.time_s - margin_s, 0)), utc(h, row.time_s + sweep_s + margin_s)
  local event = ("%s %s %.3f %.2f %g %d"):format(from, to, row.dm, row.snr, row.width_s, h.beam or 0)
  local message = ("N_EVENTS 1\n%s\n%s\n"):format(UTC_START or utc(h, 0):sub(1, 19), event)
  local out = host and assert(io.popen(("timeout 5 bash -c 'cat >/dev/tcp/%s/%s'"):format(host, port), "w"))
  ; (out or io.stdout):write(message)
  assert(not out or out:close(), "dada_dbevent did not answer")
end
