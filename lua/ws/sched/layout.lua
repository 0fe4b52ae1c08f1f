-- Which workers a map gets, and their shares of each node's threads and memory.
local lists = require "ws.lists"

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
---@field exclusive? boolean its GPU allows one process
---@field low_priority? boolean it runs only on cores that others leave idle

---@class ws.Demand
---@field tasks integer
---@field cpu_only integer how many of them
---@field gpu_only integer
---@field workers? integer that suit them, for each device
---@field most? integer workers a node

---Gives each GPU to one of the ranks that see it. A rank that is left with none shares one, unless all are exclusive.
---Slurm numbers each rank's GPUs from 0, so only their UUIDs tell them apart.
---@param nodes ws.Node[]
---@return ws.Gpu[][] gpus for each node
---@return table<string, integer> ranks that use each, by UUID
local function assign_gpus(nodes)
  local seen_by, own, users = {}, {}, {}
  for i, node in ipairs(nodes) do
    own[i] = {}
    for _, gpu in ipairs(node.gpus) do
      seen_by[gpu.uuid] = lists.append(seen_by[gpu.uuid] or {}, { { own = own[i], gpu = gpu } })
    end
  end
  for _, node in ipairs(nodes) do
    for _, gpu in ipairs(node.gpus) do
      if not users[gpu.uuid] then
        local poorest = assert(lists.least(seen_by[gpu.uuid], function(view) return #view.own end))
        poorest.own[#poorest.own + 1], users[gpu.uuid] = poorest.gpu, 1
      end
    end
  end
  for i, node in ipairs(nodes) do
    local least_used = not own[i][1]
      and lists.least(node.gpus, function(gpu) return not gpu.exclusive and users[gpu.uuid] end)
    if least_used then
      own[i][1], users[least_used.uuid] = least_used, users[least_used.uuid] + 1
    end
  end
  return own, users
end

---Each rank's part of its machine.
---@param nodes ws.Node[]
---@param settings table
---@return table[]
local function shares(nodes, settings)
  local ranks, list, own, users = {}, {}, assign_gpus(nodes)
  for _, node in ipairs(nodes) do
    local cores = node.name .. "\0" .. node.cpus
    ranks[node.name], ranks[cores] = (ranks[node.name] or 0) + 1, (ranks[cores] or 0) + 1
  end
  for i, node in ipairs(nodes) do
    local share = { node = node, gpus = own[i], users = users, has_all_cores = settings.threads == nodes[1].cores }
    local on_machine, on_cores = ranks[node.name], ranks[node.name .. "\0" .. node.cpus]
    share.threads = math.max(1, share.has_all_cores and node.cores // on_cores or settings.threads // on_machine)
    share.memory = (settings.memory > 0 and settings.memory or node.memory_bytes) // on_machine
    share.gpu_cap = settings.memory > 0 and settings.memory or math.maxinteger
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
    chosen = math.min(chosen, math.min(WORKERS_A_GPU, gpu.memory_bytes // ENOUGH.gpu_bytes) // share.users[gpu.uuid])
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
      local worker = { share = share, device = gpu.device, kind = "gpu", number = n, gpu = gpu }
      list[#list + 1] = (n == 1 or not gpu.exclusive) and worker or nil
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
    local sharers = share.count[worker.device] * share.users[worker.gpu.uuid]
    memory = math.min(memory, share.gpu_cap // sharers, worker.gpu.memory_bytes // sharers - GPU_CONTEXT_BYTES)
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
    exclusive = worker.gpu and worker.gpu.exclusive,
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
  lists.sort_by(all, "order")
  local most = demand.cpu_only > 0 and demand.cpu_only < demand.tasks and #all or demand.tasks
  local kept = table.move(all, 1, math.min(#all, most), 1, {})
  for _, worker in ipairs(kept) do
    local count = worker.share.count
    for key in pairs { all = true, [worker.kind] = true, [worker.device] = true } do
      count[key] = (count[key] or 0) + 1
    end
    worker.position = count[worker.kind]
  end
  return lists.map(kept, place, demand)
end

return layout
