-- Groups a review's rows into events: what several beams saw at once.
local beams = require "ws.batch.beams"
local check = require "ws.check"
local lists = require "ws.lists"

local OF_BURSTS = lists.split "time_s dm width_s freq_lo_mhz freq_hi_mhz ref_freq_mhz mjd"
local OF_PULSARS = lists.split "freq_hz dm snr accel_m_s2 from_s to_s mjd band_fill"
local SAME_EVENT_DAYS = 0.01 -- tables of several nights number their events alike

---Copies of the rows that have these numbers. Each has its `item`, and as `beam` what tells its beam from others.
---@param items ws.ReviewItem[]
---@param needed string[]
---@return table[] none unless they are of several beams
local function comparable(items, needed)
  local rows, several = {}, false
  for number, item in ipairs(items) do
    local row, beam = lists.pick(item.row, needed), item.row.group_id or item.row.beam
    if beam and not lists.find(needed, function(name) return not check.is(row[name], "number") end) then
      row.item, row.beam = number, tostring(beam)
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

---@param item ws.ReviewItem
---@return boolean
local function has_number(item)
  return check.is(item.row.event, "number")
end

---Rows that a batch or ws.coincide has matched stay so. The rest, such as the rejected, are matched here.
---@param items ws.ReviewItem[]
---@return ws.ReviewItem[][] events in the order of their rows; each has its best row first
return function(items)
  local ranked = lists.sort_by(lists.map(lists.up_to(#items), function(number)
    local snr = check.is(items[number].row.snr, "number") and items[number].row.snr or 0
    return { number = number, rejected = items[number].rejected and 1 or 0, snr = snr }
  end), "rejected", "-snr", "number")
  local best_first, leader, numbered = lists.take(items, lists.map(ranked, "number")), {}, {}
  for _, item in ipairs(best_first) do
    local first = has_number(item) and numbered[item.row.event]
    local apart = first and math.abs((tonumber(first.row.mjd) or 0) - (tonumber(item.row.mjd) or 0)) > SAME_EVENT_DAYS
    leader[item] = not apart and first or item
    if has_number(item) and not first then
      numbered[item.row.event] = item
    end
  end
  for _, same in ipairs(matches_of(best_first)) do
    for _, item in ipairs(same) do
      leader[item] = has_number(item) and leader[item] or leader[same[1]]
    end
  end
  local _, by_leader = lists.group(best_first, function(item) return leader[item] end)
  local events, doubtful = {}, {}
  for _, item in ipairs(items) do
    local list = (item.rejected or item.row.multibeam == true) and doubtful or events
    list[#list + 1] = by_leader[item]
  end
  return lists.append(events, doubtful)
end
