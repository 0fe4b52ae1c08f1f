-- What the main process and a worker tell each other. Within a node and between nodes it has the same form.
--
--   to a node    describe (the device setting), job (what each worker needs before its first task), stop
--   from a node  described (a ws.Node), died (how a worker ended), stopped
--   to a worker  start (its settings), chunk (tasks, and the `seconds` allowed), granted (a `number` of threads for
--                the search that it claimed), shared (that search's result), end_job, dismiss
--   from it      ready, broken (why), note, changed, read (a task's input files), done and failed (the task's `number`
--                and outcome), overran, claim (a search's key), publish (its result)
local serialised = require "ws.sched.serialised"

---@class ws.Message
---@field kind string
---@field slot? string which of a node's workers
---@field generation? integer new for each job and process in a slot, so that stale messages can be dropped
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
  local header = HEADER:pack(m.kind, m.slot or "", m.generation or 0, m.number or 0, m.from_s or 0, m.seconds or 0)
  return header .. (m.payload or NOTHING)[1]
end

---@param text string
---@return ws.Message message whose payload's arrays have yet to be filled
function messages.decode(text)
  local kind, slot, generation, number, from_s, seconds, at = HEADER:unpack(text)
  local message = { kind = kind, slot = slot, generation = generation, number = number, from_s = from_s }
  message.seconds, message.payload = seconds, at <= #text and serialised.awaiting(text:sub(at)) or nil
  return message
end

return messages
