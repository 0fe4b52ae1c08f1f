-- Finds the name that someone meant to type.
local lists = require "ws.lists"

local suggest = {}

---Edits between two words, with a swap of neighbours counted as one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local before, last = {}, {}
  for j = 0, #b do
    last[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      row[j] = math.min(last[j] + 1, row[j - 1] + 1, last[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, last = last, row
  end
  return last[#b]
end

---@param name string
---@return string
local function sorted_words(name)
  local words = lists.split(name, "%w+")
  table.sort(words)
  return table.concat(words, "_")
end

---Besides slips of the fingers, this knows a dropped unit (`from`) and swapped words (`dm_max`).
---@param typed string
---@param names string[]
---@return string?
function suggest.nearest(typed, names)
  local word = typed:lower():sub(1, 64)
  local best, least = nil, math.max(1, #word // 3) + 0.75
  for _, name in ipairs(names) do
    local known = name:lower()
    local cost = sorted_words(word) == sorted_words(known) and 0 or distance(word, known) + 0.0
    if known:sub(1, #word + 1) == word .. "_" then
      cost = math.min(cost, 0.5 + #known / 1000)
    elseif #word > 1 and #known > 2 and (known:find(word, 1, true) or word:find(known, 1, true)) then
      cost = math.min(cost, 1.5 + math.abs(#known - #word) / 1000)
    end
    if cost < least then
      best, least = name, cost
    end
  end
  return best
end

---The end of a message about an unknown name: the nearest known one, or else all of them if they are few.
---@param typed any
---@param names string[]
---@return string
function suggest.hint(typed, names)
  local nearest = suggest.nearest(tostring(typed), names)
  if nearest then
    return ("; did you mean '%s'?"):format(nearest)
  end
  return #names > 0 and #names <= 30 and "; there are: " .. table.concat(names, ", ") or ""
end

return suggest
