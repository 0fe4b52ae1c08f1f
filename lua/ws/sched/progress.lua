-- How far a job has come: a line on a terminal, or a note now and then in a log.
local c = require "ws.c.workers"
local format = require "ws.format"
local session = require "ws.c.session"
local system = require "ws.c.system"

local FIRST_DRAW_S, REDRAW_S, LOG_EVERY_S = 0.25, 0.1, 60
local CELLS = 24

---@param job ws.Job
---@param seconds_each? number
---@param busy integer
---@return string
local function describe(job, seconds_each, busy)
  local filled = CELLS * job.settled // job.count
  local bar = ("#"):rep(filled) .. ("."):rep(CELLS - filled)
  local parts = { ("[%s] %d of %s"):format(bar, job.settled, format.count(job.count, "task")) }
  parts[#parts + 1] = #job.failures > 0 and #job.failures .. " failed" or nil
  parts[#parts + 1] = format.count(busy, "worker")
  local left_s = seconds_each and math.ceil(seconds_each * (job.count - job.settled))
  parts[#parts + 1] = left_s and ("%d:%02d left"):format(left_s // 60, left_s % 60)
  return table.concat(parts, "  ")
end

---@param job ws.Job
---@return fun(busy: integer) show to be called often
return function(job)
  local began_s, resumed = system.now(), job.settled
  local next_draw_s, next_note_s = began_s + FIRST_DRAW_S, began_s + LOG_EVERY_S
  return function(busy)
    local now_s = system.now()
    if now_s < next_draw_s then
      return
    end
    next_draw_s = now_s + REDRAW_S
    local text = describe(job, job.settled > resumed and (now_s - began_s) / (job.settled - resumed) or nil, busy)
    if not c.status(text) and now_s >= next_note_s then
      next_note_s = now_s + LOG_EVERY_S
      session.note(text)
    end
  end
end
