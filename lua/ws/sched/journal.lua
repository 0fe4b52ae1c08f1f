-- What a run keeps so that --resume need not repeat it. A journal holds a run's maps by number, from 1. A map's
-- entries are serialised: each finished task's outcome under its number, and under other numbers what is named below.
-- A task's number is its index, or the hash of its key if the job has `identity`.
local Job = require "ws.sched.job"
local c = require "ws.c.journal"
local check = require "ws.check"
local files = require "ws.files"
local format = require "ws.format"
local pack = require "ws.sched.pack"
local serialised = require "ws.sched.serialised"
local sandbox = require "ws.c.sandbox"
local script = require "ws.sched.script"
local session = require "ws.c.session"
local settings = require "ws.settings"
local system = require "ws.c.system"
local unpack = require "ws.sched.unpack"
local workers = require "ws.c.workers"

local journals = {}

local FINGERPRINT, TOTAL = 0, -1 -- and at TOTAL - number, the files that a task was first to read
local RECIPE_MAP = 0
local LARGE_BYTES, BYTES_A_SECOND = 1 << 20, 200e6
local WORK_A_WRITE = 10 -- times as long is spent on tasks as on the journal, at least
local START_AFRESH = "run without --resume to start afresh"

---@class ws.Journal
---@field handle userdata
---@field path string
---@field hidden boolean
---@field maps integer
---@field tasks integer that it holds
---@field resuming boolean
---@field broken? boolean a write has failed
---@field has_news? boolean a task has run, so later maps may rightly differ from those in it

local open = {} ---@type table<string, ws.Journal|false>

---@class ws.Book the part of a journal that belongs to one map
---@field journal ws.Journal
---@field job ws.Job
---@field map integer
---@field numbers integer[] by index; empty if they are the same
---@field next_commit_s number
---@field trail? table[] what else the tasks in the total gave, while none has failed
---@field total_bytes integer
---@field total_saved_s number
local Book = {}
Book.__index = Book

---@param journal ws.Journal
---@param map integer
---@param task integer
---@return ws.Serialised?
local function get(journal, map, task)
  local text = c.text(journal.handle, map, task, 1)
  local payload = text and serialised.awaiting(text)
  for part = 2, payload and #payload or 0 do
    c.fill(journal.handle, map, task, part, payload[part])
  end
  return payload
end

---Each command has its own journal, and so has each of Slurm's copies of one.
---@return string?
local function hidden_path()
  local command = script.command()
  local copy = ("%s %s"):format(os.getenv "SLURM_ARRAY_TASK_ID" or "", os.getenv "SLURM_PROCID" or "0")
  return command and (".whistler-%s.journal"):format(serialised.hash { command, copy })
end

---@param journal ws.Journal
local function check_recipe(journal)
  local hash, kept = serialised.hash { script.versioned_text() }, get(journal, RECIPE_MAP, FINGERPRINT)
  if journal.resuming and kept and unpack(kept) ~= hash then
    c.close(journal.handle)
    check.fail("cannot resume from %s: the recipe or whistler has changed since; %s", journal.path, START_AFRESH)
  elseif not (journal.resuming and kept) then
    c.clear(journal.handle, RECIPE_MAP, math.maxinteger)
    c.put(journal.handle, RECIPE_MAP, FINGERPRINT, pack(hash))
  end
  if journal.resuming and not kept then
    session.warn "there is no earlier run to resume, so this one starts at the beginning"
  end
end

---A hidden journal is a precaution, so the work goes on where none can be kept.
---@param path string
---@param hidden boolean
---@return ws.Journal|false
local function start(path, hidden)
  local handle, why, busy = c.open(path)
  if not handle and hidden and busy then
    check.fail "the same command is already running in this folder; wait for it, or give this one --journal FILE"
  elseif not handle and not hidden then
    check.fail("%s", why)
  elseif not handle then
    session.warn(("this run cannot be resumed: %s; --journal names another place"):format(why))
    return false
  end
  local journal = { handle = handle, path = path, hidden = hidden, maps = 0, tasks = 0 }
  journal.resuming = settings.change().resume
  check_recipe(journal)
  return journal
end

---@param job ws.Job
---@return ws.Journal?
local function journal_for(job)
  -- A journal can hold compiled code, and a recipe in the sandbox could write one.
  local given = sandbox.is_on() and "none" or job.opt.journal or settings.change().journal
  local hidden = given == "auto"
  local path = hidden and hidden_path() or not hidden and given ~= "none" and given
  if not path then
    return nil
  end
  local key = hidden and path or (path:find "^/" and "" or workers.folder() .. "/") .. path
  if open[key] == nil then
    open[key] = start(path, hidden)
  end
  return open[key] or nil
end

---@param inputs ws.FileIdentity[]
function Book:check_inputs(inputs)
  for _, file in ipairs(inputs) do
    if not files.is_unchanged(file) then
      check.fail("cannot resume from %s: %s has changed since; %s", self.journal.path, file.path, START_AFRESH)
    end
  end
end

---@param saved {value: any, through: integer, trail: table[]}
function Book:restore_total(saved)
  local job = self.job
  for _, outcome in ipairs(saved.trail) do
    Job.replay(outcome, outcome.index)
  end
  job.total.value, job.next, job.settled, self.trail = saved.value, saved.through + 1, saved.through, saved.trail
end

function Book:resume()
  local job, handle = self.job, self.journal.handle
  local index_of = {}
  for index, number in ipairs(self.numbers) do
    index_of[number] = index
  end
  local task = c.next(handle, self.map, math.mininteger)
  while task do
    if task < TOTAL then
      self:check_inputs(unpack(self:get(task)))
    elseif task == TOTAL and job.total then
      self:restore_total(unpack(self:get(task)))
    elseif index_of[task] or not job.identity and task >= job.next then
      job:settle(index_of[task] or task, { resumed = true })
    end
    task = c.next(handle, self.map, task)
  end
  self.journal.tasks = self.journal.tasks + job.settled
  session.note(("resuming: %d of %s already done"):format(job.settled, format.count(job.count, "task")))
end

---@param fingerprint string
function Book:begin(fingerprint)
  local journal, kept = self.journal, self:get(FINGERPRINT)
  if kept and unpack(kept) == fingerprint then
    return self:resume()
  elseif kept and not journal.has_news then
    local message = "cannot resume from %s: the tasks of %s, or the options, values or files that they use, have "
      .. "changed since; %s"
    check.fail(message, journal.path, self.job.title, START_AFRESH)
  end
  c.clear(journal.handle, self.map, self.map)
  c.put(journal.handle, self.map, FINGERPRINT, pack(fingerprint))
end

---@param task integer
---@return ws.Serialised
function Book:get(task)
  return get(self.journal, self.map, task) --[[@as ws.Serialised]]
end

---@param index integer
---@return ws.Serialised
function Book:outcome(index)
  return self:get(self.numbers[index] or index)
end

---A full disk costs the journal, not the run.
---@param write function
---@param ... any
function Book:write(write, ...)
  local ok, why = pcall(write, self.journal.handle, ...)
  if not ok and not self.journal.broken then
    self.journal.broken = true
    session.warn(("%s; --resume would repeat what follows"):format(why))
  end
end

---@param index integer
---@param inputs ws.Serialised
function Book:put_inputs(index, inputs)
  self:write(c.put, self.map, TOTAL - (self.numbers[index] or index), inputs)
end

---Leaves out a large result that goes into a total, or that is hardly slower to compute than to keep.
---@param index integer
---@param outcome ws.Serialised
---@param seconds number
function Book:put(index, outcome, seconds)
  local bytes = serialised.bytes(outcome)
  self.journal.has_news = true
  if bytes > LARGE_BYTES and self.job.total then
    self.total_bytes = bytes
  elseif not self.journal.broken and (bytes <= LARGE_BYTES or seconds * BYTES_A_SECOND > WORK_A_WRITE * bytes) then
    self:write(c.put, self.map, self.numbers[index] or index, outcome)
    self.journal.tasks = self.journal.tasks + 1
  end
end

---Keeps a total of large results now and then.
---@param outcome ws.Outcome
---@param index integer
function Book:delivered(outcome, index)
  self.trail = not outcome.failure and self.trail or nil
  if self.trail and (outcome.hook_data or outcome.warnings) then
    table.insert(self.trail, { index = index, hook_data = outcome.hook_data, warnings = outcome.warnings })
  end
  local due_s = self.total_saved_s + WORK_A_WRITE * self.total_bytes / BYTES_A_SECOND
  if self.trail and self.total_bytes > 0 and system.now() > due_s and index < self.job.count then
    local packed, payload = pcall(pack, { value = self.job.total.value, through = index, trail = self.trail })
    if packed then
      self:write(c.put, self.map, TOTAL, payload)
      self.journal.tasks = self.journal.tasks + 1
    end
    self.total_saved_s = system.now()
  end
end

---@param always? boolean even if the latest commit was a moment ago
function Book:commit(always)
  local from_s = system.now()
  if always or from_s >= self.next_commit_s then
    self:write(c.commit)
    self.next_commit_s = from_s + math.min(1, WORK_A_WRITE * (system.now() - from_s))
  end
end

---Settles the tasks that an earlier run finished. Raises if that run was another.
---@param job ws.Job
---@return ws.Book?
function journals.book_for(job)
  local journal = journal_for(job)
  if not journal then
    return nil
  end
  journal.maps = journal.maps + 1
  local basis = job.identity and { job.title, job.identity.shared } or { job.title, job.f, job.list, job.total }
  local comparable, whole = pcall(pack, basis, true)
  if not comparable then
    journal.has_news = true
    session.warn(("%s cannot be resumed: %s"):format(job.title, whole))
    return nil
  end
  local book = { journal = journal, job = job, map = journal.maps, next_commit_s = 0, trail = job.total and {} }
  book.total_bytes, book.total_saved_s, book.numbers = 0, system.now(), {}
  for index, key in ipairs(job.identity and job.identity.keys or {}) do
    book.numbers[index] = 1 + (tonumber(serialised.hash { key }, 16) >> 2)
  end
  journal.tasks = journal.tasks + 1 -- so that a refusal keeps the file
  setmetatable(book, Book):begin(serialised.hash(whole))
  journal.tasks = journal.tasks - 1
  return book
end

---@param finished boolean nothing is left to resume
function journals.close(finished)
  for key, journal in pairs(open) do
    open[key] = nil
    if journal then
      local useful = not finished and journal.tasks > 0
      c.close(journal.handle, journal.hidden and not useful)
      if useful and journal.has_news then
        local message = "finished tasks are kept in %s; the same command with --resume does the rest"
        session.note(message:format(journal.path))
      end
    end
  end
end

return journals
