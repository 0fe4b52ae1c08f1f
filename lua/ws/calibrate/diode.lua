-- What a noise diode adds to each of a stream's channels, and what it is known to be.
local c = require "ws.c.polarisation"
local check = require "ws.check"
local lists = require "ws.lists"
local session = require "ws.c.session"
local streams = require "ws.stream"

local diodes = {}

local LEAST_SNR, GOOD_SNR = 5, 20 -- in one channel
local LEAST_POLARISED = 0.5
local TERMS = { "aa", "bb", "cr", "ci" }

---@param values number[]
---@return number NaN if there are none
local function median(values)
  table.sort(values)
  return values[#values // 2 + 1] or (0 / 0)
end

---The mean of the diode's channels within one of the stream's or, if they are wider, the one that holds it.
---@param signal table as ws.c.polarisation.diode gives it
---@param dh table the diode's header
---@param freq_mhz number
---@param width_mhz number
---@return table? mean of i, q, u and v, and the `error` of i
local function signal_in(signal, dh, freq_mhz, width_mhz)
  local half = math.max(width_mhz, dh.chan_width_mhz) / 2
  local first, last = streams.channels_within(dh, freq_mhz - half, freq_mhz + half)
  local mean, count = { i = 0, q = 0, u = 0, v = 0 }, 0
  local squares = 0
  for at = first or 1, last or 0 do
    if signal.errors[at] >= 0 then
      for name, sum in pairs(mean) do
        mean[name] = sum + signal[name][at]
      end
      count, squares = count + 1, squares + signal.errors[at] ^ 2
    end
  end
  for name, sum in pairs(mean) do
    mean[name] = sum / count
  end
  mean.error = math.sqrt(squares) / count
  return count > 0 and mean or nil
end

---@param label string the diode's
---@param snrs number[] of each channel that has data
---@param shares number[] the polarised share of each in which the diode is seen
---@param solved integer
local function judge(label, snrs, shares, solved)
  local snr, share = median(snrs), median(shares)
  if #snrs == 0 then
    check.fail("%s: the diode's recording has no data in the stream's band", label)
  elseif snr < LEAST_SNR then
    local message = "%s: no diode is seen clearly: what switches has S/N %.1f in a typical channel. For a faint one, "
      .. "use a longer recording, or average its channels with :downsample"
    check.fail(message, label, snr)
  elseif solved == 0 or share < LEAST_POLARISED then
    check.fail("%s: what switches on and off is not a diode that lights both receptors coherently", label)
  elseif snr < GOOD_SNR then
    session.warn(("%s: the diode has S/N %.0f in a typical channel, so calibrating adds noise"):format(label, snr))
  end
  if share < 0.9 then
    local message = "%s: the diode appears only %.0f%% polarised; if its phase turns within a channel, polarised "
      .. "fractions will be too low"
    session.warn(message:format(label, 100 * share))
  end
  if solved < 0.8 * #snrs then
    local message = "%s: the diode is not seen in %d of %d channels, which are masked"
    session.warn(message:format(label, #snrs - solved, #snrs))
  end
end

---@param a userdata
---@param b userdata
---@return boolean
local function same_recording(a, b)
  local one, other = streams.state(a).steps[1].files[1], streams.state(b).steps[1].files[1]
  return one ~= nil and other ~= nil and one.path == other.path and streams.values(a).mjd == streams.values(b).mjd
end

---What a diode adds, as ws.c.polarisation.diode gives it, with its channels and its feed.
---@param diode userdata
---@return table
local function recorded(diode)
  local iquv = (diode --[[@as any]]):stokes()
  local signal, feed = c.diode(iquv), c.feed(iquv)
  signal.label, signal.channels = streams.state(streams.lineage(diode)[1]).label, streams.values(diode)
  signal.switches, signal.circular, signal.phase_deg = #signal.on_s > 0, feed.circular, feed.diode_phase_deg
  return signal
end

---The same from an archive, in which the diode was folded. The bins at its edges are left out.
---@param archive table
---@return table
local function folded(archive)
  local state = require("ws.archive").state(archive)
  local from = require "ws.archive.polarisation" (state, 0)
  local cube, nbin = from.cube, archive.nbin
  local sigmas = cube[1]:std { axis = 2 }:reshape { -1, 1 }
  local profile = ws.where(sigmas:gt(0), cube[1] / sigmas, 0):sum { axis = 1 }
  local high, is_on, is_off = profile:gt((profile:min() + profile:max()) / 2):totable(), {}, {}
  for bin = 1, nbin do
    local steady = high[(bin - 2) % nbin + 1] == high[bin] and high[bin % nbin + 1] == high[bin]
    is_on[bin], is_off[bin] = steady and high[bin] and 1 or 0, steady and not high[bin] and 1 or 0
  end
  local function level(chosen)
    local shares = ws.array(chosen) / ws.array(chosen):sum()
    local mean = (cube * shares):sum { axis = 3 }
    local squares = ((cube[1] - mean[1]:reshape { -1, 1 }) ^ 2 * shares):sum { axis = 2 }
    return mean, squares / (ws.array(chosen):sum() - 1)
  end
  local on, on_variance = level(is_on)
  local off, off_variance = level(is_off)
  local added, errors = (on - off):totable(), ws.where(sigmas:reshape { -1 }:gt(0), on_variance + off_variance, 0 / 0)
  local signal = { i = added[1], q = added[2], u = added[3], v = added[4], errors = errors:sqrt():totable() }
  signal.channels = { freqs_mhz = from.freqs_mhz, nchan = archive.nchan, chan_width_mhz = from.chan_width_mhz }
  signal.label, signal.circular, signal.switches = state.path, state.feed.circular, errors:ge(0):sum() > 0
  return signal
end

---The part of :calibrate's step that comes from the diode: lists by the stream's channels, with NaN for those to mask.
---@param diode any a stream or an archive
---@param stream userdata of I, Q, U and V
---@return table
function diodes.measure(diode, stream)
  local is_folded, h, feed = check.is(diode, "archive"), streams.values(stream), c.feed(stream)
  local signal, circular = is_folded and folded(diode) or recorded(diode), feed.circular
  local label, dh = signal.label, signal.channels
  if signal.circular ~= circular then
    check.fail("%s: one of the diode's recording and the stream has linear receptors, and the other circular", label)
  elseif not signal.switches then
    check.fail("%s: no diode is seen to switch on or off", label)
  end
  local step, snrs, shares, solved = { aa = {}, bb = {}, cr = {}, ci = {} }, {}, {}, 0
  for at, freq_mhz in ipairs(h.freqs_mhz) do
    local s, terms = signal_in(signal, dh, freq_mhz, h.chan_width_mhz), nil
    if s then
      local difference, re, im = circular and s.v or s.q, circular and s.q or s.u, circular and s.u or s.v
      local aa, bb = (s.i + difference) / 2, (s.i - difference) / 2
      snrs[#snrs + 1] = s.i > 0 and s.i / s.error or 0
      if aa > 0 and bb > 0 and snrs[#snrs] >= LEAST_SNR then
        shares[#shares + 1] = math.sqrt((re ^ 2 + im ^ 2) / (4 * aa * bb))
        terms = shares[#shares] >= LEAST_POLARISED and { aa, bb, re / 2, im / 2 } or nil
      end
    end
    for i, name in ipairs(TERMS) do
      step[name][at] = terms and terms[i] or (0 / 0)
    end
    solved = solved + (terms and 1 or 0)
  end
  judge(label, snrs, shares, solved)
  step.phase_deg = signal.phase_deg or feed.diode_phase_deg
  step.on_s = not is_folded and same_recording(diode, stream) and signal.on_s or {}
  return step
end

---The diode's strength in each channel for each receptor, on straight lines between the points that are given.
---@param name string the option's
---@param given number|table one value, or rows of a frequency and one or two values
---@param freqs_mhz number[]
---@param scale number
---@return number[] a
---@return number[] b
function diodes.strengths(name, given, freqs_mhz, scale)
  local points = type(given) == "number" and { { 0, given } } or lists.copy(given) --[[@as table]]
  for _, point in ipairs(points[1] and points or { false }) do
    if not (check.is(point, "number[]") and #point >= 2 and #point <= 3 and point[2] > 0 and point[#point] > 0) then
      check.fail("stream:calibrate: %s is a number, or a list of {MHz, value} or {MHz, A's, B's}, all above 0", name)
    end
  end
  table.sort(points, function(a, b)
    return a[1] < b[1]
  end)
  local a, b = {}, {}
  for at, freq_mhz in ipairs(freqs_mhz) do
    local below = lists.count_leading(points, function(point)
      return point[1] <= freq_mhz
    end)
    local low, high = points[math.max(below, 1)], points[math.min(below + 1, #points)]
    local share = low == high and 0 or (freq_mhz - low[1]) / (high[1] - low[1])
    a[at] = scale * (low[2] + share * (high[2] - low[2]))
    b[at] = scale * (low[#low] + share * (high[#high] - low[#low]))
  end
  return a, b
end

return diodes
