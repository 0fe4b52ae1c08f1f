-- The phase that TEMPO's polycos, or a predictor of tempo2's, give.
local c = require "ws.c.fold"
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local dispersion = require "ws.dispersion"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local par = require "ws.fold.par"
local predictors = require "ws.fold.predictor"
local sites = require "ws.fold.sites"

---@class ws.Polyco
---@field name string
---@field epoch ws.Epoch
---@field dm number
---@field site string
---@field span_s number
---@field middle_s? number
---@field freq_mhz number
---@field [integer] number phase in turns, as a polynomial in seconds from the epoch

local MAX_BYTES, MAX_LINE = 64 << 20, 160 -- twice the format's, and short enough for the patterns below
local SLACK = 0.01 -- of a span, by which the data may overhang it
local SAME_SITE_M = 1e5

-- Fields fill their columns, and so may touch.
local FIRST_LINE = "^%s*(.-)%s*%d?%d%-%a%a%a%-%d%d%s*%-?[%d.]+%s+(%d+%.%d*)%s+(%-?%d+%.?%d*)"
local SECOND_LINE = "^%s*(%-?%d*%.%d%d?%d?%d?%d?%d?)%d*%s*(%d*%.%d+)%s*(%S+)%s+([%d.]+)%s+(%d+)%s+(%w+%.?%d?%d?%d?)"
local COEFFICIENT = "[+-]?%d*%.%d*[DdEe][+-]?%d+"

---@param first string
---@param second string
---@return ws.Polyco?
---@return integer? count of its coefficients
local function start_set(first, second)
  local name, mjd, dm = first:match(FIRST_LINE)
  local phase, freq_hz, site, span, count, freq_mhz = second:match(SECOND_LINE)
  local set = name and phase and { name = name, epoch = par.epoch(mjd), dm = tonumber(dm), site = site }
  if set and set.epoch and tonumber(span) and tonumber(freq_hz) > 0 and tonumber(count) <= c.MAX_TERMS then
    set[1], set[2], set.span_s = tonumber(phase) % 1, tonumber(freq_hz), 60 * tonumber(span)
    set.freq_mhz = tonumber(freq_mhz) or 0
    return set, tonumber(count)
  end
end

---@param text string
---@param path string
---@return ws.Polyco[]
local function read(text, path)
  local lines, sets, at = {}, {}, 1
  for _, line in files.lines(text) do
    lines[#lines + 1] = line:find "^%s*[^%s#]" and line:gsub("%s+", " "):sub(1, MAX_LINE) or nil
  end
  repeat
    local set, count = start_set(lines[at] or "", lines[at + 1] or "")
    if not set then
      check.fail("%s is not in TEMPO's polyco format, at %s", path, format.printable(check.describe(lines[at] or "")))
    end
    ---@cast set -?
    local terms = {}
    for i = 1, (count + 2) // 3 do
      for term in (lines[at + 1 + i] or ""):gmatch(COEFFICIENT) do
        terms[#terms + 1] = par.number(term)
      end
    end
    for i = 1, count do
      local term = terms[i] or check.fail("%s: polyco %d has %d of its %d coefficients", path, #sets + 1, #terms, count)
      set[i] = (set[i] or 0) + term / 60 ^ (i - 1)
    end
    sets[#sets + 1], at = set, at + 2 + (count + 2) // 3
  until at > #lines
  return sets
end

---The file may hold several pulsars' polycos, if one is named like the source.
---@param sets ws.Polyco[]
---@param path string
---@param source string
---@return ws.Polyco[]
local function of_one_pulsar(sets, path, source)
  local named, other = {}, nil
  for _, set in ipairs(sets) do
    local digits = set.name:match "%d.*"
    named[#named + 1] = digits and digits == source:match "%d.*" and set or nil
    other = other or set.name ~= sets[1].name and set.name
  end
  if other and not named[1] then
    local names = format.printable(("%s and %s"):format(sets[1].name, other))
    check.fail("%s is for several pulsars, such as %s, and none is the source, %s", path, names, check.describe(source))
  end
  return other and named or sets
end

---@param set ws.Polyco
---@param path string
---@param h table
---@param site ws.Site?
local function check_site(set, path, h, site)
  local ours, theirs = not h.barycentric and (site or sites.named(h.telescope)), sites.named(set.site)
  local apart_m = ours and theirs
    and math.sqrt((ours.x_m - theirs.x_m) ^ 2 + (ours.y_m - theirs.y_m) ^ 2 + (ours.z_m - theirs.z_m) ^ 2)
  if sites.is_barycentre(set.site) ~= (h.barycentric or false) then
    local message = "%s is for %s, and the data are %sbarycentred"
    check.fail(message, path, h.barycentric and "a telescope" or "the barycentre", h.barycentric and "" or "not ")
  elseif ours and theirs and apart_m > SAME_SITE_M then
    local message = "%s is for %s, and the data are from %s; if they are not, give site, or --site"
    check.fail(message, path, theirs.name, ours.name)
  elseif ours and not theirs and not site then
    local message = "%s is for an unknown site, %s, and the data are from %s; if they agree, give site, or --site"
    check.fail(message, path, format.printable(check.describe(set.site)), ours.name)
  end
end

---@param set ws.Polyco
---@param h table
---@return table
local function piece_of(set, h)
  local later_s = set.dm * dispersion.sweep_s(set.freq_mhz > 0 and set.freq_mhz or math.huge, h.ref_freq_mhz)
  local piece = { reach_s = set.span_s * (0.5 + SLACK), set = set, table.unpack(set) }
  piece.middle_s = -par.since(set.epoch, h.mjd_day, h.mjd_s) - later_s
  return piece
end

---The pieces that cover the data, each from where it becomes the nearest.
---@param all table[]
---@param path string
---@param h table
---@return table[]
local function covering(all, path, h)
  lists.sort_by(all, "middle_s")
  local pieces, covered_s, end_s = {}, h.start_s, h.start_s + h.length_s
  for _, piece in ipairs(all) do
    local from_s, to_s, last = piece.middle_s - piece.reach_s, piece.middle_s + piece.reach_s, pieces[#pieces]
    if from_s <= covered_s and to_s > covered_s and from_s < end_s then
      piece.from_s = last and math.min(math.max((last.middle_s + piece.middle_s) / 2, from_s), covered_s) or from_s
      if last then -- turns are counted on from one to the next
        local behind = chebyshev.evaluate(last, piece.from_s) - chebyshev.evaluate(piece, piece.from_s)
        piece[1] = piece[1] + (behind + 0.5) // 1
      end
      pieces[#pieces + 1], covered_s = piece, to_s
    end
  end
  if covered_s < end_s then
    local message = "%s does not cover MJD %.5f; the data run from %.5f to %.5f, and its polycos from %.5f to %.5f"
    local function mjd(time_s)
      return h.mjd + time_s / 86400
    end
    local first_s, last_s = all[1].middle_s - all[1].set.span_s / 2, all[#all].middle_s + all[#all].set.span_s / 2
    check.fail(message, path, mjd(covered_s), mjd(h.start_s), mjd(end_s), mjd(first_s), mjd(last_s))
  end
  return pieces
end

---@param path string
---@param h table
---@param site ws.Site?
---@return ws.FoldTarget
return function(path, h, site)
  local text = files.read_text(path, MAX_BYTES)
  local sets = predictors.recognises(text) and predictors.read(text, path, h.ref_freq_mhz) or read(text, path)
  local all = lists.map(of_one_pulsar(sets, path, h.source), piece_of, h)
  local pieces = covering(all, path, h)
  for _, piece in ipairs(pieces) do
    check_site(piece.set, path, h, site)
  end
  local first = pieces[1]
  return { pieces = pieces, period_s = 1 / first[2], dm = first.set.dm, name = first.set.name }
end
