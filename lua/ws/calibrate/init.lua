-- The stages :calibrate and :derotate.
local c = require "ws.c.polarisation"
local check = require "ws.check"
local declare = require "ws.declare"
local diodes = require "ws.calibrate.diode"
local lists = require "ws.lists"
local sky = require "ws.calibrate.sky"
local streams = require "ws.stream"

local calibrate = streams.stage("calibrate", function(input, step)
  return streams.derive(input, step, c.calibrate, { label = step.unit and "calibrate to " .. step.unit or nil })
end)

---A diode measures the receptors' own gains and phase, which these stages hide.
---@param stream userdata
---@param what string
local function need_receptors(stream, what)
  streams.need_channels(stream, "stream:calibrate")
  for _, step in ipairs(streams.state(stream).steps) do
    if streams.CLEANING[step.stage] or step.stage == "calibrate" or step.stage == "derotate" then
      check.fail("stream:calibrate must come before :%s, which %s has been through", step.stage, what)
    end
  end
end

---@param stream userdata
---@param diode any a stream or an archive
---@param opt table
---@return table step
local function diode_step(stream, diode, opt)
  local name = opt.diode_jy and "diode_jy" or "diode_k"
  local a, b = diodes.strengths(name, opt[name] or 1, streams.values(stream).freqs_mhz, 1 / (opt.gain_k_jy or 1))
  local step = diodes.measure(diode, (stream --[[@as any]]):stokes())
  step.true_a, step.true_b, step.phase_deg = a, b, opt.diode_phase_deg or step.phase_deg
  step.unit = (opt.diode_jy or opt.gain_k_jy) and "Jy" or opt.diode_k and "K" or nil
  return step
end

declare.define {
  name = "stream:calibrate",
  help = "Give I, Q, U and V with each channel's gains and phase corrected by a noise diode, and with position angles "
    .. "from north. The diode is measured at once. Without one, only the angles are corrected.",
  options = {
    { "diode", "stream|archive|boolean", help = "a recording of it switching; `true` for the stream itself" },
    { "diode_k", "number|list", above = 0, help = "its temperature, or a list of `{MHz, K}` or `{MHz, A's, B's}`" },
    { "gain_k_jy", "number", above = 0, help = "the telescope's gain, which with `diode_k` gives Jy" },
    { "diode_jy", "number|list", above = 0, help = "its flux density, in place of those two" },
    { "diode_phase_deg", "number", help = "its phase between the receptors; `FD_XYPH`, or 0, if not given" },
    { "feed_angle_deg", "number", help = "added to position angles; from `FD_SANG` and `FA_REQ` if not given" },
    { "mount", { "altaz", "equatorial" }, help = "`altaz` adds the parallactic angle; the telescope's if not given" },
    { "site", "string|record", help = "for that angle, as for `:fold`; the header's telescope if not given" },
  },
  returns = "stream",
  example = "volts:detect{tsamp_s = 1e-4, stokes = \"IQUV\"}:calibrate{mount = \"equatorial\", feed_angle_deg = 45}",
  run = function(stream, opt)
    if opt.diode_jy and (opt.diode_k or opt.gain_k_jy) or opt.gain_k_jy and not opt.diode_k then
      check.fail "stream:calibrate: for Jy, give either diode_k and gain_k_jy, or diode_jy"
    elseif not opt.diode and (opt.diode_k or opt.diode_jy or opt.diode_phase_deg) then
      check.fail "stream:calibrate: give the diode's recording too, as diode"
    end
    need_receptors(stream, "this stream")
    c.calibrate(stream, {}) -- refuses a stream without four products, before any reading
    local diode = opt.diode == true and stream or opt.diode
    local inputs = check.is(diode, "archive") and require("ws.archive").state(diode).inputs or {}
    if check.is(diode, "stream") then
      need_receptors(diode, "the diode's recording")
      inputs = streams.state(diode).inputs
    end
    local step = lists.merge(diode and diode_step(stream, diode, opt) or {}, sky(stream, opt))
    step.stage = "calibrate"
    local calibrated = calibrate(stream, step)
    local state = streams.state(calibrated)
    state.inputs = lists.distinct(lists.append(lists.copy(state.inputs), inputs))
    return calibrated
  end,
}

local derotate = streams.stage("derotate", function(input, step)
  return streams.derive(input, step, c.derotate, { label = ("derotate RM %.7g"):format(step.rm_rad_m2) })
end)

declare.define {
  name = "stream:derotate",
  help = "Give I, Q, U and V with Faraday rotation removed, so that channels can be added without losing L.",
  args = { { "rm_rad_m2", "number", min = -1e9, max = 1e9, help = "the rotation measure" } },
  options = {
    { "ref_freq_mhz", "number", min = 1e-3, help = "where position angles stay as they are; infinite if not given" },
  },
  returns = "stream",
  example = 'volts:detect{tsamp_s = 1e-4, stokes = "IQUV"}:derotate(-43)',
  run = function(stream, rm_rad_m2, opt)
    streams.need_channels(stream, "stream:derotate")
    return derotate(stream, { stage = "derotate", rm_rad_m2 = rm_rad_m2, ref_freq_mhz = opt.ref_freq_mhz })
  end,
}
