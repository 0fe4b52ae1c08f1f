-- Who ran what and when, for ws.timeline.
local spans = {}

local MOST_APART = 2000 -- after this many spans, a worker's run of short tasks becomes one
local SHORT_SHARE = 0.002 -- of the time so far

local list, latest, origin_s = {}, {}, nil

---Forgets all spans.
---@param now_s number
function spans.restart(now_s)
  list, latest, origin_s = {}, {}, now_s
end

---@param place {rank: integer, node: string, slot: string, device: string}
---@param map integer
---@param task integer
---@param from_s number
---@param to_s number
---@param outcome string done, failed, crashed or overtaken
function spans.add(place, map, task, from_s, to_s, outcome)
  origin_s = origin_s or from_s -- a script's first map may have been empty
  from_s, to_s = math.max(0, from_s - origin_s), math.max(0, to_s - origin_s)
  local last = latest[place]
  if last and #list >= MOST_APART and last.outcome == outcome and to_s - last.from_s < SHORT_SHARE * to_s then
    last.tasks, last.to_s = last.tasks + 1, to_s
    return
  end
  last = { map = map, task = task, tasks = 1, from_s = from_s, to_s = to_s, outcome = outcome }
  last.node, last.rank, last.worker, last.device = place.node, place.rank, place.slot, place.device
  list[#list + 1], latest[place] = last, last
end

---@return table[]
function spans.all()
  return list
end

return spans
