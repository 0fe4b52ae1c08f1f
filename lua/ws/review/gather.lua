-- A review: the rows of some tables and their rejected rows, as events, with their streams and names.
local catalogue = require "ws.periodic.catalogue"
local check = require "ws.check"
local events_of = require "ws.review.events"
local format = require "ws.format"
local lists = require "ws.lists"
local observations = require "ws.review.observations"
local streams = require "ws.stream"
local verdicts = require "ws.review.verdicts"

---@class ws.ReviewItem
---@field row table
---@field rejected boolean
---@field find? ws.Finder until it has been asked
---@field stream? userdata
---@field fold? table the search's own
---@field figure? string its URL
---@field fault? string why it has none

---@class ws.Review
---@field items ws.ReviewItem[] the believed first
---@field names string[] of their columns
---@field events ws.ReviewItem[][]

---@class ws.ReviewPart
---@field listed table
---@field rejected? table
---@field label string for messages

local gather = {}

-- Stands in for the header of an observation that is gone: no position, and a period as loose as a minute's data give.
local UNKNOWN = { mjd = 0, length_s = 60, freq_lo_mhz = 1200, freq_hi_mhz = 1500, ref_freq_mhz = 1500 }
local NUMBERS = lists.split "time_s period_s dm snr width_s mjd freq_lo_mhz freq_hi_mhz"

---@param t table
---@param label string
local function check_columns(t, label)
  local has = lists.places(t.columns)
  if #t > 0 and not (has.dm and (has.time_s or has.period_s)) then
    check.fail("%s: is not a list of candidates, which has the columns dm, and time_s or period_s", label)
  end
end

---One cell of text, typed into a column of numbers, makes the whole column text, and should cost only its own row.
---@param row table
---@return table
local function tidied(row)
  for _, name in ipairs(NUMBERS) do
    row[name] = tonumber(row[name]) or row[name]
  end
  for name, value in pairs(row) do
    if value ~= value then
      row[name] = nil
    end
  end
  verdicts.tidy(row)
  return row
end

---@param parts ws.ReviewPart[]
---@param opt {data: any, open: table?}
---@return ws.Review
function gather.new(parts, opt)
  local believed, rejected, names = {}, {}, { "id" }
  for _, part in ipairs(parts) do
    local folds = (check.is(part.listed, "pulsars") or check.is(part.listed, "folds")) and part.listed.folds
    local finder = opt.data and observations(part.listed, opt.data, opt.open, part.rejected)
    local function find(row)
      finder = finder or observations(part.listed, nil, opt.open, part.rejected)
      return finder(row)
    end
    for kind, t in ipairs { part.listed, part.rejected } do
      check_columns(t, part.label)
      lists.append(lists.append(names, t.columns), { lists.places(t.columns).verdict and "note" or nil })
      for number, row in ipairs(lists.map(t:totable(), tidied)) do
        local item = { row = row, rejected = kind == 2 or type(row.reason) == "string" and row.reason ~= "" }
        item.find, item.fold, row.id = find, kind == 1 and folds and folds[number] or nil, verdicts.id_of(row)
        table.insert(item.rejected and rejected or believed, item)
      end
    end
  end
  local items = lists.append(believed, rejected)
  return { items = items, names = lists.distinct(names), events = events_of(items) }
end

---@param item ws.ReviewItem gains its `stream` or its `fault`
---@return userdata?
function gather.locate(item)
  if item.find then
    local ok, stream, why = pcall(item.find, lists.copy(item.row))
    item.find, item.stream = nil, ok and stream or nil
    item.fault = not item.stream and tostring(why or stream) or nil
  end
  return item.stream
end

---The rows that get the first figures: each believed event's best, then its other beams, then the rejected likewise.
---@param review ws.Review
---@param most? integer
---@return ws.ReviewItem[]
function gather.best(review, most)
  local ranks = { {}, {}, {}, {} }
  for _, event in ipairs(review.events) do
    for i, item in ipairs(event) do
      table.insert(ranks[(event[1].rejected and 2 or 0) + math.min(i, 2)], item)
    end
  end
  local all = lists.append(lists.append(ranks[1], ranks[2]), lists.append(ranks[3], ranks[4]))
  return table.move(all, 1, math.min(most or #all, #all), 1, {})
end

---Gives rows the `name` of the known source that they match, and periodic ones their `harmonic`.
---@param review ws.Review
---@param given string|table
function gather.name(review, given)
  local known = catalogue.read(given, true)
  for _, same in ipairs((lists.group(review.items, function(item) return gather.locate(item) or UNKNOWN end))) do
    local h = same[1].stream and streams.values(streams.with_channels(same[1].stream)) or UNKNOWN
    for _, row in ipairs(lists.map(same, "row")) do
      local match = check.is(row.period_s, "number") and catalogue.match or catalogue.match_burst
      local name, harmonic = nil, nil
      if check.is(row.dm, "number") then
        name, harmonic = match(known, row, h)
      end
      row.name, row.harmonic = name or row.name, harmonic or row.harmonic
    end
  end
  review.names = lists.distinct(lists.append(review.names, { "name", "harmonic" }))
end

---@param review ws.Review
---@return string? text that says how many of the figures that were wanted are missing, and why
function gather.faults(review)
  local count, first = 0, nil
  for _, item in ipairs(review.items) do
    count, first = count + (item.fault and not item.figure and 1 or 0), first or not item.figure and item.fault
  end
  local message = count > 1 and "%s have no figure. The first: %s" or "%s has no figure: %s"
  return first and message:format(format.count(count, "row"), first) or nil
end

return gather
