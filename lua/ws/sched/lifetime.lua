-- Where scheduling meets the start and end of the program. It loads the rest only if that is needed.
local c = require "ws.c.workers"
local scope = require "ws.sched.scope"

local lifetime = {}

local LAUNCHERS = { -- the variables that hold the number of tasks, and this one's
  { "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK" },
  { "PMI_SIZE", "PMI_RANK" },
  { "SLURM_STEP_NUM_TASKS", "SLURM_PROCID" },
}

local timeline_path ---@type string?

---@return {rank: integer, size: integer}?
local function launch()
  local alone = os.getenv "WHISTLER_MPI" == "0" or os.getenv "SLURM_PTY_PORT" -- srun --pty runs one shell
  for _, names in ipairs(alone and {} or LAUNCHERS) do
    local size, rank = math.tointeger(tonumber(os.getenv(names[1]) or "")), tonumber(os.getenv(names[2]) or "")
    if size and rank then
      return size > 1 and { rank = rank, size = size } or nil
    end
  end
end

---Returns false in a process that has done its part by serving another's script.
---@param argv string[]
---@return boolean runs_script
function lifetime.join(argv)
  if argv[1] == c.FLAG then
    require "ws.sched.worker" (math.tointeger(tonumber(argv[2] or "")) or 0)
  end
  local launched = launch()
  if not launched then
    return true
  end
  local cluster = require "ws.sched.cluster"
  local role = cluster.join(launched, (c.folder() or "") .. "\0" .. table.concat(argv, "\0"))
  if role == "relay" then
    cluster.relay()
  end
  return role == "lead"
end

---@param recipe ws.Recipe
---@param timeline? string where to draw one at the end
function lifetime.start_script(recipe, timeline)
  scope.script = (recipe.text or recipe.code[1]) and recipe or nil
  if timeline then
    require("ws.c.system").check_writable(timeline)
  end
  timeline_path = timeline
end

---@param path string
---@return boolean drawn
local function draw_timeline(path)
  local ok, why = pcall(function()
    require("ws.c.system").check_writable(path) -- once paused, the I/O log protects no input
    local _ <close> = require("ws.record.io_log").pause() -- no rerun would draw the same
    ws.timeline():plot(path)
  end)
  if not ok then
    io.stderr:write("whistler: ", tostring(why), "\n")
  end
  return ok
end

---@param status integer
---@return integer status 1 in place of 0 if a task has failed
function lifetime.end_script(status)
  if package.loaded["ws.sched.run"] then
    status = require("ws.sched.run").finish(status)
  end
  local path = status ~= 2 and scope.script and timeline_path
  scope.script = nil
  return path and not draw_timeline(path) and status == 0 and 1 or status
end

---@param interrupted? boolean other ranks may have gone, and the launcher ends those that have not
function lifetime.leave(interrupted)
  c.stop_all()
  if package.loaded["ws.sched.cluster"] and not interrupted then
    require("ws.sched.cluster").leave()
  end
end

local exit = os.exit

---@diagnostic disable-next-line: duplicate-set-field
function os.exit(code, close) -- luacheck: ignore 122
  local status = math.tointeger(code) or (code == false and 1 or 0)
  status = lifetime.end_script(status)
  lifetime.leave()
  exit(status, close)
end

return lifetime
