-- Groups a review's rows into events: what several beams saw at once.
local beams = require "ws.batch.beams"
local check = require "ws.check"
local ids = require "ws.search.ids"
local lists = require "ws.lists"

local OF_BURSTS = lists.split "time_s dm width_s freq_lo_mhz freq_hi_mhz ref_freq_mhz mjd"
local OF_PULSARS = lists.split "freq_hz dm snr accel_m_s2 from_s to_s mjd band_fill"
local LONGEST_EVENT_DAYS = 60 / 86400

---Copies of the rows that have these numbers. Each has its `item`, and as `beam` what tells its beam from others.
---@param items ws.ReviewItem[]
---@param needed string[]
---@return table[] none unless they are of several beams
local function comparable(items, needed)
  local rows, several = {}, false
  for number, item in ipairs(items) do
    local row = lists.pick(item.row, needed)
    if not lists.find(needed, function(name) return not check.is(row[name], "number") end) then
      row.item = number
      row.beam = ("%s %s %s"):format(ids.observation_in(item.row.id), item.row.group_id, item.row.beam)
      row.dm_error, row.reason = tonumber(item.row.dm_error) or 0, item.row.reason
      rows[#rows + 1], several = row, several or rows[1] and rows[1].beam ~= row.beam
    end
  end
  return several and rows or {}
end

---@param items ws.ReviewItem[] the believed first
---@return ws.ReviewItem[][] matches each in that order
local function matches_of(items)
  local bursts, matches = comparable(items, OF_BURSTS), {}
  for _, row in ipairs(bursts) do
    row.snr, row.reason = -row.item, nil -- by which ws.coincide chooses an event's first row
  end
  if bursts[1] then
    matches = lists.group(ws.coincide(ws.table(bursts)):select { "item", "event" }:totable(), "event")
  end
  return lists.map(lists.append(matches, beams.events(comparable(items, OF_PULSARS))), function(rows)
    return lists.take(items, lists.map(lists.sort_by(rows, "item"), "item"))
  end)
end

---The column `event` of several tables together numbers unrelated rows alike, and is then not used.
---@param items ws.ReviewItem[] the best first
---@return table<ws.ReviewItem, ws.ReviewItem> leaders each numbered row's event's best
local function numbered_leaders(items)
  local leaders, firsts, counts = {}, {}, {}
  for _, item in ipairs(items) do
    local row = item.row
    if row.event and check.is(row.nbeams, "number") then
      firsts[row.event], counts[row.event] = firsts[row.event] or item, (counts[row.event] or 0) + 1
      leaders[item] = firsts[row.event]
      local first = leaders[item].row
      local apart = math.abs((tonumber(first.mjd) or 0) - (tonumber(row.mjd) or 0)) > LONGEST_EVENT_DAYS
      if apart or counts[row.event] > row.nbeams or first.nbeams ~= row.nbeams then
        return {}
      end
    end
  end
  return leaders
end

---Rows that a batch or ws.coincide has matched stay so. The rest, such as the rejected, are matched here.
---@param items ws.ReviewItem[]
---@return ws.ReviewItem[][] events in the order of their rows; each has its best row first
return function(items)
  local ranked = lists.sort_by(lists.map(lists.up_to(#items), function(number)
    local snr = check.is(items[number].row.snr, "number") and items[number].row.snr or 0
    return { number = number, rejected = items[number].rejected and 1 or 0, snr = snr }
  end), "rejected", "-snr", "number")
  local best_first = lists.take(items, lists.map(ranked, "number"))
  local leaders = numbered_leaders(best_first)
  for _, same in ipairs(matches_of(best_first)) do
    for _, item in ipairs(same) do
      leaders[item] = leaders[item] or leaders[same[1]] or same[1]
    end
  end
  local _, by_leader = lists.group(best_first, function(item) return leaders[item] or item end)
  local events, doubtful = {}, {}
  for _, item in ipairs(items) do
    local list = (item.rejected or item.row.multibeam == true) and doubtful or events
    list[#list + 1] = by_leader[item]
  end
  return lists.append(events, doubtful)
end
