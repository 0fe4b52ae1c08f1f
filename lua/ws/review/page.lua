-- The frame of a report or a review: one HTML file that holds its own style and script.
local c = require "ws.c.canvas"
local embedded = require "ws.c.embedded"
local format = require "ws.format"

local page = {}

local POLICY = "default-src 'none'; img-src 'self' file: data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"

---@param name string of a file in ws/review/browser
---@return string
function page.source(name)
  return embedded["ws/review/browser/" .. name]
end

---An element whose content is text, whatever it looks like.
---@param name string
---@param text string
---@param attributes? string our own
---@return string
function page.element(name, text, attributes)
  local escaped = format.html(c.printable(text))
  return ("<%s%s>%s</%s>"):format(name, attributes and " " .. attributes or "", escaped, name)
end

---@param text string
---@return string
function page.warning(text)
  return page.element("p", text, 'class="warning"')
end

---@param png string
---@return string url that holds the picture
function page.inline(png)
  return "data:image/png;base64," .. c.base64(png)
end

---@param png string
---@param description string our own words
---@return string
function page.image(png, description)
  local width, height = (">I4I4"):unpack(png, 17)
  return ('<img alt="%s" width="%d" height="%d" src="%s">'):format(description, width, height, page.inline(png))
end

---@param title string
---@param body string[] HTML
---@param kind? "review" fills the window, where a report scrolls
---@return string
function page.document(title, body, kind)
  return table.concat({
    '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
    ('<meta http-equiv="Content-Security-Policy" content="%s">'):format(POLICY),
    '<meta name="viewport" content="width=device-width, initial-scale=1">\n<link rel="icon" href="data:,">',
    page.element("title", title),
    "<style>\n" .. page.source "style.css" .. "</style>",
    ('<body class="%s">'):format(kind or "report"),
    page.element("h1", title),
    table.concat(body, "\n"),
    "</body>\n</html>\n",
  }, "\n")
end

return page
