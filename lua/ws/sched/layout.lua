-- Which workers a map gets, and their shares of each node's threads and memory.
local layout = {}

local WORKERS_A_GPU = 2 -- one plans or measures on the host while the other has the device
local LEAST_MEMORY = 1 << 20
-- What each worker must be left with, when their number is not given.
local ENOUGH = { host_bytes = 256 << 20, gpu_bytes = 3 << 30, gpu_threads = 2 }
local GPU_CONTEXT_BYTES = 600 << 20

---@class ws.Place
---@field rank integer
---@field node string
---@field slot string its name on that node
---@field device string
---@field kind "cpu"|"gpu"
---@field class string equal for workers that should be equally fast
---@field threads integer
---@field class_threads integer what its class has in all
---@field memory_bytes integer
---@field clock_s? number how far its node's clock is ahead
---@field low_priority? boolean it runs only on cores that others leave idle

---@class ws.Demand
---@field tasks integer
---@field cpu_only integer how many of them
---@field gpu_only integer
---@field workers? integer that suit them, for each device
---@field most? integer workers a node

---@param nodes ws.Node[]
---@param field? string
---@return integer[] counts for each node, the ranks on its machine that agree with it in `field`
---@return integer[] positions its place among them, from 0
local function neighbours(nodes, field)
  local keys, totals, counts, positions = {}, {}, {}, {}
  for i, node in ipairs(nodes) do
    keys[i] = node.name .. "\0" .. (field and node[field] or "")
    positions[i] = totals[keys[i]] or 0
    totals[keys[i]] = positions[i] + 1
  end
  for i, key in ipairs(keys) do
    counts[i] = totals[key]
  end
  return counts, positions
end

---Each rank's part of its machine.
---@param nodes ws.Node[]
---@param settings table
---@return table[]
local function shares(nodes, settings)
  local on_machine, on_cores, list = neighbours(nodes), neighbours(nodes, "cpus"), {}
  local on_gpus, positions = neighbours(nodes, "gpu_set")
  for i, node in ipairs(nodes) do
    local cap = settings.memory > 0 and settings.memory or math.maxinteger
    local share = { node = node, gpus = {}, has_all_cores = settings.threads == nodes[1].cores }
    local threads = share.has_all_cores and node.cores // on_cores[i] or settings.threads // on_machine[i]
    share.threads = math.max(1, threads)
    share.memory = (settings.memory > 0 and settings.memory or node.memory_bytes) // on_machine[i]
    share.on_each_gpu = math.max(1, -(-on_gpus[i] // math.max(1, #node.gpus)))
    for n = positions[i] % math.max(1, #node.gpus) + 1, #node.gpus, on_gpus[i] do
      table.insert(share.gpus, { device = node.gpus[n].device, memory = node.gpus[n].memory_bytes, cap = cap })
    end
    list[i] = share
  end
  return list
end

---@param share table
---@param settings table
---@param demand ws.Demand
---@return integer for_each_gpu
---@return integer for_the_cpu
local function count_workers(share, settings, demand)
  local given, fit = settings.workers > 0 and settings.workers or demand.workers, share.memory // ENOUGH.host_bytes
  if #share.gpus == 0 or demand.cpu_only == demand.tasks then
    local barred = settings.device:find "^gpu" and demand.cpu_only < demand.tasks
    return 0, barred and 0 or math.max(given or math.max(1, math.min(share.threads, fit)), settings.cpu_workers)
  end
  local chosen = math.min(WORKERS_A_GPU, share.threads // ENOUGH.gpu_threads // #share.gpus, fit // #share.gpus)
  for _, gpu in ipairs(share.gpus) do
    chosen = math.min(chosen // share.on_each_gpu, gpu.memory // share.on_each_gpu // ENOUGH.gpu_bytes)
  end
  local for_cpu = math.max(settings.cpu_workers, demand.cpu_only > 0 and 1 or 0)
  return given or math.max(1, chosen), math.min(for_cpu, demand.tasks - demand.gpu_only)
end

---A node's devices, one for each worker, in the order in which they are worth having.
---@param share table
---@param settings table
---@param demand ws.Demand
---@return table[]
local function candidates(share, settings, demand)
  local for_each_gpu, for_cpu = count_workers(share, settings, demand)
  local list = {}
  for n = 1, for_each_gpu do
    for _, gpu in ipairs(share.gpus) do
      list[#list + 1] = { share = share, device = gpu.device, kind = "gpu", number = n, gpu = gpu }
    end
  end
  for n = 1, for_cpu do
    local needed = n == 1 and demand.cpu_only > 0 and #list > 0
    table.insert(list, needed and 2 or #list + 1, { share = share, device = "cpu", kind = "cpu", number = n })
  end
  local least = demand.cpu_only > 0 and for_each_gpu > 0 and 2 or 1
  return table.move(list, 1, math.min(#list, math.max(least, demand.most or #list)), 1, {})
end

---CPU workers beside GPUs take nothing from the threads that feed those, unless the user has capped the threads.
---@param share table
---@param kind string
---@return integer
local function class_threads(share, kind)
  if not (share.count.cpu and share.count.gpu) or share.has_all_cores then
    return share.threads
  end
  return math.max(1, kind == "cpu" and share.threads // 2 or share.threads - share.threads // 2)
end

---@param worker table
---@param demand ws.Demand
---@return ws.Place
local function place(worker, demand)
  local share, kind, node = worker.share, worker.kind, worker.share.node
  local memory = share.memory // share.count.all
  if worker.gpu then
    local sharers = share.count[worker.device] * share.on_each_gpu
    memory = math.min(memory, worker.gpu.cap // sharers, worker.gpu.memory // sharers - GPU_CONTEXT_BYTES)
  end
  local threads, count = class_threads(share, kind), share.count[kind]
  local low_priority = kind == "cpu" and share.count.gpu and demand.cpu_only == 0 or nil
  return {
    rank = node.rank,
    node = node.name,
    slot = ("%s/%d"):format(low_priority and "spare cpu" or worker.device, worker.number),
    device = worker.device,
    kind = kind,
    class = node.rank .. kind,
    threads = math.max(1, (threads + count - worker.position) // count),
    class_threads = threads,
    memory_bytes = math.max(LEAST_MEMORY, memory),
    low_priority = low_priority,
  }
end

---No more workers than tasks, taken from each node in turn, and GPUs first.
---@param nodes ws.Node[]
---@param settings table
---@param demand ws.Demand
---@return ws.Place[]
function layout.choose(nodes, settings, demand)
  local all = {}
  for _, share in ipairs(shares(nodes, settings)) do
    share.count = { all = 0 }
    for turn, worker in ipairs(candidates(share, settings, demand)) do
      local is_spare = worker.kind == "cpu" and not (demand.cpu_only > 0 and worker.number == 1)
      all[#all + 1], worker.order = worker, (is_spare and 1 << 50 or 0) + (turn << 25) + share.node.rank
    end
  end
  table.sort(all, function(a, b)
    return a.order < b.order
  end)
  local most = demand.cpu_only > 0 and demand.cpu_only < demand.tasks and #all or demand.tasks
  local kept, places = table.move(all, 1, math.min(#all, most), 1, {}), {}
  for _, worker in ipairs(kept) do
    local count = worker.share.count
    for key in pairs { all = true, [worker.kind] = true, [worker.device] = true } do
      count[key] = (count[key] or 0) + 1
    end
    worker.position = count[worker.kind]
  end
  for i, worker in ipairs(kept) do
    places[i] = place(worker, demand)
  end
  return places
end

return layout
