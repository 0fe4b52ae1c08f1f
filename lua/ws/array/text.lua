-- An array as the prompt prints it: a heading, and its corners.
local format = require "ws.format"

local GAP = "..."

---The positions shown along an axis, with false for the gap.
---@param length integer
---@param edge integer how many to keep at each end
---@return (integer|false)[]
local function shown(length, edge)
  local positions = {}
  for i = 1, math.min(length, 2 * edge + 1) do
    positions[i] = (length <= 2 * edge + 1 or i <= edge) and i or i > edge + 1 and length - 2 * edge - 1 + i
  end
  return positions
end

---@param value any
---@return string
local function element(value)
  if type(value) == "table" then
    return (("%.4g%+.4gi"):format(value.re, value.im):gsub("%-nan", "+nan"):gsub("^%+", ""))
  elseif math.type(value) == "float" then
    return value ~= value and "nan" or ("%.6g"):format(value)
  end
  return tostring(value)
end

---@param row ws.Array
---@param edge integer
---@return string[]
local function cells(row, edge)
  local texts = {}
  for i, at in ipairs(shown(#row, edge)) do
    texts[i] = at and element(row[at]) or GAP
  end
  return texts
end

---Adds a row of cells, led by its index, for each line that is shown.
---@param rows string[][]
---@param part ws.Array
---@param index string
---@param edges {rows: integer, columns: integer}
local function add_rows(rows, part, index, edges)
  if #part.shape == 1 then
    rows[#rows + 1] = { index, table.unpack(cells(part, edges.columns)) }
    return
  end
  for _, at in ipairs(shown(#part, edges.rows)) do
    if #rows > 24 then
      rows[#rows] = { GAP }
    elseif at then
      add_rows(rows, part[at], ("%s[%d]"):format(index, at), edges)
    else
      rows[#rows + 1] = { GAP }
    end
  end
end

---@param array ws.Array
---@return string
return function(array)
  local shape, rows = array.shape, {}
  local heading = ("array [%s] of %s on %s"):format(table.concat(shape, ", "), array.dtype, array.device)
  if array.size > 0 then
    local columns = array.dtype:find "complex" and 2 or #shape == 1 and 4 or 3
    add_rows(rows, array, "", { rows = #shape > 2 and 1 or 3, columns = columns })
  end
  return table.concat({ heading, table.unpack(format.align(rows, true)) }, "\n")
end
