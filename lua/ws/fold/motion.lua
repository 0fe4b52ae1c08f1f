-- An orbit as users give it for folding and for injection, and any phase as the injector takes it.
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local lists = require "ws.lists"
local orbit = require "ws.fold.orbit"
local par = require "ws.fold.par"

local motion = {}

local KNOTS_A_PIECE, MOST_KNOTS = 256, 1 << 18

---@type ws.Parameter
motion.ORBIT = {
  "orbit",
  "record",
  help = "an orbit in the terms of a `.par` file, such as `{A1 = 0.4, PB = 0.08, TASC = 60000.01}`, on the data's own "
    .. "clock; `period_s` is then the pulsar's own",
}

---An orbit as the lines of a .par file.
---@param given table<string, any>
---@param title string
---@return string
function motion.orbit_text(given, title)
  local lines = {}
  for key, value in pairs(given) do
    local text = type(value) == "number" and ("%.17g"):format(value) or type(value) == "string" and value
    if not (type(key) == "string" and text and (key .. text):find "^[%w_.+-]+$" and par.is_orbital(key)) then
      local message = "%s: orbit takes the orbital terms of a .par file, such as A1, PB and T0, and not this %s"
      check.fail(message, title, check.describe(key))
    end
    lines[#lines + 1] = ("%s %s"):format(key:upper(), text)
  end
  table.sort(lines)
  return table.concat(lines, "\n")
end

---The delay as a function of the time from the observation's start.
---@param text string
---@param h table
---@return fun(time_s: number): number
function motion.orbit_delay(text, h)
  local read = par.parse(text, "orbit")
  read.has_orbit = true
  return orbit(read, h.mjd_day, h.mjd_s)
end

---Pieces of phase at evenly spaced times, as the lag behind a steady period. Cubic interpolation recovers them.
---@param pieces table[] in order, from chebyshev.pieces
---@param period_s number
---@return {from_s: number, step_s: number, [integer]: number}
function motion.lags(pieces, period_s)
  local from_s, last = pieces[1].from_s, pieces[#pieces]
  local shortest = lists.least(pieces, function(piece) return piece.middle_s - piece.from_s end)
  local length_s = 2 * last.middle_s - last.from_s - from_s
  local count = math.min(math.ceil(KNOTS_A_PIECE * length_s / (2 * (shortest.middle_s - shortest.from_s))), MOST_KNOTS)
  local lags = { from_s = from_s, step_s = length_s / count }
  for i = 0, count do
    local time_s = from_s + i * lags.step_s
    lags[i + 1] = time_s - chebyshev.evaluate(chebyshev.piece_at(pieces, time_s), time_s) * period_s
  end
  return lags
end

return motion
