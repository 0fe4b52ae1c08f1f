-- The prompt: reads statements, runs them and prints what they give.
local check = require "ws.check"
local complete = require "ws.shell.complete"
local dependencies = require "ws.shell.dependencies"
local errors = require "ws.errors"
local flags = require "ws.flags"
local guard = require "ws.c.guard"
local history = require "ws.shell.history"
local line = require "ws.c.line"
local lists = require "ws.lists"
local recorder = require "ws.record"
local show = require "ws.show"
local system = require "ws.c.system"

local prompt = {}

-- What a search will cost, and what it covered, should be seen without asking.
local SHOWN_WHEN_ASSIGNED = "plan|candidates|pulsars|batch"

local on_terminal = system.terminal_size(0) ~= nil
local history_path = os.getenv "WHISTLER_HISTORY" or os.getenv "HOME" and os.getenv "HOME" .. "/.whistler_history"
local pasted = {} ---@type string[] lines that came in one piece and wait their turn, the next one last
local inputs = 0

---@param code string what there is of the statement so far
---@return string|false|nil line false if a signal came instead; nil at the end of input
---@return integer? signal
local function next_line(code)
  if #pasted > 0 then
    return table.remove(pasted)
  end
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
  local lines = lists.split(text:gsub("\r\n?", "\n") .. "\n", "([^\n]*)\n")
  for i = #lines, 2, -1 do
    pasted[#pasted + 1] = lines[i]
  end
  return lines[1]
end

---What to run for the text typed. A `local` would be gone by the next line, so it becomes a global.
---@param typed string
---@return string
local function rewrite(typed)
  local topic = typed:match "^%s*%?%s*(.-)%s*$" or typed:match "^%s*([%w_.:]+)%?%s*$" or typed:match "^%s*help%s*()$"
  if topic then
    return type(topic) == "string" and topic ~= "" and ("help(%q)"):format(topic) or "help()"
  end
  local rest = typed:match "^%s*local%s+(.*)" or typed:match "^%s*return%s+(.*%S)"
  return rest and (load(rest) or typed:find "^%s*return") and rest or typed
end

---Whether more lines could mend the fault. A method without its brackets is far more often a slip.
---@param fault? string
---@return boolean
local function is_unfinished(fault)
  local stuck = { "function arguments expected", "unfinished string", "syntax error near" }
  for _, words in ipairs(stuck) do
    fault = fault and not fault:find(words, 1, true) and fault or nil
  end
  return fault ~= nil and fault:find "<eof>$" ~= nil
end

---Compiles as an expression, or else as statements.
---@param code string
---@param name string
---@return function? chunk
---@return string? fault from the reading that the user more likely meant
local function compile(code, name)
  local expression, expression_fault = load("return " .. code, "=" .. name, "t")
  if expression then
    return expression
  end
  local chunk, fault = load(code, "=" .. name, "t")
  if not fault or is_unfinished(fault) then
    return chunk, fault
  end
  local starts_as_value = code:find "^%s*[%d\"'{#-]" or fault:find "syntax error near '[^%w]"
  return nil, (starts_as_value or is_unfinished(expression_fault)) and expression_fault or fault
end

---Reads lines until they make a statement, or cannot become one.
---@return string|false|nil code as next_line
---@return integer? signal
local function read_statement()
  local code = ""
  while true do
    local text, signal = next_line(code)
    if not text then
      return text == nil and code ~= "" and code or text, signal
    end
    code = code .. text
    local chain_goes_on = (pasted[#pasted] or ""):find "^%s*[:.][%a_]"
    if not chain_goes_on and not is_unfinished(select(2, compile(rewrite(code), "input"))) then
      return code
    end
    code = code .. "\n"
  end
end

---@param code string
---@param chunk function
---@return boolean printed
local function evaluate(code, chunk)
  local results = table.pack(chunk())
  local name = code:match "^%s*([%a_][%w_]*)%s*$"
  if name and results.n == 1 and results[1] == nil and name ~= "nil" then
    error(errors.undefined(name), 0)
  elseif results.n > 0 then
    _G._ = results[1]
    show.print(table.unpack(results, 1, results.n))
  end
  local assigned = on_terminal and rawget(_G, code:match "^%s*([%a_][%w_]*)%s*=[^=]" or "")
  if check.is(assigned, SHOWN_WHEN_ASSIGNED) then
    show.print(assigned)
  end
  return results.n > 0
end

---@param code string
---@param chunk function
---@return boolean ok
---@return ws.Failure failure
local function run_and_record(code, chunk)
  local watching, finish = guard.call(dependencies.watch, chunk)
  if not watching then
    return false, finish
  end
  local ok, outcome = guard.call(evaluate, code, chunk)
  local recorded, failure = guard.call(function()
    require("ws.table.copies").report()
    local entry = { code = code, line = finish(), printed = outcome == true, failed = not ok }
    if ok or not outcome.signal then
      history.record(entry)
    end
    return ok and recorder.after_line(history.script_for)
  end)
  return ok and recorded, ok and failure or outcome
end

---@param typed string
---@return ws.Failure?
local function execute(typed)
  inputs = inputs + 1
  local code, name = rewrite(typed), "input " .. inputs
  errors.remember_source(name, code)
  local chunk, fault = compile(code, name)
  local ok, failure = false, errors.syntax_failure(fault, name)
  if chunk then
    ok, failure = run_and_record(code, chunk)
  end
  if ok then
    return nil
  end
  recorder.skip_line()
  io.stdout:flush()
  if failure.signal then
    io.stderr:write(on_terminal and "\n" or "", "interrupted\n")
  elseif not flags.is_exit(failure.value) or failure.value.message then
    io.stderr:write("error: ", errors.explain(failure, not code:find "\n" and name or nil), "\n")
  end
  return failure
end

---@param typed string
---@return boolean
local function asks_to_leave(typed)
  local word = typed:match "^%s*(%a+)%s*%(?%)?%s*$"
  return (word == "exit" or word == "quit") and rawget(_G, word) == nil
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
    local typed, signal = read_statement()
    if typed == nil or typed and asks_to_leave(typed) then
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
