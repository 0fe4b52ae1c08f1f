-- Who ran what and when, as a table and as a figure.
local declare = require "ws.declare"
local define_plot = require "ws.plot.method"
local format = require "ws.format"
local lists = require "ws.lists"
local spans = require "ws.sched.spans"
local tables = require "ws.table"

local COLUMNS = { "map", "task", "tasks", "node", "rank", "worker", "device", "from_s", "to_s", "outcome" }
local LOOKS = { -- two shades, so that neighbouring tasks stay apart
  { "cpu", "CPU", 0x0072b2, 0x56b4e9 },
  { "gpu", "GPU", 0x009e73, 0x6fd3b5 },
  { "overtaken", "finished elsewhere", 0x999999 },
  { "failed", "failed", 0xe69f00 },
  { "crashed", "crashed", 0xd55e00 },
}

local Timeline = tables.class {
  name = "timeline",
  help = "A table of tasks as they ran. `map` and `task` count from 1; `node`, `rank`, `worker` and `device` say "
    .. "where, and `from_s` and `to_s` when; `outcome` is done, failed, crashed or overtaken. One row may hold many "
    .. "short `tasks`.",
}
Timeline.__derived_keep_class = true

declare.define {
  name = "timeline",
  help = "List who ran which task and when: for the latest map at the prompt, and for all so far in a script.",
  returns = "timeline",
  example = "ws.map({1, 2, 3}, math.sqrt)\nws.timeline()",
  run = function()
    return tables.new(tables.state(tables.from_rows(spans.all(), COLUMNS)), Timeline)
  end,
}

---@param t table
---@return string[] names of the workers, in order
---@return table<integer, integer> lanes for each row, its worker's place among them
local function lanes_of(t)
  local keys, labels, several_ranks = {}, {}, false
  for i, row in ipairs(t) do
    keys[i] = ("%06.0f %s"):format(row.rank, row.worker:gsub("%d+", function(n) return ("%06d"):format(n) end))
    labels[keys[i]], several_ranks = row, several_ranks or row.rank > 0
  end
  local names, places = {}, {}
  for place, key in ipairs(lists.sorted_names(labels)) do
    local row = labels[key]
    places[key] = place
    names[place] = several_ranks and ("%s (%s) %s"):format(row.node, row.rank, row.worker) or row.worker
  end
  return names, lists.take(places, keys)
end

---@param panel ws.Panel
---@param t table
---@param lanes integer[]
local function add_bars(panel, t, lanes)
  local drawn = {}
  for _, look in ipairs(LOOKS) do
    local name = look[2] ---@type string?
    for i, row in ipairs(t) do
      if (row.outcome == "done" and row.device:match "^%a+" or row.outcome) == look[1] then
        drawn[lanes[i]] = (drawn[lanes[i]] or 0) + 1
        local colour = drawn[lanes[i]] % 2 == 0 and not name and look[4] or look[3]
        local y = lanes[i]
        panel[#panel + 1] = { kind = "band", x0 = row.from_s, x1 = row.to_s, y0 = y - 0.4, y1 = y + 0.4 }
        panel[#panel].colour, panel[#panel].name, name = colour, name, nil
      end
    end
  end
end

define_plot {
  class = "timeline",
  help = "Draw a row for each worker and a bar for each task.",
  example = 'ws.map({1, 2, 3}, math.sqrt)\nws.timeline():plot "timeline.png"',
  figure = function(t)
    local names, lanes = lanes_of(t)
    local end_s, busy_s, count = 1e-6, 0, 0
    for _, row in ipairs(t) do
      end_s, count = math.max(end_s, row.to_s), count + row.tasks
      busy_s = busy_s + (row.outcome == "done" and row.to_s - row.from_s or 0)
    end
    local panel = { x = { label = "Time (s)", from = 0, to = 1.3 * end_s } }
    panel.y = { label = "Worker", from = #names + 0.6, to = 0.4, names = names }
    add_bars(panel, t, lanes)
    local title = ("%s on %s"):format(format.count(count, "task"), format.count(#names, "worker"))
    local busy = ("%.0f%% of the workers' time was useful"):format(100 * busy_s / end_s / math.max(1, #names))
    return { title = title, notes = { format.duration(tonumber(("%.3g"):format(end_s)) or 0), busy }, panel }
  end,
}
