-- A table as a NumPy structured array.
local check = require "ws.check"

local npy = {}

local HEADER_ALIGNMENT = 64

---@param text string
---@return integer[]
local function code_points(text)
  if not utf8.len(text) then
    check.fail("%s is not UTF-8 text, which .npy needs", check.describe(text))
  end
  return { utf8.codepoint(text, 1, -1) }
end

---@param text string
---@return string
local function python_string(text)
  local parts = code_points(text)
  for i, code in ipairs(parts) do
    parts[i] = utf8.char(code):match "^[%w_ ]$" or ("\\U%08x"):format(code)
  end
  return "'" .. table.concat(parts) .. "'"
end

---@param column any[]
---@return string dtype
---@return fun(value: any): string pack
local function layout(column)
  local whole, length = #column > 0, 1
  for _, value in ipairs(column) do
    whole = whole and math.type(value) == "integer"
    length = math.max(length, type(value) == "string" and #code_points(value) or 0)
  end
  if type(column[1]) == "string" then
    return "<U" .. length, function(text)
      local codes = code_points(text)
      return ("<" .. ("I4"):rep(#codes)):pack(table.unpack(codes)) .. ("\0\0\0\0"):rep(length - #codes)
    end
  elseif type(column[1]) == "boolean" then
    return "|b1", function(truth)
      return truth and "\1" or "\0"
    end
  end
  return whole and "<i8" or "<f8", function(number)
    return string.pack(whole and "<i8" or "<d", number)
  end
end

---@param state ws.TableState
---@return string
function npy.encode(state)
  local fields, packers = {}, {}
  for i, name in ipairs(state.names) do
    local dtype, pack = layout(state.columns[name])
    fields[i], packers[i] = ("(%s, '%s')"):format(python_string(name), dtype), pack
  end
  local header = "{'descr': [%s], 'fortran_order': False, 'shape': (%d,), }"
  header = header:format(table.concat(fields, ", "), state.count)
  local magic = "\x93NUMPY\2\0"
  header = header .. (" "):rep(-(#magic + 4 + #header + 1) % HEADER_ALIGNMENT) .. "\n"
  local parts = { magic, string.pack("<s4", header) }
  for row = 1, state.count do
    for i, name in ipairs(state.names) do
      parts[#parts + 1] = packers[i](state.columns[name][row])
    end
  end
  return table.concat(parts)
end

return npy
