-- A pulsar's phase as Chebyshev series, each over a stretch of time.
local lists = require "ws.lists"

local chebyshev = {}

local TERMS = 12
local TOLERANCE_S, MARGIN_S, ROUNDING = 1e-8, 120, 3e-14
local LONGEST_S, MOST_STRETCHES, MOST_HALVINGS = 3600, 4096, 10

---The sum of `series[n + 1] * T_n(x)`, where x runs from -1 to 1 over the stretch.
---@class ws.Chebyshev
---@field middle_s number
---@field half_s number
---@field [integer] number

---@param phase fun(time_s: number): number
---@param middle_s number
---@param half_s number
---@return ws.Chebyshev
local function interpolate(phase, middle_s, half_s)
  local series, level = { middle_s = middle_s, half_s = half_s }, phase(middle_s)
  for node = 1, TERMS do
    local angle = math.pi * (node - 0.5) / TERMS
    local value = phase(middle_s + half_s * math.cos(angle)) - level
    for n = 0, TERMS - 1 do
      series[n + 1] = (series[n + 1] or 0) + 2 / TERMS * value * math.cos(n * angle)
    end
  end
  series[1] = series[1] / 2 + level
  for n = 3, TERMS do -- so that a steady period has no derivative
    series[n] = math.abs(series[n]) < ROUNDING * (math.abs(level) + math.abs(series[2])) and 0.0 or series[n]
  end
  return series
end

---Series in order, which follow a phase in turns to 10 ns. They are shorter where it bends fast, as at periastron.
---@param phase fun(time_s: number): number
---@param from_s number
---@param to_s number
---@return ws.Chebyshev[]
function chebyshev.cover(phase, from_s, to_s)
  local all, count = {}, math.min(math.ceil((to_s - from_s) / LONGEST_S), MOST_STRETCHES)
  local function add(middle_s, half_s, halvings)
    local series = interpolate(phase, middle_s, half_s)
    local tolerance = math.abs(series[2]) / half_s * TOLERANCE_S
    if math.abs(series[TERMS]) + math.abs(series[TERMS - 1]) > tolerance and halvings < MOST_HALVINGS then
      add(middle_s - half_s / 2, half_s / 2, halvings + 1)
      add(middle_s + half_s / 2, half_s / 2, halvings + 1)
    else
      all[#all + 1] = series
    end
  end
  for i = 1, count do
    add(from_s + (i - 0.5) * (to_s - from_s) / count, (to_s - from_s) / count / 2, 0)
  end
  return all
end

---The same polynomial in powers of the time from its middle, as a fold takes it.
---@param series ws.Chebyshev
---@return table piece
function chebyshev.piece(series)
  local piece = { middle_s = series.middle_s, from_s = series.middle_s - series.half_s }
  local earlier, current = {}, { 1.0 }
  for n, coefficient in ipairs(series) do
    local later = { -(earlier[1] or 0) }
    for i = 1, n do
      piece[i] = (piece[i] or 0) + coefficient * current[i] / series.half_s ^ (i - 1)
      later[i + 1] = math.min(n, 2) * current[i] - (earlier[i + 1] or 0)
    end
    earlier, current = current, later
  end
  return piece
end

---A phase as a fold's pieces, over a stream and a margin that gives brief data good derivatives.
---@param phase fun(time_s: number): number
---@param h {start_s: number, length_s: number}
---@return table[]
function chebyshev.pieces(phase, h)
  return lists.map(chebyshev.cover(phase, h.start_s - MARGIN_S, h.start_s + h.length_s + MARGIN_S), chebyshev.piece)
end

---@param pieces table[] in order
---@param time_s number
---@return table
function chebyshev.piece_at(pieces, time_s)
  return pieces[math.max(lists.count_leading(pieces, function(piece) return piece.from_s <= time_s end), 1)]
end

---A piece's phase at a time, and its derivatives.
---@param piece table
---@param time_s number
---@return number turns
---@return number freq_hz
---@return number freq_dot
function chebyshev.evaluate(piece, time_s)
  local turns, freq_hz, freq_dot, after_s = 0.0, 0.0, 0.0, time_s - piece.middle_s
  for i = #piece, 1, -1 do
    turns, freq_hz, freq_dot = turns * after_s + piece[i], freq_hz * after_s + turns, freq_dot * after_s + 2 * freq_hz
  end
  return turns, freq_hz, freq_dot
end

return chebyshev
