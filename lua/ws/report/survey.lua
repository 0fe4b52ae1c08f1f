-- The parts of a batch's report that are for periodic sources.
local figure = require "ws.plot.figure"
local lists = require "ws.lists"
local page = require "ws.report.page"
local periods = require "ws.plot.periods"
local search = require "ws.batch.search"
local sections = require "ws.report.sections"
local streams = require "ws.stream"
local tables = require "ws.table"

local LISTED = lists.split "period_s dm accel_m_s2 snr duty_cycle name score beam nbeams from_s group_id file"

---Workers keep no folds, so the best rows are folded again, those of one segment together.
---@param rows table[]
---@param more ws.BatchExtra
---@return string[] figures
local function figures_of(rows, more)
  local figures, places = {}, lists.places(rows)
  for _, same in ipairs((lists.group(rows, function(row) return row.group_id .. " " .. row.from_s end))) do
    local stream = search.stream_of(tables.state(more.groups).extra.list[same[1].group_id], more.how)
    local spectra = streams.with_channels(stream) --[[@as table]]
    spectra:slice { from_s = same[1].from_s, to_s = same[1].to_s }:fold_all(same, {
      each = function(fold, number)
        local i = places[same[number]]
        figures[i] = sections.fold(fold, i, ("#%d · beam %s · %s"):format(i, same[number].beam, same[number].id))
      end,
    })
  end
  return figures
end

---@param found table
---@param more ws.BatchExtra
---@param count integer of figures
---@return string html
return function(found, more, count)
  local figures, html = figures_of(found:head(count):totable(), more), {}
  if #found + #more.rejected > 0 then
    local overview = figure.render(periods.overview(found, {}, sections.WIDE), sections.WIDE)
    html[1] = page.image(overview, "Candidates in period and DM")
    html[2] = sections.list(found:select(LISTED), sections.PERIOD_PATTERNS, {}, figures)
  end
  html[#html + 1] = sections.folds(figures)
  return table.concat(html, "\n")
end
