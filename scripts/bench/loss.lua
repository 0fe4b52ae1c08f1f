-- Compares the S/N loss that plans promise with the loss that completeness measures.
--
-- With floor_snr at min_snr, the fast search alone decides what is found, so half of the bursts are recovered
-- where what it keeps of their S/N equals the threshold.
local opt = ws.params {
  options = {
    { "preset", from = "ws.simulate" },
    { "max_dm", from = "ws.dm_plan", default = 500 },
    { "count", "integer", default = 4, min = 1, help = "bursts at each of 15 S/N and 25 DMs" },
    { "out", "path", help = "draw the curves in this file" },
  },
}
local THRESHOLD = 12

local obs = ws.simulate { preset = opt.preset, length_s = 120 }
local dms, snrs, rows = {}, {}, {}
for i = 1, 25 do
  dms[i] = opt.max_dm * (0.05 + 0.0371 * i)
end
for i = 1, 15 do
  snrs[i] = THRESHOLD - 4 + i
end

local curves, names = { snr = snrs }, {}
for i, loss in ipairs { 0.03, 0.08, 0.15, 0.25 } do
  local plan = ws.dm_plan(obs, { max_dm = opt.max_dm, loss = loss })
  local result = ws.completeness(obs, {
    snrs = snrs,
    dms = dms,
    widths_s = { obs.header.tsamp_s },
    count = opt.count,
    pipeline = function(stream)
      return stream:clean():dedisperse(plan):pulses { min_snr = THRESHOLD, floor_snr = THRESHOLD, max_width_s = 0.01 }
    end,
  })
  -- The area above a curve that runs from 0 to 1 gives the mean S/N at which bursts begin to be found.
  local fractions, needed = {}, snrs[1] - 0.5
  for j, snr in ipairs(snrs) do
    fractions[j] = ws.array(result:filter { snr = snr }.fraction):mean()
    needed = needed + 1 - fractions[j]
  end
  names[i] = ("loss %g%%"):format(100 * loss)
  curves[names[i]] = fractions
  rows[i] = { loss = loss, trials = #plan, snr_needed = needed, measured_loss = 1 - THRESHOLD / needed }
end

print(ws.table(rows, { columns = { "loss", "trials", "snr_needed", "measured_loss" } }))
if opt.out then
  local labels = { x_label = "Injected S/N, for a threshold of 12", y_label = "Fraction recovered" }
  ws.table(curves):plot(opt.out, { x = "snr", y = names, x_label = labels.x_label, y_label = labels.y_label })
  ws.table(curves):save(opt.out:gsub("%.%w+$", "") .. ".csv")
end
