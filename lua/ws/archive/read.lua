-- Reads fold-mode PSRFITS (Hotan, van Straten & Manchester 2004, PASA 21, 302).
local c = require "ws.c.archive"
local c_fold = require "ws.c.fold"
local chebyshev = require "ws.fold.chebyshev"
local check = require "ws.check"
local files = require "ws.files"
local lists = require "ws.lists"
local par = require "ws.fold.par"
local predictors = require "ws.fold.predictor"
local session = require "ws.c.session"
require "ws.array"

local read = {}

local MOST_BINS = 1 << 20

---Times are seconds from the start of the day `mjd_day`.
---@class ws.ArchiveState
---@field path string as it was given
---@field inputs string[]
---@field values table the fields of an archive
---@field profiles any [subint, product, channel, bin]
---@field weights any [subint, channel]
---@field freqs_mhz any [subint, channel]
---@field mjd_day integer
---@field start_s number
---@field epochs_s number[] of each sub-integration's first bin
---@field periods_s number[]
---@field lengths_s number[]
---@field pieces table[] of its predictor, in order; perhaps none
---@field has_aux_dm boolean
---@field feed {circular: boolean, swapped: boolean, conjugated: boolean} what remains to be corrected
---@field derotated boolean

---@param file userdata
---@param key string
---@return number?
local function number(file, key)
  return (select(2, c.key(file, key)))
end

---@param file userdata
---@param name string
---@return any? array [row, element]
local function numbers(file, name)
  local column = c.column(file, name, name == "DATA" or name == "DAT_SCL" or name == "DAT_OFFS")
  return check.is(column, "array") and column or nil
end

---@param file userdata
---@param name string
---@return number[] values each row's first; none if there is no such column
local function list(file, name)
  local column = numbers(file, name)
  return column and column:slice({ axis = 2, at = 1 }):totable() or {}
end

---@param file userdata
---@param name string a table's
---@param column string
---@return string?
local function text_of(file, name, column)
  local lines = c.find(file, name) and c.column(file, column)
  return check.is(lines, "string[]") and table.concat(lines, "\n") .. "\n" or nil
end

---@param file userdata
---@return boolean
local function is_folded(file)
  local mode = c.key(file, "OBS_MODE"):upper()
  return mode ~= "" and mode ~= "SRCH" and not mode:find "^SEARCH"
end

---Whether a FITS file is an archive.
---@param path string
---@return boolean
function read.recognises(path)
  local opened, file = pcall(c.open, path)
  local _ <close> = opened and file or nil
  return opened and is_folded(file) and c.key(file, "FITSTYPE") == "PSRFITS"
end

---@param file userdata
---@param state table
local function read_primary(file, state)
  if not is_folded(file) then
    check.fail("%s is not a folded archive; for search-mode data, use ws.open", state.path)
  end
  local day, seconds, values = number(file, "STT_IMJD"), number(file, "STT_SMJD"), state.values
  if not (day and seconds and math.abs(day) < 1e6 and math.abs(seconds) < 1e9 and day % 1 == 0) then
    check.fail("%s: its header has no start time, in STT_IMJD and STT_SMJD", state.path)
  end
  state.is_calibrator = c.key(file, "OBS_MODE"):upper() ~= "PSR"
  state.mjd_day, state.start_s = math.tointeger(day), seconds + (number(file, "STT_OFFS") or 0)
  values.mjd, values.backend_delay_s = day + state.start_s / 86400, number(file, "BE_DELAY") or 0.0
  values.source, values.telescope = c.key(file, "SRC_NAME"), c.key(file, "TELESCOP")
  values.centre_mhz, values.bandwidth_mhz = number(file, "OBSFREQ"), number(file, "OBSBW")
  values.feed = c.key(file, "FD_POLN"):upper():find "^CIRC" and "circular" or "linear"
  local reversed = (number(file, "BE_PHASE") or 0) < 0
  state.feed = { circular = values.feed == "circular", swapped = (number(file, "FD_HAND") or 0) < 0 }
  state.feed.conjugated = reversed ~= (number(file, "BE_DCC") == 0 and (values.bandwidth_mhz or 0) < 0)
  local ra_deg, dec_deg = 15 * c_fold.parse_angle((c.key(file, "RA"))), c_fold.parse_angle((c.key(file, "DEC")))
  values.ra_deg, values.dec_deg = ra_deg == ra_deg and ra_deg or nil, dec_deg == dec_deg and dec_deg or nil
end

---Its last row says what has been done to the profiles.
---@param file userdata
---@param state table
local function read_history(file, state)
  local rows = c.find(file, "HISTORY")
  local function last(name)
    local value = rows and list(file, name)[rows]
    return check.is(value, "number") and value ~= 0 and value or nil
  end
  state.values.centre_mhz = last "CTR_FREQ" or state.values.centre_mhz
  state.values.dedispersed, state.has_aux_dm = last "DEDISP" ~= nil, last "AUX_DM_C" ~= nil
  state.derotated, state.feed.conjugated = last "RM_CORR" ~= nil, state.feed.conjugated and not last "BE_CORR"
  if last "FD_CORR" then
    state.feed.circular, state.feed.swapped = false, false
  end
end

---@param file userdata
---@return ws.Polyco[]
local function read_polycos(file)
  local sets, coefficients = {}, c.find(file, "POLYCO") and numbers(file, "COEFF")
  local mjds, phases, freqs_hz = list(file, "REF_MJD"), list(file, "REF_PHS"), list(file, "REF_F0")
  local spans, counts = list(file, "NSPAN"), list(file, "NCOEF")
  for i, terms in ipairs(coefficients and coefficients:totable() or {}) do
    if mjds[i] and phases[i] and freqs_hz[i] and spans[i] and counts[i] then
      local set = { phases[i] % 1, freqs_hz[i], span_s = 60 * spans[i] }
      for n, term in ipairs(terms) do
        set[n] = n <= counts[i] and (set[n] or 0) + term / 60 ^ (n - 1) or set[n]
      end
      set.epoch = { day = mjds[i] // 1, seconds = mjds[i] % 1 * 86400 }
      table.insert(sets, set)
    end
  end
  return sets
end

---@param file userdata
---@param state table
---@return table[]
local function read_pieces(file, state)
  local text, pieces = text_of(file, "T2PREDICT", "PREDICT"), {}
  local sets = text and predictors.read(text, state.path, state.values.centre_mhz or 0) or read_polycos(file)
  for _, set in ipairs(sets) do
    set.middle_s = -par.since(set.epoch, state.mjd_day, 0)
    pieces[#pieces + 1] = check.is(set.middle_s, "number") and set or nil
  end
  return lists.sort_by(pieces, "middle_s")
end

---The phase and frequency that the archive's predictor gives; nothing if it has none for that time.
---@param state ws.ArchiveState
---@param time_s number
---@return number? turns
---@return number? freq_hz
function read.predict(state, time_s)
  local before = lists.count_leading(state.pieces, function(piece) return piece.middle_s < time_s end)
  local piece = lists.least({ state.pieces[math.max(before, 1)], state.pieces[before + 1] }, function(near)
    return math.abs(near.middle_s - time_s) / near.span_s
  end)
  if piece and math.abs(piece.middle_s - time_s) <= 0.51 * piece.span_s then
    local turns, freq_hz = chebyshev.evaluate(piece, time_s)
    return turns, freq_hz
  end
end

---@param file userdata at its SUBINT table
---@param state table
local function read_profiles(file, state)
  local v, data = state.values, numbers(file, "DATA")
  for _, name in ipairs { "npol", "nchan", "nbin" } do
    v[name] = math.tointeger(number(file, name:upper()) or 0) or 0
  end
  if not data or math.min(v.npol, v.nchan, v.nbin // 4) < 1 or v.nbin > MOST_BINS
    or data.shape[2] ~= 1.0 * v.npol * v.nchan * v.nbin then
    check.fail("%s: it has no profiles of the NPOL, NCHAN and NBIN (4 or more) that it states", state.path)
  end
  v.nsubint = data.shape[1]
  local function by_channel(name, products)
    local column = numbers(file, name)
    local width = column and column.shape[2]
    if width ~= v.nchan and width ~= products * v.nchan then
      check.fail("%s: its column %s is missing, or does not suit %d channels", state.path, name, v.nchan)
    end
    return column
  end
  local shape = { v.nsubint, -1, v.nchan, 1 }
  local scales, offsets = by_channel("DAT_SCL", v.npol):reshape(shape), by_channel("DAT_OFFS", v.npol):reshape(shape)
  state.profiles = data:reshape { v.nsubint, v.npol, v.nchan, v.nbin }
  for i = 1, v.nsubint do -- in place, since archives can be large
    state.profiles[i]:assign(state.profiles[i] * scales[i] + offsets[i])
  end
  state.weights, state.freqs_mhz = by_channel("DAT_WTS", 1), by_channel("DAT_FREQ", 1)
  v.pol_type, v.rm_rad_m2 = c.key(file, "POL_TYPE"), number(file, "RM") or 0.0
  v.dm = number(file, "DM") or par.number(("\n" .. (v.par or "")):match "\n%s*DM%s+(%S+)" or "")
  if not v.dm and v.nchan > 1 and not v.dedispersed and not state.is_calibrator then
    session.warn(("%s gives no DM, so its channels are summed at DM 0"):format(state.path))
  end
  v.dm = v.dm or 0.0
  v.centre_mhz = (v.centre_mhz or 0) > 0 and v.centre_mhz or state.freqs_mhz[1]:mean()
end

---Unless EPOCHS says that they are exact, the first bin is at the predictor's phase 0, or its phase at the start.
---@param file userdata at its SUBINT table
---@param state table
local function read_times(file, state)
  local convention, offsets_s = c.key(file, "EPOCHS"):upper(), list(file, "OFFS_SUB")
  local zero = convention ~= "MIDTIME" and read.predict(state, state.start_s) or 0
  state.epochs_s, state.periods_s, state.lengths_s = {}, list(file, "PERIOD"), list(file, "TSUBINT")
  for i = 1, state.values.nsubint do
    local epoch_s = state.start_s + (offsets_s[i] or (0 / 0))
    local turns, freq_hz = read.predict(state, epoch_s)
    local period_s = freq_hz and 1 / freq_hz or state.periods_s[i]
    if not (math.abs(epoch_s) < 1e11 and check.is(period_s, "number") and period_s > 0) then
      check.fail("%s: sub-integration %d has no time, or no period from a predictor or PERIOD", state.path, i)
    end
    local late = turns and convention ~= "VALID" and (turns - zero + 0.5) % 1 - 0.5 or 0
    state.epochs_s[i], state.periods_s[i] = epoch_s - late * period_s, period_s
    state.lengths_s[i] = state.lengths_s[i] or 0.0
  end
end

---@param path string
---@return ws.ArchiveState
function read.state(path)
  local state, file <close> = { path = path, inputs = { files.identity(path).path }, values = {} }, c.open(path)
  read_primary(file, state)
  read_history(file, state)
  state.values.par, state.pieces = text_of(file, "PSRPARAM", "PARAM"), read_pieces(file, state)
  local found, why = c.find(file, "SUBINT")
  if not found then
    check.fail("%s", why)
  end
  read_profiles(file, state)
  read_times(file, state)
  return state
end

return read
