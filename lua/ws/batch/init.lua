-- Many files or beams at once.
local batch = require "ws.batch.result"
local check = require "ws.check"
local declare = require "ws.declare"
local folders = require "ws.folders"
local groups = require "ws.batch.groups"
local system = require "ws.c.system"
local tables = require "ws.table"
require "ws.search.coincide"

declare.define {
  name = "claim_folder",
  help = "Make a folder for this run's output, and keep it until the run ends. Fail if another run has it.",
  args = { { "path", "path", help = "the folder, which may exist" } },
  example = 'ws.claim_folder "results"',
  run = folders.claim,
}

declare.define {
  name = "group",
  help = "Sort files, by their headers, into groups that are each one beam's observation. A file that cannot be "
    .. "read gets a warning and a row in `failures`.",
  args = { { "files", "path|path[]", help = "files, folders, patterns such as `*.fits`, or lists of them" } },
  options = {
    {
      "max_gap_s",
      "number",
      default = 60,
      min = 0,
      max = 3600,
      help = "a longer gap between a beam's files starts a new group",
    },
    { "open", "record", help = "options of `ws.open`" },
  },
  returns = "groups",
  example = 'ws.group "*.fil"',
  run = function(files, opt)
    check.options("ws.open", declare.find("ws.open").options, opt.open)
    return groups.new(type(files) == "string" and { files } or files, opt)
  end,
}

declare.define {
  name = "groups:search",
  help = "Search every group for single pulses, on every worker, and match the candidates between beams. A long "
    .. "group is shared out in pieces of time. One that fails gets a warning and a row in `failures`.",
  args = {
    {
      "prepare",
      "function",
      help = "takes a group's stream; returns it dedispersed and the options of `:pulses`, or voltages and those "
        .. "of `:coherent_pulses`",
    },
  },
  options = {
    declare.option("ws.coincide", "max_beams"),
    declare.option("ws.coincide", "snr_share"),
    declare.option("ws.coincide", "slack_s"),
    { "journal", "path", help = "as for `ws.map`" },
  },
  returns = "batch",
  example = [[
night = ws.group("*.fil"):search(function(obs)
  return obs:clean():dedisperse(ws.dm_plan(obs, {max_dm = 400})), {min_snr = 8}
end)]],
  run = function(chosen, prepare, opt)
    return batch.search(chosen, { prepare = prepare }, opt)
  end,
}

declare.define {
  name = "groups:periodic",
  help = "Search every group for pulsars, on every worker, and reject the interference that many beams share. A group "
    .. "that fails gets a warning and a row in `failures`.",
  args = {
    { "prepare", "function", help = "takes a group's stream; returns it dedispersed, and the options of `:periodic`" },
  },
  options = {
    { "segment_s", "number", min = 1, help = "cut each group into segments of about this length" },
    declare.option("ws.coincide", "max_beams"),
    declare.option("ws.coincide", "snr_share"),
    { "journal", "path", help = "as for `ws.map`" },
  },
  returns = "batch",
  example = [[
survey = ws.group("*.fil"):periodic(function(obs)
  return obs:clean():dedisperse(ws.dm_plan(obs, {max_dm = 20})), {min_period_s = 0.01}
end)]],
  run = function(chosen, prepare, opt)
    return batch.search(chosen, { prepare = prepare, periodic = true, segment_s = opt.segment_s }, opt)
  end,
}

declare.define {
  name = "batch:save_folder",
  help = "Write `candidates.csv`, `rejected.csv`, `groups.csv`, `files.csv`, and in `groups/` what each group's own "
    .. "search listed. If nothing could be searched, keep any earlier results there and return false.",
  returns = "boolean",
  args = { { "path", "path", help = "the folder, which is made if need be" } },
  options = {
    {
      "export",
      "string[]",
      among = { "presto", "heimdall", "your", "fetch", "fits" },
      help = "also write each group's candidates for any of presto, heimdall, your, fetch and fits",
    },
  },
  example = 'ws.group("*.fil"):search(function(obs) return obs:dedisperse(300) end):save_folder "night"',
  run = function(found, path, opt)
    if opt.export and tables.state(found).extra.how.periodic then
      check.fail "batch:save_folder: export is for single pulses"
    elseif batch.searched_nothing(found) and system.stat(path .. "/candidates.csv") then
      ws.warn(path .. ": nothing was searched, so the earlier results are left as they were")
      return false
    end
    folders.make(path .. "/groups")
    found:save(path .. "/candidates.csv")
    found.rejected:save(path .. "/rejected.csv")
    found.groups:save(path .. "/groups.csv")
    found.files:save(path .. "/files.csv")
    batch.save_each(found, path .. "/groups", opt.export)
    return true
  end,
}
