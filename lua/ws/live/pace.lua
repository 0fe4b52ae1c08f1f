-- Watches whether a live search keeps up with its writer, and tells the user.
local session = require "ws.c.session"
local system = require "ws.c.system"
local workers = require "ws.c.workers"

local pace = {}

local TOLERATED_S = 2 -- of lag beyond the latency
local REDRAW_S, LOG_S = 0.25, 60 -- between status lines, on a terminal and elsewhere
local BLIND, BLIND_S = 0.9, 2 -- a masked share that gets a warning, once it has lasted so long
local RECENT = 0.1 -- the weight of the latest window in the rate and the masked share

---@class ws.Pace
---@field name string
---@field opt {latency_s: number, ahead_s: number, max_lag_s: number?}
---@field lag_s number by which the search has fallen behind the clock, while data were waiting
---@field best_s number the least that the clock has been ahead of the data, since none were
---@field warned_s? number the lag of the last warning, until it has caught up
---@field holds_up? boolean
---@field busy_s number for a second of data
---@field masked number
---@field blind_s number for which nearly all has been masked
---@field windows integer
---@field due_s number of the next status line
local Pace = {}
Pace.__index = Pace

---@param name string the pipe's
---@param opt table
---@return ws.Pace
function pace.new(name, opt)
  local self = { name = name, opt = opt, lag_s = 0, best_s = math.huge, busy_s = 0, masked = 0, windows = 0 }
  self.blind_s, self.due_s = 0, system.now() + (workers.status "" and 0 or LOG_S)
  return setmetatable(self, Pace)
end

---@param part table
function Pace:warn(part)
  local behind = self.lag_s > (self.warned_s and 2 * self.warned_s or self.opt.latency_s + TOLERATED_S)
  local full = part.backlog_s >= self.opt.ahead_s - 2 * part.window_s and self.lag_s > TOLERATED_S
  if full and not self.holds_up and not self.opt.max_lag_s then
    local message = "%s: the search is too slow, and is holding up the writer or leaving its files unread. Lower "
      .. "--max-dm, or let it skip data with --max-lag-s"
    session.warn(message:format(self.name))
    self.holds_up = true
  end
  if behind then
    local message = "%s: the search has fallen %.1f s behind at %.1f s; it runs at %.2f times real time"
    session.warn(message:format(self.name, self.lag_s, part.coverage.to_s, 1 / self.busy_s))
    self.warned_s = self.lag_s
  elseif self.warned_s and self.lag_s == 0 then
    session.warn(("%s: the search has caught up, at %.1f s"):format(self.name, part.coverage.to_s))
    self.warned_s, self.holds_up = nil, nil
  end
end

---A dead receiver keeps its writer going.
---@param masked number of the latest window
---@param covered {from_s: number, to_s: number}
function Pace:watch_masked(masked, covered)
  local warned = self.blind_s > BLIND_S
  self.blind_s = masked > BLIND and self.blind_s + covered.to_s - covered.from_s or 0
  if self.blind_s > BLIND_S and not warned then
    local message = "%s: since %.1f s, nearly all the samples are masked, constant or missing"
    session.warn(message:format(self.name, covered.to_s - self.blind_s))
  elseif warned and self.blind_s == 0 then
    session.warn(("%s: there are samples to search again, at %.1f s"):format(self.name, covered.from_s))
  end
end

---A writer that is faster than real time always has data waiting, so lag is also held against the clock.
---@param part table a window's result
---@param busy_s number that it took, without waiting for data
---@param rows integer listed so far
function Pace:note(part, busy_s, rows)
  local now_s, tally = system.now(), part.tally
  local offset_s = now_s - part.coverage.to_s
  self.best_s = part.backlog_s < part.window_s and offset_s or math.min(self.best_s, offset_s)
  self.lag_s = offset_s - self.best_s
  if tally.samples > 0 then
    self.windows = self.windows + 1
    local weight, masked = math.max(RECENT, 1 / self.windows), 1 - tally.live_samples / tally.samples
    self.busy_s = self.busy_s + weight * (busy_s / part.window_s - self.busy_s)
    self.masked = self.masked + weight * (masked - self.masked)
    self:watch_masked(masked, part.coverage)
    self:warn(part)
  end
  if now_s >= self.due_s then
    local line = "searched %.1f s  lag %.1f s  %.1fx real time  %.1f%% masked  %d listed"
    line = line:format(part.coverage.to_s, self.lag_s + busy_s, 1 / self.busy_s, 100 * self.masked, rows)
    local shown = workers.status(line)
    self.due_s = now_s + (shown and REDRAW_S or LOG_S)
    if not shown then
      session.note(line)
    end
  end
end

return pace
