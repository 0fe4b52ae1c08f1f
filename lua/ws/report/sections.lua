-- The parts that reports share, as HTML.
local figure = require "ws.plot.figure"
local headers = require "ws.stream.header"
local output = require "ws.plot.output"
local page = require "ws.report.page"
local streams = require "ws.stream"
local tables = require "ws.table"
local waterfall = require "ws.plot.waterfall"

local sections = { MAX_ROWS = 2000 }

local LARGE = output.page("png", { 7.3, 6.5 }, 150)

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
  local lineage, stages = streams.lineage(stream), {}
  local source = table.remove(lineage, 1)
  for i, stage in ipairs(lineage) do
    stages[i] = streams.state(stage).label
  end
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

---A sortable list of the table's rows.
---@param found table
---@param patterns table<string, string> formats of the columns that need their own
---@param left_out table<string, boolean>
---@param has_figure fun(row: integer): boolean
---@return string
function sections.list(found, patterns, left_out, has_figure)
  local state, names, html = tables.state(found), {}, { "<h2>Candidates</h2>" }
  html[#html + 1] = '<div class="list"><table>\n<thead><tr><th aria-sort="ascending"><button>#</button></th>'
  for _, name in ipairs(state.names) do
    names[#names + 1] = not left_out[name] and name or nil
    html[#html + 1] = not left_out[name] and "<th>" .. page.element("button", name) .. "</th>" or nil
  end
  html[#html + 1] = "</tr></thead>\n<tbody>"
  for i = 1, math.min(#found, sections.MAX_ROWS) do
    local cells = { "<td>", has_figure(i) and ('<a href="#candidate-%d">%d</a>'):format(i, i) or i, "</td>" }
    for _, name in ipairs(names) do
      local value = state.columns[name][i]
      local pattern = math.type(value) == "float" and (patterns[name] or "%.5g") or "%s"
      cells[#cells + 1] = page.element("td", value == value and pattern:format(value) or "")
    end
    html[#html + 1] = "<tr>" .. table.concat(cells) .. "</tr>"
  end
  html[#html + 1] = "</tbody></table></div>"
  if #found > sections.MAX_ROWS then
    local note = ("Only the first %d of %d are listed here."):format(sections.MAX_ROWS, #found)
    html[#html + 1] = page.element("p", note, 'class="note"')
  end
  return table.concat(html, "\n")
end

---The figure that the list's row links to.
---@param row integer
---@param png string
---@return string
function sections.candidate(row, png)
  return ('<figure id="candidate-%d">%s</figure>'):format(row, page.image(png, "Candidate " .. row))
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

return sections
