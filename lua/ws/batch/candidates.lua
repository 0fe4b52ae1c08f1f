-- Lists of periodic candidates: ours, PRESTO's, peasoup's, or any table with a period and a DM.
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local listings = require "ws.periodic.listings"
local lists = require "ws.lists"
local par = require "ws.fold.par"
local results = require "ws.fold.result"
local session = require "ws.c.session"
local system = require "ws.c.system"

---It may also have the other fields that `:fold` takes.
---@class ws.ListedCandidate
---@field where string for messages
---@field period_s? number
---@field period_error_s? number
---@field dm? number
---@field search_snr? number
---@field accel_m_s2? number positive if the period lengthens
---@field jerk_m_s3? number
---@field jerk_error_m_s3? number
---@field mjd? number when it has that period; or else
---@field time_s? number the same from the observation's start; with neither, the middle
---@field barycentric? boolean
---@field steadied? boolean that it was seen only without red noise
---@field assumed? boolean that it is barycentric
---@field id? string
---@field file? string

local candidates = {}

local MAX_BYTES = 256 << 20
local W_ERROR = 20 -- bins: the step of PRESTO's grid, within which its fit may stop anywhere

-- The columns for each quantity, by precedence, without case, spaces or punctuation.
local COLUMNS = {
  period_s = "periods p0 p0s period spinperiod ps p",
  period_ms = "periodms p0ms pms",
  freq_hz = "freqhz f0 f0hz frequencyhz freq frequency",
  period_bary_s = "periodbarys",
  dm = "dm dmpccm3 dmcm3pc",
  accel_m_s2 = "accelms2 accms2 accelerationms2 accel acc acceleration",
  jerk_m_s3 = "jerkms3 jerk",
  period_dot = "perioddot pdot p1",
  f1 = "f1 fdot",
  mjd = "mjd pepoch",
  from_s = "froms",
  to_s = "tos",
  duty_cycle = "dutycycle",
  width_s = "widths",
  search_snr = "snr sn",
}
local TEXTS = { id = "id name psrj psr", file = "file" }

local SPIN = lists.places(lists.split(table.concat({ COLUMNS.period_s, COLUMNS.period_ms, COLUMNS.freq_hz }, " ")))

---@param key any
---@return string
local function plain(key)
  return (tostring(key):lower():gsub("%W", ""))
end

---Takes PRESTO's numbers too, such as 1.2345(12)x10^5 and 0.0(2.0).
---@param value any
---@param where string
---@param what string
---@return number
local function number(value, where, what)
  local text = type(value) == "string" and value:gsub("%([%d.]+%)", ""):gsub("x10%^", "e")
  return text and par.number(text) or check.is(value, "number") and value
    or check.fail("%s: %s must be a number, not %s", where, what, format.printable(check.describe(value)))
end

---@param row ws.Listed
---@return ws.ListedCandidate
local function from_columns(row)
  local given, found = {}, { where = row.where }
  for key, value in pairs(row.values) do
    given[plain(key)] = value == value and value ~= "" and value ~= "*" and value or nil
  end
  for quantity, names in pairs(lists.merge(lists.copy(COLUMNS), TEXTS)) do
    local value = given[lists.find(lists.split(names), function(name) return given[name] end) or ""]
    found[quantity] = value and (TEXTS[quantity] and tostring(value) or number(value, row.where, quantity))
  end
  found.steadied = given.steadied == true
  found.period_s = found.period_s or found.period_ms and found.period_ms / 1e3 or found.freq_hz and 1 / found.freq_hz
  found.barycentric = not found.period_s and found.period_bary_s ~= nil
  found.period_s = found.period_s or found.period_bary_s
  local period_dot = found.period_s and (found.period_dot or found.f1 and -found.f1 * found.period_s ^ 2)
  if period_dot and (found.accel_m_s2 or 0) == 0 then
    found.accel_m_s2 = results.LIGHT_M_S * period_dot / found.period_s
  end
  found.period_dot = nil
  return found
end

---PRESTO gives the mean frequency over its series as bin r, its mean drift as z bins, and the drift's change as w.
---@param where string
---@param period_s number
---@param length_s number
---@param z number
---@param w number
---@param w_error number
---@return ws.ListedCandidate
local function from_bins(where, period_s, length_s, z, w, w_error)
  local row = { where = where, period_s = 1 / (1 / period_s - w / 24 / length_s), time_s = length_s / 2 }
  local m_s2_a_bin = results.LIGHT_M_S * row.period_s / length_s ^ 2
  row.accel_m_s2, row.jerk_m_s3 = 0 - z * m_s2_a_bin, 0 - w * m_s2_a_bin / length_s
  row.jerk_error_m_s3 = w_error * m_s2_a_bin / length_s
  -- Refining a jerk moves the frequency at the middle by w / 40, so the rest of w / 24 must be reached apart.
  row.period_error_s = w_error / 60 * row.period_s ^ 2 / length_s
  return row
end

---@param text string of a .inf file, or one that ends in it
---@param label string how its line starts
---@return number?
local function inf_value(text, label)
  return tonumber(text:match("\n%s*" .. label .. "[^\n=]*=%s*(%S+)") or "")
end

---accelsearch's NAME_ACCEL_200: the candidates, their harmonics, and then the series' .inf file.
---@param path string
---@param text string
---@return ws.ListedCandidate[]
local function accelsearch(path, text)
  local nsamp, tsamp_s = inf_value(text, "Number of bins"), inf_value(text, "Width of each time series bin")
  if not (nsamp and tsamp_s) then
    check.fail("%s: it does not end with the series' .inf file, as accelsearch's output does; is it cut short?", path)
  end
  local rows, length_s, dm = {}, nsamp * tsamp_s, inf_value(text, "Dispersion measure")
  local has_jerks = text:find("FFT 'w'", 1, true)
  for line_number, line in files.lines(text:match "^(.-)\nCand%s+Harm%s" or text) do
    local words, where = lists.split(line), ("%s, line %d"):format(path, line_number)
    if line:find "^%d" then
      local period_s, z = length_s / number(words[8], where, "r"), number(words[10], where, "z")
      local w = has_jerks and number(words[11], where, "w") or 0
      local row = from_bins(where, period_s, length_s, z, w, has_jerks and W_ERROR or 0)
      row.id, row.dm, row.barycentric = words[1], dm, inf_value(text, "Barycent") == 1
      rows[#rows + 1] = row
    end
  end
  return rows
end

---ACCEL_sift.py's list, which does not say whether the series were barycentred. Their .inf files do. It has no
---jerks either, so those are refined as far as the search reached, which a name such as s_ACCEL_50_JERK_200 gives.
---@param path string
---@param text string
---@return ws.ListedCandidate[]
local function sifted(path, text)
  local rows, folder, barycentred = {}, path:match "^.*/" or "", nil
  for line_number, line in files.lines(text) do
    local words, where = lists.split(line), ("%s, line %d"):format(path, line_number)
    if (words[1] or ""):find "^[^#].*:%d+$" then
      local period_s = number(words[8], where, "P(ms)") / 1e3
      local length_s, z = period_s * number(words[9], where, "r"), number(words[10], where, "z")
      local reach = tonumber(words[1]:match "_JERK_(%d+):%d+$" or 0) / math.max(number(words[5], where, "numharm"), 1)
      local row = from_bins(where, period_s, length_s, z, 0, reach)
      row.id, row.dm, row.search_snr = words[1], number(words[2], where, "DM"), number(words[3], where, "SNR")
      row.period_error_s = row.period_error_s + 5e-10 -- it is rounded to a nanosecond
      local inf = folder .. files.base_name(words[1]):gsub("_ACCEL_.*", "") .. ".inf"
      barycentred = barycentred or system.stat(inf) and inf_value(files.read_text(inf, 1 << 20), "Barycent")
      rows[#rows + 1] = row
    end
  end
  for _, row in ipairs(rows) do
    row.barycentric, row.assumed = barycentred ~= 0, not barycentred
  end
  return rows
end

---@param xml string
---@param tag string
---@return string?
local function element(xml, tag)
  return xml:match(("<%s>%%s*([^<%%s]*)"):format(tag))
end

---peasoup's overview.xml. Its periods are for the middle of its transform, unless it gives an epoch.
---@param path string
---@param text string
---@return ws.ListedCandidate[]
local function peasoup(path, text)
  if not text:find("</peasoup_search>", 1, true) then
    check.fail("%s: it ends before </peasoup_search>; is it cut short?", path)
  end
  local rows, size, tsamp_s = {}, tonumber(element(text, "size") or ""), tonumber(element(text, "tsamp") or "")
  local mjd, nsamp = tonumber(element(text, "segment_pepoch") or ""), tonumber(element(text, "nsamples") or "")
  size = size ~= 0 and size or nsamp and nsamp > 1 and 2 ^ math.floor(math.log(nsamp - 1, 2)) or nil
  for attributes, body in text:gmatch "<candidate(%f[%s>][^>]*)>(.-)</candidate>" do
    local id = attributes:match "id=['\"]([^'\"]*)" or tostring(#rows)
    local row = { where = ("%s, candidate %s"):format(path, id), id = id }
    for name, tag in pairs { period_s = "period", dm = "dm", accel_m_s2 = "acc", search_snr = "snr" } do
      row[name] = number(element(body, tag), row.where, ("<%s>"):format(tag))
    end
    row.mjd, row.time_s = mjd, size and tsamp_s and size * tsamp_s / 2 or nil
    rows[#rows + 1] = row
  end
  return rows
end

---@param path string
---@return ws.ListedCandidate[]
local function from_file(path)
  local text = files.extension(path) ~= "fits" and files.read_text(path, MAX_BYTES) or ""
  local reader = text:find("<peasoup_search", 1, true) and peasoup or text:find("file:candnum", 1, true) and sifted
    or text:find "Summed%s+Coherent" and accelsearch
  return reader and reader(path, text)
    or lists.map(listings.read(path, function(key) return SPIN[plain(key)] ~= nil end), from_columns)
end

---@param given string|table a file, a table or a list of rows
---@param barycentric? boolean overrules what the list says
---@return ws.ListedCandidate[]
function candidates.read(given, barycentric)
  local label = type(given) == "string" and given or "the candidates"
  local rows = type(given) == "table" and lists.map(listings.of_table(given, label), from_columns) or from_file(label)
  if rows[1] and not lists.find(rows, rawget, "period_s") then
    check.fail("%s: no row has a period; name its column period_s, period_ms or freq_hz", label)
  elseif rows[1] and rows[1].assumed and barycentric == nil then
    session.warn(label .. ": no .inf file is beside it, so its periods are taken as barycentric, PRESTO's default")
  end
  for _, row in ipairs(barycentric ~= nil and rows or {}) do
    row.barycentric = barycentric
  end
  return rows
end

return candidates
