-- What is shown of a table: a few of its rows, as text that fits a width.
local format = require "ws.format"
local lists = require "ws.lists"

---What a table's `__layout(t, width)` gives, for the terminal or a notebook to draw.
---@class ws.Layout
---@field title string
---@field rows? string[][] the first holds the headings
---@field right? boolean[] which columns are aligned to the right
---@field notes? string[] lines to go below

local show = {}

local MAX_ROWS, HEAD_ROWS, TAIL_ROWS = 15, 10, 3
local MAX_TEXT = 60
local ALWAYS_SHOWN = "reason" -- it comes last, yet is what a table of rejected rows is read for

---An identifier, most likely, of which every digit counts.
---@param value any
---@return boolean
local function is_long_integer(value)
  return math.type(value) == "integer" and math.abs(value + 0.0) >= 1e12
end

---Decimals that give the largest value six digits, less those that are zero in every row.
---@param values number[]
---@param name string
---@return string
local function number_pattern(values, name)
  local largest, least = 0, math.huge
  for _, value in ipairs(values) do
    if value - value == 0 and value ~= 0 and not is_long_integer(value) then
      largest, least = math.max(largest, math.abs(value)), math.min(least, math.abs(value))
    end
  end
  if largest >= 1e12 or least < 1e-6 then
    return "%.6g"
  end
  local function decimals_for(value, digits)
    return math.max(0, digits - 1 - math.floor(math.log(value, 10)))
  end
  local decimals = largest == 0 and 0 or math.max(decimals_for(largest, 5), decimals_for(least, 2))
  decimals = name:find "^mjd" and 11 or name == "time_s" and math.max(decimals, 5) or decimals
  decimals = (name == "period_s" or name == "period_bary_s") and decimals + 4 or decimals
  local needed = 0
  for _, value in ipairs(values) do
    needed = math.max(needed, #(("%." .. decimals .. "f"):format(value):match "%.(%d*[1-9])" or ""))
  end
  return "%." .. needed .. "f"
end

---@param column ws.Column
---@param name string
---@param shown integer[]
---@param most integer characters
---@return string[] cells under their heading
---@return integer width
local function cells_of(column, name, shown, most)
  local values = lists.take(column, shown)
  local pattern = type(values[1]) == "number" and number_pattern(values, name)
  for i, value in ipairs(values) do
    local text = format.printable(tostring(value))
    if math.type(value) == "float" or pattern and pattern ~= "%.0f" and not is_long_integer(value) then
      text = value ~= value and "nan" or (pattern or "%g"):format(value)
    end
    values[i] = format.shortened(text, most)
  end
  table.insert(values, 1, format.printable(name))
  local width = 0
  for _, cell in ipairs(values) do
    width = math.max(width, format.width(cell))
  end
  return values, width
end

---@param count integer
---@return integer[]
local function rows_to_show(count)
  local shown = lists.up_to(count <= MAX_ROWS and count or HEAD_ROWS)
  for i = count - TAIL_ROWS + 1, count > MAX_ROWS and count or -TAIL_ROWS do
    shown[#shown + 1] = i
  end
  return shown
end

---@param title string
---@param state ws.TableState
---@param width integer characters
---@return ws.Layout
function show.layout(title, state, width)
  local shown = rows_to_show(state.count)
  local grid, right, hidden = { { "" } }, { true }, {}
  for i, row in ipairs(shown) do
    grid[i + 1] = { tostring(row) }
  end
  local room = width - 3 - #tostring(state.count)
  local kept, kept_width
  if state.columns[ALWAYS_SHOWN] then
    kept, kept_width = cells_of(state.columns[ALWAYS_SHOWN], ALWAYS_SHOWN, shown, math.max(room // 2, #ALWAYS_SHOWN))
    room = room - kept_width - 2
  end
  for n, name in ipairs(state.names) do
    local cells = kept
    if name ~= ALWAYS_SHOWN then
      local taken
      cells, taken = cells_of(state.columns[name], name, shown, MAX_TEXT)
      room = room - taken - 2
    end
    if room < 0 and n > 1 and name ~= ALWAYS_SHOWN then
      hidden[#hidden + 1] = cells[1]
    else
      for i, cell in ipairs(cells) do
        table.insert(grid[i], cell)
      end
      right[#right + 1] = type(state.columns[name][1]) ~= "string"
    end
  end
  if #shown < state.count then
    table.insert(grid, HEAD_ROWS + 2, { ":" })
  end
  return { title = title, rows = grid, right = right, notes = { hidden[1] and "also: " .. table.concat(hidden, ", ") } }
end

---@param t table
---@return string
function show.text(t)
  local layout = getmetatable(t).__layout(t, require("ws.c.system").terminal_size(1) or 120)
  local block = format.block(layout.title, layout.rows or {}, layout.right)
  return table.concat({ block, table.unpack(layout.notes or {}) }, "\n  ")
end

return show
