-- The file in which Jupyter tells a kernel where to listen, and the key that signs their messages.
local check = require "ws.check"
local files = require "ws.files"
local wire = require "ws.jupyter.wire"

---@class ws.Connection
---@field endpoints table<string, string> by channel
---@field key string "" for no signatures
---@field curve_secret? string for encryption

local connection = {}

local MAX_BYTES = 1 << 16
local CHANNELS = { "shell", "control", "iopub", "stdin", "hb" }

---Nothing that says who may connect has a default.
---@param path string
---@return ws.Connection
function connection.read(path)
  local given = wire.from_json(files.read_text(path, MAX_BYTES))
    or check.fail("%s is not a Jupyter connection file: it is not a JSON object", path)
  ---@cast given -?
  local function need(name, is_right, wanted)
    return is_right or check.fail('%s: "%s" must be %s', path, name, wanted)
  end
  local ip, is_ipc, secret = given.ip, given.transport == "ipc", given.curve_secretkey
  need("transport", is_ipc or given.transport == "tcp", "tcp or ipc")
  need("ip", type(ip) == "string" and ip:find(is_ipc and "^%C+$" or "^[%w.:*%%_-]+$"), "an address")
  need("key", type(given.key) == "string", "text")
  need("signature_scheme", (given.signature_scheme or "hmac-sha256") == "hmac-sha256", "hmac-sha256")
  need("curve_secretkey", secret == nil or type(secret) == "string" and #secret == 40, "40 characters")
  local host = ip == "localhost" and "127.0.0.1" or ip:find ":" and "[" .. ip .. "]" or ip
  local endpoints = {}
  for _, channel in ipairs(CHANNELS) do
    local port = given[channel .. "_port"]
    need(channel .. "_port", math.type(port) == "integer" and port > 0 and port < 65536, "a port's number")
    endpoints[channel] = is_ipc and ("ipc://%s-%d"):format(ip, port) or ("tcp://%s:%d"):format(host, port)
  end
  return { endpoints = endpoints, key = given.key, curve_secret = secret }
end

return connection
