-- Tables to and from FITS.
local c = require "ws.c.fits_table"
local check = require "ws.check"
local column = require "ws.c.column"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"
local suggest = require "ws.suggest"
local tables = require "ws.table"

local fits = {}

local MAX_COLUMNS = 999
local MAX_CARD_TEXT = 68
local MAX_CELL_BYTES = 28799 -- cfitsio's buffer
local HEADER_BYTES = 1 << 18 -- at most

-- The units that our columns' names end in, as FITS spells them. The first that fits is taken.
local UNITS = {
  { "m_s2", "m s-2" },
  { "per_s", "s-1" },
  { "cm3_s", "cm3 s-1" },
  { "mhz_s", "MHz s-1" },
  { "jy_ms", "Jy ms" },
  { "erg", "erg" },
  { "m_s", "m s-1" },
  { "s", "s" },
  { "ms", "ms" },
  { "hz", "Hz" },
  { "mhz", "MHz" },
  { "deg", "deg" },
  { "ev", "eV" },
  { "kev", "keV" },
  { "jy", "Jy" },
  { "dm", "pc cm-3" },
  { "mjd", "d" },
  { "mjd_inf", "d" },
}

---@param name string
---@return string?
local function unit_in(name)
  for _, unit in ipairs(UNITS) do
    local is_quantity = unit[1]:find "^dm" or unit[1]:find "^mjd"
    if name:find("_" .. unit[1] .. "$") or is_quantity and name == unit[1] then
      -- A compound such as erg_s or hz_s could be read in several ways.
      local before = name:match("([^_]+)_" .. unit[1] .. "$") or ""
      return not (" per erg hz jy km cm cm2 cm3 "):find(" " .. before .. " ", 1, true) and unit[2] or nil
    end
  end
end

---@param path string
---@param text any
---@return string
local function card_text(path, text)
  if type(text) ~= "string" or text:find "[^ -~]" or #text:gsub("'", "''") > MAX_CARD_TEXT then
    local message = "%s: a FITS column's name or unit is up to %d plain ASCII characters, not %s"
    check.fail(message, path, MAX_CARD_TEXT, check.describe(text))
  end
  return text
end

---@param path string
---@param name string
---@param values ws.Column
---@return string form
---@return integer bytes
local function form_of(path, name, values)
  local kind, whole, length = type(values[1]), column.survey(values)
  if length > MAX_CELL_BYTES or column.holds(values, "\0") then
    check.fail("%s: column '%s' holds a zero byte or text of over %d bytes", path, name, MAX_CELL_BYTES)
  end
  length = kind == "number" and 8 or math.max(length, 1)
  return kind == "string" and length .. "A" or kind == "boolean" and "L" or whole and "K" or "D", length
end

---@param state ws.TableState
---@param opt {units: table<string, string>?}
---@param path string
---@return string
function fits.encode(state, opt, path)
  if #state.names > MAX_COLUMNS then
    check.fail("%s: a FITS table has at most %d columns, and this has %d", path, MAX_COLUMNS, #state.names)
  end
  for name in pairs(opt.units or {}) do
    if not state.columns[name] then
      check.fail("%s: units: there is no column '%s'%s", path, name, suggest.hint(tostring(name), state.names))
    end
  end
  local columns, bytes = {}, HEADER_BYTES
  for i, name in ipairs(state.names) do
    local values = state.columns[name]
    local has_nulls, form, width = column.needs_nulls(values), form_of(path, name, values)
    local unit = (opt.units or {})[name] or state.units[name] or type(values[1]) ~= "string" and unit_in(name)
    columns[i] = {
      name = card_text(path, name),
      unit = unit and unit ~= "" and card_text(path, unit) or nil,
      form = has_nulls and "K" or form,
      has_nulls = has_nulls,
      values = values,
    }
    bytes = bytes + width * state.count
  end
  if bytes > c.MAX_BYTES then
    check.fail("%s would be over 1 GiB, the limit for a FITS table; save it as .csv or .npy", path)
  end
  return c.encode(path, columns, state.count)
end

---@param path string
---@param opt {extension: string?}
---@return table
function fits.load(path, opt)
  local stored, count = c.read(path, opt.extension)
  local state = { names = {}, columns = {}, count = count, inputs = { files.identity(path).path }, units = {} }
  local stems = tables.loaded_names(path, lists.map(stored, "name"))
  for i, each in ipairs(stored) do
    if #each == 0 then
      local message = "%s: left out column '%s', whose cells are long vectors, bits or complex numbers"
      session.warn(message:format(path, format.printable(stems[i])))
    end
    for element, values in ipairs(each) do
      local name = #each > 1 and stems[i] .. "_" .. element or stems[i]
      if state.columns[name] then
        check.fail("%s: two columns are named '%s'", path, name)
      end
      state.names[#state.names + 1], state.columns[name] = name, values
      state.units[name] = each.unit ~= "" and each.unit or nil
    end
  end
  return tables.new(state)
end

return fits
