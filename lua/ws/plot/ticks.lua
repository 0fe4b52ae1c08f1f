-- Where an axis has its ticks, and what they say.
local words = require "ws.plot.words"

local ticks = {}

---@class ws.Ticks
---@field major number[]
---@field labels string[]
---@field minor number[]
---@field factor string what the labels must be multiplied by, such as " ×10⁶"; usually empty

---@param value number
---@return integer
local function decade(value)
  return math.floor(math.log(value, 10) + 1e-9)
end

---@param low number
---@param high number
---@param step number
---@return number[]
local function multiples(low, high, step)
  local values = {}
  for i = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) do
    values[#values + 1] = i * step
  end
  return values
end

---Steps of 1, 2 or 5 times a power of ten: the finest that give at most `most` ticks, or else two.
---@param low number
---@param high number
---@param most integer
---@return ws.Ticks
local function linear(low, high, most)
  local digit, exponent, major = 1, decade(high - low) + 1, {}
  repeat
    local next_digit, next_exponent = digit == 1 and 5 or digit // 2, digit == 1 and exponent - 1 or exponent
    local finer = multiples(low, high, next_digit * 10.0 ^ next_exponent)
    local enough = #finer > most and #major >= 2
    if not enough then
      digit, exponent, major = next_digit, next_exponent, finer
    end
  until enough

  local size = decade(math.max(math.abs(low), math.abs(high)))
  local shift = (size >= 5 or size <= -4) and size // 3 * 3 or 0
  local labels = {}
  for i, value in ipairs(major) do
    labels[i] = ("%." .. math.max(0, shift - exponent) .. "f"):format(value / 10.0 ^ shift):gsub("^-", "−")
  end
  local minor = multiples(low, high, digit * 10.0 ^ exponent / (digit == 2 and 4 or 5))
  local factor = shift ~= 0 and " ×" .. words.power_of_ten(shift) or ""
  return { major = major, labels = labels, minor = minor, factor = factor }
end

---@param low number
---@param high number
---@param most integer
---@return ws.Ticks
local function logarithmic(low, high, most)
  local first, last = decade(low), decade(high)
  local decades, plain = math.log(high, 10) - math.log(low, 10), first >= -4 and last <= 4
  local dense, every = plain and (decades < 2 or 3 * decades <= most - 1), math.max(1, math.ceil(decades / most))
  local found = { major = {}, labels = {}, minor = {}, factor = "" }
  for exponent = first, last do
    for digit = 1, every == 1 and 9 or 1 do
      local value = digit * 10.0 ^ exponent
      if value >= low * (1 - 1e-9) and value <= high * (1 + 1e-9) then
        found.minor[#found.minor + 1] = value
        if digit == 1 and exponent % every == 0 or dense and (digit == 2 or digit == 5) then
          found.major[#found.major + 1] = value
          found.labels[#found.major] = plain and ("%g"):format(value) or words.power_of_ten(exponent)
        end
      end
    end
  end
  return #found.major >= 2 and found or linear(low, high, most)
end

---@param axis {from: number, to: number, log: boolean?} its ends must differ
---@param most integer
---@return ws.Ticks
function ticks.choose(axis, most)
  return (axis.log and logarithmic or linear)(math.min(axis.from, axis.to), math.max(axis.from, axis.to), most)
end

return ticks
