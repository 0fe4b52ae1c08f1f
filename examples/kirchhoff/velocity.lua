-- RMS velocities: picks from a table or the command line, and their values at every point of the image.
local survey = require "survey"

local velocity = {}

---@class Pick velocity against time at one place
---@field place table<string, number> empty if it holds everywhere
---@field label string
---@field time_s number[]
---@field v number[]
---@field x? number
---@field y? number

---@class VelocityModel
---@field at ws.Array [pick, 2], from the image's corner
---@field v ws.Array [pick, time]

local SLOWEST, FASTEST, LATEST_S = 50, 20000, 100
local PLACES = { [""] = true, cdp = true, ["crossline inline"] = true, x_m = true, ["x_m y_m"] = true }

-- By a column's name: its meaning, and the factor to seconds or metres a second.
local COLUMNS = {}
for meaning, known in pairs {
  time = { "time twt t t0 tau", s = 1, sec = 1, ms = 1e-3, msec = 1e-3 },
  velocity = { "velocity vel v vrms v_rms rms_velocity vnmo", m_s = 1, km_s = 1e3, ft_s = 0.3048 },
} do
  for name in known[1]:gmatch "%S+" do
    for unit, factor in pairs(known) do
      COLUMNS[name .. "_" .. unit] = unit ~= 1 and { meaning, factor } or nil
    end
  end
end
for name, meaning in ("cdp=cdp cmp=cdp inline=inline iline=inline crossline=crossline xline=crossline x_m=x_m y_m=y_m")
:gmatch "(%S+)=(%S+)" do
  COLUMNS[name] = { meaning, 1 }
end

---@param source string
---@param message string
---@param ... any
local function refuse(source, message, ...)
  error(source .. ": " .. message:format(...), 0)
end

---@param source string
---@param pick Pick
---@param time_s number
---@param v number
local function add(source, pick, time_s, v)
  if not (time_s >= 0 and time_s <= LATEST_S) then
    refuse(source, "a time of %g s is not from 0 to %d; are the units right?", time_s, LATEST_S)
  elseif not (v >= SLOWEST and v <= FASTEST) then
    refuse(source, "a velocity of %g m/s is not from %d to %d; are the units right?", v, SLOWEST, FASTEST)
  end
  local at = #pick.v + 1
  while at > 1 and pick.time_s[at - 1] > time_s do
    at = at - 1
  end
  if pick.time_s[at - 1] == time_s then
    refuse(source, "there are two velocities at %g s%s", time_s, pick.label == "" and "" or " for " .. pick.label)
  end
  table.insert(pick.time_s, at, time_s)
  table.insert(pick.v, at, v)
end

---@param times_s number[]
---@param velocities number[]
---@return Pick[]
function velocity.from_lists(times_s, velocities)
  local pick = { place = {}, label = "", time_s = {}, v = {} }
  for i, v in ipairs(velocities) do
    add("--velocity-m-s", pick, times_s[i], v)
  end
  return { pick }
end

---A column that is not understood is refused if it holds numbers, since it may say where the picks are.
---@param path string
---@param rows table
---@return table<string, table> columns by meaning: {name, factor}
---@return string[] places the meanings that give a place
local function understand(path, rows)
  local columns, places, first = {}, {}, rows[1]
  for _, name in ipairs(rows.columns) do
    local known = COLUMNS[name:gsub("%W+", "_"):match "^_?(.-)_?$"]
    if known and columns[known[1]] then
      refuse(path, "the columns '%s' and '%s' say the same thing", columns[known[1]][1], name)
    elseif known then
      columns[known[1]] = { name, known[2] }
      places[#places + 1] = known[1] ~= "time" and known[1] ~= "velocity" and known[1] or nil
    elseif #rows > 0 and type(first[name]) == "number" then
      refuse(path, "the column '%s' is not known, or lacks its unit; use time_s or time_ms; velocity_m_s, "
        .. "velocity_km_s or velocity_ft_s; and cdp, inline and crossline, or x_m and y_m", name)
    end
  end
  table.sort(places)
  if not (columns.time and columns.velocity and #rows > 0) then
    refuse(path, "needs rows of times and velocities, under names such as time_ms and velocity_m_s")
  elseif not PLACES[table.concat(places, " ")] then
    refuse(path, "give places in one way: by cdp, by inline and crossline, or by x_m and y_m")
  end
  return columns, places
end

---@param path string
---@return Pick[]
function velocity.load(path)
  local rows = ws.load(path, { format = path:lower():find "%.fits?$" and "fits" or "txt" })
  local picks, by_label, above = {}, {}, {}
  local columns, places = understand(path, rows)
  for number, row in ipairs(rows) do
    ---@param meaning string
    ---@param blank? number
    ---@return any
    local function value(meaning, blank)
      local cell = row[columns[meaning][1]]
      local given = type(cell) == "number" and cell - cell == 0 and cell * columns[meaning][2]
      cell = cell ~= cell and "" or cell
      return given or cell == "" and blank
        or refuse(path, "row %d needs a number for %s, not '%s'", number, columns[meaning][1], cell)
    end
    local place, words = {}, {}
    for i, name in ipairs(places) do
      place[name] = value(name, above[name]) -- a place is often typed only on its first row
      words[i] = ("%s %.12g"):format(name, place[name])
    end
    local label = table.concat(words, ", ")
    if not by_label[label] then
      by_label[label] = { place = place, label = label, time_s = {}, v = {} }
      picks[#picks + 1] = by_label[label]
    end
    add(path, by_label[label], value "time", value "velocity")
    above = place
  end
  return picks
end

---The values of headers that must be found in the survey, one set for each pick.
---@param picks Pick[]
---@return table[]
function velocity.wanted(picks)
  local wanted = {}
  for i, pick in ipairs(picks) do
    wanted[i] = (pick.place.cdp or pick.place.inline) and pick.place or nil
  end
  return wanted
end

---Gives the picks their positions, and leaves out those that have none.
---@param picks Pick[]
---@param tasks Task[]
---@param grid Grid
---@param source string
---@return Pick[]
function velocity.place(picks, tasks, grid, source)
  local placed, lost = {}, {}
  for i, pick in ipairs(picks) do
    local place = pick.place
    if place.y_m then
      pick.x, pick.y = survey.turn(place.x_m, place.y_m, grid.azimuth_deg)
    elseif place.x_m and (grid.dimensions == 3 or math.abs(grid.azimuth_deg - 90) > 0.1) then
      refuse(source, "x_m needs y_m, unless the survey is a line from west to east")
    elseif place.cdp or place.inline then
      pick.x, pick.y = survey.locate(tasks, i)
    else
      pick.x, pick.y = place.x_m or grid.x0, grid.y0
    end
    table.insert(pick.x and placed or lost, pick)
  end
  if not placed[1] then
    refuse(source, "no trace has any of its places, such as %s", lost[1].label)
  elseif lost[1] then
    ws.warn(("%s: left out %d of its places, which no trace has, such as %s"):format(source, #lost, lost[1].label))
  end
  return placed
end

---Samples the picks `count` times, `step` samples apart: linearly between their times, and level beyond them.
---@param picks Pick[]
---@param grid Grid
---@param count integer
---@param step integer
---@return VelocityModel
function velocity.model(picks, grid, count, step)
  local at, v, time_s = {}, {}, ws.range(0, count - 1) * (step * grid.tsamp_s)
  for i, pick in ipairs(picks) do
    at[i], v[i] = { pick.x - grid.x0, grid.dimensions == 2 and 0 or pick.y - grid.y0 }, ws.zeros(count) + pick.v[1]
    for k = 2, #pick.v do
      local share = (time_s - pick.time_s[k - 1]) / (pick.time_s[k] - pick.time_s[k - 1])
      v[i] = v[i] + share:maximum(0):minimum(1) * (pick.v[k] - pick.v[k - 1])
    end
  end
  return { at = ws.array(at, { dtype = "float32" }), v = ws.array(v, { dtype = "float32" }) }
end

-- On a line, the nearest pick to each side counts, by the inverse of its distance, which is linear interpolation. In
-- an area, picks within three times the nearest one's distance do, by weights that fall smoothly to zero there.
local SPREAD = ws.kernel {
  name = "velocities",
  args = [[const float at[n][2], const float v[n][nt], float slowness2[ny][nx][nt], int first_x, int first_y,
    float spacing, float tsamp_s, bool line]],
  over = "j < ny, i < nx",
  helpers = "static inline float distance(float dx, float dy) { return max(sqrt(dx * dx + dy * dy), 1e-3f); }",
  body = [[
    const float x = (first_x + i) * spacing, y = (first_y + j) * spacing;
    float nearest[2] = {INFINITY, INFINITY}, total = 0;
    for (long p = 0; p < n; p++) {
      int side = line && at[p][0] > x;
      nearest[side] = min(nearest[side], distance(at[p][0] - x, at[p][1] - y));
    }
    for (long p = 0; p < n; p++) {
      float d = distance(at[p][0] - x, at[p][1] - y), excess = max(1 / d - 1 / (3 * nearest[0]), 0.0f);
      float w = line ? (d == nearest[at[p][0] > x]) / d : excess * excess;
      total += w;
      for (long t = 0; w > 0 && t < nt; t++) slowness2[j][i][t] += w * v[p][t];
    }
    for (long t = 0; t < nt; t++) {
      float slowness = total / (slowness2[j][i][t] * tsamp_s);
      slowness2[j][i][t] = slowness * slowness;
    }
  ]],
}

---1 / v², in samples and metres, for a window of the image.
---@param model VelocityModel
---@param grid Grid
---@param first integer[] the window's corner, from 0
---@param size integer[]
---@return ws.Array
function velocity.slowness2(model, grid, first, size)
  local given = { at = model.at, v = model.v, first_x = first[1], first_y = first[2], nx = size[1], ny = size[2] }
  given.spacing, given.tsamp_s, given.line = grid.spacing_m, grid.tsamp_s, grid.dimensions == 2
  return SPREAD(given)
end

return velocity
