-- Times of arrival in tempo2's format, which PINT reads too.
local check = require "ws.check"
local files = require "ws.files"
local lists = require "ws.lists"
local par = require "ws.fold.par"
local system = require "ws.c.system"
local tables = require "ws.table"

local tempo2 = {}

local NEEDED = { "file", "site", "freq_mhz", "error_s", "mjd_day", "mjd_s" }
local FLAGS = { "snr", "tobs", "subint", "chan" }
local FLAG_COLUMNS = { snr = "snr", tobs = "length_s", subint = "subint", chan = "chan" }
local MAX_BYTES = 1 << 28

---One word, which cannot be taken for a command, a comment or another format.
---@param name string
---@return string
local function label(name)
  return (name:find "^[JB]?%d%d" and "" or "./") .. name:gsub("[^!-~]", "_"):sub(1, 200)
end

---@param state ws.TableState
---@param _ table
---@param path string
---@return string
function tempo2.encode(state, _, path)
  local lines, columns = { "FORMAT 1" }, state.columns
  for i = 1, state.count do
    for at, name in ipairs(NEEDED) do
      if not check.is((columns[name] or {})[i], at <= 2 and "string" or "number") then
        check.fail("%s: a .tim file holds the table of archive:toas, whose columns row %d lacks", path, i)
      end
    end
    local mjd, site = par.mjd_text(columns.mjd_day[i], columns.mjd_s[i]), columns.site[i]:gsub("[^!-~]", "_")
    local error_us = math.max(1e6 * columns.error_s[i], 1e-4)
    local words = { ("%s %.6f %s %.4f %s"):format(label(columns.file[i]), columns.freq_mhz[i], mjd, error_us, site) }
    for _, flag in ipairs(FLAGS) do
      local value = (columns[FLAG_COLUMNS[flag]] or {})[i]
      words[#words + 1] = check.is(value, "number") and ("-%s %.6g"):format(flag, value) or nil
    end
    lines[#lines + 1] = table.concat(words, " ")
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param line string
---@return table? row
local function arrival_in(line)
  local words = lists.split(line)
  local day, fraction = (#(words[3] or "") < 100 and words[3] or ""):match "^(%-?%d+)(%.?%d*)$"
  local row = { file = words[1], freq_mhz = tonumber(words[2] or ""), site = words[5] }
  if not (day and row.site and row.freq_mhz and tonumber(words[4])) then
    return nil
  end
  row.mjd_day, row.mjd_s, row.error_s = tonumber(day), 86400.0 * tonumber("0" .. fraction), tonumber(words[4]) / 1e6
  row.mjd = row.mjd_day + row.mjd_s / 86400
  for i = 6, #words - 1 do
    local name = FLAG_COLUMNS[words[i]:match "^%-(.*)"]
    if name then
      row[name] = tonumber(words[i + 1])
    end
  end
  return row
end

---Commands such as TIME and INCLUDE would change what the other lines mean, so they are refused.
---@param path string
---@return table
function tempo2.load(path)
  local file, rows = files.identity(path), {}
  if system.read_file(path, math.min(file.bytes, 16)):find "HEADER_START" then
    check.fail("%s is a time series; for an observation, use ws.open", path)
  end
  for number, line in files.lines(files.read_text(path, MAX_BYTES)) do
    line = files.trimmed(line)
    if not (line == "" or line == "C" or line:find "^#" or line:find "^C%s" or line:upper():find "^FORMAT%s+1$"
        or line:upper():find "^MODE%s") then
      rows[#rows + 1] = arrival_in(line)
        or check.fail("%s, line %d: expected a time of arrival in tempo2's format 1, and no commands", path, number)
    end
  end
  return tables.from_rows(rows, lists.split "file freq_mhz mjd error_s site mjd_day mjd_s", { file.path })
end

return tempo2
