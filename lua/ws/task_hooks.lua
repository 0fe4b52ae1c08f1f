-- Task hooks: how a module carries its state to workers, and gathers what tasks add to it.
--
-- Every hook is optional. With one worker, tasks run in the main process: `before`, `after` and `merge` are still
-- called, so `after` should hand over what the task added and forget it. A map inside a task calls no hooks.
local lists = require "ws.lists"

---@class ws.TaskHooks
---@field module string a worker requires this, which must register the same hooks. Journals store the name
---@field formerly? string its name in older journals
---@field send? fun(): any in the main process, before a map; gives state for every worker
---@field receive? fun(state: any) in a worker, before the map's function and items arrive
---@field before? fun(index: integer) before each task
---@field after? fun(): any after each task, failed or not; gives plain data to keep with its result, or nil
---@field merge? fun(data: any, index: integer) in the main process, in task order, for resumed tasks too
---@field finish? fun() in the main process, after a map's last task

local task_hooks = {}

local list = {} ---@type ws.TaskHooks[]
local by_module = {} ---@type table<string, ws.TaskHooks>

---@param hooks ws.TaskHooks
function task_hooks.register(hooks)
  list[#list + 1], by_module[hooks.module] = hooks, hooks
  by_module[hooks.formerly or hooks.module] = hooks
end

---Calls one hook of every module that has it.
---@param name "send"|"before"|"after"|"finish"
---@param ... any
---@return any[]? data each module's name and what its hook returned, in turn; nil if none returned anything
function task_hooks.call(name, ...)
  local data
  for _, hooks in ipairs(list) do
    local value = hooks[name] and hooks[name](...)
    if value or name == "send" then -- a worker must load every module, even one with nothing to send
      data = lists.append(data or {}, { hooks.module, value or false })
    end
  end
  return data
end

---Hands each module its own part of what `call` returned, perhaps in another process.
---@param name "receive"|"merge"
---@param data any[]?
---@param index? integer the task's
function task_hooks.deliver(name, data, index)
  data = data or {}
  for i = 1, #data, 2 do
    if not by_module[data[i]] then
      require(data[i])
    end
    local hook = by_module[data[i]][name]
    if hook then
      hook(data[i + 1] or nil, index)
    end
  end
end

return task_hooks
