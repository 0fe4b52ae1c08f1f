-- An archive's figure: its profile, above the pulse through time and across the band.
local words = require "ws.plot.words"

local MOST_ROWS = 128
local PHASE = { label = "Phase", from = 0, to = 1 }

---Colours suit the mean pulse and the usual noise, whatever interference a row has.
---@param profiles any [row, bin]
---@param peak number
---@param label string
---@param first number the first row's outer edge
---@param last number
---@return ws.Panel
local function image_panel(profiles, peak, label, first, last)
  local values = profiles - profiles:median { axis = 2 }:reshape { -1, 1 }
  local image = { kind = "image", values = values, x0 = 0, x1 = 1, y0 = first, y1 = last }
  local noise = values:abs():median() * 1.5
  image.low, image.high = -2 * noise, math.max(1.5 * peak + 2 * noise, 1e-30)
  return { x = PHASE, y = { label = label, from = math.min(first, last), to = math.max(first, last) }, image }
end

---@param state ws.ArchiveState
---@param scrunch fun(nrows: integer, nbands: integer): any
---@return ws.Figure
return function(state, scrunch)
  local a, y = state.values, scrunch(1, 1):reshape { -1 }
  local line = { kind = "line", x = { first = 0.5 / #y, step = 1 / #y, count = #y }, y = y - y:median(), width = 0.8 }
  local fig = { { x = PHASE, y = { label = "Intensity" }, line }, rows = { 1 }, columns = { 1 } }
  fig.title = words.title({ source = a.source }, state.inputs)
  fig.notes = { ("MJD %.6f"):format(a.mjd), ("period %.9g s"):format(state.periods_s[1]), ("DM %.7g"):format(a.dm) }
  if a.nsubint > 1 then
    local profiles = scrunch(math.min(a.nsubint, MOST_ROWS), 1):reshape { -1, a.nbin }
    fig[#fig + 1] = image_panel(profiles, line.y:max(), "Sub-integration", 0.5, a.nsubint + 0.5)
  end
  local first_mhz, last_mhz = state.freqs_mhz[1][1], state.freqs_mhz[1][a.nchan]
  if math.abs(last_mhz - first_mhz) > 0 then
    local profiles, half = scrunch(1, math.min(a.nchan, MOST_ROWS)), (last_mhz - first_mhz) / (a.nchan - 1) / 2
    profiles = profiles:reshape { -1, a.nbin }
    fig[#fig + 1] = image_panel(profiles, line.y:max(), words.FREQUENCY, first_mhz - half, last_mhz + half)
  end
  for row, panel in ipairs(fig) do
    panel.column, panel.row, fig.rows[row] = 1, row, row == 1 and 1 or 1.4
  end
  return fig
end
