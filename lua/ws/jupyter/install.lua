-- Writes the file that tells Jupyter how to start whistler.
local c = require "ws.c.sandbox"
local check = require "ws.check"
local files = require "ws.files"
local io_log = require "ws.record.io_log"
local lists = require "ws.lists"
local wire = require "ws.jupyter.wire"

---@param variable string
---@param rest string
---@return string?
local function under(variable, rest)
  local folder = os.getenv(variable) or ""
  return folder ~= "" and folder .. rest or nil
end

---@param name string
---@param flags string[] for each kernel's command line
---@param prefix? string
---@return string folder
return function(name, flags, prefix)
  require "ws.c.zeromq" -- fails now, and not in a browser, if the plugin is missing
  local data = prefix and prefix .. "/share/jupyter" or under("JUPYTER_DATA_DIR", "")
    or under("XDG_DATA_HOME", "/jupyter") or under("HOME", "/.local/share/jupyter")
    or check.fail "HOME is not set, so give --prefix"
  local folder = ("%s/kernels/%s"):format(data, name:lower())
  local argv = lists.append({ c.real_path "/proc/self/exe" }, flags)
  local spec = {
    argv = lists.append(argv, { "--jupyter", "{connection_file}", "--" }), -- some clients add words of their own
    display_name = name,
    language = "lua",
    env = { WHISTLER_MPI = "0" }, -- Jupyter may be one task of a Slurm step
    metadata = { supported_encryption = { "curve" } },
  }
  local _ <close> = io_log.pause() -- this is no result
  c.make_parents(folder .. "/")
  files.write(folder .. "/kernel.json", wire.to_json(spec) .. "\n")
  return folder
end
