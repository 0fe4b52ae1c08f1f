-- The frame of a report: one HTML file that needs nothing else.
local c = require "ws.c.canvas"

local page = {}

local STYLE = [[
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 2em; border-bottom: 1px solid #ddd }
img { max-width: 100%; height: auto }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0.15em 1.2em }
dt, .note { color: #666 }
dd { margin: 0; overflow-wrap: anywhere }
.warning { background: #fff3d6; border-left: 4px solid #e69f00; padding: 0.5em 0.8em }
.list { max-height: 70vh; overflow: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
td, th { padding: 0.2em 0.6em; text-align: right; white-space: nowrap }
th { position: sticky; top: 0; background: #fff; box-shadow: 0 1px #999 }
th button { font: inherit; border: 0; padding: 0; background: none; color: inherit; cursor: pointer }
th[aria-sort=ascending] button::after { content: " ▲" }
th[aria-sort=descending] button::after { content: " ▼" }
tbody tr:nth-child(even) { background: #f4f4f4 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 1em }
.figures.wide { grid-template-columns: 1fr; gap: 2em }
figure { margin: 0 }
figure:target { outline: 2px solid #0072b2 }
]]

-- Sorting the list puts the figures in the same order.
local SCRIPT = [[
for (const heading of document.querySelectorAll("th")) heading.onclick = () => {
  const sign = heading.getAttribute("aria-sort") == "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = document.querySelector("tbody"), text = row => row.cells[heading.cellIndex].textContent;
  const rows = [...body.rows].sort((a, b) => sign * (text(a) - text(b) || text(a).localeCompare(text(b))));
  body.replaceChildren(...rows);
  for (const link of body.querySelectorAll("a")) {
    const figure = document.querySelector(link.hash);
    figure.parentNode.append(figure);
  }
};
]]

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---An element whose content is text, whatever it looks like.
---@param name string
---@param text string
---@param attributes? string our own
---@return string
function page.element(name, text, attributes)
  local escaped = c.printable(text):gsub("[&<>\"']", ENTITIES)
  return ("<%s%s>%s</%s>"):format(name, attributes and " " .. attributes or "", escaped, name)
end

---@param png string
---@param description string our own words
---@return string
function page.image(png, description)
  local width, height = (">I4I4"):unpack(png, 17)
  local tag = '<img alt="%s" width="%d" height="%d" src="data:image/png;base64,%s">'
  return tag:format(description, width, height, c.base64(png))
end

---@param title string
---@param body string[] HTML
---@return string
function page.document(title, body)
  return table.concat({
    '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
    '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
    page.element("title", title),
    "<style>\n" .. STYLE .. "</style>",
    page.element("h1", title),
    table.concat(body, "\n"),
    "<script>\n" .. SCRIPT .. "</script>\n</html>\n",
  }, "\n")
end

return page
