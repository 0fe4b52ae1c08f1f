-- The polarisation of a pulsar's profile, from a fold or an archive.
local check = require "ws.check"
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local format = require "ws.format"
local lists = require "ws.lists"
local measures = require "ws.polarisation.measure"

local profiles = {}

local ON_SIGMA, OFF_SIGMA = 4, 2.5
local ON_LEVEL = 0.03 -- of the peak

---What a fold or an archive gives to be measured.
---@class ws.StokesProfiles
---@field cube any [I, Q, U, V][channel][bin], dedispersed
---@field freqs_mhz number[]
---@field chan_width_mhz number
---@field removed_rm? number
---@field title string
---@field inputs string[]

---Running means, around the turn.
---@param profile number[]
---@param half integer bins on each side
---@return number[]
local function smoothed(profile, half)
  local n, means, sum = #profile, {}, 0
  for i = -half, half do
    sum = sum + profile[i % n + 1]
  end
  for i = 1, n do
    means[i] = sum / (2 * half + 1)
    sum = sum + profile[(i + half) % n + 1] - profile[(i - half - 1) % n + 1]
  end
  return means
end

---The profile in units of its noise, above its baseline. Channels count by their own noise.
---@param intensity any [channel][bin]
---@return number[]
local function whole_profile(intensity)
  local function noise(rows)
    local steps = rows:slice { axis = 2, from = 2 } - rows:slice { axis = 2, to = rows.shape[2] - 1 }
    return steps:abs():median { axis = 2 } / 0.9539 -- the median of that for unit Gaussians
  end
  local sigmas = noise(intensity):reshape { -1, 1 }
  local sum = ws.where(sigmas:gt(0), intensity / sigmas, 0):sum { axis = 1 }
  local profile = sum / math.max(noise(sum:reshape { 1, -1 })[1], 1e-30)
  local half = math.max(#profile // 16, 1)
  -- The lowest of about eight stretches lies 1.5 of its sigma below the baseline.
  return (profile - ws.array(smoothed(profile:totable(), half)):min() - 1.5 / math.sqrt(2 * half + 1)):totable()
end

---On the pulse are the bins where the profile, smoothed to its best S/N, stands clear of the noise.
---@param profile number[] from whole_profile
---@return integer[] roles
local function roles_of(profile)
  local half, best, tried = 0, 0, 0
  while tried <= #profile // 8 do
    local snr = ws.array(smoothed(profile, tried)):max() * math.sqrt(2 * tried + 1)
    half, best, tried = snr > best and tried or half, math.max(snr, best), 2 * tried + 1
  end
  local means, sigma = smoothed(profile, half // 2), 1 / math.sqrt(half // 2 * 2 + 1)
  local peak = ws.array(means):max()
  local least, on = math.min(math.max(ON_SIGMA * sigma, ON_LEVEL * peak), peak / 2), {}
  for i, mean in ipairs(means) do
    on[i] = mean >= least and 1 or 0
  end
  local roles, near, count = {}, smoothed(on, half // 2 + 1), 0
  for i, mean in ipairs(means) do
    local off = near[i] < 1e-9 and mean < math.max(OFF_SIGMA * sigma, least / 4)
    roles[i], count = on[i] == 1 and measures.ON or off and measures.OFF or measures.NEAR, count + (off and 1 or 0)
  end
  local lowest = lists.up_to(#profile)
  table.sort(lowest, function(a, b)
    return means[a] < means[b] or means[a] == means[b] and a < b
  end)
  for i = 1, count < math.max(#profile // 8, 3) and math.max(#profile // 8, 3) or 0 do
    roles[lowest[i]] = measures.OFF -- a profile that never rests
  end
  return roles
end

---Puts the peak three tenths along, so that neither it nor an interpulse is cut by the ends.
---@param cube any
---@return any
---@return integer first the bin, from 0, that it now starts with
local function turned(cube)
  local nbin, copy = cube.shape[3], cube:copy()
  local first = (ws.array(smoothed(whole_profile(cube[1]), nbin // 64)):argmax() - 1 - 3 * nbin // 10) % nbin
  if first > 0 then
    copy:slice { axis = 3, to = nbin - first }:assign(cube:slice { axis = 3, from = first + 1 })
    copy:slice { axis = 3, from = nbin - first + 1 }:assign(cube:slice { axis = 3, to = first })
  end
  return copy, first
end

---@param from ws.StokesProfiles
---@param opt table those of measures.OPTIONS
---@param with_views? boolean
---@return table<string, number> values
---@return table views
function profiles.measure(from, opt, with_views)
  local request = lists.pick(from, { "freqs_mhz", "chan_width_mhz", "removed_rm" })
  local cube, first = turned(from.cube)
  request.roles, request.views = roles_of(whole_profile(cube[1])), with_views
  local values, views = measures.of(cube, request, opt)
  views.roles, views.freqs_mhz, views.intensity, views.first_bin = request.roles, from.freqs_mhz, cube[1], first
  return lists.pick(values, measures.FIELDS), views
end

local Polarisation, states, new = declare.sealed_class {
  name = "polarisation",
  help = "The polarisation of a pulsar's profile.",
  fields = lists.copy(measures.FIELDS),
}

function Polarisation.__tostring(polarisation)
  local rows = measures.summary(states[polarisation].values)
  return rows[1] and format.block("polarisation", rows) or "polarisation: the pulse is too faint to measure"
end

---@param from ws.StokesProfiles
---@param opt table
---@return table
function profiles.new(from, opt)
  return new { values = profiles.measure(from, opt), from = from, opt = opt }
end

profiles.EXAMPLE = 'volts:detect{tsamp_s = 2e-5, stokes = "IQUV"}:fold{period_s = 0.001, dm = 0}:polarisation()'

declare.define {
  name = "polarisation:row",
  help = "The measurements as a row for ws.table, with NaN for those that it lacks.",
  returns = "record",
  example = "ws.table{" .. profiles.EXAMPLE .. ":row()}",
  run = function(polarisation)
    local row = setmetatable({}, { __order = check.names(measures.FIELDS) })
    for _, field in ipairs(measures.FIELDS) do
      row[field[1]] = states[polarisation].values[field[1]] or (0 / 0)
    end
    return row
  end,
}

define_plot {
  class = "polarisation",
  help = "Draw the position angle, I, L and V by phase, the pulse across the band, the Faraday spectrum, and Q and U.",
  size = { 7, 6 },
  example = "pol = " .. profiles.EXAMPLE .. '\nif pol.linear_fraction then pol:plot "polarisation.png" end',
  inputs = function(polarisation)
    return states[polarisation].from.inputs
  end,
  figure = function(polarisation)
    local state = states[polarisation]
    return require("ws.polarisation.figure").profile(state.from, profiles.measure(state.from, state.opt, true))
  end,
}

return profiles
