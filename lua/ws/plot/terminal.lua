-- What the terminal can show, and how to send it a picture.
local c = require "ws.c.canvas"
local check = require "ws.check"
local line = require "ws.c.line"
local system = require "ws.c.system"

---@class ws.Graphics
---@field protocol "kitty"|"iterm2"|"sixel"|"blocks"
---@field true_colour boolean
---@field cell_width number pixels
---@field cell_height number
---@field in_tmux boolean

local terminal = {}

local QUESTIONS = "\27[>0q\27[16t" -- its name and version, and the size of a cell
local PROTOCOLS = { "kitty", "iterm2", "sixel", "blocks" }
local BY_NAME = { { "kitty", "kitty" }, { "ghostty", "kitty" }, { "iterm", "iterm2" }, { "wezterm", "iterm2" } }
local KITTY_CHUNK = 4096

---@param answers string what the terminal said to QUESTIONS, and its device attributes
---@param getenv fun(name: string): string?
---@return ws.Graphics
function terminal.interpret(answers, getenv)
  local own_name, term = answers:match "\27P>|(.-)\27\\", getenv "TERM" or ""
  local name = (own_name or term .. " " .. (getenv "TERM_PROGRAM" or getenv "LC_TERMINAL" or "")):lower()
  local height, width = answers:match "\27%[6;([1-9]%d?%d?);([1-9]%d?%d?)t"
  local graphics = { protocol = "blocks", cell_width = tonumber(width) or 8, cell_height = tonumber(height) or 16 }
  graphics.true_colour = own_name ~= nil or getenv "COLORTERM" == "truecolor" or getenv "COLORTERM" == "24bit"
  graphics.in_tmux = name:find "tmux" ~= nil or not own_name and getenv "TMUX" ~= nil
  -- A multiplexer redraws only text, and cannot say what the terminal around it shows.
  if not graphics.in_tmux and not name:find "^screen" then
    graphics.protocol = (answers:match "\27%[%?%d*([%d;]*)c" or ""):gsub("$", ";"):find ";4;" and "sixel" or "blocks"
    for _, known in ipairs(BY_NAME) do
      graphics.protocol = name:find(known[1]) and known[2] or graphics.protocol
    end
  end
  return graphics
end

local answers ---@type string?

---@return ws.Graphics
function terminal.graphics()
  local is_terminal = system.terminal_size(1) and os.getenv "TERM" ~= "dumb"
  if is_terminal and not answers then
    io.stdout:flush()
    answers = c.ask_terminal(QUESTIONS)
    local typed = (answers or ""):gsub("\27P.-\27\\", ""):gsub("\27%[%??[%d;]*[ct]", "")
    line.unread(typed)
  end
  local graphics, chosen = terminal.interpret(answers or "", os.getenv), os.getenv "WHISTLER_GRAPHICS" or ""
  if chosen ~= "" then
    graphics.protocol = check.value("the environment", { "WHISTLER_GRAPHICS", PROTOCOLS }, chosen:lower())
  elseif not is_terminal then
    graphics.protocol = "blocks"
  end
  return graphics
end

---@param png string
---@param rows integer
---@return string[]
local function kitty_commands(png, rows)
  local text, commands = c.base64(png), {}
  for at = 1, #text, KITTY_CHUNK do
    local keys = at == 1 and ("a=T,f=100,q=2,r=%d,"):format(rows) or ""
    keys = keys .. (at + KITTY_CHUNK <= #text and "m=1" or "m=0")
    commands[#commands + 1] = "\27_G" .. keys .. ";" .. text:sub(at, at + KITTY_CHUNK - 1) .. "\27\\"
  end
  return commands
end

---What to write so that a rendered figure appears, `rows` high, with the cursor on the line after it.
---@param graphics ws.Graphics
---@param bytes string
---@param rows integer
---@return string
function terminal.encode(graphics, bytes, rows)
  if graphics.protocol == "blocks" then
    return bytes
  elseif graphics.protocol == "sixel" then
    return bytes .. "\n"
  end
  local commands = graphics.protocol == "kitty" and kitty_commands(bytes, rows)
    or { ("\27]1337;File=inline=1;size=%d;height=%d:%s\a"):format(#bytes, rows, c.base64(bytes)) }
  if not graphics.in_tmux then
    return table.concat(commands) .. "\n"
  end
  for i, command in ipairs(commands) do
    commands[i] = "\27Ptmux;" .. command:gsub("\27", "\27\27") .. "\27\\"
  end
  -- tmux does not know that the picture is there, so the room for it is made first.
  return ("%s\27[%dA%s\27[%dB"):format(("\n"):rep(rows), rows, table.concat(commands), rows)
end

return terminal
