-- The parts that reports share, as HTML.
local check = require "ws.check"
local figure = require "ws.plot.figure"
local figures = require "ws.review.figures"
local format = require "ws.format"
local gather = require "ws.review.gather"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local output = require "ws.plot.output"
local page = require "ws.review.page"
local streams = require "ws.stream"
local verdict = require "ws.search.verdict"
local viewer = require "ws.review.viewer"
local waterfall = require "ws.plot.waterfall"

local sections = { WIDE = output.page("png", { 7.3, 4 }, 150) }

local LARGE = output.page("png", { 7.3, 6.5 }, 150)
local MAX_REJECTED = 2000

---@param heading string
---@param rows string[][] labels and texts
---@return string
function sections.facts(heading, rows)
  local html = { page.element("h2", heading), "<dl>" }
  for _, row in ipairs(rows) do
    html[#html + 1] = page.element("dt", row[1]) .. page.element("dd", row[2])
  end
  return table.concat(html, "\n") .. "\n</dl>"
end

---Facts about a stream's file and stages.
---@param stream userdata
---@return string[][]
function sections.observation(stream)
  local lineage = streams.lineage(stream)
  local source = table.remove(lineage, 1)
  local stages = lists.map(lists.map(lineage, streams.state), "label")
  local rows = headers.summary(streams.values(source))
  table.insert(rows, 1, { "file", streams.state(source).label })
  rows[#rows + 1] = stages[1] and { "stages", table.concat(stages, ", ") }
  return rows
end

---@param device string
---@return string[] fact
function sections.run(device)
  return { "run", ("whistler %s, on %s"):format(require "ws.version", device) }
end

---@param covered table
---@param trials integer
---@return string[] fact
function sections.dms(covered, trials)
  local count = format.count(trials, "trial")
  return { "DMs searched", ("%.6g to %.6g, in %s"):format(covered.min_dm, covered.max_dm, count) }
end

---The observation, a search's own facts, and what was masked.
---@param found table
---@param searched string[][]
---@return string
function sections.coverage(found, searched)
  local rows, covered = lists.append(sections.observation(found.stream), searched), found.coverage
  local bad = format.count(covered.bad_samples, "bad sample")
  rows[#rows + 1] = { "masked", ("%.3g%% of samples; %s"):format(100 * covered.masked_share, bad) }
  rows[#rows + 1] = sections.run(found.device)
  return sections.facts("Coverage", rows)
end

---The waterfall with its mask; nothing for a time series.
---@param stream userdata
---@param heading string
---@return string?
function sections.mask(stream, heading)
  local h = streams.values(stream)
  if h.nchan > 1 and h.nsamp > 1 then
    local png = figure.render(waterfall.figure(stream, { mask = true }, LARGE), LARGE)
    return page.element("h2", heading) .. "\n" .. page.image(png, "Waterfall and mask")
  end
end

---The list of a result's rows and of its brightest rejected ones, as in a review, with figures inside the page.
---@param found table
---@param rejected? table
---@param draw integer|fun(review: ws.Review) how many of the believed rows get a figure, or what gives them theirs
---@return string?
function sections.candidates(found, rejected, draw)
  local part = { listed = found, rejected = rejected and rejected:head(MAX_REJECTED), label = "the report's table" }
  local review, drawn = gather.new({ part }, {}), {}
  for _, item in ipairs(type(draw) == "number" and gather.best(review, math.min(draw, #found)) or {}) do
    drawn[#drawn + 1] = (item.fold or not check.is(found, "pulsars") and gather.locate(item)) and item or nil
  end
  figures.draw(drawn)
  if type(draw) == "function" then
    draw(review)
  end
  local counts, faults = rejected and verdict.counts_text(rejected.reason), gather.faults(review)
  local html = { page.element("h2", "Candidates") }
  local cut = rejected and #rejected > MAX_REJECTED and ("; the brightest %d are here"):format(MAX_REJECTED) or ""
  html[#html + 1] = counts and page.element("p", counts .. cut .. ".", 'class="note"')
  if faults then
    ws.warn(faults)
    html[#html + 1] = page.warning(faults)
  end
  return review.items[1] and table.concat(html, "\n") .. viewer(review)
end

return sections
