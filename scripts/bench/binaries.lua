-- Counts the faint binary pulsars that the staged and the exhaustive search each find in the same time series, and
-- their other rows. Both judge by one statistic, so they have the same false alarms at one `min_sigma`.
--
--   whistler scripts/bench/binaries.lua
local opt = ws.params {
  options = {
    { "length_s", from = "ws.simulate", default = 536.870912 },
    { "tsamp_s", from = "ws.simulate", default = 64e-6 },
    { "max_accel_m_s2", from = "stream:periodic", default = 50 },
    { "max_jerk_m_s3", from = "stream:periodic" },
    { "series", "integer", default = 50, min = 1, help = "how many to search" },
    { "pulsars", "integer", default = 20, min = 1, max = 100, help = "in each" },
    { "seed", "integer", default = 1, help = "of the first series" },
  },
}

---@param low number
---@param high number
---@return number
local function spread_in_log(low, high)
  return low * (high / low) ^ math.random()
end

---@return table
local function random_pulsar()
  return {
    period_s = spread_in_log(0.0015, 0.05),
    duty_cycle = spread_in_log(0.02, 0.3),
    snr = spread_in_log(7, 14),
    dm = 0,
    accel_m_s2 = opt.max_accel_m_s2 * (2 * math.random() - 1),
    jerk_m_s3 = opt.max_jerk_m_s3 * (2 * math.random() - 1),
    phase = math.random(),
  }
end

---@param series any
---@param pulsars table[]
---@param tally {exhaustive: boolean, found: integer, others: integer, seconds: number}
local function search(series, pulsars, tally)
  local started_s, missing = ws.now_s(), { table.unpack(pulsars) }
  local limits = { max_accel_m_s2 = opt.max_accel_m_s2, max_jerk_m_s3 = opt.max_jerk_m_s3 }
  limits.exhaustive, limits.folds, limits.cache = tally.exhaustive, 0, false
  for _, row in ipairs(series:periodic(limits)) do
    local kind = "others"
    for i, pulsar in pairs(missing) do
      if kind == "others" and math.abs(row.freq_hz - 1 / pulsar.period_s) * opt.length_s < 1 then
        kind, missing[i] = "found", nil
      end
    end
    tally[kind] = tally[kind] + 1
  end
  tally.seconds = tally.seconds + ws.now_s() - started_s
end

local tallies = {}
for i, exhaustive in ipairs { false, true } do
  tallies[i] = { exhaustive = exhaustive, found = 0, others = 0, seconds = 0 }
end
for seed = opt.seed, opt.seed + opt.series - 1 do
  math.randomseed(seed)
  local pulsars = {}
  for i = 1, opt.pulsars do
    pulsars[i] = random_pulsar()
  end
  local series = ws.simulate { length_s = opt.length_s, tsamp_s = opt.tsamp_s, dm = 0, pulsars = pulsars, seed = seed }
  for _, tally in ipairs(tallies) do
    search(series, pulsars, tally)
  end
end
print(ws.table(tallies, { columns = { "exhaustive", "found", "others", "seconds" } }))
