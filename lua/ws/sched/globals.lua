-- Finds the globals that a function reads, from its compiled form (Lua 5.4's ldump.c gives the layout).
local HEADER_BYTES = 32
local GET_UPVALUE, GET_FIELD_OF_UPVALUE = 9, 11
local IS_STRING, IS_NUMBER = { [4] = true, [20] = true }, { [3] = true, [19] = true }

---@class ws.DumpReader
---@field dump string
---@field at integer
local Reader = {}
Reader.__index = Reader

---@param bytes integer
---@return integer first where they began
function Reader:skip(bytes)
  self.at = self.at + bytes
  return self.at - bytes
end

---@return integer
function Reader:size()
  local size = 0
  repeat
    local byte = self.dump:byte(self:skip(1))
    size = size << 7 | byte & 0x7f
  until byte >= 0x80
  return size
end

---@return string
function Reader:text()
  local first = self:skip(math.max(0, self:size() - 1))
  return self.dump:sub(first, self.at - 1)
end

---@return table<integer, string> strings by their numbers, from 0
function Reader:constants()
  local strings = {}
  for i = 0, self:size() - 1 do
    local tag = self.dump:byte(self:skip(1))
    strings[i] = IS_STRING[tag] and self:text() or nil
    self:skip(IS_NUMBER[tag] and 8 or 0)
  end
  return strings
end

---@return integer? environment the number, from 0, of the upvalue named _ENV
function Reader:debug_information()
  self:skip(self:size())
  for _ = 1, 2 * self:size() do
    self:size()
  end
  for _ = 1, self:size() do
    self:text()
    self:size()
    self:size()
  end
  local environment
  for i = 0, self:size() - 1 do
    environment = self:text() == "_ENV" and i or environment
  end
  return environment
end

---Reads one function and those inside it.
---@param names table<string, boolean>
function Reader:scan(names)
  self:text()
  self:size()
  self:size()
  self:skip(3)
  local length = self:size()
  local code, strings = self:skip(4 * length), self:constants()
  self:skip(3 * self:size())
  for _ = 1, self:size() do
    self:scan(names)
  end
  local environment, indirect = self:debug_information(), false
  for at = code, code + 4 * length - 1, 4 do
    local instruction = string.unpack("I4", self.dump, at)
    local operation = instruction >> 16 & 0xff == environment and instruction & 0x7f
    if operation == GET_FIELD_OF_UPVALUE then
      names[strings[instruction >> 24]] = true
    end
    indirect = indirect or operation == GET_UPVALUE
  end
  -- A long name, a function of many constants, or a look into _G: any of its strings may name a global.
  for _, text in pairs((indirect or names._G) and strings or {}) do
    names[text] = true
  end
end

---@param dump string from string.dump, not stripped
---@return table<string, boolean> names
return function(dump)
  local names = {}
  setmetatable({ dump = dump, at = HEADER_BYTES + 1 }, Reader):scan(names)
  return names
end
