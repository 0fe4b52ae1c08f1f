-- Riders: what a module needs to have happen around tasks, in whichever process they run.
--
--   riders.register {
--     module = "name",                      -- a worker requires this, which must register the same rider
--     send = function() return rules end,
--     receive = function(rules) end,
--     before = function(index, serial) end,
--     after = function() return read end,
--     merge = function(read, index) end,
--     finish = function() end,
--   }
--
-- Every hook is optional. With one worker, tasks run in the main process: `before`, `after` and `merge` are still
-- called, so `after` should hand over what the task added and forget it. A map inside a task calls no hooks.
local lists = require "ws.lists"

---@class ws.Rider
---@field module string
---@field send? fun(): any in the main process, before a map; gives state for every worker
---@field receive? fun(state: any) in a worker, before the map's function and items arrive
---@field before? fun(index: integer, serial: integer) before each task; `serial` counts the run's maps from 1
---@field after? fun(): any after each task, failed or not; gives plain data to keep with its result, or nil
---@field merge? fun(data: any, index: integer) in the main process, in task order, for resumed tasks too
---@field finish? fun() in the main process, after a map's last task

local riders = {}

local list = {} ---@type ws.Rider[]

---@param rider ws.Rider
function riders.register(rider)
  list[#list + 1] = rider
end

---@return table[] states for riders.receive
function riders.send()
  local states = {}
  for i, rider in ipairs(list) do
    states[i] = { module = rider.module, state = rider.send and rider.send() }
  end
  return states
end

---@param module string
---@return ws.Rider
local function rider_of(module)
  require(module)
  for _, rider in ipairs(list) do
    if rider.module == module then
      return rider
    end
  end
  error(module .. " registers no rider when it is loaded")
end

---@param states table[]
function riders.receive(states)
  for _, sent in ipairs(states) do
    local rider = rider_of(sent.module)
    if rider.receive then
      rider.receive(sent.state)
    end
  end
end

---@param hook "before"|"finish"
---@param ... any
function riders.call(hook, ...)
  for _, rider in ipairs(list) do
    if rider[hook] then
      rider[hook](...)
    end
  end
end

---@return any[]? luggage modules and their data in turn; nil if there is none
function riders.after()
  local luggage
  for _, rider in ipairs(list) do
    local data = rider.after and rider.after() or nil
    if data then
      luggage = luggage or {}
      lists.append(luggage, { rider.module, data })
    end
  end
  return luggage
end

---@param luggage any[]
---@param index integer
function riders.merge(luggage, index)
  for i = 1, #luggage, 2 do
    local rider = rider_of(luggage[i])
    if rider.merge then
      rider.merge(luggage[i + 1], index)
    end
  end
end

return riders
