-- Times of arrival in tempo2's format, which PINT reads too.
local check = require "ws.check"
local par = require "ws.fold.par"

local tempo2 = {}

local NEEDED = { "file", "site", "freq_mhz", "error_s", "mjd_day", "mjd_s" }
local FLAGS = { "snr", "tobs", "subint", "chan" }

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
      local value = (columns[flag == "tobs" and "length_s" or flag] or {})[i]
      words[#words + 1] = check.is(value, "number") and ("-%s %.6g"):format(flag, value) or nil
    end
    lines[#lines + 1] = table.concat(words, " ")
  end
  return table.concat(lines, "\n") .. "\n"
end

return tempo2
