-- Finds where a survey's traces lie, cuts it into tasks, and lays out the image. Positions are in metres on the map,
-- turned so that x runs along an azimuth.
local survey = {}

---@class Task a range of a file's traces
---@field file table
---@field from integer
---@field to integer
---@field [string] any what `scan` learns of it, such as `x` and `y`, the spans of its midpoints

---@class Grid
---@field dimensions integer
---@field azimuth_deg number
---@field x0 number the first image trace
---@field y0 number
---@field spacing_m number
---@field nx integer
---@field ny integer
---@field nt integer
---@field tsamp_s number

local EAST = 90
local LINE_WIDTH = 0.02 -- midpoints that spread less than this, beside their length, are a line
local MAX_POINTS, MAX_SAMPLES = 1 << 32, 32767

---Turns map coordinates to those along an azimuth and to its left. `180 - azimuth_deg` turns them back.
---@param x any a number or an array
---@param y any
---@param azimuth_deg number
---@return any, any
function survey.turn(x, y, azimuth_deg)
  local cos, sin = math.cos(math.rad(EAST - azimuth_deg)), math.sin(math.rad(EAST - azimuth_deg))
  return x * cos + y * sin, y * cos - x * sin
end

---@param headers table as from segy:read
---@param azimuth_deg number
---@return table<string, ws.Array>
function survey.positions(headers, azimuth_deg)
  local id = headers.trace_id
  local at = { live = id:le(1) | id:ge(11) & id:le(17) } -- the rest are dead or auxiliary
  at.source_x, at.source_y = survey.turn(headers.source_x_m, headers.source_y_m, azimuth_deg)
  at.receiver_x, at.receiver_y = survey.turn(headers.receiver_x_m, headers.receiver_y_m, azimuth_deg)
  return at
end

---@param task Task
---@return string
function survey.name(task)
  return ("traces %d to %d"):format(task.from, task.to)
end

---@param task Task
---@return integer
function survey.size(task)
  return task.to - task.from + 1
end

---The cuts depend on the survey alone, so that partial images are the same on any workers.
---@param files table[]
---@param size integer?
---@return Task[]
function survey.cut(files, size)
  local total, tasks = 0, {}
  for _, file in ipairs(files) do
    total = total + file.ntraces
    if file.tsamp_s ~= files[1].tsamp_s then
      local message = "%s has samples of %g s, and %s of %g s"
      error(message:format(file.path, file.tsamp_s, files[1].path, files[1].tsamp_s), 0)
    end
  end
  size = size or math.min(math.max(total // 256, 4096), 65536)
  for _, file in ipairs(files) do
    local parts = -(-file.ntraces // size)
    for part = 1, parts do
      local from, to = (part - 1) * file.ntraces // parts + 1, part * file.ntraces // parts
      tasks[#tasks + 1] = { file = file, from = from, to = to }
    end
  end
  return tasks
end

---@param task Task
---@param azimuth_deg number
---@param wanted table<string, integer>[] values of headers, whose traces' midpoints are to be found
---@return table
local function describe(task, azimuth_deg, wanted)
  local headers, skip = task.file:read { from = task.from, to = task.to, samples = false }, { skip_nan = true }
  local at = survey.positions(headers, azimuth_deg)
  local x = ws.where(at.live, (at.source_x + at.receiver_x) / 2, 0 / 0)
  local y = ws.where(at.live, (at.source_y + at.receiver_y) / 2, 0 / 0)
  local facts = { live = at.live:sum(), mean_x = x:mean(skip), mean_y = y:mean(skip), found = {} }
  if x:isfinite():sum() < facts.live then
    error(task.file.path .. ": its coordinates are angles; project them to metres first", 0)
  end
  local dx, dy = x - facts.mean_x, y - facts.mean_y
  facts.xx, facts.xy, facts.yy = (dx * dx):sum(skip), (dx * dy):sum(skip), (dy * dy):sum(skip)
  facts.x, facts.y = { x:min(skip), x:max(skip) }, { y:min(skip), y:max(skip) }
  facts.end_s = ws.where(at.live, headers.start_s, -1e9):max() + (task.file.nsamp - 1) * task.file.tsamp_s
  for i, values in ipairs(wanted) do
    local match = at.live
    for name, value in pairs(values) do
      match = match & headers[name]:eq(value)
    end
    facts.found[i] = match:max() and { match:sum(), ws.where(match, x, 0):sum(), ws.where(match, y, 0):sum() } or nil
  end
  return facts
end

---Reads every header, and returns the tasks that have live traces.
---@param tasks Task[]
---@param azimuth_deg number
---@param wanted table[]
---@return Task[]
local function scan(tasks, azimuth_deg, wanted)
  local kept = {}
  for i, facts in ipairs(ws.map(tasks, function(task)
    return describe(task, azimuth_deg, wanted)
  end, { workers = 1, name = survey.name, on_failure = "raise" })) do
    facts.file, facts.from, facts.to = tasks[i].file, tasks[i].from, tasks[i].to
    kept[#kept + 1] = facts.live > 0 and facts or nil
  end
  return kept[1] and kept or error(tasks[1].file.path .. ": every trace is marked as dead or auxiliary", 0)
end

---@param tasks Task[]
---@return number width how far the midpoints spread across their longest axis, beside how far along it
---@return number degrees from x to that axis, anticlockwise
local function shape(tasks)
  local count, x, y, xx, xy, yy = 0, 0, 0, 0, 0, 0
  for _, task in ipairs(tasks) do
    count, x, y = count + task.live, x + task.live * task.mean_x, y + task.live * task.mean_y
  end
  for _, task in ipairs(tasks) do
    local dx, dy = task.mean_x - x / count, task.mean_y - y / count
    xx, yy = xx + task.xx + task.live * dx * dx, yy + task.yy + task.live * dy * dy
    xy = xy + task.xy + task.live * dx * dy
  end
  if xx + yy < 1e-9 * count and (count > 1 or x == 0 and y == 0) then
    error(tasks[1].file.path .. ": all traces have one midpoint; bytes 73 to 88 must give sources and receivers", 0)
  end
  local spread = math.sqrt((xx - yy) ^ 2 + 4 * xy ^ 2)
  return math.sqrt(math.max(0, xx + yy - spread) / (xx + yy + spread + 1e-9)), math.deg(math.atan(2 * xy, xx - yy) / 2)
end

---@param tasks Task[]
---@param axis "x"|"y"
---@return number[]
local function extent(tasks, axis)
  local low, high = math.huge, -math.huge
  for _, task in ipairs(tasks) do
    low, high = math.min(low, task[axis][1]), math.max(high, task[axis][2])
  end
  return { low, high }
end

---@param tasks Task[]
---@param dimensions integer
---@param azimuth_deg number
---@param opt table
---@return Grid
local function lay_out(tasks, dimensions, azimuth_deg, opt)
  local spacing, tsamp_s, end_s = opt.spacing_m or dimensions == 2 and 12.5 or 25, tasks[1].file.tsamp_s, 0
  for _, task in ipairs(tasks) do
    end_s = math.max(end_s, task.end_s)
  end
  local x, y = opt.x_m or extent(tasks, "x"), opt.y_m or extent(tasks, "y")
  y = dimensions == 2 and { (y[1] + y[2]) / 2, (y[1] + y[2]) / 2 } or y
  local nx, ny = ((x[2] - x[1]) / spacing + 1.5) // 1, ((y[2] - y[1]) / spacing + 1.5) // 1
  local nt = math.floor((opt.to_s or end_s) / tsamp_s + 1.5)
  if nx * ny * nt > MAX_POINTS or nt > MAX_SAMPLES or nt < 2 then
    local message = "an image of %.0f by %.0f traces of %d samples cannot be made (x from %.0f to %.0f m, y from %.0f "
      .. "to %.0f m): the limits are 2^32 points and 2 to %d samples; see --x-m, --y-m, --to-s and --spacing-m"
    error(message:format(nx, ny, nt, x[1], x[2], y[1], y[2], MAX_SAMPLES), 0)
  end
  local grid = { dimensions = dimensions, azimuth_deg = azimuth_deg, spacing_m = spacing, tsamp_s = tsamp_s }
  grid.x0, grid.y0, grid.nx, grid.ny, grid.nt = x[1], y[1], math.floor(nx), math.floor(ny), nt
  return grid
end

---@param tasks Task[]
---@param wanted table[]
---@param opt table
---@return Task[]
---@return Grid
function survey.plan(tasks, wanted, opt)
  local azimuth_deg = opt.azimuth_deg or EAST
  tasks = scan(tasks, azimuth_deg, wanted)
  local width, degrees = shape(tasks)
  local dimensions = opt.dimensions or width < LINE_WIDTH and 2 or 3
  if dimensions == 2 and not opt.azimuth_deg and math.abs(degrees) > 1e-6 then
    azimuth_deg = (EAST - degrees) % 180
    tasks = scan(tasks, azimuth_deg, wanted)
  end
  return tasks, lay_out(tasks, dimensions, azimuth_deg, opt)
end

---The mean midpoint of the traces that had the values `wanted[index]`, if any did.
---@param tasks Task[]
---@param index integer
---@return number?, number?
function survey.locate(tasks, index)
  local count, x, y = 0, 0, 0
  for _, task in ipairs(tasks) do
    local found = task.found[index] or { 0, 0, 0 }
    count, x, y = count + found[1], x + found[2], y + found[3]
  end
  return count > 0 and x / count or nil, count > 0 and y / count or nil
end

return survey
