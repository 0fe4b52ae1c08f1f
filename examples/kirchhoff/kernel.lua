-- The sum along travel times. A work item is STEP samples of one image trace, and adds a block of traces to them in
-- order. Times are in samples. Only + - * / sqrt and fma are used, so every device gives the same bits.
local kernel = { STEP = 16, MAX_TRIANGLE = 64, BATCH = 16 }
kernel.PAD = 2 * kernel.MAX_TRIANGLE + 2 -- samples before and after each trace

local HELPERS = [[
enum { SOURCE_X, SOURCE_Y, RECEIVER_X, RECEIVER_Y, START, LIVE };

/* An image point: half its vertical time, 1 / v², and the aperture's radius. */
typedef struct { float half, slowness2, radius; } point;

static inline point point_at(long tau, float slowness2, float tan_angle, float max_radius) {
  float half = max(0.5f * tau, 1e-3f);
  point p = {half, slowness2, min(half * tan_angle / sqrt(slowness2), max_radius)};
  return p;
}

static inline float leg(point p, float distance2) {
  return sqrt(fma(distance2, p.slowness2, p.half * p.half));
}

/* Falls smoothly from 1 to 0 over the last fifth of the way to a limit. */
static inline float taper(float share) {
  float u = clamp(5 - 5 * share, 0.0f, 1.0f);
  return u * u * (3 - 2 * u);
}

static inline float weight(point p, float down, float up, float distance, float min_obliquity) {
  float t = down + up, obliquity = 0.5f * p.half * t / (down * up);
  float tapers = taper(distance / p.radius) * taper(min_obliquity / obliquity);
  return tapers * obliquity / (DIMENSIONS == 2 ? sqrt(t) : t);
}

static inline float sample_at(const float *trace, float t) {
  int at = (int)t;
#if BATCH > 1 /* a CPU gathers two neighbours for the price of one */
  typedef uint64_t __attribute__((aligned(4), may_alias)) pair;
  uint64_t both = *(const pair *)(trace + at);
  union { uint32_t bits; float value; } first = {both}, second = {both >> 32};
  return fma(t - at, second.value - first.value, first.value);
#else
  return fma(t - at, trace[at + 1] - trace[at], trace[at]);
#endif
}
]]

local BODY = [[
const float x = (first_x + i) * spacing, y = (first_y + j) * spacing;
const point top = point_at(s * STEP, slowness2[j][i][2 * s], tan_angle, max_radius);
const point middle = point_at(s * STEP + STEP / 2, slowness2[j][i][2 * s + 1], tan_angle, max_radius);
const point bottom = point_at(s * STEP + STEP, slowness2[j][i][2 * s + 2], tan_angle, max_radius);
const float reach = 1.001f * max(top.radius, bottom.radius);
float sum[STEP];
for (int k = 0; k < STEP; k++) sum[k] = image[j][i][s * STEP + k];

for (long from = 0; from < n; from += BATCH) {
  float distance2[BATCH], t0[BATCH], t1[BATCH], t2[BATCH], w0[BATCH], w2[BATCH], triangle[BATCH];
  int near = 0;
#pragma omp simd reduction(| : near)
  for (int b = 0; b < BATCH; b++) {
    float dx = x - 0.5f * (where[SOURCE_X][from + b] + where[RECEIVER_X][from + b]);
    float dy = y - 0.5f * (where[SOURCE_Y][from + b] + where[RECEIVER_Y][from + b]);
    distance2[b] = fma(dx, dx, dy * dy);
    near |= distance2[b] < reach * reach;
  }
  if (!near) continue;

  /* Exact times at the top, middle and bottom. */
#pragma omp simd
  for (int b = 0; b < BATCH; b++) {
    float sx = x - where[SOURCE_X][from + b], sy = y - where[SOURCE_Y][from + b], s2 = fma(sx, sx, sy * sy);
    float rx = x - where[RECEIVER_X][from + b], ry = y - where[RECEIVER_Y][from + b], r2 = fma(rx, rx, ry * ry);
    float down0 = leg(top, s2), down1 = leg(middle, s2), down2 = leg(bottom, s2);
    float up0 = leg(top, r2), up1 = leg(middle, r2), up2 = leg(bottom, r2);
    float shift = PAD - where[START][from + b], distance = sqrt(distance2[b]);
    t0[b] = down0 + up0 + shift, t1[b] = down1 + up1 + shift, t2[b] = down2 + up2 + shift;
    /* The time's slope between neighbouring midpoints says which frequencies would alias. */
    float along = max(fabs(sx * up1 + rx * down1), DIMENSIONS == 2 ? 0 : fabs(sy * up1 + ry * down1));
    float slope = middle.slowness2 * along / (down1 * up1);
    triangle[b] = clamp(2 * trace_spacing * slope, 1.0f, (float)MAX_TRIANGLE);
    float scale = where[LIVE][from + b] / (triangle[b] * triangle[b]);
    w0[b] = scale * weight(top, down0, up0, distance, min_obliquity);
    w2[b] = scale * weight(bottom, down2, up2, distance, min_obliquity);
  }

  /* Between them, a parabola for times and a line for weights. */
  for (int b = 0; b < BATCH; b++) {
    if (w0[b] + w2[b] == 0 || min(t0[b], t2[b]) > PAD + nsamp || max(t0[b], t2[b]) < PAD - 1) continue;
    const float *trace = traces[from + b];
    const float start = t0[b], curve = (t0[b] - 2 * t1[b] + t2[b]) * (2.0f / (STEP * STEP));
    const float rate = (t2[b] - t0[b]) * (1.0f / STEP) - STEP * curve, last = PAD + nsamp + MAX_TRIANGLE;
    const float w = w0[b], w_rate = (w2[b] - w0[b]) * (1.0f / STEP), width = triangle[b];
#pragma omp simd
    for (int k = 0; k < STEP; k++) {
      float t = clamp(fma((float)k, fma((float)k, curve, rate), start), (float)MAX_TRIANGLE, last);
      float smoothed = fma(2.0f, sample_at(trace, t), -sample_at(trace, t - width)) - sample_at(trace, t + width);
      sum[k] = fma(fma((float)k, w_rate, w), smoothed, sum[k]);
    }
  }
}
for (int k = 0; k < STEP; k++) image[j][i][s * STEP + k] = sum[k];
]]

---A CPU finds the times of a batch of traces in its vector lanes, where a GPU's thread takes one trace at a time.
---@param dimensions integer
---@param on_gpu boolean
---@return table
function kernel.new(dimensions, on_gpu)
  return ws.kernel {
    name = "kirchhoff",
    args = [[const float traces[n][padded], const float where[6][whole_batches], int nsamp,
      const float slowness2[ny][nx][2 * steps + 1], float image[ny][nx][STEP * steps], int steps, int first_x,
      int first_y, float spacing, float trace_spacing, float tan_angle, float max_radius, float min_obliquity]],
    over = "s < steps, j < ny, i < nx",
    constants = {
      DIMENSIONS = dimensions,
      BATCH = on_gpu and 1 or kernel.BATCH,
      STEP = kernel.STEP,
      PAD = kernel.PAD,
      MAX_TRIANGLE = kernel.MAX_TRIANGLE,
    },
    helpers = HELPERS,
    body = BODY,
  }
end

return kernel
