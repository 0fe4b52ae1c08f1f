-- Searches that several workers need. The first to ask computes one while the others wait, and borrows their threads.
-- Results are kept in the main process's own cache.
local cache = require "ws.sched.cache"
local pack = require "ws.sched.pack"
local unpack = require "ws.sched.unpack"

local SETTLE_S = 0.1 -- within this of starting, a task that needs a search has usually asked for it

---@class ws.Sharing
---@field tell fun(worker: ws.Worker, message: ws.Message)
---@field claims table<string, table> by the search's key: its owner, then those who wait; `granted` once it may start
---@field common? boolean some search has been needed twice
local Sharing = {}
Sharing.__index = Sharing

---@param tell fun(worker: ws.Worker, message: ws.Message)
---@return ws.Sharing
function Sharing.new(tell)
  return setmetatable({ tell = tell, claims = {} }, Sharing)
end

---@param worker ws.Worker
---@param key string
---@param now_s number
---@return ws.Worker? owner for whom it must wait
function Sharing:claim(worker, key, now_s)
  self:release(worker)
  local entry, claim = cache.entry(key), self.claims[key] or {}
  if entry then
    return self.tell(worker, { kind = "shared", payload = pack(entry) })
  end
  self.claims[key], claim[#claim + 1], worker.claimed, worker.claimed_s = claim, worker, key, now_s
  self.common = self.common or #claim > 1
  return claim[2] and claim[1]
end

---@param worker ws.Worker
---@param payload ws.Serialised
function Sharing:publish(worker, payload)
  local entry = unpack(payload)
  cache.add(entry)
  worker.has_searched = true
  for _, other in ipairs(self.claims[entry.key] or {}) do
    other.claimed = nil
    if other ~= worker then
      self.tell(other, { kind = "shared", payload = payload })
    end
  end
  self.claims[entry.key] = nil
end

---A worker will not publish what it claimed, so the next in line computes it.
---@param worker ws.Worker
function Sharing:release(worker)
  local claim = self.claims[worker.claimed or ""]
  for i, other in ipairs(claim or {}) do
    if other == worker then
      table.remove(claim, i)
      self.claims[worker.claimed], claim.granted = claim[1] and claim, claim.granted and i > 1
    end
  end
  worker.claimed = nil
end

---How many workers of an owner's class need threads now; nil until those that have just begun could have asked.
---@param owner ws.Worker
---@param now_s number
---@return integer?
function Sharing:count_working(owner, now_s)
  local working = 0
  local may_wait = owner.kind == "cpu" and (self.common or not owner.has_searched)
  for _, peer in ipairs(owner.peers) do
    local claim = self.claims[peer.claimed or ""]
    local began_s = math.max(math.min(peer.since_s, owner.claimed_s), peer.ready_s or now_s)
    if may_wait and peer.tasks[1] and not claim and now_s < began_s + SETTLE_S then
      return nil
    end
    working = working + (peer.tasks[1] and (not claim or claim[1] == peer) and 1 or 0)
  end
  return math.max(1, working)
end

---Tells owners to start, where it is known how many threads they can have.
---@param now_s number
---@return boolean undecided some must wait for a later call
function Sharing:grant(now_s)
  local undecided = false
  for _, claim in pairs(self.claims) do
    local owner = claim[1]
    local working = not claim.granted and self:count_working(owner, now_s)
    if working then
      claim.granted = true
      self.tell(owner, { kind = "granted", number = math.max(owner.threads, owner.class_threads // working) })
    end
    undecided = undecided or not claim.granted
  end
  return undecided
end

return Sharing
