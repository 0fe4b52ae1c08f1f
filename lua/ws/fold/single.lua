-- What folds single pulses: a sub-integration for each turn, which holds the same pulse in every channel.
local c = require "ws.c.fold"
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"
local results = require "ws.fold.result"
local streams = require "ws.stream"

local MOST_TURNS = 1 << 20
local LEAST_SNR = 6 -- below which a fold's peak may be noise

local align = streams.stage("align", function(input, step)
  return streams.derive(input, step, require("ws.c.stream").align)
end)

---The times of phase 0, by Newton's method.
---@param pieces table[]
---@param h table
---@return number[]
local function turn_starts(pieces, h)
  local starts_s, time_s = {}, h.start_s
  local function phase()
    return chebyshev.evaluate(chebyshev.piece_at(pieces, time_s), time_s)
  end
  local first = -(-phase() // 1)
  for turn = first, first + MOST_TURNS do
    for _ = 1, 3 do
      local turns, freq_hz = phase()
      time_s = time_s + (turn - turns) / freq_hz
    end
    if time_s > h.start_s + h.length_s then
      break
    end
    starts_s[#starts_s + 1] = time_s
  end
  return starts_s
end

---From a fold of the whole stream, which gives the period and puts the pulse in the middle of each turn.
---@param fold table
---@param opt table
---@return userdata stream of whole turns, aligned
---@return ws.FoldTarget
return function(fold, opt)
  local state = results.state(fold)
  local stream, h = state.stream, streams.values(state.stream)
  if h.length_s / fold.period_s >= MOST_TURNS or fold.period_s < 2 * h.tsamp_s then
    check.fail("single pulses need two samples to a turn, and under %d turns; for more, fold slices", MOST_TURNS)
  end
  local target, later = lists.copy(state.target), fold.snr > LEAST_SNR and 0.5 - fold.phase or 0
  target.pieces = chebyshev.pieces(function(time_s)
    return c.archive_phase(state.cube, nil, time_s) + later
  end, h)
  target.dm, target.refine, target.starts_s = fold.dm, false, turn_starts(target.pieces, h)
  if not target.starts_s[2] then
    check.fail "single pulses need a whole turn, and the data hold none"
  end
  if not h.dm then
    local constant = opt.dispersion_constant or dispersion.CONSTANT
    stream = align(stream, { stage = "align", constant_dm = constant * fold.dm })
  end
  return (stream --[[@as any]]):slice { from_s = target.starts_s[1], to_s = target.starts_s[#target.starts_s] }, target
end
