-- Messages through a channel's shared memory. Nothing here waits: what does not fit goes in a later flush.
local c = require "ws.c.workers"
local messages = require "ws.sched.message"

---@class ws.Link
---@field channel userdata
---@field outgoing table parts, from `first` to `last`, of which `offset` bytes have gone
---@field incoming? table
local Link = {}
Link.__index = Link

local NO_PARTS = {}

---@param channel userdata
---@return ws.Link
function Link.new(channel)
  return setmetatable({ channel = channel, outgoing = { first = 1, last = 0, offset = 0 } }, Link)
end

---@return boolean empty
function Link:flush()
  local out = self.outgoing
  if out.first > out.last then
    return true
  end
  while out.first <= out.last do
    local stopped_at = c.write(self.channel, out[out.first], out.offset)
    out.offset = stopped_at or 0
    if stopped_at then
      break
    end
    out[out.first], out.first = nil, out.first + 1
  end
  c.ring(self.channel)
  return out.first > out.last
end

---@param message ws.Message
---@return boolean empty
function Link:send(message)
  local out, payload = self.outgoing, message.payload or NO_PARTS
  out[out.last + 1] = string.pack("<s8", messages.encode(message))
  table.move(payload, 2, #payload, out.last + 2, out)
  out.last = out.last + math.max(1, #payload)
  return self:flush()
end

---@return ws.Message? message once the whole of one has come
function Link:receive()
  local channel, incoming = self.channel, self.incoming
  if not incoming then
    local length = c.read(channel, 8, 8)
    if not length then
      return nil
    end
    incoming = { missing = string.unpack("<i8", length), part = 2, offset = 0 }
    self.incoming = incoming
  end
  while incoming.missing > 0 do
    local text = c.read(channel, 1, incoming.missing)
    if not text then
      return nil
    end
    incoming[#incoming + 1], incoming.missing = text, incoming.missing - #text
  end
  incoming.message = incoming.message or messages.decode(incoming[2] and table.concat(incoming) or incoming[1])
  local payload = incoming.message.payload or NO_PARTS
  while payload[incoming.part] do
    incoming.offset = c.fill(channel, payload[incoming.part], incoming.offset)
    if incoming.offset then
      return nil
    end
    incoming.part, incoming.offset = incoming.part + 1, 0
  end
  self.incoming = nil
  return incoming.message
end

return Link
