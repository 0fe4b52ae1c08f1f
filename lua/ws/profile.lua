-- Where a run's time went, for --profile: in each outermost call of a declared function.
local declare = require "ws.declare"
local format = require "ws.format"
local system = require "ws.c.system"

---@class ws.Charge
---@field name string
---@field calls integer
---@field seconds number
---@field parts ws.Account

---@alias ws.Account {[integer]: ws.Charge, [string]: ws.Charge}

local profile = {}

local LABELS = { ["ws.device"] = "device start", ["table:save"] = "output (table:save)" }
local LEAST_SHOWN_S = 0.0005

local account = {} ---@type ws.Account
local running ---@type ws.Charge?
local started ---@type number?

---@param book ws.Account
---@param name string
---@return ws.Charge
local function entry(book, name)
  if not book[name] then
    book[name] = { name = name, calls = 0, seconds = 0, parts = {} }
    book[#book + 1] = book[name]
  end
  return book[name]
end

local Timer = {
  __close = function(timer)
    timer.charge.calls = timer.charge.calls + 1
    timer.charge.seconds = timer.charge.seconds + system.now() - timer.since
    running = nil
  end,
}

---@param name string
---@param run function
---@return function
local function timed(name, run)
  return function(...)
    if running then
      return run(...)
    end
    running = entry(account, name)
    local _ <close> = setmetatable({ charge = running, since = system.now() }, Timer)
    return run(...)
  end
end

function profile.start()
  for title, declaration in pairs((declare.all())) do
    declaration.run = timed(LABELS[title] or title, declaration.run)
  end
  -- Until now the process has had one thread and little to wait for, so its CPU time is its age.
  entry(account, "start-up").seconds = os.clock()
  started = system.now() - account[1].seconds
end

---Adds to the breakdown of the call in progress, if a profile is being taken.
---@param name string
---@param seconds number
function profile.add_part(name, seconds)
  if running then
    local part = entry(running.parts, name)
    part.seconds = part.seconds + seconds
  end
end

function profile.report()
  if not started then
    return
  end
  local total = system.now() - started
  local rows, rest, has_parts = {}, total, false
  local function add_row(name, seconds)
    rows[#rows + 1] = { name, ("%.3f s"):format(seconds), ("%.0f%%"):format(100 * seconds / total) }
  end
  for _, charge in ipairs(account) do
    if charge.seconds >= LEAST_SHOWN_S or charge.name:find "^device" or charge.name:find "^output" then
      rest = rest - charge.seconds
      add_row(charge.name .. (charge.calls > 1 and (" (%d calls)"):format(charge.calls) or ""), charge.seconds)
      for _, part in ipairs(charge.parts) do
        add_row("  " .. part.name, part.seconds)
        has_parts = true
      end
    end
  end
  add_row("the rest", rest)
  add_row("total, before exit", total)
  io.stdout:flush()
  local title = has_parts and "profile (a search's steps overlap on a GPU):" or "profile:"
  io.stderr:write(format.block(title, rows, { false, true, true }), "\n")
end

return profile
