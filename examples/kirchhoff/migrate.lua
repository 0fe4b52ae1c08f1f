-- Shares the traces among the workers, prepares them for the kernel, and adds up the partial images.
local kernel, survey, velocity = require "kernel", require "survey", require "velocity"

local BLOCK_TRACES, BLOCK_SAMPLES = 512, 1 << 20
local LOW_CUT = 2 * math.pi / 500 -- radians a sample

---A length that transforms quickly. Its odd factor keeps a block's traces from sharing the same sets of a cache.
---@param least integer
---@return integer
local function padded_length(least)
  for odd = -(-least // 16) | 1, math.maxinteger, 2 do
    if 3 ^ 9 * 5 ^ 6 * 7 ^ 3 % odd == 0 then
      return 16 * odd
    end
  end
  return least
end

---In one spectrum: the derivative or half derivative that keeps reflections' phase, a delay that makes room before
---the trace, and a sum forward and then backward, whose second difference over L samples is a triangle filter. The
---sums leak a little, so that they stay small enough for floats.
---@param length integer
---@param dimensions integer
---@return ws.Array
local function filter(length, dimensions)
  local omega, order = ws.range(0, length // 2) * (2 * math.pi / length), (dimensions - 1) / 2
  local gain, phase = omega ^ order / (2 - 2 * omega:cos() + LOW_CUT ^ 2), -omega * kernel.PAD - order * math.pi / 2
  return ws.complex(gain * phase:cos(), gain * phase:sin()):copy { dtype = "complex64" }
end

---Runs on the host. Coordinates become floats only once they are measured from the image's corner.
---@param block table as from segy:read
---@param grid Grid
---@param response ws.Array
---@return table arguments of the kernel
---@return integer damaged traces with a sample that is not finite
local function prepare(block, grid, response)
  local count, length = #block.samples, 2 * (#response - 1)
  local spectra, at = ws.rfft(block.samples, { n = length }), survey.positions(block, grid.azimuth_deg)
  local sound = spectra:slice { axis = 2, at = 1 }:real():isfinite()
  -- A line is migrated in its own plane, wherever its midpoints stray.
  local y0 = grid.dimensions == 2 and (at.source_y + at.receiver_y) / 2 or grid.y0
  local where = ws.zeros({ 6, -(-count // kernel.BATCH) * kernel.BATCH }, { dtype = "float32" })
  local rows = { at.source_x - grid.x0, at.source_y - y0, at.receiver_x - grid.x0, at.receiver_y - y0 }
  rows[5], rows[6] = block.start_s / grid.tsamp_s, sound
  for row, values in ipairs(rows) do
    where[row]:slice { to = count }:assign(ws.where(at.live, values, 0))
  end
  local traces = ws.irfft(spectra * response, { n = length })
  return { traces = traces, where = where, nsamp = block.samples.shape[2] }, (at.live & ~sound):sum()
end

---The image traces, counted from 1, that a task's midpoints can reach along one axis.
---@param span number[]
---@param origin number
---@param count integer
---@param spacing number
---@param reach number
---@return {from: integer, to: integer}
local function reachable(span, origin, count, spacing, reach)
  local from, to = (span[1] - reach - origin) // spacing, (span[2] + reach - origin) // spacing + 1
  return { from = math.floor(math.max(from, 0)) + 1, to = math.floor(math.min(to + 1, count)) }
end

---@param task Task
---@param grid Grid
---@param model VelocityModel
---@param settings table the kernel's scalars
---@return table
local function migrate_task(task, grid, model, settings)
  local run, steps = kernel.new(grid.dimensions, ws.device() ~= "cpu"), settings.steps
  local nx, ny = task.columns.to - task.columns.from + 1, task.rows.to - task.rows.from + 1
  local image = ws.zeros({ ny, nx, steps * kernel.STEP }, { dtype = "float32", device = ws.device() })
  local fixed = { image = image, first_x = task.columns.from - 1, first_y = task.rows.from - 1 }
  fixed.slowness2 = velocity.slowness2(model, grid, { fixed.first_x, fixed.first_y }, { nx, ny })
  local length = padded_length(task.file.nsamp + 2 * kernel.PAD)
  local response, damaged = filter(length, grid.dimensions), 0
  local size = math.max(1, math.min(BLOCK_TRACES, BLOCK_SAMPLES // length))
  for from = task.from, task.to, size do
    local given, lost = prepare(task.file:read { from = from, to = math.min(from + size - 1, task.to) }, grid, response)
    for _, values in ipairs { fixed, settings } do
      for name, value in pairs(values) do
        given[name] = value
      end
    end
    run(given) -- on a GPU this returns at once, so the next block is prepared meanwhile
    damaged = damaged + lost
  end
  return { image = image:to "cpu", damaged = damaged }
end

---@param tasks Task[]
---@param grid Grid
---@param picks table[] from velocity.place
---@param opt table
---@return ws.Array image [y, x, time]
return function(tasks, grid, picks, opt)
  local steps, tan_angle = -(-grid.nt // kernel.STEP), math.tan(math.rad(opt.angle_deg))
  local model = velocity.model(picks, grid, 2 * steps + 1, kernel.STEP // 2)
  local depth_m = model.v:max() * steps * kernel.STEP * grid.tsamp_s / 2
  local reach = math.min(opt.aperture_m or math.huge, depth_m * tan_angle)
  local settings = { steps = steps, spacing = grid.spacing_m, tan_angle = tan_angle, max_radius = reach }
  settings.trace_spacing, settings.min_obliquity = opt.trace_spacing_m or grid.spacing_m, 1 / opt.max_stretch
  local useful = {}
  for _, task in ipairs(tasks) do
    task.columns = reachable(task.x, grid.x0, grid.nx, grid.spacing_m, reach)
    task.rows = grid.dimensions == 2 and { from = 1, to = 1 }
      or reachable(task.y, grid.y0, grid.ny, grid.spacing_m, reach)
    useful[#useful + 1] = task.columns.from <= task.columns.to and task.rows.from <= task.rows.to and task or nil
  end

  local function add(total, part, index)
    local rows, columns = useful[index].rows, useful[index].columns
    local window = total.image:slice(rows):slice { axis = 2, from = columns.from, to = columns.to }
    window:assign(window + part.image)
    total.damaged = total.damaged + part.damaged
    return total
  end
  local empty = { image = ws.zeros({ grid.ny, grid.nx, steps * kernel.STEP }, { dtype = "float32" }), damaged = 0 }
  -- One worker fills a device, and holds one partial image.
  local total = ws.reduce(useful, function(task)
    return migrate_task(task, grid, model, settings)
  end, add, { initial = empty, workers = 1, reissue = true, name = survey.name, cost = survey.size })
  if total.damaged > 0 then
    ws.warn(("traces left out for samples that are not finite: %d"):format(total.damaged))
  end
  return total.image:slice { axis = 3, to = grid.nt }
end
