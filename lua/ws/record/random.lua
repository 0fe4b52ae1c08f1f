-- math.random, made to repeat: it starts from seed 0, and each task has draws of its own on any worker.
---@diagnostic disable: duplicate-set-field
-- luacheck: ignore 122
local c = require "ws.c.random"
local facts = require "ws.record.facts"
local task_hooks = require "ws.task_hooks"

-- Only maps that drew are counted, because the library runs others or not as the number of workers suggests.
local seed, maps = 0, 0
local map_drew = false
local outside ---@type integer[] the generator's state and `seed` and `maps`, while a task runs

---@param value any
---@return integer
local function seed_bits(value)
  local number = tonumber(value) or error("bad argument to 'randomseed' (number expected)", 3)
  return math.tointeger(number) or string.unpack("i8", string.pack("d", number))
end

math.random = c.random

---Without a seed, it takes the next draw as one.
---@param first? number
---@param second? number
function math.randomseed(first, second)
  first, second = first == nil and c.random(0) or seed_bits(first), seed_bits(second or 0)
  facts.add("seeds", { call = "math.randomseed", seed = second == 0 and first or { first, second } })
  seed, maps = second == 0 and first or c.derive(first, second), 0
  c.swap(seed, 0)
  return first, second
end

task_hooks.register {
  module = "ws.record.random",
  send = function()
    return { seed, maps }
  end,
  receive = function(state)
    seed, maps = state[1], state[2]
  end,
  before = function(index)
    local key, drawn = c.swap(c.derive(c.derive(seed, maps), index), 0)
    outside = { key, drawn, seed, maps }
  end,
  after = function()
    local _, drawn = c.swap(outside[1], outside[2])
    seed, maps = outside[3], outside[4]
    return drawn > 0 or nil
  end,
  merge = function()
    map_drew = true
  end,
  finish = function()
    maps, map_drew = maps + (map_drew and 1 or 0), false
  end,
}

return {
  ---Changes with every draw, here or in a task.
  ---@return string
  state = function()
    local key, drawn = c.swap(0, 0)
    c.swap(key, drawn)
    return table.concat({ key, drawn, maps }, " ")
  end,
}
