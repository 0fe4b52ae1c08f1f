-- Notices pulses that are far narrower than their DM should smear them within a channel. The channels were then
-- dedispersed already, and a plan that allows for the smearing is too coarse for fainter ones.
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"

local NARROW = 0.4 -- of the smearing, which alone gives a FWHM of 0.7 of itself
local LEAST_SAMPLES = 3 -- of smearing
local CLEAR_SIGMAS, CLEAR_ALONE_SIGMAS = 7.5, 10

---A track that crosses a bright burst has a narrow pulse too, but only in a few channels.
---@param row table
---@return boolean
local function is_clear_alone(row)
  return row.significance >= CLEAR_ALONE_SIGMAS and row.narrow_share < 0.3
end

---Noise narrows a few pulses of a long train, so most of a source's must be narrow.
---@param rows table[] judged, by falling S/N
---@param h table the header
---@return number? dm at which the channels seem to be dedispersed
return function(rows, h)
  local clear = {}
  for _, row in ipairs(rows) do
    local can_tell = row.significance >= CLEAR_SIGMAS and row.smearing_s > LEAST_SAMPLES * h.tsamp_s
    clear[#clear + 1] = can_tell and row.reason == "" and row or nil
  end
  for _, source in ipairs((lists.group(clear, "source"))) do
    local narrow = {}
    for _, row in ipairs(source) do
      narrow[#narrow + 1] = row.width_s < NARROW * row.smearing_s and row or nil
    end
    if 2 * #narrow > #source and (narrow[2] or is_clear_alone(narrow[1])) then
      local dm = tonumber(("%.1f"):format(narrow[1].dm))
      local message = "the channels seem to be dedispersed already, since their smearing would be far wider than %s "
        .. "near DM %g. Fainter ones are missed unless the file is opened with coherent_dm=%g"
      session.warn(message:format(format.count(#narrow, "pulse"), dm, dm))
      return dm
    end
  end
end
