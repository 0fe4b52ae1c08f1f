-- What ws.completeness returns: a table of recovered fractions that also has its limits and its bursts.
local format = require "ws.format"
local fractions = require "ws.completeness.fractions"
local lists = require "ws.lists"
local tables = require "ws.table"
local verdict = require "ws.search.verdict"

local result = {}

local CELLS = { "dm", "width_s", "snr", "injected", "recovered", "fraction", "fraction_lo", "fraction_hi", "found_snr" }
local LIMITS = { "dm", "width_s", "snr_50", "snr_90", "snr_90_lo", "snr_90_hi" }
local BURSTS = { "time_s", "dm", "snr", "width_s", "recovered", "confused", "found_snr", "found_dm", "pass" }
lists.append(BURSTS, { "freq_hi_mhz", "freq_lo_mhz", "scattering_s", "reason" }) -- as released, and then the new
local BRIGHT = 2 -- times the S/N at which half are found

local Completeness = tables.class {
  name = "completeness",
  help = "A table with a row for each `dm`, `width_s` and `snr`: the bursts `injected` and `recovered`, their "
    .. "`fraction`, its 68% interval from `fraction_lo` to `fraction_hi`, and the mean `found_snr`.",
  fields = {
    tables.extra_field(
      "limits",
      "table",
      "for each `dm` and `width_s`, the S/N at which half and 90% are recovered: `snr_50`, and `snr_90` with its "
      .. "interval from `snr_90_lo` to `snr_90_hi`. NaN where the S/N that were tried do not enclose it"
    ),
    tables.extra_field(
      "bursts",
      "table",
      "every burst, with its `pass`, whether it was `recovered`, and its candidate's `found_snr` and `found_dm`. "
      .. "One that is `confused` lies on a candidate of the data themselves, and is not counted. One that "
      .. "the search rejected or blanked has its `reason`"
    ),
  },
}

function Completeness.__set_aside(t)
  local count = tables.state(t).extra.confused
  local parts = { verdict.counts_text(tables.state(t).extra.reasons) }
  local confused = ("not counted: %s on the data's own candidates"):format(format.count(count, "burst"))
  parts[#parts + 1] = count > 0 and confused or nil
  return parts[1] and table.concat(parts, "; ")
end

function Completeness.__layout(t, width)
  local extra = tables.state(t).extra --[[@as table]]
  local passes = extra.passes == 1 and "1 pass" or extra.passes .. " passes"
  local title = ("completeness from %s in %s"):format(format.count(#extra.bursts, "burst"), passes)
  local layout = tables.layout(title, extra.limits, width)
  local lines = layout.notes
  lines[#lines + 1] = extra.unbounded and "nan: the S/N that were tried do not enclose the limit" or nil
  lines[#lines + 1] = Completeness.__set_aside(t)
  lines[#lines + 1] = extra.bright_missed > 0
    and ("missed: %d of %s with over twice snr_50"):format(extra.bright_missed, format.count(extra.bright, "burst"))
    or nil
  return layout
end

---@param cell table with its `bursts`
---@return table
local function count_cell(cell)
  local row, sum = { dm = cell.dm, width_s = cell.width_s, snr = cell.snr, injected = 0, recovered = 0 }, 0
  for _, burst in ipairs(cell.bursts) do
    row.injected = row.injected + (burst.confused and 0 or 1)
    if burst.recovered then
      row.recovered, sum = row.recovered + 1, sum + (burst.found_snr or (0 / 0))
    end
  end
  row.fraction, row.found_snr = row.recovered / row.injected, sum / row.recovered
  row.fraction_lo, row.fraction_hi = fractions.interval(row.recovered, row.injected)
  return row
end

---@param curves table[][] for each DM and width, its cells by rising S/N
---@param extra {passes: integer, header: table}|table
---@param inputs string[]
---@return table
function result.new(curves, extra, inputs)
  local rows, limits, bursts = {}, {}, {}
  extra.confused, extra.bright, extra.bright_missed = 0, 0, 0
  for i, cells in ipairs(curves) do
    local counted = lists.map(cells, count_cell)
    for j, cell in ipairs(cells) do
      lists.append(bursts, cell.bursts)
      extra.confused = extra.confused + #cell.bursts - counted[j].injected
    end
    limits[i] = fractions.limits(counted)
    limits[i].dm, limits[i].width_s = cells[1].dm, cells[1].width_s
    for _, name in ipairs(LIMITS) do
      extra.unbounded = extra.unbounded or limits[i][name] ~= limits[i][name]
    end
    for _, row in ipairs(counted) do
      local bright = row.snr > BRIGHT * limits[i].snr_50 and 1 or 0
      extra.bright = extra.bright + bright * row.injected
      extra.bright_missed = extra.bright_missed + bright * (row.injected - row.recovered)
      rows[#rows + 1] = row
    end
  end
  extra.reasons = {}
  for _, burst in ipairs(bursts) do
    extra.reasons[#extra.reasons + 1] = burst.reason ~= "" and burst.reason or nil
  end
  extra.limits, extra.bursts = tables.from_rows(limits, LIMITS, inputs), tables.from_rows(bursts, BURSTS, inputs)
  local state = tables.state(tables.from_rows(rows, CELLS, inputs))
  state.extra = extra
  return tables.new(state, Completeness)
end

return result
