-- Injects faint binary pulsars into one beam, and counts those that the staged and the exhaustive search each find.
--
--   whistler scripts/bench/binaries.lua --file /scratch/b.fil
local opt = ws.params {
  options = {
    { "file", "path", required = true, help = "a filterbank to write the observation to" },
    { "preset", from = "ws.simulate", default = "parkes" },
    { "nchan", from = "ws.simulate", default = 256 },
    { "length_s", from = "ws.simulate", default = 536.870912 },
    { "max_dm", from = "ws.dm_plan", default = 50 },
    { "max_accel_m_s2", from = "stream:periodic", default = 50 },
    { "max_jerk_m_s3", from = "stream:periodic" },
    { "pulsars", "integer", default = 300, min = 1, help = "how many to inject" },
    { "seed", from = "ws.simulate" },
  },
}

---@param low number
---@param high number
---@return number
local function spread_in_log(low, high)
  return low * (high / low) ^ math.random()
end

math.randomseed(opt.seed)
local pulsars = {}
for i = 1, opt.pulsars do
  pulsars[i] = {
    period_s = spread_in_log(0.0015, 0.05),
    duty_cycle = spread_in_log(0.03, 0.3),
    snr = spread_in_log(8, 16),
    dm = opt.max_dm * (0.02 + 0.98 * math.random()),
    accel_m_s2 = opt.max_accel_m_s2 * (2 * math.random() - 1),
    jerk_m_s3 = opt.max_jerk_m_s3 * (2 * math.random() - 1),
    phase = math.random(),
  }
end
local sky = ws.simulate { preset = opt.preset, nchan = opt.nchan, length_s = opt.length_s, seed = opt.seed }
for first = 1, #pulsars, 100 do -- as many as one call takes
  sky = sky:inject { pulsars = { table.unpack(pulsars, first, math.min(first + 99, #pulsars)) }, seed = first }
end
sky:save(opt.file)

---@param row table
---@return integer?
local function match(row)
  for i, pulsar in ipairs(pulsars) do
    if math.abs(row.freq_hz - 1 / pulsar.period_s) * opt.length_s < 1 then
      return i
    end
  end
end

local obs, rows = ws.open(opt.file), {}
local sums = obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = opt.max_dm, min_width_s = 0.001 / 32 }))
for _, exhaustive in ipairs { false, true } do
  local started_s, seen, count, others = ws.now_s(), {}, 0, 0
  local found = sums:periodic {
    max_accel_m_s2 = opt.max_accel_m_s2,
    max_jerk_m_s3 = opt.max_jerk_m_s3,
    exhaustive = exhaustive,
    folds = 0,
  }
  for _, row in ipairs(found) do
    local i = match(row)
    count, others = count + (i and not seen[i] and 1 or 0), others + (i and 0 or 1)
    seen[i or 0] = true
  end
  rows[#rows + 1] = { exhaustive = exhaustive, found = count, others = others, seconds = ws.now_s() - started_s }
end
print(ws.table(rows, { columns = { "exhaustive", "found", "others", "seconds" } }))
