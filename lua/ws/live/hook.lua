-- Runs the function of --on-pulse in a process of its own, so that a slow or failing one cannot stall the search.
-- Each row goes there as a line, and its cut-out as a temporary file. The answer is one byte, when it is done.
local c = require "ws.c.live"
local c_stream = require "ws.c.stream"
local check = require "ws.check"
local format = require "ws.format"
local io_log = require "ws.record.io_log"
local lists = require "ws.lists"
local session = require "ws.c.session"
local streams = require "ws.stream"
local system = require "ws.c.system"
local watch = require "ws.record.watch"

local hook = {}

local MOST_WAITING, MOST_CUTOUT_BYTES = 10000, 2 << 30
local PATIENCE_S = 10 -- at the start and the end, for any one answer
local DONE, WANTS_ROW, WANTS_CUTOUT = ".", "r", "c"
local HEADER = { "source", "telescope", "beam", "ra_deg", "dec_deg", "mjd", "mjd_day", "mjd_s", "tsamp_s", "nchan" }
lists.append(HEADER, { "freq_lo_mhz", "freq_hi_mhz" })

---@param parent userdata
---@return fun(): string?
local function lines_from(parent)
  local text = ""
  return function()
    while not text:find "\n" do
      local more = c.receive(parent, PATIENCE_S)
      if not more then
        return nil
      end
      text = text .. more
    end
    local line
    line, text = text:match "(.-)\n(.*)"
    return line
  end
end

---In the other process.
---@param path string
function hook.serve(path)
  local parent = assert(c.parent())
  local handle = dofile(path)
  if type(handle) ~= "function" then
    check.fail("%s: must return a function, as in: return function(row, cutout) print(row.dm) end", path)
  end
  local shape = debug.getinfo(handle, "u")
  c.send(parent, (shape.isvararg or shape.nparams > 1) and WANTS_CUTOUT or WANTS_ROW)
  for line in lines_from(parent) do
    local row, file = assert(load("return " .. line, "=row", "t", { nan = 0 / 0, inf = 1 / 0 }))()
    row.header = file.header
    local done, fault = pcall(function()
      handle(row, file.path and ws.open(file.path))
    end)
    if not done then
      session.warn(("--on-pulse failed on %s: %s"):format(row.id, tostring(fault)))
    end
    io.stdout:flush()
    collectgarbage() -- which closes the cut-out
    if file.path then
      os.remove(file.path) -- in case the search has been killed
    end
    c.send(parent, DONE)
  end
end

---@class ws.Hook
---@field path string
---@field child userdata to be closed after the hook
---@field waiting {id: string, line: string, file: string?, bytes: integer}[] in order; the first is being handled
---@field sent integer how many of them have been sent whole
---@field offset integer bytes of the next that have
---@field bytes integer of their cut-outs
---@field since_s number when the first was begun
---@field warned table<string, boolean>
---@field stem? string of the cut-outs' files, if the function takes them
---@field files integer how many there have been
local Hook = {}
Hook.__index = Hook

function Hook:spawn()
  local code = ('require("ws.live.hook").serve(%q)'):format(self.path)
  local child, fault = c.spawn({ "--no-record", "--quiet", "-e", code }, self.child)
  if not child then
    check.fail("cannot start a process for --on-pulse: %s", fault)
  end
  self.child, self.sent, self.offset = child, 0, 0
end

---Fails unless the file gives a function.
---@param path string
---@return ws.Hook
function hook.start(path)
  if not system.stat(path) then
    check.fail("%s: there is no such file for --on-pulse", path)
  end
  local self = setmetatable({ path = path, waiting = {}, bytes = 0, warned = {}, files = 0 }, Hook)
  self:spawn()
  watch.keep_code(path)
  local answer = c.receive(self.child, PATIENCE_S)
  if (answer or "") == "" then
    c.stop(self.child)
    check.fail("%s: did not give --on-pulse a function%s", path, answer and (" in %d s"):format(PATIENCE_S) or "")
  end
  if answer == WANTS_CUTOUT then
    self.stem = os.tmpname()
    debug.setuservalue(self.child, self.stem .. "*")
  end
  return self
end

function Hook:forget_first()
  local first = table.remove(self.waiting, 1)
  self.sent, self.bytes = self.sent - 1, self.bytes - first.bytes
  if first.file then
    os.remove(first.file)
  end
  self.warned, self.since_s = self.waiting[1] and self.warned or {}, system.now()
end

---Sends what there is room for, and takes the answers.
---@param wait_s number
---@return boolean progress
function Hook:exchange(wait_s)
  while self.waiting[self.sent + 1] do
    local line = self.waiting[self.sent + 1].line
    self.offset = self.offset + c.send(self.child, line:sub(self.offset + 1))
    if self.offset < #line then
      break
    end
    self.sent, self.offset = self.sent + 1, 0
  end
  local answers = c.receive(self.child, wait_s)
  for _ in (answers or ""):gmatch("%" .. DONE) do
    self:forget_first()
  end
  if not answers and self.waiting[1] then
    session.warn(("--on-pulse: its process ended on %s, and is started again"):format(self.waiting[1].id))
    self:forget_first()
    self:spawn()
  end
  return answers ~= ""
end

---Once until it has caught up.
---@param message string
function Hook:warn(message)
  if not self.warned[message] then
    session.warn("--on-pulse: " .. message)
  end
  self.warned[message] = true
end

---@param row table
---@param running ws.LiveSearch
---@return string? path
---@return integer bytes
function Hook:save_cutout(row, running)
  local cutout = self.stem and running:cutout(row)
  if not cutout then
    return nil, 0
  elseif self.bytes > MOST_CUTOUT_BYTES or running.pace and running.pace.warned_s then
    self:warn "it or the search has fallen behind, so some rows come without their cut-outs"
    return nil, 0
  end
  local _ <close> = io_log.pause()
  self.files = self.files + 1
  local path = ("%s_%d.fil"):format(self.stem, self.files)
  local saved, fault = pcall(c_stream.save, cutout, path, 0)
  if not saved then
    session.warn(("--on-pulse: %s comes without its cut-out: %s"):format(row.id, fault))
    return nil, 0
  end
  row.cutout_time_s = row.time_s - streams.values(cutout).start_s
  return path, system.stat(path).bytes
end

---Never waits for the function.
---@param rows table[]
---@param running ws.LiveSearch
function Hook:give(rows, running)
  self:exchange(0)
  if not self.waiting[1] then
    self.since_s = system.now()
    if rows[1] and not c.receive(self.child, 0) then
      session.warn "--on-pulse: its process has ended, and is started again"
      self:spawn()
    end
  elseif system.now() > self.since_s + PATIENCE_S then
    self:warn(("it has spent over %d s on one row, and later ones must wait"):format(PATIENCE_S))
  end
  for _, row in ipairs(rows) do
    if #self.waiting >= MOST_WAITING then
      self:warn(("it is %d rows behind, so later ones are left out until it gains"):format(MOST_WAITING))
    else
      local file, bytes = self:save_cutout(row, running)
      local header = lists.pick(streams.values(running.recorded), HEADER)
      local line = ("%s, %s\n"):format(format.literal(row), format.literal { header = header, path = file })
      table.insert(self.waiting, { id = row.id, line = line, file = file, bytes = bytes })
      self.bytes = self.bytes + bytes
      self:exchange(0)
    end
  end
end

---Waits for the rows that remain, for as long as it gets through them.
function Hook:__close()
  local until_s, note_s = system.now() + PATIENCE_S, system.now() + 1
  while self.waiting[1] and system.now() < until_s do
    if system.now() > note_s then
      session.note(("waiting for --on-pulse, with %d not done"):format(#self.waiting))
      note_s = math.huge
    end
    until_s = self:exchange(0.1) and system.now() + PATIENCE_S or until_s
  end
  if self.waiting[1] then
    local message = "--on-pulse: it has spent %d s on %s, so it is stopped with %d not done"
    session.warn(message:format(PATIENCE_S, self.waiting[1].id, #self.waiting))
  else
    c.dismiss(self.child)
    repeat -- while it closes its own files
      local answer = c.receive(self.child, PATIENCE_S)
    until (answer or "") == ""
  end
end

return hook
