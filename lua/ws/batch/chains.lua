-- Decides from headers which files are consecutive parts of one beam's observation.
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"

local chains = {}

local DAY_S = 86400
local START_PRECISION_S = 1e-6 -- of a start that was kept as an MJD
local SAME_POINTING_DEG = 1 / 60
local SKY_DEG_S = 360 / 86164 -- how fast the sky drifts past a fixed telescope

---@class ws.Part
---@field file string
---@field path? string in full, as workers name it
---@field order integer among the files given
---@field kind string equal for files that could be joined
---@field source string
---@field beam? integer from its header
---@field named_beam? integer from its name
---@field ra_deg? number
---@field dec_deg? number
---@field mjd_day integer
---@field mjd_s number
---@field length_s number
---@field slack_s number by which it may overlap the next

---@param file string
---@return integer?
local function beam_in_name(file)
  local name = files.base_name(file):lower()
  local digits = name:match "beam[ _-]?(%d%d?%d?%d?%d?)%f[%D]" or name:match "^.*[_-]m(%d%d)[_.-]"
  return digits and math.tointeger(tonumber(digits))
end

---What grouping needs of a file, which is far less than its header.
---@param file string
---@param order integer
---@param h table
---@return ws.Part
function chains.part(file, order, h)
  local part = { file = file, order = order, named_beam = beam_in_name(file) }
  lists.merge(part, lists.pick(h, { "source", "beam", "ra_deg", "dec_deg", "mjd_day", "mjd_s", "length_s" }))
  -- GUPPI raw repeats the end of one file at the start of the next.
  part.slack_s = h.format:find "GUPPI" and h.length_s / 2 or math.max(h.tsamp_s / 2, START_PRECISION_S)
  local sampling = ("%.7g %.7g %.7g"):format(h.tsamp_s, h.freqs_mhz[1], h.freqs_mhz[h.nchan])
  local kind = { h.format, h.telescope, h.source, sampling, h.nchan, h.npol, h.nbits, h.coherent_dm }
  kind.beam, kind.dm, kind.voltages = h.beam, h.dm, h.voltages
  -- FAST's snapshots are four pointings in a row, whose headers may not differ.
  kind.pointing = files.base_name(file):match "%-M%d%d%-P(%d+)[_.-]"
  part.kind = format.literal(kind)
  return part
end

---@param from ws.Part
---@param to ws.Part
---@return number seconds between their starts
function chains.seconds_between(from, to)
  return (to.mjd_day - from.mjd_day) * DAY_S + (to.mjd_s - from.mjd_s)
end

---@param before ws.Part
---@param after ws.Part
---@return number
local function gap_s(before, after)
  return chains.seconds_between(before, after) - before.length_s
end

---Whether the telescope tracked one position, or stood still while the sky drifted.
---@param before ws.Part
---@param after ws.Part
---@return boolean
local function same_pointing(before, after)
  if not (before.ra_deg and after.ra_deg) then
    return not before.ra_deg == not after.ra_deg
  end
  local function is_near(drift_deg)
    local east_deg = ((after.ra_deg - before.ra_deg - drift_deg + 180) % 360 - 180) * math.cos(math.rad(after.dec_deg))
    return math.sqrt(east_deg ^ 2 + (after.dec_deg - before.dec_deg) ^ 2) <= SAME_POINTING_DEG + 0.02 * drift_deg
  end
  return is_near(0) or is_near(SKY_DEG_S * chains.seconds_between(before, after))
end

---Where two paths differ in one number or time alone, the length of what they share before it.
---@param a string
---@param b string
---@return integer?
local function likeness(a, b)
  local head, tail = 0, 0
  while head < #a and a:byte(head + 1) == b:byte(head + 1) do
    head = head + 1
  end
  while head + tail < math.min(#a, #b) and a:byte(#a - tail) == b:byte(#b - tail) do
    tail = tail + 1
  end
  return (a:sub(head + 1, #a - tail) .. b:sub(head + 1, #b - tail)):find "^[%d:.T-]*$" and head or nil
end

---Whether another file of its kind shares its time and position, as beams do whose headers do not number them.
---@param parts ws.Part[] by start
---@return table<ws.Part, boolean>
local function find_twins(parts)
  local twins = {}
  for i, part in ipairs(parts) do
    for j = i + 1, #parts do
      if gap_s(part, parts[j]) >= -part.slack_s or twins[part] and twins[parts[j]] then
        break
      elseif same_pointing(part, parts[j]) then
        twins[part], twins[parts[j]] = true, true
      end
    end
  end
  return twins
end

---@param open ws.Part[][] chains that ended lately
---@param part ws.Part
---@param twins table<ws.Part, boolean>
---@return ws.Part[]? chain the one that it continues
---@return ws.Part? doubtful a file that it may follow, were it not for its name
local function choose_chain(open, part, twins)
  local best, best_score, doubtful
  for _, chain in ipairs(open) do
    local last = chain[#chain]
    if gap_s(last, part) >= -last.slack_s and same_pointing(last, part) then
      local score = likeness(last.file, part.file) or not (twins[last] or twins[part]) and 0
      doubtful = not score and last or doubtful
      if score and (not best or score > best_score) then
        best, best_score = chain, score
      end
    end
  end
  return best, doubtful
end

---@param all ws.Part[][] gains their chains
---@param parts ws.Part[] of one kind
---@param max_gap_s number
local function link(all, parts, max_gap_s)
  table.sort(parts, function(a, b)
    local later_s = chains.seconds_between(a, b)
    return later_s > 0 or later_s == 0 and a.order < b.order
  end)
  local twins, open = find_twins(parts), {}
  for _, part in ipairs(parts) do
    for i = #open, 1, -1 do
      local last = open[i][#open[i]]
      if gap_s(last, part) > max_gap_s + last.slack_s then
        table.remove(open, i)
      end
    end
    local chain, doubtful = choose_chain(open, part, twins)
    if doubtful and not chain then
      local message = "%s may follow %s, but several beams have the same header and the names do not tell; not joined"
      session.warn(format.printable(message:format(part.file, doubtful.file)))
    end
    if not chain then
      chain = {}
      open[#open + 1], all[#all + 1] = chain, chain
    end
    chain[#chain + 1] = part
  end
end

---@param parts ws.Part[]
---@param max_gap_s number
---@return ws.Part[][] chains each in order of time
function chains.find(parts, max_gap_s)
  local all = {}
  for _, kind in ipairs((lists.group(parts, "kind"))) do
    link(all, kind, max_gap_s)
  end
  return all
end

return chains
