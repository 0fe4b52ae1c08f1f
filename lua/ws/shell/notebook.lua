-- A Jupyter kernel's evaluator: runs cells as the prompt runs a paste. ws.jupyter.server sends it the requests.
local c = require "ws.c.jupyter"
local complete = require "ws.shell.complete"
local display = require "ws.jupyter.display"
local errors = require "ws.errors"
local evaluate = require "ws.shell.evaluate"
local guard = require "ws.c.guard"
local help = require "ws.help"
local show = require "ws.show"
local statements = require "ws.shell.statements"
local wire = require "ws.jupyter.wire"

local notebook = {}

local count = 0 -- of the cells that were run
local silent = false

---@param kind string
---@param content table
local function publish(kind, content)
  if not silent then
    c.exchange(kind .. " " .. wire.to_json(content))
  end
end

---@type ws.Notebook
local OUTPUT = {
  values = function(...)
    local content = display.values(...)
    if content.data["text/html"] then
      publish("display_data", content)
    else
      print(content.data["text/plain"])
    end
  end,
  figure = function(...)
    publish("display_data", display.figure(...))
  end,
}

---@param ... any
local function show_result(...)
  local content = display.values(...)
  content.execution_count = count
  publish("execute_result", content)
end

---Only a cell's last call shows what it returns, and not if it ends in a semicolon or has shown it already.
---@param code string
---@param is_last boolean
---@return fun(...)?
local function shower_of(code, is_last)
  if load(code) and (not is_last or code:find ";%s*$" or code:find "^%s*ws%.show%f[^%w_]") then
    return nil
  end
  return is_last and show_result or show.print
end

---Nothing runs unless the whole cell compiles.
---@param text string
---@param name string
---@return ws.Failure?
local function run_cell(text, name)
  errors.remember_source(name, text)
  local ok, list = guard.call(statements.split, text, name)
  if not ok then
    return list
  elseif list[1] and list[#list].fault then
    return errors.syntax_failure(list[#list].fault, name)
  end
  for i, statement in ipairs(list) do
    local failure = evaluate.run(statement, shower_of(statement.code, i == #list), true)
    if failure then
      local outer = failure[#failure] -- a statement that is a call leaves no frame of its own
      local has_frame = outer and outer.file == name and outer.line >= statement.line
      failure[#failure + 1] = not has_frame and { file = name, line = statement.line } or nil
      return failure
    end
  end
end

---@param failure ws.Failure
---@param obvious? string
---@return table? content nil if it is no error
local function error_content(failure, obvious)
  local text = failure.signal and "interrupted" or evaluate.explain(failure, obvious)
  return text and {
    ename = failure.signal and "KeyboardInterrupt" or "error",
    evalue = text:match "[^\n]*",
    traceback = { failure.signal and text or "error: " .. text },
  } or nil
end

---@param content table
---@return string before the cursor
---@return string after
local function around_cursor(content)
  local code = content.code
  local at = math.type(content.cursor_pos) == "integer" and content.cursor_pos >= 0
    and utf8.offset(code, content.cursor_pos + 1) or #code + 1
  return code:sub(1, at - 1), code:sub(at)
end

---@type table<string, fun(content: table): table>
local ANSWERS = {}

function ANSWERS.execute_request(content)
  silent = content.silent == true
  local is_counted = not silent and content.store_history ~= false
  count = count + (is_counted and 1 or 0)
  local name, leaves = is_counted and "cell " .. count or "cell", evaluate.asks_to_leave(content.code)
  publish("execute_input", { code = content.code, execution_count = count })
  c.exchange "started "
  local failure = not leaves and run_cell(content.code, name)
  local reply = failure and error_content(failure, not content.code:find "\n" and name or nil)
  if reply then
    publish("error", reply)
    reply.status = "error"
  else
    reply = { payload = { leaves and { source = "ask_exit", keepkernel = false } or nil } }
    reply.user_expressions = wire.object()
  end
  reply.execution_count = count
  return reply
end

function ANSWERS.complete_request(content)
  local before = around_cursor(content)
  local word, matches = complete.at_end(before)
  local cursor = utf8.len(before, 1, -1, true)
  local first = cursor - utf8.len(word, 1, -1, true)
  return { matches = matches, cursor_start = first, cursor_end = cursor, metadata = wire.object() }
end

function ANSWERS.inspect_request(content)
  local before, after = around_cursor(content)
  local value, class = complete.subject_of(before .. after:match "^[%w_]*")
  local text = class and help.on_class(class) or help.on_value(value)
  text = value ~= nil and type(value) ~= "function" and show.text(value) .. (text and "\n\n" .. text or "") or text
  return { found = text ~= nil, data = wire.object { ["text/plain"] = text }, metadata = wire.object() }
end

function ANSWERS.is_complete_request(content)
  local list = statements.split(content.code, "cell")
  local fault = list[1] and list[#list].fault
  local status = not fault and "complete" or statements.is_unfinished(fault) and "incomplete" or "invalid"
  return { status = status, indent = status == "incomplete" and "  " or nil }
end

---@param kind string
---@param content table
---@return string text for the server
local function answer(kind, content)
  if not ANSWERS[kind] then
    return "reply "
  end
  local ok, reply = false, { value = "the request has no code" } ---@type boolean, any
  if type(content.code) == "string" and kind == "execute_request" then
    ok, reply = true, ANSWERS[kind](content) -- its statements have guards of their own
  elseif type(content.code) == "string" then
    ok, reply = guard.call(ANSWERS[kind], content)
  end
  reply = ok and reply or error_content(reply) or {}
  reply.status = reply.status or ok and "ok" or "error"
  return (ok and reply.status == "error" and "failed " or "reply ") .. wire.to_json(reply)
end

---Runs until the server hangs up.
---@return integer status
function notebook.run()
  show.notebook = OUTPUT
  local request = c.receive()
  while request do
    local calm, stop = guard.call(os.time) -- takes a signal that came too late for the last cell
    if not calm and stop.signal ~= guard.SIGINT then
      return 128 + stop.signal
    end
    local kind, text = request:match "^(%S*) (.*)"
    request = c.exchange(answer(kind, wire.from_json(text) or {}))
  end
  return 0
end

return notebook
