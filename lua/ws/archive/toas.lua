-- Times of arrival from an archive.
local archives = require "ws.archive"
local c = require "ws.c.archive"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local par = require "ws.fold.par"
local read = require "ws.archive.read"
local session = require "ws.c.session"
local sites = require "ws.fold.sites"
local tables = require "ws.table"

local COLUMNS = lists.split "file subint chan freq_mhz mjd error_s residual_s snr length_s site mjd_day mjd_s"
local MOST_BINS, NOISY = 1 << 20, 0.5

---From each line that starts with a number: its last, or its fourth, which is intensity in PSRCHIVE's `pdv -t`.
---@param path string
---@return number[]
local function listed_profile(path)
  local values = {}
  for number, line in files.lines(files.read_text(path, 64 << 20)) do
    local words = lists.split(line:gsub("#.*", ""), "[^%s,]+")
    if words[1] and par.number(words[1]) then
      values[#values + 1] = par.number(words[math.min(#words, 4)])
        or check.fail("%s, line %d: a template's values must be numbers", path, number)
    end
  end
  return values
end

---Sums refer to their weighted mean frequency, which PSRCHIVE rounds down.
---@param freq_mhz number
---@return number
local function whole_khz(freq_mhz)
  return (freq_mhz * 1e3 + 1e-6) // 1 / 1e3
end

---An archive that is not dedispersed gives its pulse as seen at its weighted mean frequency, as in PSRCHIVE.
---@param state ws.ArchiveState
---@return any
local function mean_profile(state)
  local delay_s = archives.delay_s(state, whole_khz(select(3, archives.scrunch(state, 1, 1))[1][1]))
  local later = not state.values.dedispersed and lists.map(state.periods_s, function(period_s)
    return delay_s / period_s
  end)
  return archives.scrunch(state, 1, 1, later or nil):reshape { -1 }
end

---@param given any a file, an archive or a profile
---@return any profile
---@return string label
---@return string[] inputs
local function template_of(given)
  local label, inputs = type(given) == "string" and given or "the template", {}
  if type(given) == "string" then
    local extension = files.extension(given)
    inputs[1] = files.identity(given).path
    given = extension == "npy" and ws.load(given)
      or (extension == "txt" or extension == "dat" or extension == "csv") and listed_profile(given)
      or archives.load(given)
  end
  local profile = check.is(given, "archive") and mean_profile(archives.state(given))
    or check.is(given, "number[]") and ws.array(given) or given
  if not (check.is(profile, "array") and #profile.shape == 1 and #profile >= 4 and #profile <= MOST_BINS) then
    check.fail("%s is not one profile, of 4 to %d bins", label, MOST_BINS)
  end
  profile = (profile + 0.0):real()
  if not (profile:isfinite():sum() == #profile and profile:max() > profile:min()) then
    check.fail("%s has no pulse: it is flat, masked or not finite", label)
  end
  return profile, label, inputs
end

---A run of sub-integrations as one: a moment of their phase 0 that is nearest to their weighted middle.
---@param state ws.ArchiveState
---@param first integer
---@param last integer
---@param weights number[]
---@return {epoch_s: number, period_s: number, length_s: number}
local function joined(state, first, last, weights)
  local total, moment, length_s, members = 0, 0, 0.0, {}
  for i = first, last do
    total, moment = total + weights[i], moment + weights[i] * (state.epochs_s[i] - state.epochs_s[first])
    length_s, members[#members + 1] = length_s + state.lengths_s[i], i
  end
  local middle_s = state.epochs_s[first] + (total > 0 and moment / total or 0)
  local nearest = lists.least(members, function(i) return math.abs(state.epochs_s[i] - middle_s) end) or first
  local epoch_s, period_s = state.epochs_s[nearest], state.periods_s[nearest]
  local zero, turns, freq_hz = read.predict(state, epoch_s), read.predict(state, middle_s)
  if last > first and zero and turns and freq_hz > 0 then
    epoch_s, period_s = middle_s - ((turns - zero + 0.5) % 1 - 0.5) / freq_hz, 1 / freq_hz
  end
  return { epoch_s = epoch_s, period_s = period_s, length_s = length_s }
end

---@param state ws.ArchiveState
---@param given? string
---@return string
local function site_of(state, given)
  local code = sites.code(given or state.values.telescope) or given
  if not (code and code:find "^[%w_@.-]+$") then
    local name = format.printable(check.describe(given or state.values.telescope))
    local message = "%s: the telescope, %s, is not known; give its name in the timing program as site, or --site"
    check.fail(message, state.path, name)
  end
  return code --[[@as string]]
end

---@param state ws.ArchiveState
---@param opt table
---@return table
local function toas_of(state, opt)
  local a, site, template, label, inputs = state.values, site_of(state, opt.site), template_of(opt.template)
  if state.has_aux_dm then
    check.fail("%s: a varying DM (AUX_DM) was taken out of its profiles, and arrival times must keep it", state.path)
  end
  local nrows, nbands = math.min(opt.nsubint or a.nsubint, a.nsubint), math.min(opt.nchan, a.nchan)
  local profiles, _, freqs_mhz = archives.scrunch(state, nrows, nbands)
  local shifts, noise_share = c.match(profiles:reshape { -1, a.nbin }, template, opt.smooth)
  if noise_share > NOISY and not opt.smooth then
    session.warn(label .. " is noisy, which makes times worse than their errors; give smooth = true, or --smooth")
  end
  local rows, weights = {}, state.weights:sum { axis = 2 }:totable()
  for row, freqs in ipairs(freqs_mhz:totable()) do
    local run = joined(state, (row - 1) * a.nsubint // nrows + 1, row * a.nsubint // nrows, weights)
    for band, freq_mhz in ipairs(freqs) do
      local shift = shifts[(row - 1) * nbands + band]
      freq_mhz = whole_khz(freq_mhz)
      local turns = (shift.turns + archives.delay_s(state, freq_mhz) / run.period_s + 0.5) % 1 - 0.5
      local time_s = run.epoch_s + turns * run.period_s + a.backend_delay_s
      rows[#rows + 1] = math.abs(time_s) + shift.error * run.period_s + math.abs(freq_mhz) < 1e11 and {
        file = files.base_name(state.path),
        subint = row - 1,
        chan = band - 1,
        freq_mhz = freq_mhz,
        mjd = state.mjd_day + time_s / 86400,
        error_s = shift.error * run.period_s,
        residual_s = shift.turns * run.period_s,
        snr = shift.snr,
        length_s = run.length_s,
        site = site,
        mjd_day = state.mjd_day + math.floor(time_s / 86400),
        mjd_s = time_s % 86400,
      } or nil
    end
  end
  return tables.from_rows(rows, COLUMNS, lists.append(inputs, state.inputs))
end

declare.define {
  name = "archive:toas",
  help = "Times of arrival against a template, by Taylor's phase gradient: a row for each sub-integration that has "
    .. "data. `mjd_day` and `mjd_s` hold every digit, and `residual_s` is from the fold's own model. Save them as "
    .. "`.tim` for tempo2 or PINT.",
  options = {
    {
      "template",
      "path|archive|array|number[]",
      required = true,
      help = "the pulse's shape: an archive, or a profile in a `.txt` or `.npy` file",
    },
    { "smooth", "boolean", default = false, help = "leave out the template's harmonics that are lost in its noise" },
    { "nsubint", "integer", min = 1, help = "sum the sub-integrations into this many; all stay apart unless given" },
    { "nchan", "integer", default = 1, min = 1, help = "sub-bands that are timed apart" },
    { "site", "string", help = "the telescope's name or code; the archive's unless given" },
  },
  returns = "table",
  example = archives.EXAMPLE .. ':toas{template = "pulsar.ar", smooth = true, site = "Parkes"}',
  run = function(archive, opt)
    return toas_of(archives.state(archive), opt)
  end,
}
