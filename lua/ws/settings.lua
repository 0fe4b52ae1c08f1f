-- What work may use. The global flags of the command line are these options.
local check = require "ws.check"
local declare = require "ws.declare"
local session = require "ws.c.session"
local system = require "ws.c.system"

local settings = {}

local UNITS = { [""] = 1, K = 1 << 10, M = 1 << 20, G = 1 << 30, T = 1 << 40 }

local current = { device = "auto", threads = system.cores(), workers = 0, memory = 0, quiet = false }
current.cpu_workers, current.resume, current.journal = 0, false, "auto"

---@type ws.Parameter[]
settings.OPTIONS = {
  { "device", "string", help = "auto (at first), cpu, gpu or gpu:N" },
  { "threads", "integer", min = 1, max = 4096, help = "CPU threads; at first, the cores this process may use" },
  { "workers", "integer", min = 0, max = 4096, help = "worker processes for each GPU, or for the CPU; 0 chooses" },
  { "cpu_workers", "integer", min = 0, max = 4096, help = "workers on the CPU beside those of the GPUs" },
  { "memory", "string|number", help = "cap on working buffers, such as 2G or 500M; 0 for what is free" },
  { "quiet", "boolean", help = "hide progress and notes, but not warnings" },
  { "resume", "boolean", help = "do only the tasks that an earlier run of this command left" },
  { "journal", "path", help = "the file that keeps finished tasks; auto (at first) for a hidden one, or none" },
}

---@param size string|number
---@return integer
local function parse_bytes(size)
  local digits, unit = tostring(size):upper():match "^%s*([%d.E+]+)%s*([KMGT]?)I?B?%s*$"
  local bytes = digits and tonumber(digits) and math.tointeger((tonumber(digits) + 0.0) * UNITS[unit] // 1)
  if not bytes or bytes > 0 and bytes < UNITS.M then
    check.fail("memory must be a size of at least 1M, such as 2G or 500M, not %s", check.describe(size))
  end
  return bytes --[[@as integer]]
end

local function apply()
  session.configure(current.device, current.threads, current.memory, current.quiet)
end

settings.change = declare.define {
  name = "settings",
  help = "Change what later work may use, and return all the settings. Memory comes back in bytes.",
  options = settings.OPTIONS,
  returns = "record",
  example = 'ws.settings{device = "cpu", memory = "2G"}',
  run = function(opt)
    local device = opt.device
    if device and not (device == "auto" or device == "cpu" or device == "gpu" or device:find "^gpu:%d%d?%d?$") then
      check.fail("device must be auto, cpu, gpu or gpu:N, not %s", check.describe(device))
    end
    opt.memory = opt.memory and parse_bytes(opt.memory)
    for name, value in pairs(current) do
      if opt[name] == nil then
        opt[name] = value
      end
      current[name] = opt[name]
    end
    apply()
    return opt
  end,
}

declare.define {
  name = "device",
  help = "Start the device that the settings choose, and return its name. A GPU starts in the background, "
    .. "so a script gains by calling this early.",
  returns = "string",
  example = "print(ws.device())",
  run = function()
    return session.open_device()
  end,
}

apply()

return settings
