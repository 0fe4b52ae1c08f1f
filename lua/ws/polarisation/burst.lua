-- A burst's polarisation, from a cut-out of I, Q, U and V.
local c = require "ws.c.polarisation"
local lists = require "ws.lists"
local measures = require "ws.polarisation.measure"
local streams = require "ws.stream"

local bursts = {}

local ON_COLUMNS = 24
local OFF_COLUMNS = 100 -- at least, on each side

---Where a burst is.
---@class ws.PolarisedBurst
---@field from_s number the on-pulse window, at the reference frequency
---@field to_s number
---@field dm number
---@field dispersion_constant? number
---@field freq_lo_mhz number
---@field freq_hi_mhz number
---@field cleaning? table|false the options of :clean to read it through
---@field rm_rad_m2? number as given by the user
---@field max_rm_rad_m2? number

---The place of a fitted burst.
---@param b table what ws.burst measured
---@param opt table the user's
---@return ws.PolarisedBurst
function bursts.place(b, opt)
  local place = lists.pick(b, { "from_s", "to_s", "dm", "dispersion_constant", "freq_lo_mhz", "freq_hi_mhz" })
  return lists.merge(place, lists.pick(opt, measures.OPTIONS))
end

---@param stream any
---@param place ws.PolarisedBurst
---@return userdata
function bursts.cleaned(stream, place)
  return place.cleaning and stream:clean(lists.copy(place.cleaning)) or stream
end

---@param stream userdata
---@param place ws.PolarisedBurst
---@param with_views? boolean
---@return table<string, number> values
---@return table views with the cut-out's request as `cut`, and the `roles` of its columns
function bursts.measure(stream, place, with_views)
  require "ws.array"
  local h = streams.values(stream)
  local samples = math.max((place.to_s - place.from_s) / h.tsamp_s, 1)
  local bin = math.ceil(samples / ON_COLUMNS)
  local on = math.floor(samples / bin + 0.5)
  local near, middle = on // 2 + 2, ((place.from_s + place.to_s) / 2 - h.start_s) / h.tsamp_s
  local side = near + OFF_COLUMNS
  local cut = { first = math.floor(middle - (side + on / 2) * bin + 0.5), bin = bin, columns = on + 2 * side }
  cut.dm, cut.dispersion_constant = place.dm, place.dispersion_constant
  local cube, request = c.cut(bursts.cleaned(stream, place), cut)
  request.roles, request.views, request.removed_rm = {}, with_views, measures.removed_rm(stream)
  request.freq_lo_mhz, request.freq_hi_mhz = place.freq_lo_mhz, place.freq_hi_mhz
  for i = 1, cut.columns do
    local away = math.max(side + 1 - i, i - side - on)
    request.roles[i] = away <= 0 and measures.ON or away <= near and measures.NEAR or measures.OFF
  end
  local values, views = measures.of(cube, request, place)
  views.cut, views.roles, views.freqs_mhz = cut, request.roles, request.freqs_mhz
  values.noise = values.noise and values.noise * math.sqrt(request.chan_width_mhz * 1e6 * bin * h.tsamp_s)
  return values, views
end

---The last of the stream's stages whose samples are in Jy.
---@param stream userdata
---@return userdata?
function bursts.in_jansky(stream)
  local found
  for i, stage in ipairs(streams.lineage(stream)) do
    local step = streams.state(stage).steps[i]
    if found and (streams.CLEANING[step.stage] or step.stage == "apply" or not measures.wanted(stage)) then
      break
    end
    found = (found or step.unit == "Jy") and stage or nil
  end
  return found
end

---Adds the fields of polarisation to what ws.burst measured, if the stream has Stokes parameters. If it is calibrated
---to Jy, sets `opt.sefd_jy` to what gives the burst its true fluence.
---@param stream userdata
---@param b table
---@param opt table
---@param cleaning table|false that of the fit
function bursts.complete(stream, b, opt, cleaning)
  local place, calibrated, values = bursts.place(b, opt), not opt.sefd_jy and bursts.in_jansky(stream), {}
  -- The zero-DM signal would come off I alone, with some of the burst, and so raise the fractions.
  place.cleaning = cleaning and lists.merge(lists.copy(cleaning), { common = false })
  if measures.wanted(stream) then
    values, b.polarised = bursts.measure(stream, place), place
    if b.spared and not values.linear_fraction then
      place.cleaning = false -- all of it was masked, for being so bright
      values = bursts.measure(stream, place)
    end
    lists.merge(b, lists.pick(values, measures.FIELDS))
  end
  if calibrated then
    local same = calibrated == stream and not place.cleaning
    local noise = (same and values or bursts.measure(calibrated, bursts.place(b, { rm_rad_m2 = 0 }))).noise
    opt.sefd_jy = noise and noise * math.sqrt(opt.npol)
  end
end

return bursts
