-- Shares a catalogue's bursts out among the workers. A task's bursts follow each other, so that it reads their
-- sweeps in one pass; and windows that several tasks cross are cleaned once, beforehand.
local dispersion = require "ws.dispersion"
local fits = require "ws.burst.fit"
local format = require "ws.format"
local lists = require "ws.lists"
local streams = require "ws.stream"

local WINDOW_S = require("ws.c.rfi").WINDOW_S
local TASK_BURSTS, TASK_GAP_S = 24, 10
local OTHERS = 8 -- candidates on each side that may share a component with one
local MOST_SHARED = 256 -- windows, of about 1 MB each
local MARGIN_WIDTHS = 30

---@class ws.MeasureTask
---@field stream userdata
---@field cleaning table|false
---@field jobs {candidate: integer, guess: table, others: table[]}[]
---@field windows string[]

---@param own ws.Measured[] one stream's, in order of time
---@param opt table
---@return ws.MeasureTask[]
local function tasks_of(own, opt)
  local tasks, open = {}, {}
  for i, entry in ipairs(own) do
    local others, cleaning = {}, fits.cleaning(entry.stream, entry.guess, opt)
    for j = math.max(i - OTHERS, 1), math.min(i + OTHERS, #own) do
      local other = lists.merge({ wins_ties = own[j].candidate < entry.candidate }, own[j].guess)
      others[#others + 1] = j ~= i and other or nil
    end
    local kind = format.literal(cleaning)
    local task = open[kind]
    if not task or #task.jobs == TASK_BURSTS or entry.guess.time_s - task.jobs[1].guess.time_s > TASK_GAP_S then
      task = { stream = entry.stream, cleaning = cleaning, jobs = {}, windows = {} }
      tasks[#tasks + 1], open[kind] = task, task
    end
    table.insert(task.jobs, { candidate = entry.candidate, guess = entry.guess, others = others })
  end
  return tasks
end

---A sample in each window that a task is likely to cross. A mistake here only costs time.
---@param task ws.MeasureTask
---@return integer[]
local function windows_of(task)
  local h, cleaning = streams.values(task.stream), task.cleaning or streams.state(task.stream).cleaning
  local length = 1 << math.ceil(math.log(math.max((cleaning and cleaning.window_s or WINDOW_S) / h.tsamp_s, 2048), 2))
  local crossed = {}
  for _, job in ipairs(cleaning and task.jobs or {}) do
    local guess = job.guess
    local from_s, margin_s = guess.time_s - h.start_s, MARGIN_WIDTHS * (guess.width_s or 0.01)
    local to_s = from_s + math.max(guess.dm * dispersion.band_sweep_s(h), 0)
    local last = math.min((to_s + margin_s) / h.tsamp_s, h.nsamp - 1) // length
    for window = math.max((from_s - margin_s) / h.tsamp_s, 0) // length, last do
      crossed[#crossed + 1] = math.floor(window) * length
    end
  end
  return lists.distinct(crossed)
end

---@param tasks ws.MeasureTask[] gain their `windows`
local function share_windows(tasks)
  local wanted, by_key = {}, {}
  for _, task in ipairs(tasks) do
    local kind = streams.key(task.stream) .. format.literal(task.cleaning)
    for _, sample in ipairs(windows_of(task)) do
      local users = lists.append(by_key[kind .. sample] or { sample = sample }, { task })
      by_key[kind .. sample] = users
      wanted[#wanted + 1] = #users == 2 and #wanted < MOST_SHARED and users or nil
    end
  end
  local found = ws.map(lists.map(wanted, function(users)
    return { stream = users[1].stream, cleaning = users[1].cleaning, sample = users.sample }
  end), function(one)
    return require("ws.c.burst").window(require("ws.burst.fit").reader(one.stream, one.cleaning), one.sample) or false
  end, { device = "cpu", on_failure = "return" })
  for i, users in ipairs(wanted) do
    for _, task in ipairs(found[i] and users or {}) do
      table.insert(task.windows, found[i])
    end
  end
end

---Gives entries their `fit` or their `error`.
---@param entries ws.Measured[] all
---@param by_stream ws.Measured[][] those to measure
---@param opt table
return function(entries, by_stream, opt)
  local tasks = {}
  for _, own in ipairs(by_stream) do
    lists.append(tasks, tasks_of(own, opt))
  end
  share_windows(tasks)
  local results, failures = ws.map(tasks, function(task)
    return require("ws.burst.fit").measure_many(task.stream, task.jobs, task.windows, opt)
  end, {
    device = "cpu",
    cost = function(task)
      return #task.jobs
    end,
    name = function(task)
      return ("%s near %.3f s"):format(format.count(#task.jobs, "burst"), task.jobs[1].guess.time_s)
    end,
  })
  local faults = {}
  for _, failure in ipairs(failures or {}) do
    faults[failure.index] = failure.error
  end
  for t, task in ipairs(tasks) do
    for i, job in ipairs(task.jobs) do
      local result, entry = faults[t] or results[t][i], entries[job.candidate]
      entry.windows = task.windows
      entry.fit, entry.error = type(result) == "table" and result or nil, type(result) == "string" and result or nil
    end
  end
end
