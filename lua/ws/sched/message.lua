-- What the main process and a worker tell each other. Within a node and between nodes it has the same form.
--
--   to a node    survey (payload: the device setting), job (payload: for each worker that starts), stop
--   from a node  surveyed (payload: ws.Node), stopped
--   to a worker  start (payload: its settings), chunk (number: first ticket), granted (number: threads),
--                shared (payload: a result), revoke (number: last ticket), rest, dismiss
--   from it      ready, broken, note, changed, read (payload: files), done and failed (number: the task), claim,
--                publish, revoked and died (number: the last ticket taken)
local serialised = require "ws.sched.serialised"

---@class ws.Message
---@field kind string
---@field slot? string which of a node's workers
---@field pass? integer tells messages of an abandoned map from those of this one
---@field number? integer
---@field from_s? number when a task began, by its node's clock
---@field seconds? number how long it worked
---@field payload? ws.Serialised
---@field rank? integer of the node at the other end

local messages = {}

local HEADER = "<s1s1i4i8dd"
local NOTHING = { "" }

---@param message ws.Message
---@return string text which the payload's arrays follow
function messages.encode(message)
  local m = message
  local header = HEADER:pack(m.kind, m.slot or "", m.pass or 0, m.number or 0, m.from_s or 0, m.seconds or 0)
  return header .. (m.payload or NOTHING)[1]
end

---@param text string
---@return ws.Message message whose payload's arrays have yet to be filled
function messages.decode(text)
  local kind, slot, pass, number, from_s, seconds, at = HEADER:unpack(text)
  local payload = at <= #text and serialised.awaiting(text:sub(at)) or nil
  return { kind = kind, slot = slot, pass = pass, number = number, from_s = from_s, seconds = seconds, payload = payload }
end

return messages
