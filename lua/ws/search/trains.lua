-- Finds trains: many pulses of like width that together have one DM above 0, though few could show it alone.
-- A low-DM pulsar that is seen in one scintle makes one.
local lists = require "ws.lists"
local sources = require "ws.search.sources"

local trains = {}

local NEAREST_DM = require("ws.c.search").NEAREST_DM ---@type number
local MANY = 8
local MOST = 0.75 -- of the doubted rows of a width; if fewer agree, they are the tail of something else
local CLAMP_ERRORS = 1 -- no DM is measured below 0, so the mean of undispersed pulses may be this far above it
local SIGMAS = 3
local PASSES = 2

---@class ws.Train
---@field dm number
---@field dm_error number
---@field rows table[]

---A weighted mean in which no row counts for more than the median one, so that a few cannot decide.
---@param rows table[]
---@return number dm
---@return number dm_error
---@return number bias the most that undispersed rows would give
local function mean_dm(rows)
  local floor, weights, dms, errors = sources.median(rows, "dm_error"), 0, 0, 0
  for _, row in ipairs(rows) do
    local dm_error = math.max(row.dm_error, floor)
    weights, dms, errors = weights + dm_error ^ -2, dms + row.dm / dm_error ^ 2, errors + 1 / dm_error
  end
  return dms / weights, weights ^ -0.5, CLAMP_ERRORS * errors / weights
end

---@param rows table[]
---@param dm number
---@return table[]
local function agreeing(rows, dm)
  local kept = {}
  for _, row in ipairs(rows) do
    kept[#kept + 1] = sources.agrees(row, dm) and row or nil
  end
  return kept
end

---@param doubted table[]
---@param believed table[]
---@return ws.Train?
local function train_of(doubted, believed)
  -- The believed count too: they are the same pulses, where the noise raised the DM.
  local all, dm = lists.append(lists.append({}, doubted), believed), sources.median(doubted, "dm")
  local rows, dm_error, bias
  for _ = 1, PASSES do
    rows = agreeing(all, dm)
    if #rows < MANY then
      return nil
    end
    dm, dm_error, bias = mean_dm(rows)
  end
  -- Bright radar pulses all lean a little, by many of their errors.
  local is_clear = dm - bias >= SIGMAS * dm_error and dm + SIGMAS * dm_error >= NEAREST_DM
    and #agreeing(doubted, dm) >= MOST * #doubted
  return is_clear and { dm = dm, dm_error = dm_error, rows = agreeing(all, dm) } or nil
end

---@param doubted table[] measured, and rejected as not dispersed; by falling S/N
---@param believed table[]
---@return ws.Train[]
function trains.find(doubted, believed)
  local found, taken = {}, {}
  local function take(rows, width_s)
    local like = {}
    for _, row in ipairs(rows) do
      if not taken[row] and sources.is_like_width(row.width_s, width_s) then
        like[#like + 1], taken[row] = row, true
      end
    end
    return like
  end
  -- Each turn takes two octaves of widths, so there are few.
  for _, row in ipairs(doubted) do
    if not taken[row] then
      found[#found + 1] = train_of(take(doubted, row.width_s), take(believed, row.width_s))
    end
  end
  return found
end

return trains
