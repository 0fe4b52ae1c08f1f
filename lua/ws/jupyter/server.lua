-- The process of a kernel that Jupyter talks to. It runs none of the user's code, so it can always answer.
-- It passes each request to the evaluator as "KIND JSON", and answers each message from there with "".
local Printed = require "ws.jupyter.printed"
local c = require "ws.c.jupyter"
local check = require "ws.check"
local connection = require "ws.jupyter.connection"
local guard = require "ws.c.guard"
local system = require "ws.c.system"
local wire = require "ws.jupyter.wire"

local server = {}

local TICK_S = 0.5
local GRACE_S = 2 -- for work to stop and remove its partial files
local QUEUE_S = 0.05 -- the longest gap between cells that were sent together
local MOST_REMEMBERED = 1 << 16 -- signatures, so that a message cannot be played again

local zeromq, key, link ---@type table, string, integer
local sockets = {} ---@type table<string, lightuserdata>
local printed ---@type ws.Printed
local parent_has_gone ---@type function
local latest ---@type ws.JupyterMessage? the request that output belongs to
local running ---@type ws.JupyterMessage? the request that the evaluator has
local waiting = {} ---@type ws.JupyterMessage[]
local seen, seen_before, nseen = {}, {}, 0
local started, interrupted, stopping = false, false, false

---@param kind string
---@param content table|string
---@param parent? ws.JupyterMessage
local function publish(kind, content, parent)
  local text = type(content) == "table" and wire.to_json(content) or content --[[@as string]]
  zeromq.send(sockets.iopub, wire.encode(key, { kind }, kind, text, parent or latest))
end

---@param socket lightuserdata
---@param request ws.JupyterMessage
---@param content? table|string nil if the request has no reply
local function finish(socket, request, content)
  if content then
    local text = type(content) == "table" and wire.to_json(content) or content --[[@as string]]
    zeromq.send(socket, wire.encode(key, request.route, (request.kind:gsub("_request$", "_reply")), text, request))
  end
  publish("status", { execution_state = "idle" }, request)
end

---@param socket lightuserdata
---@return ws.JupyterMessage?
local function receive(socket)
  local frames = zeromq.receive(socket)
  if not frames then
    return nil
  end
  local message, why_not = wire.decode(key, frames)
  if not message or key ~= "" and (seen[message.signature] or seen_before[message.signature]) then
    io.stderr:write("whistler: ignored a message: ", why_not or "it has come before", "\n")
    return nil
  elseif nseen == MOST_REMEMBERED then
    seen, seen_before, nseen = {}, seen, 0
  end
  seen[message.signature], nseen = true, nseen + 1
  return message
end

---The evaluator drops signals until it has started a cell, so one that comes sooner is kept for it.
local function interrupt()
  interrupted = running ~= nil and not started
  if started then
    c.signal "INT"
  end
end

---The requests that the server answers itself, even while a cell runs.
---@type table<string, fun(content: table): table>
local ANSWERS = {
  kernel_info_request = function()
    local version = require "ws.version"
    return {
      protocol_version = wire.VERSION,
      implementation = "whistler",
      implementation_version = version,
      language_info = { name = "lua", version = "5.4", mimetype = "text/x-lua", file_extension = ".lua" },
      banner = ("whistler %s. Type help() to begin."):format(version),
      help_links = {},
    }
  end,
  comm_info_request = function()
    return { comms = wire.object() }
  end,
  history_request = function()
    return { history = {} }
  end,
  interrupt_request = function()
    interrupt()
    return {}
  end,
  shutdown_request = function(content)
    stopping = true
    return { restart = content.restart == true }
  end,
}

---@param socket lightuserdata
---@param request ws.JupyterMessage|{aborted: boolean?}
local function take(socket, request)
  publish("status", { execution_state = "busy" }, request)
  if ANSWERS[request.kind] then
    local reply = ANSWERS[request.kind](request.content)
    reply.status = "ok"
    finish(socket, request, reply)
  elseif socket == sockets.control or request.aborted then
    finish(socket, request, request.aborted and { status = "aborted" } or nil)
  else
    running, latest = request, request.kind == "execute_request" and request or latest
    c.send(request.kind .. " " .. request.text)
  end
end

---The cells that were sent along with one that failed are not run.
local function abort_queued()
  local until_s = system.now() + GRACE_S
  while zeromq.poll({ sockets.shell }, QUEUE_S)[sockets.shell] and system.now() < until_s do
    local request = receive(sockets.shell) --[[@as table?]]
    if request then
      request.aborted, waiting[#waiting + 1] = request.kind == "execute_request", request
    end
  end
end

---The evaluator waits for the answer, so that what it prints next cannot come out first.
---@param text string
local function relay(text)
  local kind, content = text:match "^(%S*) (.*)"
  printed:read()
  printed:send(true)
  if kind == "reply" or kind == "failed" then
    ---@cast running -?
    if kind == "failed" and running.content.stop_on_error ~= false and not running.content.silent then
      abort_queued()
    end
    finish(sockets.shell, running, content ~= "" and content or nil)
    running, started, interrupted = nil, false, false
    return
  elseif kind == "started" then
    started = true
    if interrupted then
      interrupt()
    end
  else
    publish(kind, content)
  end
  c.send ""
end

---@return integer status the evaluator's
local function stop_evaluator()
  c.hang_up()
  if running then
    c.signal "TERM"
  end
  local until_s = system.now() + GRACE_S
  local status
  repeat
    if system.now() > until_s then
      c.signal "KILL"
    end
    zeromq.poll({}, 0.002)
    status = c.exit_status()
    printed:read()
  until status
  return status
end

---@param status integer
local function report_loss(status)
  local how = status > 128 and "was killed by signal " .. status - 128 or "exited with status " .. status
  local text = ("whistler %s, and its variables are lost"):format(how)
  io.stderr:write(printed.waiting.stderr, text, "\n")
  printed:send(true)
  if running then
    local failure = { ename = "KernelDied", evalue = text, traceback = { text } }
    publish("error", failure)
    failure.status, failure.execution_count = "error", 0
    finish(sockets.shell, running, failure)
  end
end

---Acts on a signal that has come, or on Jupyter's having gone.
local function take_signal()
  local calm, stop = guard.call(parent_has_gone)
  if not calm and stop.signal == guard.SIGINT then
    interrupt()
  elseif stop then
    stopping = true
  end
end

---Waits for something to do, and does it.
---@return boolean evaluator_lives
local function step()
  local polled = { sockets.hb, sockets.control, link }
  polled[#polled + 1] = printed.pipes.stdout
  polled[#polled + 1] = printed.pipes.stderr
  polled[#polled + 1] = not (running or waiting[1]) and sockets.shell or nil
  local ready = zeromq.poll(polled, not running and waiting[1] and 0 or printed:wait_s() or TICK_S)
  take_signal() -- one from just before the wait did not end it, and is not meant for a request that came since
  if ready[sockets.hb] then
    zeromq.send(sockets.hb, zeromq.receive(sockets.hb) or {})
  end
  local order = ready[sockets.control] and receive(sockets.control)
  if order then
    take(sockets.control, order)
  end
  printed:read()
  if ready[link] then
    local text = c.receive()
    if not text then
      return false
    end
    relay(text)
  elseif (printed:wait_s() or 1) < 1e-3 then
    printed:send()
  end
  local request = not running and (table.remove(waiting, 1) or ready[sockets.shell] and receive(sockets.shell))
  if request then
    take(sockets.shell, request)
  end
  return true
end

---@return fun(): boolean? has_gone whether the Jupyter that started this kernel has; never, if it cannot be seen
local function watch_parent()
  local path = ("/proc/%d"):format(math.tointeger(tonumber(os.getenv "JPY_PARENT_PID" or "")) or 0)
  local is_seen, next_s = system.stat(path) ~= nil, 0
  return function()
    if is_seen and system.now() > next_s then
      next_s = system.now() + TICK_S
      return not system.stat(path)
    end
  end
end

---Runs until it is shut down. Call it outside guard.call, since it passes signals on.
---@return integer status
function server.run()
  local lives = true
  publish("status", { execution_state = "starting" })
  while lives and not stopping do
    lives = step()
    take_signal()
  end
  local status = stop_evaluator()
  if not stopping then
    report_loss(status)
  end
  zeromq.close_all()
  return stopping and 0 or status
end

---Splits the process in two. Returns true in the server, which is then listening, and false in the evaluator.
---@param path string the connection file
---@return boolean
function server.start(path)
  local given = connection.read(path)
  parent_has_gone = watch_parent()
  local ends = c.split()
  if not ends then
    return false
  end
  zeromq, key, link, printed = require "ws.c.zeromq", given.key, ends.link, Printed.new(ends, publish)
  for channel, endpoint in pairs(given.endpoints) do
    local bound, socket = pcall(zeromq.bind, endpoint, channel == "iopub", given.curve_secret)
    sockets[channel] = bound and socket or check.fail("%s: %s", path, socket)
  end
  if key == "" then
    io.stderr:write("warning: ", path, " has no key, so whoever can reach its ports can run code as you\n")
  end
  return true
end

return server
