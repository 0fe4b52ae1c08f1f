-- Finds transmitters: pulses of one narrow band and width that recur at unrelated DMs, or undispersed.
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"
local sources = require "ws.search.sources"

local transmitters = {}

local NARROW_SHARE, NARROW_FRACTION = 0.2, 0.1 -- of the observed band, and of the frequency
-- A frequency hopper's rows join a few of its tones, so they are broader but have this `narrow_share`.
local HOPPER_SHARE, TONES_SHARE = 0.4, 0.25
local SAME_BAND = 0.5 -- the share of two bands that is in both
local CELLS = 32 -- of the index, across the observed band
local LEAST_UNDISPERSED, LEAST_DMS = 3, 4
local EXCESS = 3 -- times the rows that bursts in all parts of the band would put there
local CLEARLY_DISPERSED = 0.8 -- the most of its S/N that such a row has at DM 0
local APART_WIDTHS = 3

---@param row table
---@return number
local function bandwidth(row)
  return row.freq_hi_mhz - row.freq_lo_mhz
end

---@param row table
---@param h table
---@return boolean
local function is_narrow(row, h)
  local share = bandwidth(row) / bandwidth(h)
  return share <= NARROW_SHARE and bandwidth(row) <= NARROW_FRACTION * row.freq_hi_mhz
    or share <= HOPPER_SHARE and row.narrow_share >= TONES_SHARE
end

---@param family table[]
---@param row table
---@return boolean
local function is_like(family, row)
  local first = family[1]
  local shared = math.min(first.freq_hi_mhz, row.freq_hi_mhz) - math.max(first.freq_lo_mhz, row.freq_lo_mhz)
  return shared >= SAME_BAND * (bandwidth(first) + bandwidth(row) - shared)
    and sources.is_like_width(first.width_s, row.width_s)
end

---@param rows table[] by falling S/N
---@param h table
---@return table[][] families of narrow rows that are like their first
local function families_of(rows, h)
  local families, cells, cell_mhz = {}, {}, bandwidth(h) / CELLS
  for _, row in ipairs(rows) do
    if is_narrow(row, h) then
      local middle = (row.freq_lo_mhz + row.freq_hi_mhz) / 2 // cell_mhz
      local family = lists.find(cells[middle] or {}, is_like, row)
      if not family then
        family = {}
        families[#families + 1] = family
        for cell = row.freq_lo_mhz // cell_mhz, row.freq_hi_mhz // cell_mhz do
          cells[cell] = lists.append(cells[cell] or {}, { family })
        end
      end
      family[#family + 1] = row
    end
  end
  return families
end

---One row for each time, since the pieces of one bright burst are no recurrence.
---@param family table[]
---@param least_significance number
---@return table[]
local function occasions(family, least_significance)
  local spans, rows, end_s = {}, {}, -math.huge
  for i, row in ipairs(family) do
    local from_s = row.time_s + row.dm * dispersion.sweep_s(row.freq_hi_mhz, row.ref_freq_mhz)
    spans[#spans + 1] = row.significance >= least_significance and { from_s = from_s, order = i, row = row } or nil
  end
  for _, span in ipairs(lists.sort_by(spans, "from_s", "order")) do
    local row = span.row
    if span.from_s > end_s then
      rows[#rows + 1] = row
      end_s = span.from_s + row.dm * dispersion.sweep_s(row.freq_lo_mhz, row.freq_hi_mhz) + APART_WIDTHS * row.width_s
    end
  end
  return rows
end

---@class ws.Recurrence
---@field dms integer how many dispersed rows have DMs that exclude each other
---@field blanked integer
---@field lows number[] of the DMs that the other undispersed rows allow, rising
---@field highs number[] likewise

---@param rows table[]
---@return ws.Recurrence
local function recurrence(rows)
  local seen, ranges, highest = { dms = 0, blanked = 0, lows = {}, highs = {} }, {}, -math.huge
  for _, row in ipairs(rows) do
    local reach = sources.reach(row)
    if not row.reason:find "^not dispersed" then
      ranges[#ranges + 1] = { from = row.dm - reach, to = row.dm + reach }
    elseif row.dm_error > 0 then
      table.insert(seen.lows, row.dm - reach)
      table.insert(seen.highs, row.dm + reach)
    else
      seen.blanked = seen.blanked + 1
    end
  end
  for _, range in ipairs(lists.sort_by(ranges, "to", "from")) do
    if range.from > highest then
      seen.dms, highest = seen.dms + 1, range.to
    end
  end
  table.sort(seen.lows)
  table.sort(seen.highs)
  return seen
end

---Those that allow the suspect's DM may be its own source's pulses, so they do not count.
---@param seen ws.Recurrence
---@param suspect table
---@return integer
local function count_undispersed(seen, suspect)
  local below = lists.count_leading(seen.highs, function(dm) return dm < suspect.dm end)
  local not_above = lists.count_leading(seen.lows, function(dm) return dm <= suspect.dm end)
  return seen.blanked + below + #seen.lows - not_above
end

---The median count of DMs in the parts of the observed band that are about so wide.
---@param families table[][]
---@param seen ws.Recurrence[]
---@param width_mhz number
---@param h table
---@return integer
local function usual_dms(families, seen, width_mhz, h)
  local counts = {}
  for part = 1, math.min(math.ceil(bandwidth(h) / width_mhz), CELLS) do
    counts[part] = 0
  end
  for i, family in ipairs(families) do
    local place = ((family[1].freq_lo_mhz + family[1].freq_hi_mhz) / 2 - h.freq_lo_mhz) / bandwidth(h)
    local part = math.max(1, math.min(math.ceil(place * #counts), #counts))
    counts[part] = counts[part] + seen[i].dms
  end
  table.sort(counts)
  return counts[(#counts + 1) // 2]
end

---A burst may fall in a transmitter's band, so undispersed pulses never count against a clearly dispersed one.
---@param rows table[] by falling S/N, without those of any source
---@param h table the header
---@param least_significance number of a row that counts as evidence
---@return table[] rows
function transmitters.find(rows, h, least_significance)
  local families, seen, found = families_of(rows, h), {}, {}
  for i, family in ipairs(families) do
    seen[i] = recurrence(occasions(family, least_significance))
  end
  for i, family in ipairs(families) do
    local dms = seen[i].dms
    local wanders = dms >= LEAST_DMS and dms >= LEAST_DMS + EXCESS * usual_dms(families, seen, bandwidth(family[1]), h)
    for _, row in ipairs(family) do
      local is_doubtful = row.zero_dm_snr > CLEARLY_DISPERSED * row.snr
        and count_undispersed(seen[i], row) >= LEAST_UNDISPERSED
      found[#found + 1] = (wanders or is_doubtful) and row or nil
    end
  end
  return found
end

return transmitters
