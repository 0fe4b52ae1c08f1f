-- A fold's report: its figure, its measurements, and what was folded.
local figure = require "ws.plot.figure"
local fold_figure = require "ws.fold.figure"
local output = require "ws.plot.output"
local page = require "ws.review.page"
local results = require "ws.fold.result"
local sections = require "ws.report.sections"
local streams = require "ws.stream"

local WIDE = output.page("png", { 10, 6.2 }, 150)

---@param fold table
---@return string html
return function(fold)
  local state, fig = results.state(fold), fold_figure(fold, WIDE)
  local h, measured, folded = streams.values(state.stream), results.summary(fold), sections.observation(state.stream)
  fig.title, fig.notes = nil, nil -- the page says them
  table.insert(measured, 1, { "S/N", ("%.1f"):format(fold.snr) })
  local model = state.target.file or "a period and its derivative"
  local shape = "%d bins, %d sub-integrations, %d sub-bands"
  folded[#folded + 1] = { "folded by", model .. (state.target.refine and ", then refined" or ", as given") }
  folded[#folded + 1] = { "folded into", shape:format(fold.nbin, fold.nsubint, fold.nchan) }
  folded[#folded + 1] = { "masked", ("%.3g%% of samples"):format(100 - 100 * state.fit.weight / h.nsamp / h.nchan) }
  folded[#folded + 1] = sections.run(state.device)
  return page.document(results.title(fold), {
    page.image(figure.render(fig, WIDE), "The fold"),
    sections.facts("Measurements", measured),
    sections.facts("Observation", folded),
    sections.mask(state.stream, "The data as folded, and the mask"),
  })
end
