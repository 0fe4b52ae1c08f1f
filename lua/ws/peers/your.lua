-- The candidate list that your_candmaker.py takes. Its times refer to a file's first channel.
local check = require "ws.check"
local common = require "ws.peers.common"
local dispersion = require "ws.dispersion"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"
local tables = require "ws.table"

local your = {}

local COLUMNS = { "file", "snr", "stime", "width", "dm", "label", "chan_mask_path", "num_files" }

---@param h table
---@param dm number
---@return number
local function first_channel_lag_s(h, dm)
  return dm * dispersion.sweep_s(h.freqs_mhz[1], h.ref_freq_mhz)
end

---@param part table a file's header
---@param whole table its observation's
---@return number
local function start_within(part, whole)
  return (part.mjd_day - whole.mjd_day) * 86400 + part.mjd_s - whole.mjd_s
end

---The observation's files in order, each with its start.
---@param recorded userdata
---@param path string
---@return {path: string, start_s: number}[]
local function parts_of(recorded, path)
  local h, steps, parts = streams.values(recorded), streams.state(recorded).steps, {}
  if #steps > 1 or not steps[1].files[1] or h.dm then
    check.fail("%s: `your` reads only filterbanks and PSRFITS, and these candidates came from neither", path)
  end
  local step = lists.copy(steps[1])
  for i, file in ipairs(steps[1].files) do
    step.files = { file }
    local own = #steps[1].files > 1 and streams.values(streams.rebuild { step }) or h
    parts[i] = { path = file.path, start_s = start_within(own, h) }
  end
  return lists.sort_by(parts, "start_s")
end

---@param state ws.TableState
---@param opt table
---@param path string
---@return table
function your.list(state, opt, path)
  local recorded = streams.recorded(common.searched(state, opt, path))
  local h, parts, rows = streams.values(recorded), parts_of(recorded, path), {}
  for i, row in ipairs(common.rows(state, h, path)) do
    local time_s, part = row.time_s + first_channel_lag_s(h, row.dm), parts[1]
    for _, later in ipairs(parts) do
      part = later.start_s <= time_s and later or part
    end
    rows[i] = {
      file = part.path,
      snr = row.snr,
      stime = time_s - part.start_s,
      width = row.log2_samples,
      dm = row.dm,
      label = 0,
      chan_mask_path = "",
      num_files = 1,
    }
  end
  return tables.from_rows(rows, COLUMNS, state.inputs)
end

---@param t table
---@return boolean
function your.recognises(t)
  local columns = tables.state(t).columns
  for i = 1, 5 do
    if not columns[COLUMNS[i]] or #t > 0 and type(columns[COLUMNS[i]][1]) ~= (i == 1 and "string" or "number") then
      return false
    end
  end
  return not columns.time_s
end

---@param file string
---@param list string that names it
---@return table
local function header_in(file, list)
  local opened, stream = pcall(ws.open, file)
  if not opened then
    check.fail("%s names an observation that cannot be opened: %s", list, stream)
  end
  return streams.values(stream)
end

---Makes the function that gives the header of a file that the list names, or false if it is not there.
---@param path string
---@return fun(file: string): table|false
local function header_finder(path)
  local known = {}
  return function(file)
    if known[file] == nil then
      local found = system.stat(file) and file or (path:match "^.*/" or "") .. files.base_name(file)
      known[file] = system.stat(found) ~= nil and header_in(found, path)
      if not known[file] then
        local message = "%s: cannot find %s, whose header places its candidates and gives width_s"
        session.warn(message:format(path, format.printable(file)))
      end
    end
    return known[file]
  end
end

---The loaded list with our columns besides its own.
---@param t table
---@param path string
---@param opt table
---@return table
function your.convert(t, path, opt)
  local given, header_of, rows = common.header(opt), header_finder(path), {}
  local in_parts = opt.obs and #streams.state(opt.obs).steps[1].files > 1
  for i, row in ipairs(t:totable()) do
    local own = (in_parts or not given) and header_of(row.file)
    local h = given or own
    row.time_s = row.stime
    if h then
      row.time_s = (own and start_within(own, h) or 0) + row.stime - first_channel_lag_s(h, row.dm)
      row.width_s = 2 ^ row.width * h.tsamp_s
      common.place(row, h)
    end
    rows[i] = row
  end
  return common.candidates(rows, path, given)
end

return your
