-- The prompt: reads statements, runs them and prints what they give.
local complete = require "ws.shell.complete"
local errors = require "ws.errors"
local evaluate = require "ws.shell.evaluate"
local guard = require "ws.c.guard"
local line = require "ws.c.line"
local lists = require "ws.lists"
local show = require "ws.show"
local statements = require "ws.shell.statements"
local system = require "ws.c.system"

local prompt = {}

local on_terminal = system.terminal_size(0) ~= nil
local history_path = os.getenv "WHISTLER_HISTORY" or os.getenv "HOME" and os.getenv "HOME" .. "/.whistler_history"
local pasted = {} ---@type string[] lines that came in one piece and wait their turn, the next one last
local inputs = 0

---@param code string what there is of the statement so far
---@return string|false|nil line false if a signal came instead; nil at the end of input
---@return integer? signal
local function next_line(code)
  io.stdout:flush()
  if not on_terminal then
    local ok, text = guard.call(io.read)
    return ok and text, not ok and (text.signal or guard.SIGINT) or nil
  end
  local text, signal = line.read(code == "" and "ws> " or "  > ", function(before, word)
    return complete.matches(code .. before, word)
  end)
  if not text then
    return text, signal
  end
  return table.remove(lists.append(pasted, statements.stack(text)))
end

---@param typed string
---@return ws.Failure?
local function execute(typed)
  inputs = inputs + 1
  local name = "input " .. inputs
  local statement = statements.compile(typed, name)
  errors.remember_source(name, statement.code)
  local failure = statement.fault and errors.syntax_failure(statement.fault, name)
    or evaluate.run(statement, show.print, on_terminal)
  if not failure then
    return nil
  end
  io.stdout:flush()
  local text = not failure.signal and evaluate.explain(failure, not statement.code:find "\n" and name or nil)
  if failure.signal then
    io.stderr:write(on_terminal and "\n" or "", "interrupted\n")
  elseif text then
    io.stderr:write("error: ", text, "\n")
  end
  return failure
end

---Runs until the input ends. Piped input that had an error gives status 1, unless `forgiving`.
---@param forgiving? boolean
---@return integer status
function prompt.run(forgiving)
  if on_terminal then
    line.start(history_path)
    print(("whistler %s. Type help() to begin; Tab completes; Ctrl-D leaves."):format(require "ws.version"))
  end
  local status = 0
  while true do
    local typed, signal = statements.read(pasted, next_line)
    if typed == nil or typed and evaluate.asks_to_leave(typed) then
      io.stdout:write(on_terminal and not typed and "\n" or "")
      return status
    elseif typed and typed:find "%S" then
      if on_terminal then
        line.remember(typed, history_path)
      end
      local failure = execute(typed)
      if failure then
        pasted, signal, status = {}, failure.signal, (on_terminal or forgiving) and 0 or 1
      end
    end
    if signal and (signal ~= guard.SIGINT or not on_terminal) then
      return 128 + signal
    end
  end
end

return prompt
