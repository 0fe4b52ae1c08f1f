-- An archive's polarisation.
local archives = require "ws.archive"
local c = require "ws.c.polarisation"
local check = require "ws.check"
local declare = require "ws.declare"
local measures = require "ws.polarisation.measure"
local profiles = require "ws.polarisation.profile"
local words = require "ws.plot.words"

local LIGHT_M_MHZ = 299.792458

---I, Q, U and V, summed over time. Faraday rotation that was taken out is put back, since that is what is measured.
---@param state ws.ArchiveState
---@param dm? number in place of the header's
---@return ws.StokesProfiles
local function stokes_of(state, dm)
  local a, stored = state.values, state.profiles
  local is_stokes = a.pol_type:upper():find "^IQ" or a.pol_type:upper():find "^STOKE"
  if a.npol ~= 4 or not (is_stokes or a.pol_type:upper():find "CRCI") then
    check.fail("%s: polarisation needs IQUV or AABBCRCI, and it holds %s", state.path, check.describe(a.pol_type))
  end
  local planes, freqs_mhz = {}, nil
  for p = 1, 4 do
    local one = { profiles = stored:slice { axis = 2, from = p, to = p }, values = { npol = 1, dm = dm } }
    setmetatable(one.values, { __index = a })
    local summed, _, means_mhz = archives.scrunch(setmetatable(one, { __index = state }), 1, a.nchan)
    planes[p], freqs_mhz = summed[1], ws.where(means_mhz[1]:gt(0), means_mhz[1], state.freqs_mhz[1])
  end
  local cube = ws.zeros({ 4, a.nchan, a.nbin }, { dtype = "float32" })
  for p, mix in ipairs(c.mixes(state.feed, is_stokes ~= nil):totable()) do
    cube[p]:assign(mix[1] * planes[1] + mix[2] * planes[2] + mix[3] * planes[3] + mix[4] * planes[4])
  end
  if state.derotated then
    local turn = (2 * a.rm_rad_m2 * LIGHT_M_MHZ ^ 2 * (freqs_mhz ^ -2 - a.centre_mhz ^ -2)):reshape { -1, 1 }
    local q, u = cube[2]:copy(), cube[3]:copy()
    cube[2]:assign(q * turn:cos() - u * turn:sin())
    cube[3]:assign(q * turn:sin() + u * turn:cos())
  end
  local step_mhz = a.nchan > 1 and (freqs_mhz[a.nchan] - freqs_mhz[1]) / (a.nchan - 1) or a.bandwidth_mhz or 0
  return {
    cube = cube,
    freqs_mhz = freqs_mhz:totable(),
    chan_width_mhz = math.abs(step_mhz),
    -- Its channels may have been averaged since, and would then have lost nothing to that RM.
    removed_rm = state.derotated and -a.rm_rad_m2 or 0,
    title = words.title({ source = a.source }, state.inputs),
    inputs = state.inputs,
  }
end

declare.define {
  name = "archive:polarisation",
  help = "Measure the RM, position angle and polarised fractions of an archive of four products, summed over time. It "
    .. "should be calibrated already.",
  options = measures.OPTIONS,
  returns = "polarisation",
  example = profiles.EXAMPLE:gsub(":polarisation%(%)", ':save "pulsar.ar"\nws.load "pulsar.ar"%0'),
  run = function(archive, opt)
    return profiles.new(stokes_of(archives.state(archive)), opt)
  end,
}

return stokes_of
