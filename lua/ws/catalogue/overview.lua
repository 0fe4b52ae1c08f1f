-- Figures of many bursts: their statistics, and a gallery.
local figure = require "ws.plot.figure"
local format = require "ws.format"
local lists = require "ws.lists"
local marks = require "ws.plot.marks"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local overview = {}

local BLUE = figure.COLOURS[1]
local DAY_S = 86400

---@param entries ws.Measured[]
---@return ws.Measured[]
local function measured(entries)
  local kept = {}
  for _, entry in ipairs(entries) do
    kept[#kept + 1] = entry.fit and entry or nil
  end
  return kept
end

---@param entries ws.Measured[]
---@return string?
function overview.title(entries)
  local first = lists.find(entries, rawget, "stream")
  return first and words.title(streams.values(first.stream), streams.state(first.stream).inputs)
end

---@param entries ws.Measured[]
---@param name string
---@param scale? number
---@return number[]
local function column(entries, name, scale)
  return lists.map(entries, function(entry)
    return (entry[name] or entry.fit.values[name] or (0 / 0)) * (scale or 1)
  end)
end

---@param entries ws.Measured[]
---@return number[] times from one observation's start, or else the MJDs
---@return string label
local function times_of(entries)
  local mjds, starts = column(entries, "mjd"), column(entries, "time_s")
  for i, mjd in ipairs(mjds) do
    if math.abs((mjd - mjds[1]) * DAY_S - (starts[i] - starts[1])) > 1 then
      return mjds, "MJD"
    end
  end
  return starts, "Time (s)"
end

---@param entries ws.Measured[] all that were asked for
---@return ws.Figure
function overview.statistics(entries)
  local kept = measured(entries)
  local first = kept[1] and kept[1].fit.values or {}
  local strength = first.fluence_jy_ms and "fluence_jy_ms" or "snr"
  local times, time_label = times_of(kept)
  local strengths, bands = { x = { label = time_label }, y = { label = words.label(strength), log = true } }, {}
  local values, widths = column(kept, strength), column(kept, "fwhm_s", 1e3)
  strengths[1] = marks.error_bars(times, values, "y", column(kept, "fluence_error_jy_ms"), true)
  strengths[2] = { kind = "dots", x = times, y = values, colour = BLUE }
  local centres, halves = {}, {}
  for i, entry in ipairs(kept) do
    local b = entry.fit.values
    centres[i], halves[i] = (b.freq_lo_mhz + b.freq_hi_mhz) / 2, (b.freq_hi_mhz - b.freq_lo_mhz) / 2
    widths[i] = b.fwhm_limit_s and 1e3 * b.fwhm_limit_s or widths[i]
  end
  bands.column, bands.x, bands.y = 2, { label = time_label }, { label = words.FREQUENCY }
  bands[1] = marks.error_bars(times, centres, "y", halves)
  bands[2] = { kind = "dots", x = times, y = column(kept, "centre_mhz"), colour = BLUE }

  local function histogram(row, place, numbers, label, opt)
    local panel = { row = row, column = place, x = { label = label, log = opt.log_x } }
    panel.y = opt.cumulative and { label = "Bursts above", log = true } or { label = "Bursts", from = 0 }
    return lists.append(panel, { marks.histogram(numbers, opt) })
  end
  local total = first.energy_erg and "energy_erg" or strength
  local fig = { rows = { 1, 1, 1 }, columns = { 1, 1 }, strengths, bands, title = overview.title(entries) }
  fig[3] = histogram(2, 1, column(kept, "waiting_time_s"), "Waiting time (s)", { log_x = true })
  fig[4] = histogram(2, 2, column(kept, total), words.label(total), { log_x = true, log_y = true, cumulative = true })
  fig[5] = histogram(3, 1, widths, "FWHM (ms)", { log_x = true })
  if first.dm_error then
    fig[6] = { row = 3, column = 2, x = { label = "S/N", log = true }, y = { label = words.DM } }
    local snrs, dms = column(kept, "snr"), column(kept, "dm")
    fig[6][1] = marks.error_bars(snrs, dms, "y", column(kept, "dm_error"))
    fig[6][2] = { kind = "dots", x = snrs, y = dms, colour = BLUE }
    fig[6][3] = { kind = "dots", x = snrs, y = column(kept, "structure_dm"), colour = figure.COLOURS[2] }
    fig[6][3].name = "by structure"
    table.insert(fig[6], 1, marks.error_bars(snrs, fig[6][3].y, "y", column(kept, "structure_dm_error")))
  else
    fig[6] = histogram(3, 2, column(kept, "bandwidth_mhz"), "Bandwidth (MHz)", {})
  end
  fig.notes = { format.count(#kept, "burst"), #kept < #entries and ("%d not measured"):format(#entries - #kept) or nil }
  return fig
end

---The rows of the brightest bursts, in their own order.
---@param entries ws.Measured[]
---@param most integer
---@return integer[]
function overview.brightest(entries, most)
  local ranked = {}
  for row, entry in ipairs(entries) do
    ranked[#ranked + 1] = entry.fit and { row = row, snr = entry.fit.values.snr } or nil
  end
  local rows = lists.map(table.move(lists.sort_by(ranked, "-snr", "row"), 1, math.min(most, #ranked), 1, {}), "row")
  table.sort(rows)
  return rows
end

---Calls `draw(stream, fit, row)` for those rows, on every worker.
---@param entries ws.Measured[]
---@param rows integer[]
---@param draw function
---@return any[]
function overview.each(entries, rows, draw)
  local tasks = lists.map(rows, function(row)
    return { entries[row].stream, entries[row].fit, row, windows = entries[row].windows }
  end)
  return (ws.map(tasks, function(task)
    require("ws.burst.fit").reader(task[1], task[2].cleaning, task.windows)
    return draw(table.unpack(task))
  end, { device = "cpu", on_failure = "raise" }))
end

---@param entries ws.Measured[]
---@param most integer
---@return ws.Figure
function overview.gallery(entries, most)
  local rows = overview.brightest(entries, most)
  local drawn = overview.each(entries, rows, function(stream, fit)
    return { require("ws.burst.figure").small(stream, fit) }
  end)
  local across = math.max(math.ceil(math.sqrt(1.3 * #rows)), 1)
  local fig = { rows = { 1, 2.4 }, columns = {}, title = overview.title(entries) }
  fig.notes = { ("the brightest %d of %s"):format(#rows, format.count(#measured(entries), "burst")), "numbered by row" }
  for i, panels in ipairs(drawn) do
    local line, place, profile, waterfall = (i - 1) // across, (i - 1) % across + 1, panels[1], panels[2]
    fig.rows[2 * line + 1], fig.rows[2 * line + 2], fig.columns[place] = 1, waterfall and 2.4 or 0, 1
    for _, layer in ipairs(profile) do
      layer.name = nil
    end
    profile[#profile + 1] = { kind = "line", x = {}, y = {}, name = tostring(rows[i]), unmarked = true }
    profile.row, profile.column, profile.y.label = 2 * line + 1, place, nil
    fig[#fig + 1] = profile
    if waterfall then
      waterfall.row, waterfall.column, waterfall.y.label = 2 * line + 2, place, place == 1 and "MHz" or nil
      fig[#fig + 1] = waterfall
    end
    fig[#fig].x.label = i + across > #drawn and "Time (ms)" or ""
  end
  fig.columns[1], fig[1] = 1, fig[1] or { x = {}, y = {} }
  return fig
end

return overview
