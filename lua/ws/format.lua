-- Numbers and tables as text.
local lists = require "ws.lists"

local format = {}

---The shortest text that reads back as the same number, of the same kind.
---@type fun(value: number): string
format.exact = require("ws.c.column").exact

---@param seconds number
---@return string
function format.duration(seconds)
  local size = math.abs(seconds)
  if size >= 1 or size == 0 then
    return ("%.6g s"):format(seconds)
  end
  return size >= 1e-3 and ("%.6g ms"):format(seconds * 1e3) or ("%.6g us"):format(seconds * 1e6)
end

---@param bytes number
---@return string
function format.bytes(bytes)
  local units, unit = { "bytes", "KiB", "MiB", "GiB", "TiB" }, 1
  while bytes >= 1024 and unit < #units do
    bytes, unit = bytes / 1024, unit + 1
  end
  return (unit == 1 and "%.0f %s" or "%.1f %s"):format(bytes, units[unit])
end

---@param count integer
---@param noun string
---@return string
function format.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---Text from a file, without the control characters that would drive a terminal.
---@param text string
---@return string
function format.printable(text)
  text = text:gsub(utf8.len(text) and "%c" or "[%c\128-\255]", "?"):gsub("\194[\128-\159]", "?")
  return (text:gsub("\226\128[\168-\174]", "?"):gsub("\226\129[\166-\169]", "?")) -- these break or reverse lines
end

---@param text string
---@return integer
function format.width(text)
  return utf8.len(text) or #text
end

---Cuts between characters, and marks the cut.
---@param text string
---@param most integer characters
---@return string
function format.shortened(text, most)
  local is_long = format.width(text) > most
  return is_long and text:sub(1, utf8.len(text) and utf8.offset(text, most - 2) - 1 or most - 3) .. "..." or text
end

---Rows of cells as lines, with the columns lined up.
---@param rows string[][]
---@param right? true|boolean[] all columns, or which, are aligned to the right
---@return string[]
function format.align(rows, right)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, format.width(cell))
    end
  end
  for n, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local padding = (" "):rep(widths[i] - format.width(cell))
      cells[i] = (right == true or right and right[i]) and padding .. cell or cell .. padding
    end
    lines[n] = table.concat(cells, "  "):match "^.*%S" or ""
  end
  return lines
end

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---Text that stays text in a page.
---@param text string
---@return string
function format.html(text)
  return (text:gsub("[&<>\"']", ENTITIES))
end

---A title over indented, aligned rows.
---@param title string
---@param rows string[][]
---@param right? table<integer, boolean>
---@return string
function format.block(title, rows, right)
  return table.concat({ title, table.unpack(format.align(rows, right)) }, "\n  ")
end

---Breaks text into lines that fit the terminal.
---@param text string
---@param indent? string
---@return string
function format.wrap(text, indent)
  indent = indent or ""
  local room = math.max(30, math.min(100, require("ws.c.system").terminal_size(1) or 100) - #indent - 1)
  local lines = { "" }
  for word in text:gsub("`", ""):gmatch "%S+" do
    local line = lines[#lines]
    if line ~= "" and #line + 1 + #word > room then
      lines[#lines + 1] = word
    else
      lines[#lines] = line == "" and word or line .. " " .. word
    end
  end
  return indent .. table.concat(lines, "\n" .. indent)
end

---A title over terms and their wrapped meanings.
---@param title string
---@param rows string[][]
---@return string
function format.glossary(title, rows)
  local width, lines = 0, { title }
  for _, row in ipairs(rows) do
    width = math.max(width, #row[1] + 4)
  end
  for i, row in ipairs(rows) do
    lines[i + 1] = "  " .. row[1] .. format.wrap(row[2], (" "):rep(width)):sub(#row[1] + 3)
  end
  return table.concat(lines, "\n")
end

---A default, as the manual shows it.
---@param value any
---@return string
function format.brief(value)
  return type(value) == "number" and ("%.10g"):format(value) or format.literal(value)
end

---Plain data as Lua source: the same text for equal values, whatever order their keys were set in.
---@param value any numbers, strings, booleans, and lists or records of them
---@param depth? integer
---@return string
function format.literal(value, depth)
  if type(value) == "number" then
    return format.exact(value)
  elseif type(value) == "string" then
    return (("%q"):format(value):gsub("\\\n", "\\n"))
  elseif type(value) ~= "table" then
    return tostring(value)
  end
  local parts, named, inner = {}, {}, lists.deeper(depth)
  for i, item in ipairs(value) do
    parts[i] = format.literal(item, inner)
  end
  for key, item in pairs(value) do
    named[#named + 1] = type(key) == "string" and key .. " = " .. format.literal(item, inner) or nil
  end
  table.sort(named)
  return "{" .. table.concat(lists.append(parts, named), ", ") .. "}"
end

return format
