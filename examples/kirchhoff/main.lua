-- Where is the rock that gave these echoes? Pre-stack Kirchhoff time migration of a line or an area; see README.md.
--
--   whistler examples/kirchhoff/main.lua --out line
--   whistler examples/kirchhoff/main.lua shots*.sgy --velocities picks.csv --spacing-m 12.5 --out image
package.path = (arg[0]:match "^(.*/)" or "") .. "?.lua;" .. package.path
local migrate, survey = require "migrate", require "survey"
local synthetic, velocity = require "synthetic", require "velocity"

---@param given table
---@param paths string[]
---@return string?
local function validate(given, paths)
  for _, axis in ipairs { "x", "y" } do
    local span = given[axis .. "_m"]
    if span and not (#span == 2 and span[1] <= span[2] and math.abs(span[1]) + math.abs(span[2]) < 1e9) then
      return ("--%s-m takes the first and last positions, as in 1000,3500"):format(axis)
    end
  end
  local speeds, times = given.velocity_m_s, given.times_s
  local unpaired = (speeds or times) and #(speeds or {}) ~= math.max(#(times or {}), 1)
  return paths[1] and not (speeds or given.velocities) and "files need --velocities or --velocity-m-s"
    or speeds and given.velocities and "give --velocities or --velocity-m-s, not both"
    or unpaired and "--times-s needs a time for each --velocity-m-s"
    or paths[1] and (given.midpoints or given.fold or given.dip_deg or given.length_s)
    and "--midpoints, --fold, --length-s and --dip-deg describe a synthetic survey, so they take no files"
    or nil
end

local opt, paths = ws.params {
  help = "Migrate seismic traces before stack, in time, by Kirchhoff's sum.",
  files = "SEG-Y, in any order of traces; without any, a synthetic survey is written to NAME_survey.sgy and migrated",
  min_files = 0,
  options = {
    { "velocities", "path", help = "a table of RMS velocities, with columns such as cdp, time_ms and velocity_m_s" },
    { "velocity_m_s", "number[]", help = "in its place: one RMS velocity, or one for each of --times-s" },
    { "times_s", "number[]", help = "two-way times" },
    { "dimensions", "integer", min = 2, max = 3, help = "2 if the midpoints lie along a line, and otherwise 3" },
    { "spacing_m", "number", min = 0.01, max = 1e4, help = "between image traces: 12.5 in 2-D and 25 in 3-D" },
    { "azimuth_deg", "number", min = 0, max = 360, help = "of x, clockwise from north: a line's own, or 90" },
    { "x_m", "number[]", help = "the image's first and last x; those of the midpoints if not given" },
    { "y_m", "number[]", help = "the same for y, which runs to the left of x" },
    { "to_s", "number", above = 0, max = 100, help = "where the image ends; with the traces if not given" },
    { "angle_deg", "number", default = 50, min = 1, max = 85, help = "the aperture, from the vertical" },
    { "aperture_m", "number", min = 0.01, max = 1e6, help = "a limit to its radius" },
    { "max_stretch", "number", default = 2.5, min = 1.25, max = 1e6, help = "mute a wavelet that is stretched more" },
    { "trace_spacing_m", "number", min = 0, max = 1e4, help = "for anti-aliasing: --spacing-m, or 0 for none" },
    { "task_traces", "integer", min = 1, max = 1 << 20, help = "the most traces in a partial image" },
    { "midpoints", "integer", min = 2, max = 4096, help = "synthetic: along each side, 201 in 2-D and 41 in 3-D" },
    { "fold", "integer", min = 1, max = 100, help = "synthetic: traces at each, 24 in 2-D and 4 in 3-D" },
    { "length_s", "number", min = 0.1, max = 20, help = "synthetic: of a trace, 1.6" },
    { "dip_deg", "number", min = -60, max = 60, help = "synthetic: add a plane that dips to the east" },
    { "out", "path", default = "migrated", help = "write NAME.sgy and NAME.png, and in 3-D NAME_slice.png" },
  },
  validate = validate,
}

ws.device()
local picks = opt.velocities and velocity.load(opt.velocities)
  or velocity.from_lists(opt.times_s or { 0 }, opt.velocity_m_s or { synthetic.VELOCITY_M_S })
if not paths[1] then
  paths[1], opt.length_s = opt.out .. "_survey.sgy", opt.length_s or 1.6
  synthetic.write(paths[1], opt)
end
local files = {}
for i, path in ipairs(paths) do
  files[i] = ws.open_segy(path)
end
ws.check_output(opt.out .. ".sgy")

local started_s = ws.now_s()
local tasks, grid = survey.plan(survey.cut(files, opt.task_traces), velocity.wanted(picks), opt)
local x_m = { grid.x0, grid.x0 + (grid.nx - 1) * grid.spacing_m }
local y_m = { grid.y0, grid.y0 + (grid.ny - 1) * grid.spacing_m }
local layout = ("%d-D image of %d by %d traces, %g m apart, and %d samples\n"
    .. "x from %.1f to %.1f m at azimuth %.4f, y from %.1f to %.1f m")
  :format(grid.dimensions, grid.nx, grid.ny, grid.spacing_m, grid.nt, x_m[1], x_m[2], grid.azimuth_deg, y_m[1], y_m[2])
ws.note((layout:gsub("\n", "; ")))
local image = migrate(tasks, grid, velocity.place(picks, tasks, grid, opt.velocities), opt)
ws.note(("migrated in %.3f s"):format(ws.now_s() - started_s))

local crossline = ws.range(1, grid.nx)
ws.save_segy(function(inline)
  local x, y = (crossline - 1) * grid.spacing_m + grid.x0, (inline - 1) * grid.spacing_m + grid.y0
  local traces = { samples = image[inline], inline = inline, crossline = crossline }
  traces.cdp = crossline + (inline - 1) * grid.nx
  traces.cdp_x_m, traces.cdp_y_m = survey.turn(x, y, 180 - grid.azimuth_deg)
  return inline <= grid.ny and traces or nil
end, opt.out .. ".sgy", {
  tsamp_s = grid.tsamp_s,
  text = "Pre-stack Kirchhoff time migration\n" .. layout .. "\nBytes: map x 181, map y 185, inline 189, crossline 193",
})

---Positive is black, and the strongest half of the range is clipped.
---@param name string
---@param plane ws.Array
---@param style table
local function draw(name, plane, style)
  local most = plane:abs():max()
  style.high, style.low = most > 0 and most / 2 or 1, most > 0 and -most / 2 or -1
  style.colormap, style.x_range = "grey", x_m
  style.x_label = ("Position along azimuth %.4g° (m)"):format(grid.azimuth_deg)
  plane:plot(opt.out .. name, style)
end

-- Both pictures pass through the strongest point.
local inline = image:max { axis = 3 }:max { axis = 2 }:argmax()
local sample = image[inline]:max { axis = 1 }:argmax()
draw(".png", image[inline], {
  title = "Kirchhoff time migration" .. (grid.ny > 1 and (", inline %d"):format(inline) or ""),
  y_range = { 0, (grid.nt - 1) * grid.tsamp_s },
  y_label = "Two-way time (s)",
  y_down = true,
})
if grid.ny > 1 then
  draw("_slice.png", image:slice { axis = 3, at = sample }:transpose(), {
    title = ("Kirchhoff time migration, at %g s"):format((sample - 1) * grid.tsamp_s),
    y_range = y_m,
    y_label = "Position across it (m)",
  })
end
if image:max() == 0 then
  ws.warn "the image is empty: no trace with a signal is within its aperture"
end
ws.note(("wrote %s.sgy and %s.png"):format(opt.out, opt.out))
