-- tempo2's predictors: phase as a Chebyshev series in time and frequency, plus a dispersion term (Hobbs, Edwards &
-- Manchester 2006, MNRAS 369, 655). The first coefficient along each axis counts half.
local c = require "ws.c.fold"
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"
local par = require "ws.fold.par"

local predictors = {}

---@param text string
---@return boolean
function predictors.recognises(text)
  return text:find("ChebyModel", 1, true) ~= nil
end

---The constant term counts billions of turns, of which a double would lose the fraction. It is quartered.
---@param text string
---@return number?
local function constant_term(text)
  local sign, whole, fraction = text:match "^(%-?)(%d+)(%.%d*)$"
  return whole and tonumber(sign .. tonumber(whole:sub(-2)) % 4 .. fraction) or par.number(text)
end

---@param words table<string, string[]> what follows each key of a segment
---@param freq_mhz number
---@return ws.Polyco?
local function polyco_of(words, freq_mhz)
  local function number(key, i)
    return par.number(words[key][i] or "")
  end
  local from, to = par.epoch(words.TIME_RANGE[1] or ""), par.epoch(words.TIME_RANGE[2] or "")
  local one_mhz, other_mhz = number("FREQ_RANGE", 1), number("FREQ_RANGE", 2)
  local constant = number("DISPERSION_CONSTANT", 1)
  local ntime, nfreq = number("NCOEFF_TIME", 1) or 0, number("NCOEFF_FREQ", 1) or 0
  if not (from and to and one_mhz and other_mhz and constant) or ntime < 2 or ntime > c.MAX_TERMS or nfreq < 1
    or nfreq % 1 ~= 0 or ntime * nfreq ~= #words.COEFFS then
    return nil
  end
  local half_s = par.since(from, to.day, to.seconds) / 2
  local function piece_at(mhz)
    local across = one_mhz == other_mhz and 0 or 2 * (mhz - one_mhz) / (other_mhz - one_mhz) - 1
    local series = { constant / mhz ^ 2, middle_s = 0, half_s = half_s }
    for at, text in ipairs(words.COEFFS) do
      local i, j, value = (at - 1) // nfreq + 1, (at - 1) % nfreq, (at == 1 and constant_term or par.number)(text)
      local weight = (i == 1 and 0.5 or 1) * (j == 0 and 0.5 or math.cos(j * math.acos(across)))
      series[i] = (series[i] or 0) + (value or (0 / 0)) * weight
    end
    return chebyshev.piece(series)
  end
  freq_mhz = math.max(math.min(one_mhz, other_mhz), math.min(freq_mhz, math.max(one_mhz, other_mhz)))
  local set, sweep_s = piece_at(freq_mhz), dispersion.sweep_s(one_mhz, other_mhz)
  -- The series can hold some of the dispersion, so the DM is that of the sweep across the band.
  local dm_hz = sweep_s ~= 0 and (piece_at(other_mhz)[1] - piece_at(one_mhz)[1]) / sweep_s
  set[1], set.dm = set[1] % 1, (dm_hz or -constant / dispersion.CONSTANT) / set[2]
  set.name, set.site, set.freq_mhz = words.PSRNAME[1] or "", words.SITENAME[1] or "", freq_mhz
  set.epoch, set.span_s = { day = from.day, seconds = from.seconds + half_s }, 2 * half_s
  return set[2] > 0 and set.span_s > 0 and check.is({ set.dm, table.unpack(set) }, "number[]") and set or nil
end

local DAMAGED = "%s: segment %d of the predictor is damaged, or has over " .. c.MAX_TERMS .. " terms in time"
local KEYS = "PSRNAME SITENAME TIME_RANGE FREQ_RANGE DISPERSION_CONSTANT NCOEFF_TIME NCOEFF_FREQ COEFFS"

---Each segment as a polyco, at the nearest frequency to `freq_mhz` that it covers.
---@param text string
---@param path string
---@param freq_mhz number
---@return ws.Polyco[]
function predictors.read(text, path, freq_mhz)
  local sets, words, list = {}, nil, {}
  for word in text:gmatch "%S+" do
    if word == "BEGIN" and not words then
      words = {}
      for key in KEYS:gmatch "%S+" do
        words[key] = {}
      end
    elseif word == "END" and words then
      local is_empty = words.TIME_RANGE[1] and words.TIME_RANGE[1] == words.TIME_RANGE[2] -- as tempo2's last may be
      sets[#sets + 1] = not is_empty and (polyco_of(words, freq_mhz) or check.fail(DAMAGED, path, #sets + 1)) or nil
      words, list = nil, {}
    elseif words and words[word] then
      list = words[word]
    elseif words and word ~= "ChebyModel" then
      table.insert(list, word)
    end
  end
  if words or not sets[1] then
    check.fail("%s: the predictor ends within a segment, or has none; is it cut short?", path)
  end
  return sets
end

---@class ws.PredictorLabels
---@field name string
---@field site string
---@field dm number
---@field centre_mhz number

---The lines of a predictor that covers a stream.
---@param phase fun(time_s: number): number at the centre frequency
---@param h table
---@param labels ws.PredictorLabels
---@param margin_s number
---@return string[]
function predictors.encode(phase, h, labels, margin_s)
  local all = chebyshev.cover(phase, h.start_s - margin_s, h.start_s + h.length_s + margin_s)
  local lines = { ("ChebyModelSet %d segments"):format(#all) }
  for _, series in ipairs(all) do
    local constant = -dispersion.CONSTANT * labels.dm * series[2] / series.half_s
    local from_s = h.mjd_s + series.middle_s - series.half_s
    lists.append(lines, {
      "ChebyModel BEGIN",
      "PSRNAME " .. labels.name,
      "SITENAME " .. labels.site,
      ("TIME_RANGE %s %s"):format(par.mjd_text(h.mjd_day, from_s), par.mjd_text(h.mjd_day, from_s + 2 * series.half_s)),
      ("FREQ_RANGE %.12g %.12g"):format(labels.centre_mhz / 8, 15 * labels.centre_mhz / 8),
      ("DISPERSION_CONSTANT %.17g"):format(constant),
      "NCOEFF_TIME " .. #series,
      "NCOEFF_FREQ 2",
    })
    for n, value in ipairs(series) do
      local coefficient = n == 1 and 4 * (value - constant / labels.centre_mhz ^ 2) or 2 * value
      lines[#lines + 1] = ("COEFFS %.17g 0"):format(coefficient)
    end
    lines[#lines + 1] = "ChebyModel END"
  end
  return lines
end

return predictors
