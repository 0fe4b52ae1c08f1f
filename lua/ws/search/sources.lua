-- Groups the bursts that repeat at one DM, where chance would seldom put so many together.
local dispersion = require "ws.dispersion"
local lists = require "ws.lists"

local sources = {}

local SIGMAS = 3
local DRIFT_WIDTHS = 0.5 -- a burst's own drift moves its best DM by about so much of its width, however bright it is
-- Parts that step down in frequency lean a burst by more, and the fit takes the lean for DM, up to a share of it.
local STRUCTURE_WIDTHS, STRUCTURE_SHARE = 2.5, 0.1
local HOST_ROWS = 3 -- of a source that takes in such bursts
local SAME_WIDTH = 2 -- the ratio of two widths that are alike
local FALSE_ALARM = 0.01 -- that an observation of unrelated rows has a source
local DOUBTFUL_ALARM = 0.2 -- the same for one that only earns its rows the benefit of the doubt
local LOOSEST = 0.25 -- of the DM range; a row that matches more of it tells nothing
local NEIGHBOURS = 4 -- groups to each side in DM that a row is tried with
local SURROUNDINGS = 10 -- times a group's window, in which the density of other rows is counted
local WELL_MEASURED = 0.2 -- reach, as a share of the DM

---@class ws.Source
---@field dm number of its best measured row
---@field reach number likewise
---@field rows table[] by rising reach, then those that joined later
---@field windows number[] the span of DMs in which each row after the first would have matched

---The change of DM that sweeps its band by its width.
---@param row table
---@return number
local function width_dm(row)
  return row.width_s / dispersion.sweep_s(row.freq_lo_mhz, row.freq_hi_mhz)
end

---How far a row's DM may be from its source's; infinite if it could not be measured.
---@param row table
---@return number
function sources.reach(row)
  local drift = DRIFT_WIDTHS * width_dm(row)
  return row.dm_error > 0 and math.sqrt((SIGMAS * row.dm_error) ^ 2 + drift ^ 2) or math.huge
end

---@param dm number
---@param reach number
---@return boolean
function sources.is_well_measured(dm, reach)
  return reach <= WELL_MEASURED * dm
end

---Whether a row's DM is this one, by its error alone.
---@param row table
---@param dm number
---@return boolean
function sources.agrees(row, dm)
  return math.abs(row.dm - dm) <= SIGMAS * row.dm_error
end

---@param a_s number
---@param b_s number
---@return boolean
function sources.is_like_width(a_s, b_s)
  return math.max(a_s, b_s) <= SAME_WIDTH * math.min(a_s, b_s)
end

---@param rows table[] one or more
---@param name string
---@return number
function sources.median(rows, name)
  local values = lists.map(rows, name)
  table.sort(values)
  return values[(#values + 1) // 2]
end

---@param by_dm {dm: number}[]
---@param dm number
---@return integer
local function count_below(by_dm, dm)
  return lists.count_leading(by_dm, function(item) return item.dm < dm end)
end

---The largest source that a row's DM matches.
---@param by_dm ws.Source[]
---@param row table
---@return ws.Source?
---@return number window the span of DMs in which it would have
function sources.match(by_dm, row)
  local below, reach, best, window = count_below(by_dm, row.dm), sources.reach(row), nil, math.huge
  for i = math.max(below - NEIGHBOURS + 1, 1), math.min(below + NEIGHBOURS, #by_dm) do
    local source = by_dm[i]
    local both = math.sqrt(reach ^ 2 + source.reach ^ 2)
    if math.abs(row.dm - source.dm) <= both and #source.rows > (best and #best.rows or 0) then
      best, window = source, 2 * both
    end
  end
  return best, window
end

---The best measured rows go first, and the rest join them, so a group cannot chain along the DMs.
---@param rows table[]
---@param range number of the DMs searched
---@return ws.Source[] by DM
local function gather(rows, range)
  local measured, groups = {}, {}
  for i, row in ipairs(rows) do
    local reach = sources.reach(row)
    measured[#measured + 1] = 2 * reach <= LOOSEST * range and { row = row, reach = reach, order = i } or nil
  end
  for _, item in ipairs(lists.sort_by(measured, "reach", "order")) do
    local group, window = sources.match(groups, item.row)
    if group then
      table.insert(group.rows, item.row)
      table.insert(group.windows, window)
    else
      group = { dm = item.row.dm, reach = item.reach, rows = { item.row }, windows = {} }
      table.insert(groups, count_below(groups, group.dm) + 1, group)
    end
  end
  return groups
end

---The logarithm of the Poisson chance of a group's best measured rows, as many as make it least.
---@param group ws.Source
---@param density number of unrelated rows, for a unit of DM
---@return number
local function log_chance(group, density)
  local least, log_factorial = 0, 0
  for count, window in ipairs(group.windows) do
    local mean = density * window
    log_factorial = log_factorial + math.log(count)
    least = math.min(least, count * math.log(mean) - log_factorial)
  end
  return least
end

---Whether structure may have moved a group's DM from a source's. So wide an allowance would hide sources among
---unrelated rows, so it only adds to those that were found without it.
---@param host {dm: number, lean: number}
---@param group ws.Source
---@return boolean
local function leans_from(host, group)
  local lean = math.min(STRUCTURE_WIDTHS * width_dm(group.rows[1]), STRUCTURE_SHARE * host.dm)
  return math.abs(group.dm - host.dm) <= math.sqrt(group.reach ^ 2 + lean ^ 2 + host.lean ^ 2)
end

---@param source ws.Source
---@return {source: ws.Source, dm: number, lean: number}
local function host_of(source)
  local dm = sources.median(source.rows, "dm")
  local lean = math.min(STRUCTURE_WIDTHS * width_dm(source.rows[1]), STRUCTURE_SHARE * dm)
  return { source = source, dm = dm, lean = lean }
end

---@param rows table[] the believed
---@param range number of the DMs searched
---@return ws.Source[] by DM; each has two rows or more
---@return ws.Source[] possible those, and others that chance might have made
function sources.find(rows, range)
  local groups, left, found, possible = gather(rows, range), #rows, {}, {}
  local by_dm, hosts = lists.sort_by(lists.append({}, rows), "dm"), {}
  table.sort(groups, function(a, b)
    return #a.rows > #b.rows or #a.rows == #b.rows and a.dm < b.dm
  end)
  for _, group in ipairs(groups) do
    local host = lists.find(hosts, leans_from, group)
    if host then
      lists.append(host.source.rows, group.rows)
      left = left - #group.rows
    elseif #group.rows > 1 then
      -- Interference and noise crowd some DMs, so the rows around count if they are denser than all are.
      local span = SURROUNDINGS * group.windows[(#group.windows + 1) // 2]
      local around = count_below(by_dm, group.dm + span / 2) - count_below(by_dm, group.dm - span / 2) - #group.rows
      local density = math.max((left - 1) / range, around / span)
      local chance = math.exp(log_chance(group, density)) * (left - #group.rows + 1)
      possible[#possible + 1] = chance < DOUBTFUL_ALARM and group or nil
      if chance < FALSE_ALARM then
        found[#found + 1], left = group, left - #group.rows
        hosts[#hosts + 1] = #group.rows >= HOST_ROWS and host_of(group) or nil
      end
    end
  end
  return lists.sort_by(found, "dm"), possible
end

return sources
