-- Changes that libFuzzer's own seldom make: a number becomes an extreme one, or a few characters a long run.
local WORDS = {}
for word in ([[0 -1 1 2 3 7 64 0.5 -0.0 . 1e-30 1e-320 1e9 1e18 1e30 1e308 -1e308 1e999 nan inf -inf 65536 1048576
  2147483647 2147483648 4294967296 9223372036854775807 -9223372036854775808 99999999999999999999 0x10 * "" true null
  [] {}]]):gmatch "%S+" do
  WORDS[#WORDS + 1] = word
end
WORDS[#WORDS + 1] = ("9"):rep(320)

local FLOATS = { 0, -1, 1e-320, 1e-300, 1e-30, 1e9, 1e30, 1e308, -1e308, math.huge, 0 / 0 }
local INTEGERS = { 0, 1, -1, 3, 0x7fff, 0x8000, 1 << 20, 0x7fffffff, 0x80000000, math.maxinteger, math.mininteger }

local function any(list)
  return list[math.random(#list)]
end

local function overwrite(bytes, at, new)
  return bytes:sub(1, at - 1) .. new .. bytes:sub(at + #new)
end

-- Takes or leaves spaces where it can, so that a header's cards stay in place.
local function replace_number(bytes, at)
  local first, last = bytes:find("%f[%d.+-][+-]?%d[%d.eE+-]*", at)
  if not first then
    return nil
  end
  local word = any(WORDS)
  while last - first + 1 < #word and bytes:sub(last + 1, last + 2) == "  " do
    last = last + 1
  end
  while last - first + 1 < #word and first > 2 and bytes:sub(first - 2, first - 1) == "  " do
    first = first - 1
  end
  local padding = math.random(3) > 1 and (" "):rep(last - first + 1 - #word) or ""
  return bytes:sub(1, first - 1) .. word .. padding .. bytes:sub(last + 1)
end

local function replace_field(bytes, at)
  local order, size = any { "<", ">" }, any { 2, 4, 4, 8 }
  local integer = any(INTEGERS) & -1 >> 64 - 8 * size
  local float = (order .. (size == 4 and "f" or "d")):pack(any(FLOATS))
  local after_name = select(2, bytes:find("%l%l%l+", at))
  at = math.random(2) == 1 and after_name and after_name + 1 or at - (at - 1) % math.min(size, 4)
  return overwrite(bytes, at, math.random(2) == 1 and float or (order .. "I" .. size):pack(integer))
end

-- Shows up a pattern whose time grows as the square of a line's length.
local function stretch(bytes, at)
  local length = any { 1, 1, 2, math.random(30) }
  local piece = bytes:sub(at, at + length - 1)
  local run = piece:rep(piece:find "\n" and 1000 or 40000 // length) -- many lines are slow, and rightly
  return bytes:sub(1, at - 1) .. run .. any { "", "x", "!" } .. bytes:sub(at)
end

-- Nil leaves the change to libFuzzer.
return function(bytes)
  local at, choice = math.random(math.max(1, #bytes >> math.random(0, 1) * math.random(8))), math.random(200)
  if choice <= 50 then
    return replace_number(bytes, at)
  elseif bytes:find "\0" then
    return choice <= 110 and replace_field(bytes, at) or nil
  end
  return choice == 200 and stretch(bytes, at) or nil
end
