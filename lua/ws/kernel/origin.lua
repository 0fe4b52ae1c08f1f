-- Traces a line of a kernel's C back to the recipe that holds it.
local errors = require "ws.errors"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"

---@alias ws.Callers {file: string, line: integer}[] the user's frames where a kernel was defined

local origin = {}

local MAX_LEVELS = 30
local MAX_ERRORS = 4

---@return ws.Callers
function origin.callers()
  local callers = {}
  for level = 2, MAX_LEVELS do
    local frame = debug.getinfo(level, "Sl")
    if frame and frame.currentline > 0 and not frame.short_src:find "^whistler/.*%.lua$" then
      callers[#callers + 1] = { file = frame.source:match "^@(.*)" or frame.short_src, line = frame.currentline }
    end
  end
  return callers
end

---@param text string
---@param last integer
---@return integer
local function line_at(text, last)
  return select(2, text:sub(1, last):gsub("\n", "")) + 1
end

---The line on which `text` starts in the caller's file, nearest to the call if it is there twice.
---@param caller {file: string, line: integer}
---@param text string
---@return integer?
local function find_in(caller, text)
  local recipe = errors.source_of(caller.file):gsub("\r\n?", "\n")
  local best, at = nil, recipe:find(text, 1, true)
  while at and text ~= "" do
    local line = line_at(recipe, at - 1)
    best = best and math.abs(best - caller.line) < math.abs(line - caller.line) and best or line
    at = recipe:find(text, at + #text, true)
  end
  return best
end

---@param text string
---@param number integer
---@return string
local function line_of(text, number)
  return files.trimmed(lists.split(text .. "\n", "([^\n]*)\n")[number] or "")
end

---Such as "recipe.lua:12". Text that was joined from pieces is found by its one line.
---@param callers ws.Callers
---@param part string such as "body"
---@param text string
---@param line integer within the text
---@return string
function origin.place(callers, part, text, line)
  for _, caller in ipairs(callers) do
    local start, own = find_in(caller, text), line_of(text, line)
    local found = start and start + line - 1 or #own > 3 and find_in(caller, own)
    if found then
      return ("%s:%d"):format(caller.file, found)
    end
  end
  return ("line %d of %s"):format(line, part)
end

---The errors in a log from gcc, clang or NVRTC, each at the user's line.
---@param log string
---@param parts table<string, string>
---@param callers ws.Callers
---@return string
function origin.explain(log, parts, callers)
  local lines, seen, pending, count = {}, {}, nil, 0
  for entry in log:gmatch "[^\n]+" do
    pending = entry:match "error[^:]*: (.*)" or entry:match "undefined reference.*" or pending
    local part, number = entry:match "^([%w_]+)[:(](%d+)[:)]"
    if pending and parts[part] then
      local line = math.min(tonumber(number) --[[@as integer]], line_at(parts[part]:match "^(.-)%s*$", -1))
      local message = ("  %s: %s"):format(origin.place(callers, part, parts[part], line), pending)
      message = message:gsub(" %[%-W.*%]$", ""):gsub(" %(first use in this function%)", "")
      local follows_another = count > 0 and pending:find "ws_"
      if not seen[message] and not follows_another and count < MAX_ERRORS then
        lines[#lines + 1] = ("%s\n    | %s"):format(message, format.printable(line_of(parts[part], line)))
        seen[message], count = true, count + 1
      end
      pending = nil
    end
  end
  return lines[1] and table.concat(lines, "\n") or log:sub(1, 2000):match "^(.-)%s*$"
end

return origin
