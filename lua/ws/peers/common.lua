-- What the candidate files of other search programs share.
local check = require "ws.check"
local dispersion = require "ws.dispersion"
local files = require "ws.files"
local format = require "ws.format"
local headers = require "ws.stream.header"
local lists = require "ws.lists"
local streams = require "ws.stream"
local tables = require "ws.table"

local common = {}

local MAX_BYTES = 1 << 30
local MEASURES = { "time_s", "dm", "snr", "width_s" }
local ORDER = { "time_s", "dm", "snr", "width_s", "freq_lo_mhz", "freq_hi_mhz", "mjd", "ref_freq_mhz", "mjd_inf" }

---The stream in which a table's candidates, or one of them, were found.
---@param state ws.TableState
---@param opt {obs: userdata?}
---@param path string
---@param row? table
---@return userdata
function common.searched(state, opt, path, row)
  local extra = state.extra or {}
  local stream = opt.obs or extra.stream_of and row and extra.stream_of(row) or extra.stream
  return stream or check.fail("%s: this table does not know its observation; give it as {obs = ws.open(...)}", path)
end

---A table's rows, checked, each with the `sample` of the recording that holds its centre, and its `samples` wide.
---@param state ws.TableState
---@param h table the recording's header
---@param path string
---@return table[]
function common.rows(state, h, path)
  local rows, t = {}, tables.new(state)
  for _, name in ipairs(MEASURES) do
    if not state.columns[name] then
      check.fail("%s: single pulses need the columns %s, and '%s' is missing", path, table.concat(MEASURES, ", "), name)
    end
  end
  for i = 1, state.count do
    local row = tables.row(t, i) --[[@as table]]
    for _, name in ipairs(MEASURES) do
      local value = row[name]
      if not (type(value) == "number" and value >= -1e9 and value <= 1e9) then
        check.value(("%s, row %d"):format(path, i), { name, "number", min = -1e9, max = 1e9 }, value, true)
      end
    end
    row.sample = math.floor(math.max(0, math.min(row.time_s / h.tsamp_s, 2 ^ 53)))
    row.samples = math.floor(math.max(1, math.min(row.width_s / h.tsamp_s, 2 ^ 31)) + 0.5)
    row.log2_samples = math.floor(math.log(row.samples, 2) + 0.5)
    rows[i] = row
  end
  return rows
end

---Those rows by `sample`. A table's sort is in C, and keeps the order of equals.
---@param state ws.TableState
---@param h table the recording's header
---@param path string
---@return table[]
function common.rows_in_time(state, h, path)
  local rows = common.rows(state, h, path)
  local samples = ws.table { sample = lists.map(rows, "sample"), rank = lists.up_to(#rows) }
  return lists.map(samples:sort("sample").rank, function(rank) return rows[rank] end)
end

---Each line of a file as a record, less comments and empty lines.
---@param path string
---@param what string the format, for messages
---@param names string[] of the words in a line
---@param least integer a line has this many of them, or all
---@param texts? table<string, boolean> those that are not numbers; between tabs, they may hold spaces
---@return table[]
function common.records(path, what, names, least, texts)
  local records = {}
  for number, line in files.lines(files.read_text(path, MAX_BYTES)) do
    local record, count = {}, 0
    local pattern = texts and line:find "\t" and "%S[^\t]*" or "[^%s,;]+"
    for word in (line:find "^%s*#" and "" or line):gmatch(pattern) do
      count = count + 1
      local name = names[count] or ""
      record[name] = texts and texts[name] and files.trimmed(word)
        or check.is(tonumber(word), "number") and tonumber(word) or nil
      if record[name] == nil and count <= #names then
        local found = format.printable(check.describe(word))
        check.fail("%s, line %d: expected %s's %s, not %s", path, number, what, name, found)
      end
    end
    if count > 0 and count ~= least and count ~= #names then
      check.fail("%s, line %d: %s, where %s writes %d", path, number, format.count(count, "value"), what, least)
    end
    records[#records + 1] = count > 0 and record or nil
  end
  return records
end

---Sets each record's `tsamp_s` and `time_s` from its `time`, which is that of the start of its `sample`. One at
---sample 0 borrows the latest one's step.
---@param records table[]
---@param h table? the recording's header
function common.infer_times(records, h)
  local latest = { sample = 0, tsamp_s = h and h.tsamp_s or 0 / 0 }
  for _, record in ipairs(records) do
    record.tsamp_s = record.sample > 0 and record.time / record.sample or nil
    latest = record.sample > latest.sample and record or latest
  end
  for _, record in ipairs(records) do
    -- The times are printed with few digits, so the observation's own step is better where it fits.
    local tsamp_s = record.tsamp_s or latest.tsamp_s
    local exact = h and (tsamp_s / h.tsamp_s + 0.5) // 1 * h.tsamp_s
    local fits = exact and math.abs(exact * record.sample - record.time) <= 1e-6 + 1e-5 * record.time
    record.tsamp_s = fits and exact or tsamp_s
    record.time_s = tsamp_s == tsamp_s and (record.sample + 0.5) * record.tsamp_s or record.time
  end
end

---@param opt {obs: userdata?}
---@return table?
function common.header(opt)
  return opt.obs and streams.values(streams.recorded(opt.obs))
end

---Adds the columns that follow from the observation.
---@param row table
---@param h table
function common.place(row, h)
  row.freq_lo_mhz, row.freq_hi_mhz = row.freq_lo_mhz or h.freq_lo_mhz, row.freq_hi_mhz or h.freq_hi_mhz
  row.mjd, row.ref_freq_mhz = row.mjd or headers.mjd_at(h, row.time_s), h.ref_freq_mhz
  row.mjd_inf = headers.mjd_at(h, row.time_s - row.dm * dispersion.sweep_s(h.ref_freq_mhz, math.huge))
end

---A table of the rows, by falling S/N, with our columns first.
---@param rows table[]
---@param path string
---@param h table?
---@return table
function common.candidates(rows, path, h)
  local order = {}
  for i, name in ipairs(ORDER) do
    order[#order + 1] = (h or i <= #MEASURES or rows[1] and rows[1][name]) and name or nil
  end
  for _, row in ipairs(h and rows or {}) do
    common.place(row, h --[[@as table]])
  end
  return tables.from_rows(rows, order, { files.identity(path).path }):sort("snr", { descending = true })
end

return common
