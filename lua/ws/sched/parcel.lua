-- Values in the form in which they go between processes and into journals. A parcel is a list: one string, and then
-- the arrays that the value holds, which are never copied into text. pack.lua and unpack.lua convert.
--
-- The string starts with the arrays' types and shapes. Each value in the rest starts with a letter:
--   n t f  nil, true, false     i d s  integer, float, string     R  the table or function of that number, again
--   T  a table     L  a list of floats     A  an array     O  an object, from its class's __pack
--   N  a field of a module     D  a declared function     M  a class's metatable
--   F  a function, whose upvalues are each U (a value), J (joined to an earlier one) or E (an environment)
local c = require "ws.c.parcel"

---@alias ws.Parcel {[1]: string, [integer]: any}

local parcels = {}

local NO_ARRAYS = string.pack("<I4", 0)

---@param arrays any[] packed, on the host
---@param body string
---@return ws.Parcel
function parcels.new(arrays, body)
  if not arrays[1] then
    return { NO_ARRAYS .. body }
  end
  local heads = {}
  for i, array in ipairs(arrays) do
    heads[i] = string.pack("<s1B" .. ("i8"):rep(#array.shape), array.dtype, #array.shape, table.unpack(array.shape))
  end
  return table.move(arrays, 1, #arrays, 2, { string.pack("<s4", table.concat(heads)) .. body })
end

---A parcel whose arrays have yet to be filled.
---@param text string
---@return ws.Parcel
function parcels.awaiting(text)
  local parcel, at, last = { text }, 5, 4 + string.unpack("<I4", text)
  while at <= last do
    require "ws.array"
    local dtype, ndim, first = string.unpack("<s1B", text, at)
    local shape = { string.unpack("<" .. ("i8"):rep(ndim), text, first) }
    at = table.remove(shape)
    parcel[#parcel + 1] = c.empty(dtype, table.unpack(shape))
  end
  return parcel
end

---@param parcel ws.Parcel
---@return integer
function parcels.body_start(parcel)
  return 5 + string.unpack("<I4", parcel[1])
end

---@param parcel ws.Parcel
---@return integer
function parcels.bytes(parcel)
  local bytes = #parcel[1]
  for i = 2, #parcel do
    bytes = bytes + c.size(parcel[i])
  end
  return bytes
end

parcels.hash = c.hash

return parcels
