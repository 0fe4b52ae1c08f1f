-- The nodes of a run. Under mpirun or srun, rank 0 runs the script and every other rank relays for its own workers;
-- otherwise there is one node, of rank 0.
local c = require "ws.c.workers"
local host = require "ws.sched.host"
local lists = require "ws.lists"
local messages = require "ws.sched.message"
local mpi = require "ws.c.mpi"
local pack = require "ws.sched.pack"
local session = require "ws.c.session"
local system = require "ws.c.system"
local unpack = require "ws.sched.unpack"

local cluster = { size = 1 }

-- MPI cannot wait together with anything else, and its own waiting spins. So it is looked at, less often as it
-- stays quiet.
local SHORTEST_NAP_S, LONGEST_NAP_S, NAP_SHARE = 50e-6, 0.01, 0.05
local MOST_AT_ONCE = 2000

local rank, sending, last_news_s = 0, {}, 0
local joined = false
local set_aside = {} ---@type ws.Message[] heard while waiting for others

---@param to integer
---@param message ws.Message
local function post(to, message)
  local payload = message.payload or {}
  for i = 1, math.max(1, #payload) do
    local part = i == 1 and messages.encode(message) or payload[i]
    sending[mpi.send(to, part)] = part
  end
  last_news_s = system.now()
end

---@return boolean all_gone
local function release_sent()
  for handle in pairs(sending) do
    sending[handle] = not mpi.sent(handle) and sending[handle] or nil
  end
  return next(sending) == nil
end

---@param heard ws.Message[]
---@return ws.Message[] heard with what other ranks have sent
local function collect(heard)
  release_sent()
  for _ = 1, MOST_AT_ONCE do
    local from, text = mpi.receive()
    if not from then
      break
    end
    local message = messages.decode(text)
    for i = 2, #(message.payload or {}) do
      mpi.fill(from, message.payload[i])
    end
    heard[#heard + 1], message.rank, last_news_s = message, from, system.now()
  end
  return heard
end

---@return number
local function nap_s()
  local quiet_s = next(sending) and 0 or system.now() - last_news_s
  return math.max(SHORTEST_NAP_S, math.min(LONGEST_NAP_S, NAP_SHARE * quiet_s))
end

---@param to integer a rank
---@param message ws.Message
function cluster.send(to, message)
  if to == 0 then
    host.send(message)
  else
    post(to, message)
  end
end

---@param message ws.Message
function cluster.send_to_all(message)
  for to = 0, cluster.size - 1 do
    cluster.send(to, message)
  end
end

---@param seconds number the longest to wait
---@return ws.Message[] messages those from this node have no rank
function cluster.poll(seconds)
  if set_aside[1] then
    local heard = set_aside
    set_aside = {}
    return heard
  elseif cluster.size == 1 then
    return host.poll(seconds)
  end
  local heard = collect {}
  local own = host.poll(heard[1] and 0 or math.min(seconds, nap_s()))
  return lists.append(heard, own)
end

---Waits until all that was sent to other ranks has gone.
function cluster.flush()
  while not release_sent() do
    collect(set_aside)
    c.wait({}, nap_s())
  end
end

---Waits for a message of one kind from each of `count` ranks.
---@param kind string
---@param count integer
---@return table<integer, ws.Message> by rank
local function gather(kind, count)
  local answers, others = {}, {}
  while count > 0 do
    for _, message in ipairs(cluster.poll(LONGEST_NAP_S)) do
      if message.kind ~= kind then
        others[#others + 1] = message
      elseif not answers[message.rank or 0] then
        answers[message.rank or 0], count, message.from_s = message, count - 1, system.now()
      end
    end
  end
  set_aside = others
  return answers
end

---What each node has, by rank.
---@param device string the setting
---@return ws.Node[]
function cluster.describe(device)
  cluster.send_to_all { kind = "describe", payload = pack(device) }
  local nodes = {}
  for from, answer in pairs(gather("described", cluster.size)) do
    local node = unpack(answer.payload)
    nodes[from + 1], node.rank, node.clock_s = node, from, from == 0 and 0 or node.clock_s - answer.from_s
  end
  return nodes
end

---What a rank other than 0 does in place of the script.
function cluster.relay()
  while true do
    for _, message in ipairs(cluster.poll(LONGEST_NAP_S)) do
      if not message.rank then
        post(0, message)
      elseif message.kind == "stop" then
        host.stop()
        return post(0, { kind = "stopped" })
      else
        host.send(message)
      end
    end
  end
end

---Launchers also run a different command in each task. Only ranks with one command may share their work.
---@param command string
---@return boolean
local function all_agree(command)
  if rank > 0 then
    post(0, { kind = "command", payload = pack(command) })
    local heard = collect {}
    while not heard[1] do
      c.wait({}, nap_s())
      collect(heard)
    end
    post(0, { kind = "agreed" })
    return heard[1].number == 1
  end
  local agree = true
  for _, answer in pairs(gather("command", cluster.size - 1)) do
    agree = agree and unpack(answer.payload) == command
  end
  for to = 1, cluster.size - 1 do
    post(to, { kind = "verdict", number = agree and 1 or 0 })
  end
  gather("agreed", cluster.size - 1)
  return agree
end

---Starts MPI.
---@param launch {rank: integer, size: integer} as the launcher's variables have it
---@param command string
---@return "lead"|"relay"|"nothing" role
function cluster.join(launch, command)
  c.set_variable("WHISTLER_MPI", "0") -- for any whistler that the script starts
  local own, size = mpi.start()
  joined = own ~= nil
  if not own or size == 1 then
    local why = own and "MPI did not join them (with srun, try --mpi=pmix)" or size
    local outcome = launch.rank == 0 and "this one does all the work" or "this one stops; WHISTLER_MPI=0 lets it run"
    session.warn(("started as task %d of %d, but %s, so %s"):format(launch.rank, launch.size, why, outcome))
    return launch.rank == 0 and "lead" or "nothing"
  end
  rank, cluster.size = own, size
  if not all_agree(command) then
    cluster.flush()
    rank, cluster.size = 0, 1
  end
  return rank == 0 and "lead" or "relay"
end

---Ends every node's workers, and MPI.
function cluster.leave()
  for to = 1, rank == 0 and cluster.size - 1 or 0 do
    post(to, { kind = "stop" })
  end
  host.stop()
  gather("stopped", rank == 0 and cluster.size - 1 or 0)
  cluster.flush()
  if joined then
    mpi.finish()
  end
  joined, cluster.size = false, 1
end

return cluster
