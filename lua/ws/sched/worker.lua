-- A worker process: takes chunks of tasks from the main process, and sends back each outcome.
local Link = require "ws.sched.link"
local c = require "ws.c.workers"
local cache = require "ws.sched.cache"
local declare = require "ws.declare"
local library = require "ws.sched.library"
local pack = require "ws.sched.pack"
local task_hooks = require "ws.task_hooks"
local scope = require "ws.sched.scope"
local session = require "ws.c.session"
local settings = require "ws.settings"
local system = require "ws.c.system"
local task = require "ws.sched.task"
local unpack = require "ws.sched.unpack"

local LONGEST_WAIT_S = 3600

local exit = os.exit -- tasks are denied it

local link ---@type ws.Link
local job ---@type any
local generation, threads, waited_s = 0, 0, 0

local function wait()
  if c.wait({ link.channel }, LONGEST_WAIT_S)[1] == false then
    exit(0)
  end
end

---@param message ws.Message
local function tell(message)
  message.generation = generation
  local gone = link:send(message)
  while not gone do
    wait()
    gone = link:flush()
  end
end

---@return ws.Message
local function listen()
  while true do
    local message = link:receive()
    if message then
      return message
    end
    wait()
  end
end

---@param count integer
local function use_threads(count)
  if count ~= threads then
    threads = count
    settings.change { threads = count }
  end
end

---Asks the main process for a result that other workers may need too.
---@param key string
---@return table? entry nil if this worker is to compute it
local function claim(key)
  local asked_s = system.now()
  tell { kind = "claim", payload = pack(key) }
  local answer = listen()
  waited_s = waited_s + system.now() - asked_s
  if answer.kind == "shared" then
    return unpack(answer.payload)
  end
  use_threads(answer.number)
end

---@param entry table
local function publish(entry)
  tell { kind = "publish", payload = pack(entry) }
end

local HANDLERS = {} ---@type table<string, fun(message: ws.Message)>

function HANDLERS.start(message)
  local place = unpack(message.payload)
  generation, threads = message.generation, place.threads
  settings.change { device = place.device, threads = threads, memory = place.memory_bytes, workers = 1 }
  if place.low_priority then
    c.lower_priority()
  end
end

---@param sent table
local function take_job(sent)
  c.folder(sent.folder)
  package.path, package.cpath = sent.path, sent.cpath
  for name in pairs(package.loaded) do
    package.loaded[name] = library.is_shared(name) and package.loaded[name] or nil -- the file may have been edited
  end
  settings.change { quiet = sent.quiet }
  task_hooks.deliver("receive", unpack(sent.hooks))
  for _, definition in ipairs(sent.definitions) do
    declare.all()
    declare.define(unpack(definition, true))
  end
  job = { f = unpack(sent.f, true), inputs = {}, as_sent = sent.f }
end

function HANDLERS.job(message)
  job = nil
  local ok, why = pcall(take_job, unpack(message.payload))
  tell { kind = ok and "ready" or "broken", payload = pack(not ok and tostring(why)) }
end

---A function that returns nothing may have been meant to fill in an outside variable.
local function report_changed_upvalues()
  local as_sent = job.as_sent
  job.as_sent = nil
  if as_sent and pack(unpack(as_sent), true)[1] ~= pack(job.f, true)[1] then
    tell { kind = "changed" }
  end
end

---@param item any serialised, unless it is a simple value
---@param index integer
---@return string kind
---@return ws.Serialised outcome
local function attempt(item, index)
  local arrived = true
  if type(item) == "table" then
    arrived, item = pcall(unpack, item, true)
  end
  if not arrived then
    return "failed", pack { failure = { value = tostring(item) } }
  end
  local outcome, inputs = task.run(job, item, index)
  if job.as_sent and outcome.value == nil and not outcome.failure then
    pcall(report_changed_upvalues)
  end
  local packed, payload = pcall(pack, outcome)
  if not packed then
    outcome.value, outcome.failure = nil, { value = "its result cannot be returned: " .. tostring(payload) }
    payload = pack(outcome)
  elseif inputs then
    tell { kind = "read", number = index, payload = pack(inputs) }
  end
  return outcome.failure and "failed" or "done", payload
end

---Tasks that are slower than expected are handed back, so that idle workers can share them.
function HANDLERS.chunk(message)
  local chunk, until_s = unpack(message.payload), system.now() + message.seconds
  for i, index in ipairs(job and chunk.tasks or {}) do
    local from_s = system.now()
    if i > 1 and from_s > until_s then
      return tell { kind = "overran" }
    end
    waited_s = 0
    use_threads(chunk.threads)
    local kind, payload = attempt(chunk.items[i], index)
    io.stdout:flush()
    local seconds = system.now() - from_s - waited_s
    tell { kind = kind, number = index, from_s = from_s + waited_s, seconds = seconds, payload = payload }
  end
end

function HANDLERS.end_job()
  job = nil
  collectgarbage()
end

---Never returns, but Ctrl-C or SIGTERM raises.
---@param parent integer
return function(parent)
  link = Link.new(c.attach(parent))
  scope.enter()
  cache.others = { claim = claim, publish = publish }
  function session.note(text)
    tell { kind = "note", payload = pack(text) }
  end

  while true do
    local message = listen()
    HANDLERS[message.kind](message)
  end
end
