-- Jupyter's messages as signed frames of JSON: version 5.3 of "Messaging in Jupyter", in jupyter_client's manual.
local json = require "ws.packaged.dkjson"

---@class ws.JupyterMessage
---@field route string[] the frames that lead back to its sender
---@field header string as it came, for the messages that answer it
---@field signature string
---@field kind string
---@field content table
---@field text string its content as JSON

local wire = { VERSION = "5.3" }

local DELIMITER = "<IDS|MSG>"
local REPLACEMENT = utf8.char(0xFFFD)
local OBJECT = { __jsontype = "object" }

---Marks a table that may be empty as an object, and not a list.
---@param fields? table
---@return table
function wire.object(fields)
  return setmetatable(fields or {}, OBJECT)
end

---Bytes that are not UTF-8 are replaced, since a client would drop the whole message.
---@param object table
---@return string
function wire.to_json(object)
  local text, parts, at = json.encode(wire.object(object)), {}, 1
  while true do
    local _, bad = utf8.len(text, at)
    parts[#parts + 1] = text:sub(at, bad and bad - 1)
    if not bad then
      return table.concat(parts, REPLACEMENT)
    end
    at = bad + 1
  end
end

---@param text string
---@return table? object nil if the text is anything else
function wire.from_json(text)
  local parsed, value, _, fault = pcall(json.decode, text)
  return parsed and not fault and text:find "^%s*{" and value or nil
end

---@param key string
---@param frames string[]
---@param first integer the header's place
---@param claimed? string
---@return string signature
---@return boolean as_claimed
local function sign(key, frames, first, claimed)
  if key == "" then
    return "", true
  end
  return require("ws.c.zeromq").sign(key, table.concat(frames, "", first, first + 3), claimed)
end

---Nothing is parsed until the signature has been checked.
---@param key string
---@param frames string[]
---@return ws.JupyterMessage?
---@return string? why_not
function wire.decode(key, frames)
  local at = 1
  while frames[at] and frames[at] ~= DELIMITER do
    at = at + 1
  end
  if not frames[at + 5] then
    return nil, "it lacks some of its parts"
  elseif not select(2, sign(key, frames, at + 2, frames[at + 1])) then
    return nil, "its signature is wrong"
  end
  local header, content = wire.from_json(frames[at + 2]), wire.from_json(frames[at + 5])
  if not (header and content and type(header.msg_type) == "string" and header.msg_type:find "^[%w_]+$") then
    return nil, "its header or content is damaged"
  end
  local message = { route = table.move(frames, 1, at - 1, 1, {}), signature = frames[at + 1], header = frames[at + 2] }
  message.kind, message.content, message.text = header.msg_type, content, frames[at + 5]
  return message
end

local session, sent = ("%08x-%x"):format(os.time(), math.floor(1e9 * require("ws.c.system").now())), 0

---A name that no other message or display has.
---@return string
function wire.new_id()
  sent = sent + 1
  return session .. "_" .. sent
end

---@param key string
---@param route string[]
---@param kind string
---@param content string JSON
---@param parent? ws.JupyterMessage
---@return string[] frames
function wire.encode(key, route, kind, content, parent)
  local header = { msg_id = wire.new_id(), session = session, username = "whistler", msg_type = kind }
  header.date, header.version = os.date "!%Y-%m-%dT%H:%M:%SZ", wire.VERSION
  local own = { DELIMITER, "", wire.to_json(header), parent and parent.header or "{}", "{}", content }
  own[2] = sign(key, own, 3)
  return table.move(own, 1, #own, #route + 1, table.move(route, 1, #route, 1, {}))
end

return wire
