-- Cuts what was typed at the prompt, or into a notebook's cell, into statements, and compiles them.
local files = require "ws.files"
local lists = require "ws.lists"

---@class ws.Statement
---@field code string what is run for the text typed
---@field line integer where it starts
---@field chunk? function
---@field fault? string why there is no chunk

local statements = {}

local LONG_LINES = 50 -- compiling a longer statement at every line would take the square of its length

---What to run for the text typed. A `local` would be gone by the next line, so it becomes a global.
---@param typed string
---@return string
local function rewrite(typed)
  local text = files.trimmed(typed)
  local topic = text:match "^%?%s*(.*)" or text:match "^([%w_.:]+)%?$" or text == "help" and ""
  if topic then
    return topic ~= "" and ("help(%q)"):format(topic) or "help()"
  end
  local rest = typed:match "^%s*local%s+(.*)"
  rest = rest and rest:gsub("^([%w_]+)%s*<const>", "%1"):gsub("^[%w_, ]+$", "%0 = nil")
    or text:match "^return%s+(.*)"
  return rest and (load(rest) or typed:find "^%s*return") and rest or typed
end

---Whether more lines could mend the fault. A method without its brackets is far more often a slip.
---@param fault? string
---@return boolean
function statements.is_unfinished(fault)
  local stuck = { "function arguments expected", "unfinished string", "syntax error near" }
  for _, words in ipairs(stuck) do
    fault = fault and not fault:find(words, 1, true) and fault or nil
  end
  return fault ~= nil and fault:find "<eof>$" ~= nil
end

---Compiles as an expression, or else as statements. A fault is from the reading that the user more likely meant.
---@param typed string
---@param name string the chunk's
---@param line? integer
---@return ws.Statement
function statements.compile(typed, name, line)
  local code, above = rewrite(typed), ("\n"):rep((line or 1) - 1)
  local chunk, fault = load(above .. "return " .. code, "=" .. name, "t")
  if not chunk then
    local expression_fault = fault
    chunk, fault = load(above .. code, "=" .. name, "t")
    if fault and not statements.is_unfinished(fault) then
      local starts_as_value = code:find "^%s*[%d\"'{#-]" or fault:find "syntax error near '[^%w]"
      fault = (starts_as_value or statements.is_unfinished(expression_fault)) and expression_fault or fault
    end
  end
  return { code = code, line = line or 1, chunk = chunk, fault = fault }
end

---@param text string
---@return string[] lines the first one last, so that table.remove takes them in turn
function statements.stack(text)
  local lines, stack = lists.split(text:gsub("\r\n?", "\n") .. "\n", "([^\n]*)\n"), {}
  for i, line in ipairs(lines) do
    stack[#lines + 1 - i] = line
  end
  return stack
end

---@param line string
---@return boolean
local function is_blank(line)
  return not line:find "%S" or line:find "^%s*%-%-" ~= nil and not line:find "^%s*%-%-%[=*%["
end

---Whether the next line of code starts with what no statement can: a method, a field or an operator.
---@param waiting string[]
---@return boolean
local function is_continued(waiting)
  local at = #waiting
  while at > 0 and is_blank(waiting[at]) do
    at = at - 1
  end
  local line = waiting[at] or ""
  local start = line:match "^%s*([:.])[%a_]" or line:match "^%s*([+*/%%^<>&|])" or line:match "^%s*(%-)%s"
    or line:match "^%s+(%-)[^-]" or line:match "^%s*([.=~][.=])[^.]" or line:match "^%s*([%w_]+)"
  return start ~= nil and (not start:find "^[%w_]" or start == "and" or start == "or")
end

---Reads lines until they make a statement, or cannot become one.
---@param waiting string[] a stack of the lines that came in one piece
---@param more? fun(code: string): string|false|nil, integer? gives another line; false and a signal; or nil at the end
---@return string|false|nil typed
---@return integer? signal
function statements.read(waiting, more)
  local lines = {}
  while true do
    local text, signal = table.remove(waiting), nil
    if not text and more then
      text, signal = more(lines[1] and table.concat(lines, "\n") .. "\n" or "")
    end
    if not text then
      return text == nil and lines[1] and table.concat(lines, "\n") or text, signal
    end
    lines[#lines + 1] = text
    local is_inside = #lines > LONG_LINES and #(waiting[#waiting] or ""):match "^%s*" > #lines[1]:match "^%s*"
    if #lines == 1 and is_blank(text) or not (is_inside or is_continued(waiting)) then
      local typed = table.concat(lines, "\n")
      if not statements.is_unfinished(statements.compile(typed, "input").fault) then
        return typed
      end
    end
  end
end

---@param text string
---@param name string
---@return ws.Statement[] list as far as the first that has a fault
function statements.split(text, name)
  local waiting, list = statements.stack(text), {}
  local count = #waiting
  while waiting[1] and not (list[1] and list[#list].fault) do
    local first_line, typed = count - #waiting + 1, statements.read(waiting) --[[@as string]]
    list[#list + 1] = not is_blank(typed) and statements.compile(typed, name, first_line) or nil
  end
  return list
end

return statements
