-- Warnings that any search may have to give.
local session = require "ws.c.session"

local MOSTLY_MASKED = 0.5

---@param too_sparse boolean
---@param masked_share number
return function(too_sparse, masked_share)
  if too_sparse then
    session.warn "the plan was made for other data, and its DMs are too far apart for these"
  end
  if masked_share > MOSTLY_MASKED then
    session.warn(("%.0f%% of the samples are masked, constant or missing"):format(100 * masked_share))
  end
end
