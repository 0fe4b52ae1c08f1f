-- A made-up survey over rock of one velocity, with three diffractors under its centre and perhaps a dipping plane.
local synthetic = { VELOCITY_M_S = 2000 }

local TSAMP_S, BLOCK_TRACES = 0.004, 1024
local CORNER_M = { 500000, 6000000 } -- as large as a map's, which floats could not hold
local LAYOUTS = { [2] = { midpoints = 201, fold = 24, bin_m = 12.5 }, [3] = { midpoints = 41, fold = 4, bin_m = 25 } }
local MAX_OFFSET_M, GOLDEN_ANGLE = 1200, math.pi * (3 - math.sqrt(5))

-- Ricker wavelets of 25 Hz. A point's echo leads a plane's by 45° on a line, and by 90° in an area.
local ECHOES = ws.kernel {
  name = "echoes",
  args = [[const double mx[n], const double my[n], const double hx[n], const double hy[n], complex64 spectrum[n][nf],
    double step_hz, double end_s, double lead, double dip, double reflectivity]],
  over = "i < n",
  constants = { V = synthetic.VELOCITY_M_S + 0.0 },
  helpers = "static double length(double x, double y, double z) { return sqrt(x * x + y * y + z * z); }",
  body = [[
    const double sx = mx[i] - hx[i], sy = my[i] - hy[i], rx = mx[i] + hx[i], ry = my[i] + hy[i];
    for (int event = 1; event <= 4; event++) {
      double z = event * 0.4 * V / 2, t = (length(sx, sy, z) + length(rx, ry, z)) / V, size = 1 / t, phase = lead;
      if (event == 4) { /* from the source's mirror image in a plane that is 1 s under the centre */
        double height = V / 2 * cos(dip) + sx * sin(dip);
        t = length(sx - 2 * height * sin(dip) - rx, sy - ry, 2 * height * cos(dip)) / V;
        size = height > 0 && V / 2 * cos(dip) + rx * sin(dip) > 0 ? reflectivity / t : 0, phase = 0;
      }
      if (size == 0 || t > end_s) continue;
      for (long f = 0; f < nf; f++) {
        double u = f * step_hz / 25, angle = phase - 2 * M_PI * f * step_hz * t;
        double amount = size * 11.28 * u * u * exp(-u * u);
        spectrum[i][f].re += amount * cos(angle), spectrum[i][f].im += amount * sin(angle);
      }
    }
  ]],
}

---@param path string
---@param opt table
function synthetic.write(path, opt)
  local dimensions = opt.dimensions or 2
  local layout = LAYOUTS[dimensions]
  local side, fold, bin_m = opt.midpoints or layout.midpoints, opt.fold or layout.fold, layout.bin_m
  local total, nsamp = side * (dimensions == 3 and side or 1) * fold, math.floor(opt.length_s / TSAMP_S + 0.5)
  local length, half = 128 * (nsamp // 128 + 2), (side - 1) * bin_m / 2
  local text = ("Synthetic %d-D survey at %d m/s"):format(dimensions, synthetic.VELOCITY_M_S)
  ws.save_segy(function(block)
    if (block - 1) * BLOCK_TRACES >= total then
      return nil
    end
    local index = ws.range((block - 1) * BLOCK_TRACES, math.min(block * BLOCK_TRACES, total) - 1)
    local cdp, offset = index // fold, (index % fold + 1) * (MAX_OFFSET_M / fold)
    local x, y, turn = cdp % side * bin_m, cdp // side * bin_m, index % fold * (dimensions == 3 and GOLDEN_ANGLE or 0)
    local given = { mx = x - half, my = y - (dimensions == 3 and half or 0), nf = length // 2 + 1 }
    given.hx, given.hy, given.lead = offset / 2 * turn:cos(), offset / 2 * turn:sin(), (dimensions - 1) * math.pi / 4
    given.step_hz, given.end_s = 1 / (length * TSAMP_S), opt.length_s + 0.1
    given.dip, given.reflectivity = math.rad(opt.dip_deg or 0), opt.dip_deg and 4 or 0
    local samples = ws.irfft(ECHOES(given, { device = "cpu" }), { n = length }):slice { axis = 2, to = nsamp }
    local traces = { samples = samples, cdp = cdp + 1, inline = cdp // side + 1, crossline = cdp % side + 1 }
    traces.cdp_x_m, traces.cdp_y_m, traces.offset_m = x + CORNER_M[1], y + CORNER_M[2], offset
    traces.source_x_m, traces.source_y_m = traces.cdp_x_m - given.hx, traces.cdp_y_m - given.hy
    traces.receiver_x_m, traces.receiver_y_m = traces.cdp_x_m + given.hx, traces.cdp_y_m + given.hy
    return traces
  end, path, { tsamp_s = TSAMP_S, text = text })
end

return synthetic
