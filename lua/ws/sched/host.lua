-- This node's workers. They outlive a map, and so do their devices and caches.
local Link = require "ws.sched.link"
local c = require "ws.c.workers"
local pack = require "ws.sched.pack"
local session = require "ws.c.session"
local system = require "ws.c.system"
local unpack = require "ws.sched.unpack"

---@alias ws.Gpu {device: string, uuid: string, memory_bytes: integer, exclusive: boolean}

---@class ws.Node
---@field name string
---@field cpus string equal for ranks that may run on the same cores
---@field cores integer
---@field memory_bytes integer that are free
---@field gpus ws.Gpu[]
---@field clock_s number
---@field rank? integer

local host = {}

local MOST_AT_ONCE = 2000 -- messages from one worker, before the others get a turn

local workers = {} ---@type table<string, {link: ws.Link, slot: string, generation: integer, unread: boolean?}>
local news = {} ---@type ws.Message[]
local job ---@type ws.Message?

---@param device string the setting
---@return ws.Node
function host.describe(device)
  local node = c.node()
  node.cores, node.gpus = system.cores(), {}
  for _, present in ipairs(device == "cpu" and {} or session.list_devices()) do
    local wanted = present.device ~= "cpu" and (present.device == device or not device:find ":")
    node.gpus[#node.gpus + 1] = wanted and present or nil
  end
  return node
end

local HANDLERS = {} ---@type table<string, fun(message: ws.Message, worker: table?)>

function HANDLERS.describe(message)
  local node = host.describe(unpack(message.payload))
  node.clock_s = system.now()
  news[#news + 1] = { kind = "described", payload = pack(node) }
end

function HANDLERS.job(message)
  job = message.payload and message or nil
end

function HANDLERS.start(message, worker)
  worker = worker or { link = Link.new(c.start()), slot = message.slot }
  workers[message.slot], worker.generation = worker, message.generation
  worker.link:send(message)
  worker.link:send(job)
end

---Without a slot, it is for all.
function HANDLERS.dismiss(message)
  for slot, worker in pairs(workers) do
    if slot == message.slot or (message.slot or "") == "" then
      c.dismiss(worker.link.channel)
      workers[slot] = nil
    end
  end
end

---A message for a worker that has died is dropped: its `died` is on the way.
---@param message ws.Message
function host.send(message)
  local handle, worker = HANDLERS[message.kind], workers[message.slot or ""]
  if handle then
    handle(message, worker)
  elseif worker then
    worker.link:send(message)
  end
end

---@param worker table
---@param alive boolean
local function hear(worker, alive)
  worker.unread = true
  for _ = 1, alive and MOST_AT_ONCE or math.maxinteger do
    local message = worker.link:receive()
    if not message then
      worker.unread = false
      break
    end
    news[#news + 1], message.slot = message, worker.slot
  end
  if alive then
    worker.link:flush()
    return
  end
  local how = pack(c.reap(worker.link.channel))
  news[#news + 1] = { kind = "died", slot = worker.slot, generation = worker.generation, payload = how }
  workers[worker.slot] = nil
end

---What the workers have said, waiting for some if need be.
---@param seconds number
---@return ws.Message[]
function host.poll(seconds)
  local listed, channels = {}, {}
  for _, worker in pairs(workers) do
    listed[#listed + 1], channels[#channels + 1] = worker, worker.link.channel
    seconds = worker.unread and 0 or seconds
  end
  local alive = c.wait(channels, news[1] and 0 or seconds)
  for i, worker in ipairs(listed) do
    if alive[i] ~= nil or worker.unread then
      hear(worker, alive[i] ~= false)
    end
  end
  local heard = news
  news = {}
  return heard
end

---Ends every worker, and waits for that.
function host.stop()
  c.stop_all()
  workers, job = {}, nil
end

return host
