-- Serialised values, which go between processes and into journals. One is a list: a string, and then the arrays that
-- the value holds, which are never copied into text. pack.lua and unpack.lua convert. Stored journals fix the format.
--
-- The string starts with the arrays' types and shapes. Each value in the rest starts with a letter:
--   n t f  nil, true, false     i d s  integer, float, string     R  the table or function of that number, again
--   T  a table     L  a list of floats     A  an array     O  an object, from its class's __pack
--   N  a field of a module     D  a declared function     M  a class's metatable
--   F  a function, whose upvalues are each U (a value), J (joined to an earlier one) or E (an environment)
local c = require "ws.c.serialised"

---@alias ws.Serialised {[1]: string, [integer]: any, varies_by_version: boolean?}

local serialised = {}

local NO_ARRAYS = string.pack("<I4", 0)

---@param arrays any[] packed, on the host
---@param body string
---@return ws.Serialised
function serialised.new(arrays, body)
  if not arrays[1] then
    return { NO_ARRAYS .. body }
  end
  local heads = {}
  for i, array in ipairs(arrays) do
    heads[i] = string.pack("<s1B" .. ("i8"):rep(#array.shape), array.dtype, #array.shape, table.unpack(array.shape))
  end
  return table.move(arrays, 1, #arrays, 2, { string.pack("<s4", table.concat(heads)) .. body })
end

---A serialised value whose arrays have yet to be filled.
---@param text string
---@return ws.Serialised
function serialised.awaiting(text)
  local payload, at, last = { text }, 5, 4 + string.unpack("<I4", text)
  while at <= last do
    require "ws.array"
    local dtype, ndim, first = string.unpack("<s1B", text, at)
    local shape = { string.unpack("<" .. ("i8"):rep(ndim), text, first) }
    at = table.remove(shape)
    payload[#payload + 1] = c.empty(dtype, table.unpack(shape))
  end
  return payload
end

---@param payload ws.Serialised
---@return integer
function serialised.body_start(payload)
  return 5 + string.unpack("<I4", payload[1])
end

---@param payload ws.Serialised
---@return integer
function serialised.bytes(payload)
  local bytes = #payload[1]
  for i = 2, #payload do
    bytes = bytes + c.size(payload[i])
  end
  return bytes
end

serialised.hash = c.hash

return serialised
