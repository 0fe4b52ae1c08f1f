-- Candidates in the files that other programs take.
local c = require "ws.c.peers"
local common = require "ws.peers.common"
local declare = require "ws.declare"
local files = require "ws.files"
local lists = require "ws.lists"
local streams = require "ws.stream"
local system = require "ws.c.system"
local tables = require "ws.table"
local your = require "ws.peers.your"

---@type table<string, fun(t: table, name: string, opt: {obs: userdata?}): string[]>
local EXPORTS = {}

for target, extension in pairs { heimdall = ".cand", fits = ".fits" } do
  EXPORTS[target] = function(t, name, opt)
    t:save(name .. extension, opt)
    return { name .. extension }
  end
end

-- single_pulse_search.py plots a list only if it has an .inf.
function EXPORTS.presto(t, name, opt)
  local state, path, inf = tables.state(t), name .. ".singlepulse", name .. ".inf"
  t:save(path, opt)
  if system.stat(name .. ".dat") then
    return { path } -- that series has its own
  end
  files.write(inf, c.inf(streams.recorded(common.searched(state, opt, path)), inf), state.inputs)
  return { path, inf }
end

function EXPORTS.your(t, name, opt)
  local path = name .. ".your.csv"
  your.list(tables.state(t), opt, path):save(path)
  return { path }
end

function EXPORTS.fetch(t, name, opt)
  local state, paths = tables.state(t), {}
  for i = 1, #t do
    local columns = {}
    for column, values in pairs(state.columns) do
      columns[column] = { values[i] }
    end
    paths[i] = ("%s_%05d.h5"):format(name, i)
    tables.like(t, state.names, columns, 1):save(paths[i], opt)
  end
  return paths
end

declare.define {
  name = "table:export",
  help = "Write single-pulse candidates for other programs, and return the files' names.",
  args = { { "name", "path", help = "the files' name, without an extension" } },
  options = {
    {
      "to",
      "string[]|string",
      required = true,
      among = lists.sorted_names(EXPORTS),
      help = "any of presto (NAME.singlepulse), heimdall (NAME.cand), your (NAME.your.csv), "
        .. "fetch (NAME_00001.h5 and on) and fits (NAME.fits)",
    },
    { "obs", "stream", help = "where the candidates were found, unless the table is a search's own result" },
  },
  returns = "string[]",
  example = 'found:export("beam", {to = {"presto", "heimdall"}})',
  run = function(t, name, opt)
    local written = {}
    for _, target in ipairs(type(opt.to) == "string" and { opt.to } or opt.to) do
      lists.append(written, EXPORTS[target](t, name, { obs = opt.obs }))
    end
    return written
  end,
}
