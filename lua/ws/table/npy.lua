-- A table as a NumPy structured array.
local c = require "ws.c.npy_table"
local check = require "ws.check"
local column = require "ws.c.column"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"
local system = require "ws.c.system"
local tables = require "ws.table"

---@class ws.NpyField
---@field kind string NumPy's letter
---@field size integer in bytes
---@field big_endian? boolean
---@field name? string
---@field offset? integer in a row

local npy = {}

local HEADER_ALIGNMENT, PIECE_BYTES = 64, 1 << 18
local NUMBERS = lists.places(lists.split "b1 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8")
local ESCAPED_DIGITS, ESCAPED = { x = 2, u = 4, U = 8 }, { n = "\n", r = "\r", t = "\t" }

---@param path string
---@param text string
local function refuse_text(path, text)
  check.fail("%s: %s is not UTF-8 text, which .npy needs", path, check.describe(format.printable(text)))
end

---@param path string
---@param text string
---@return string
local function python_string(path, text)
  local parts = utf8.len(text) and { utf8.codepoint(text, 1, -1) } or refuse_text(path, text) or {}
  for i, code in ipairs(parts) do
    parts[i] = utf8.char(code):match "^[%w_ ]$" or ("\\U%08x"):format(code)
  end
  return "'" .. table.concat(parts) .. "'"
end

---@param values ws.Column
---@return ws.NpyField
---@return string dtype
local function field_for(values)
  if type(values[1]) == "string" then
    local length = math.max(1, c.characters(values))
    return { kind = "U", size = 4 * length }, "<U" .. length
  elseif type(values[1]) == "boolean" then
    return { kind = "b", size = 1 }, "|b1"
  end
  local kind = column.survey(values) and "i" or "f"
  return { kind = kind, size = 8 }, "<" .. kind .. "8"
end

---Iterates over the bytes of the file.
---@param state ws.TableState
---@param path string
---@return fun(): string?
function npy.pieces(state, _, path)
  local columns, fields, described, stride = lists.take(state.columns, state.names), {}, {}, 0
  for i, name in ipairs(state.names) do
    if column.needs_nulls(columns[i]) then
      local message = "%s: column '%s' has NaN, so its long integers are rounded to floats; .csv and .fits keep them"
      session.warn(message:format(path, format.printable(name)))
    end
    local field, dtype = field_for(columns[i])
    fields[i], stride = field, stride + field.size
    described[i] = ("(%s, '%s')"):format(python_string(path, name), dtype)
  end
  local header = "{'descr': [%s], 'fortran_order': False, 'shape': (%d,), }"
  header = header:format(table.concat(described, ", "), state.count)
  local magic, done = "\x93NUMPY\2\0", nil
  header = header .. (" "):rep(-(#magic + 4 + #header + 1) % HEADER_ALIGNMENT) .. "\n"
  return function()
    local first = done and done + 1
    done = done and math.min(state.count, done + 1 + PIECE_BYTES // (stride + 1)) or 0
    if not first then
      return magic .. string.pack("<s4", header)
    elseif first <= state.count then
      local bytes, text = c.encode(columns, fields, stride, first, done)
      return bytes or refuse_text(path, text)
    end
  end
end

---The header's list of fields, with the text in its quotes put aside as numbers.
---@param header string
---@param is_utf8 boolean or else Latin-1
---@return string
---@return string[] texts
local function without_strings(header, is_utf8)
  local parts, texts, at = {}, {}, 1
  header = is_utf8 and header or header:gsub("[\128-\255]", function(byte) return utf8.char(byte:byte()) end)
  header = header:gsub("\\([\\'\"])", function(mark) return ("\\x%02x"):format(mark:byte()) end)
  for start, _, text, stop in header:gmatch "()(['\"])(.-)%2()" do
    texts[#texts + 1] = text:gsub("\\(.)(%x*)", function(letter, digits)
      local count = ESCAPED_DIGITS[letter] or 0
      local code = tonumber(digits:sub(1, count), 16)
      return (code and utf8.char(math.min(code, 0x10ffff)) or ESCAPED[letter] or letter) .. digits:sub(count + 1)
    end)
    parts[#parts + 1], at = header:sub(at, start - 1) .. "$" .. #texts, stop
  end
  return (table.concat(parts) .. header:sub(at)):gsub("%s", ""), texts
end

---@param path string
---@param header string
---@param is_utf8 boolean
---@return ws.NpyField[] fields
---@return integer stride
---@return integer count
local function parse_header(path, header, is_utf8)
  local bare, texts = without_strings(header, is_utf8)
  local listed, count = bare:match "^{$1:(%b[]),$%d+:%a+,$%d+:%((%d+)L?,%),?}$"
  if not listed or #count > 15 or listed:gsub("%($%d+,$%d+%),?", "") ~= "[]" then
    check.fail("%s: of arrays with named fields, only one axis of single values is read as a table", path)
  end
  local fields, stride = {}, 0
  for name, dtype in listed:gmatch "$(%d+),$(%d+)" do
    name, dtype = texts[tonumber(name)] or "", texts[tonumber(dtype)] or ""
    local order, kind, size = dtype:match "^([<>|=])(%a)(%d%d?%d?%d?%d?%d?%d?%d?%d?)$"
    if not (kind and (NUMBERS[kind .. size] or kind:find "[US]" or kind == "V" and name == "") and size + 0 > 0) then
      check.fail("%s: field '%s' is not of numbers, booleans or text", path, format.printable(name))
    end
    size = tonumber(size) * (kind == "U" and 4 or 1)
    local field = { name = name, kind = kind, size = size, big_endian = order == ">", offset = stride }
    fields[#fields + 1], stride = kind ~= "V" and field or nil, stride + size
  end
  return fields, stride, fields[1] and tonumber(count) --[[@as integer]] or 0
end

---A table, or an array if the file has no named fields.
---@param path string
---@return table|userdata
function npy.load(path)
  local size = (system.stat(path) or {}).bytes or 0
  local is_read, start = pcall(system.read_file, path, math.min(size, 32))
  local version = is_read and start:match "^\x93NUMPY([\1\2\3])\0...?.?{'descr': %["
  if not version then
    return require("ws.c.array_files").load(path)
  end
  local length, first = string.unpack(version == "\1" and "<I2" or "<I4", start, 9)
  first = first - 1 + length
  if first > size then
    check.fail("%s: the header is cut short or corrupt", path)
  end
  local fields, stride, count = parse_header(path, system.read_file(path, length, first - length), version == "\3")
  if count > 0 and count > (size - first) // stride then
    check.fail("%s is cut short: its header promises %s", path, format.count(count, "row"))
  end
  local names, columns, step = tables.loaded_names(path, lists.map(fields, "name")), {}, 1 + PIECE_BYTES // (stride + 1)
  for done = 0, count - 1, step do
    local rows = math.min(step, count - done)
    local bytes = system.read_file(path, rows * stride, first + done * stride)
    for i, field in ipairs(fields) do
      local part = c.decode(bytes, field, field.offset, stride, rows)
        or check.fail("%s: field '%s' holds damaged text", path, format.printable(field.name))
      columns[names[i]] = column.concatenate { columns[names[i]] or 0, part }
    end
  end
  return tables.from_columns(columns, count, names, { files.identity(path).path })
end

return npy
