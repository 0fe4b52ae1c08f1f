-- Values and figures as a notebook shows them.
local canvas = require "ws.c.canvas"
local check = require "ws.check"
local format = require "ws.format"
local show = require "ws.show"
local wire = require "ws.jupyter.wire"

local display = {}

local CSS_PIXELS_AN_INCH = 96
local WIDEST = 1 << 20 -- characters

---@param text string
---@return string
local function preformatted(text)
  return "<pre>" .. format.html(text) .. "</pre>"
end

---@param rows string[][] the first holds the headings
---@param right? table<integer, boolean>
---@return string
local function table_html(rows, right)
  local lines = {}
  for n, row in ipairs(rows) do
    local cells, tag = {}, n == 1 and "th" or "td"
    for i = 1, math.max(#rows[1], #row) do
      local style = "white-space:pre;text-align:" .. (right and right[i] and "right" or "left")
      cells[i] = ('<%s style="%s">%s</%s>'):format(tag, style, format.html(row[i] or ""), tag)
    end
    lines[n] = "<tr>" .. table.concat(cells) .. "</tr>"
  end
  local html = '<div style="overflow-x:auto"><table><thead>%s</thead><tbody>%s</tbody></table></div>'
  return html:format(lines[1], table.concat(lines, "\n", 2))
end

---What the prompt prints for a table, with its rows as HTML and no column left out.
---@param t table
---@return string? html nil if it shows no rows
local function html_of(t)
  local layout = getmetatable(t).__layout(t, WIDEST) ---@type ws.Layout
  local notes = table.concat(layout.notes or {}, "\n")
  return layout.rows and preformatted(layout.title) .. table_html(layout.rows, layout.right)
    .. (notes ~= "" and preformatted(notes) or "")
end

---@param ... any
---@return table content of a message that shows them
function display.values(...)
  local values, parts, has_rows = table.pack(...), {}, false
  for i = 1, values.n do
    local rows = check.is(values[i], "table") and html_of(values[i])
    parts[i] = rows or preformatted(show.text(values[i]))
    has_rows = has_rows or parts[i] == rows
  end
  -- Without these classes, text between dollar signs would be set as mathematics.
  local html = has_rows and '<div class="tex2jax_ignore mathjax_ignore">' .. table.concat(parts) .. "</div>" or nil
  return { data = { ["text/plain"] = show.all(...), ["text/html"] = html }, metadata = wire.object() }
end

---@param png string
---@param width_in number
---@param title? string
---@return table content
function display.figure(png, width_in, title)
  return {
    data = { ["image/png"] = canvas.base64(png), ["text/plain"] = title and "figure: " .. title or "figure" },
    metadata = { ["image/png"] = { width = math.floor(CSS_PIXELS_AN_INCH * width_in) } },
  }
end

return display
