-- Whether CPU workers should help GPU workers. They share caches, memory and cores with the threads that feed the
-- GPUs, and can cost more than they add. So they wait until the GPUs' own rate is known, are tried only if the run is
-- long enough to make up for a bad trial, and are dropped if the whole gets slower.

local LEAST_LEFT_S = 3
local LONGEST_WAIT_S = 3 -- with tasks longer than this, they start untried
local LEAST_TRIAL_S, LEAST_SAMPLES = 0.5, 2
local NO_WORSE = 0.97

---@class ws.Helpers
---@field state "waiting"|"tried"|"kept"|"dropped"
---@field gpus ws.Taker[]
---@field since_s? number
---@field alone? number the GPUs' rate without them
---@field trial table<ws.Taker, {cost: number, seconds: number, samples: integer}>
local Helpers = {}
Helpers.__index = Helpers

---@param takers ws.Taker[]
---@return ws.Helpers
function Helpers.new(takers)
  local gpus = {}
  for _, taker in ipairs(takers) do
    gpus[#gpus + 1] = taker.kind == "gpu" and taker or nil
  end
  return setmetatable({ state = "waiting", gpus = gpus, trial = {} }, Helpers)
end

---@return number? rate of all the GPUs' workers, once each is warm
function Helpers:gpu_rate()
  local rate = 0
  for _, taker in ipairs(self.gpus) do
    if taker.samples < LEAST_SAMPLES then
      return nil
    end
    rate = rate + taker.rate
  end
  return rate
end

---@param left number the cost of the tasks that nobody has
---@param now_s number
---@return boolean
function Helpers:may_work(left, now_s)
  if self.state == "waiting" then
    local rate = self:gpu_rate()
    self.since_s = self.since_s or now_s
    if rate and left > LEAST_LEFT_S * rate then
      self.state, self.alone, self.since_s = "tried", rate, now_s
    elseif not rate and now_s > self.since_s + LONGEST_WAIT_S then
      self.state = "kept"
    end
  end
  return self.state == "tried" or self.state == "kept"
end

---@param taker ws.Taker
---@return boolean
function Helpers:lets_work(taker)
  return not taker.helper or self.state == "tried" or self.state == "kept"
end

---Takes in a finished task.
---@param taker ws.Taker
---@param cost number
---@param seconds number
---@param now_s number
---@return boolean dropped just now
function Helpers:judge(taker, cost, seconds, now_s)
  if self.state ~= "tried" or now_s - seconds < self.since_s then
    return false
  end
  local own = self.trial[taker] or { cost = 0, seconds = 1e-6, samples = 0 }
  own.cost, own.seconds, own.samples, self.trial[taker] = own.cost + cost, own.seconds + seconds, own.samples + 1, own
  if now_s < self.since_s + LEAST_TRIAL_S then
    return false
  end
  for _, gpu in ipairs(self.gpus) do
    if not self.trial[gpu] or self.trial[gpu].samples < LEAST_SAMPLES then
      return false
    end
  end
  local together = 0
  for _, sum in pairs(self.trial) do
    together = together + sum.cost / sum.seconds
  end
  self.state = together < NO_WORSE * self.alone and "dropped" or "kept"
  return self.state == "dropped"
end

return Helpers
