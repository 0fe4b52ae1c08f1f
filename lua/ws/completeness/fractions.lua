-- Recovered fractions, their errors, and the S/N at which they reach a level.
local lists = require "ws.lists"

local fractions = {}

---Wilson's (1927) score interval, of one sigma.
---@param recovered integer
---@param injected integer
---@return number low
---@return number high
function fractions.interval(recovered, injected)
  local half = injected > 0 and math.sqrt(recovered * (injected - recovered) / injected + 0.25) or 0.5
  return (recovered + 0.5 - half) / (injected + 1), (recovered + 0.5 + half) / (injected + 1)
end

---Pools neighbours wherever the fraction falls, which gives the likeliest curve that never does.
---@param cells {snr: number, injected: integer, recovered: integer}[] by rising S/N
---@return {snr: number, fraction: number, low: number, high: number}[]
local function rising_curve(cells)
  local pools, curve = {}, {}
  for _, cell in ipairs(cells) do
    local pool = { recovered = cell.recovered, injected = cell.injected, snrs = { cell.snr } }
    while pools[1] and pools[#pools].recovered * pool.injected > pool.recovered * pools[#pools].injected do
      local before = table.remove(pools)
      before.recovered, before.injected = before.recovered + pool.recovered, before.injected + pool.injected
      lists.append(before.snrs, pool.snrs)
      pool = before
    end
    pools[#pools + 1] = pool.injected > 0 and pool or nil
  end
  for _, pool in ipairs(pools) do
    local low, high = fractions.interval(pool.recovered, pool.injected)
    for _, snr in ipairs(pool.snrs) do
      curve[#curve + 1] = { snr = snr, fraction = pool.recovered / pool.injected, low = low, high = high }
    end
  end
  return curve
end

---@param curve table[]
---@param key string
---@param level number
---@return number snr NaN if the level is not crossed between two of the points
local function crossing(curve, key, level)
  for i, point in ipairs(curve) do
    if point[key] >= level then
      local before = curve[i - 1]
      local share = before and (level - before[key]) / (point[key] - before[key])
      return before and before.snr + (point.snr - before.snr) * share or 0 / 0
    end
  end
  return 0 / 0
end

---@param cells {snr: number, injected: integer, recovered: integer}[] by rising S/N
---@return {snr_50: number, snr_90: number, snr_90_lo: number, snr_90_hi: number}
function fractions.limits(cells)
  local curve = rising_curve(cells)
  return {
    snr_50 = crossing(curve, "fraction", 0.5),
    snr_90 = crossing(curve, "fraction", 0.9),
    snr_90_lo = crossing(curve, "high", 0.9),
    snr_90_hi = crossing(curve, "low", 0.9),
  }
end

return fractions
