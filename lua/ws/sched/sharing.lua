-- Searches that several workers need. The first to ask computes one while the others wait, and has their threads.
-- Results are kept in the main process's own cache.
local cache = require "ws.sched.cache"
local pack = require "ws.sched.pack"
local unpack = require "ws.sched.unpack"

local SETTLE_S = 0.1 -- within this of starting, a task that needs a search has usually asked for it

---@class ws.Sharing
---@field takers ws.Taker[]
---@field tell fun(taker: ws.Taker, message: ws.Message)
---@field met fun(a: ws.Taker, b: ws.Taker) their running tasks need the same search
---@field claims table<string, ws.Taker[]> the owner, then those who wait
---@field pending table<ws.Taker, boolean> owners that have yet to be told
---@field common boolean whether any search has been needed twice
local Sharing = {}
Sharing.__index = Sharing

---@param takers ws.Taker[]
---@param tell fun(taker: ws.Taker, message: ws.Message)
---@param met fun(a: ws.Taker, b: ws.Taker)
---@return ws.Sharing
function Sharing.new(takers, tell, met)
  return setmetatable({ takers = takers, tell = tell, met = met, claims = {}, pending = {}, common = false }, Sharing)
end

---@param taker ws.Taker
---@param key string
---@param now_s number
function Sharing:claim(taker, key, now_s)
  self:release(taker)
  local entry, claim = cache.entry(key), self.claims[key] or {}
  if entry then
    return self.tell(taker, { kind = "shared", payload = pack(entry) })
  end
  self.claims[key], claim[#claim + 1], taker.claimed, taker.claimed_s = claim, taker, key, now_s
  if claim[1] == taker then
    self.pending[taker] = true
  else
    self.common = true
    self.met(claim[1], taker)
  end
end

---@param taker ws.Taker
---@param payload ws.Serialised
---@param now_s number
function Sharing:publish(taker, payload, now_s)
  local entry = unpack(payload)
  cache.add(entry)
  taker.search_s = now_s - taker.claimed_s
  for _, other in ipairs(self.claims[entry.key] or {}) do
    other.claimed = nil
    if other ~= taker then
      self.tell(other, { kind = "shared", payload = payload })
    end
  end
  self.claims[entry.key] = nil
end

---A taker will not publish what it claimed, so the next in line computes it.
---@param taker ws.Taker
function Sharing:release(taker)
  local claim = self.claims[taker.claimed or ""]
  for i, other in ipairs(claim or {}) do
    if other == taker then
      table.remove(claim, i)
      self.pending[claim[1] or taker] = i == 1 or self.pending[claim[1]]
    end
  end
  if claim and not claim[1] then
    self.claims[taker.claimed] = nil
  end
  taker.claimed, self.pending[taker] = nil, nil
end

---How many of an owner's class need threads now; nil while that is not yet clear.
---@param owner ws.Taker
---@param now_s number
---@param at_the_end boolean no task waits, so a search that is half done will soon leave its threads
---@return integer?
function Sharing:working_beside(owner, now_s, at_the_end)
  local working = 0
  local may_wait = owner.kind == "cpu" and (self.common or not owner.search_s)
  for _, taker in ipairs(owner.classmates) do
    local claim, busy = self.claims[taker.claimed or ""], taker.held.last >= taker.held.first
    local undecided = busy and not claim and now_s < math.max(taker.since_s, taker.ready_s or now_s) + SETTLE_S
    if may_wait and undecided and now_s < math.max(owner.claimed_s, taker.ready_s or now_s) + SETTLE_S then
      return nil
    end
    local ending = at_the_end and claim and owner.search_s and now_s - taker.claimed_s > owner.search_s / 2
    working = working + ((claim and claim[1] == taker or busy and not claim) and not ending and 1 or 0)
  end
  return math.max(1, working)
end

---Lets owners start, where it is known how many threads they can have.
---@param now_s number
---@param at_the_end boolean
---@return boolean some_wait
function Sharing:grant(now_s, at_the_end)
  for owner in pairs(self.pending) do
    local working = self:working_beside(owner, now_s, at_the_end)
    if working then
      self.pending[owner], owner.claimed_s = nil, now_s
      self.tell(owner, { kind = "granted", number = math.max(owner.threads, owner.class_threads // working) })
    end
  end
  return next(self.pending) ~= nil
end

return Sharing
