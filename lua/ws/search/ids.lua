-- Names for candidates, such as w3fa9c1_t12.35_dm410: the observation, then the place in it. The first letter and
-- the underscores keep a spreadsheet from reading one as a number or a date.
local serialised = require "ws.sched.serialised"

local ids = {}

-- Coarser than a fit's errors, as is the time, so that a rerun with other options seldom rounds to another id.
ids.DM_STEP = 10

---Only what no stage changes, and what a pipe knows too.
---@param h table the header
---@return string
function ids.observation(h)
  local facts = ("%d %.6f %s %s %s"):format(h.mjd_day, h.mjd_s, h.beam, h.source, h.telescope)
  local place = ("%.4f %.4f %.0f"):format(h.ra_deg or 0, h.dec_deg or 0, h.ref_freq_mhz)
  return "w" .. serialised.hash({ facts, place }):sub(1, 6)
end

---@param id any
---@return string? observation the first part of one of our ids
function ids.observation_in(id)
  return type(id) == "string" and id:match "^(w%x%x%x%x%x%x)_" or nil
end

---Gives each row its `id`. Of rows at one place, the brightest has the plain one, so no threshold changes any.
---@param rows table[] by falling S/N
---@param h table the header
function ids.assign(rows, h)
  local decimals = math.max(2, math.min(9, math.floor(-math.log(h.tsamp_s, 10)) - 2))
  local pattern, counts = ("%s_t%%.%df_dm%%.0f"):format(ids.observation(h), decimals), {}
  for _, row in ipairs(rows) do
    local id = pattern:format(math.max(row.time_s, 0), (math.abs(row.dm) / ids.DM_STEP + 0.5) // 1 * ids.DM_STEP)
    counts[id] = (counts[id] or 0) + 1
    row.id = counts[id] > 1 and ("%s_%d"):format(id, counts[id]) or id
  end
end

return ids
