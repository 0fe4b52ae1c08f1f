-- Slurm jobs that run a whistler command, and carry on with it after the time limit.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local lists = require "ws.lists"
local system = require "ws.c.system"

local PATTERNS = {
  name = { "^[^/]+$", "a name without a slash" },
  time = { "^%d[%d:-]*$", "MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS" },
  node_memory = { "^%d+[KMGTkmgt]?$", "a whole number and a unit, such as 64G" },
  gpus = { "^[%w_.:-]*%d$", "a number, or a type and a number such as a100:4" },
}

local SCRIPT = [[
#!/bin/bash
%s

cd %s || exit

# Slurm sends USR1 shortly before the time limit. The next run resumes from the journal.
restarts=${SLURM_RESTART_COUNT:-0}
requeue() {
    if ((restarts < %d)) && scontrol requeue "$SLURM_JOB_ID"; then
        echo "Out of time: the job is requeued, and will resume." >&2
    else
        echo "Nearly out of time. If the job is stopped, submit it again with --resume." >&2
    fi
}
trap requeue USR1
resume=()
((restarts == 0)) || resume=(--resume)

srun %s \
    %s "${resume[@]}" %s &
step=$!
until wait $step; do
    status=$?
    kill -0 $step 2>/dev/null || exit $status
done
]]

---One word for the shell.
---@param word string
---@return string
local function quote(word)
  return word:find "^[%w_./:,+=@%%-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---sbatch reads these lines by rules of its own.
---@param flag string
---@param value? string|integer
---@return string
local function directive(flag, value)
  local text = value and tostring(value)
  text = text and (text:find "^[%w_./:,@%%-]+$" and text or '"' .. text:gsub('["\\]', "\\%0") .. '"')
  return "#SBATCH --" .. flag .. (text and "=" .. text or "")
end

---@param opt table
---@return string
local function directives(opt)
  local lines = {}
  for _, pair in ipairs {
    { "job-name", opt.name },
    { "output", opt.log },
    { "open-mode", "append" },
    { "nodes", opt.nodes },
    { "ntasks-per-node", opt.ranks_per_node },
    { "cpus-per-task", opt.cores },
    { "mem", opt.node_memory },
    { "gres", opt.gpus and "gpu:" .. opt.gpus },
    { "time", opt.time },
    { "partition", opt.partition },
    { "account", opt.account },
    { "signal", ("B:USR1@%d"):format(opt.warning_s) },
  } do
    lines[#lines + 1] = pair[2] and directive(pair[1], pair[2]) or nil
  end
  lines[#lines + 1] = directive(opt.requeues > 0 and "requeue" or "no-requeue")
  lines[#lines + 1] = not opt.cores and directive "exclusive" or nil
  lines[#lines + 1] = opt.sbatch and "#SBATCH " .. opt.sbatch
  return table.concat(lines, "\n")
end

---@param opt table
---@return string
local function srun_flags(opt)
  local share = ("--cpus-per-task=$((SLURM_CPUS_ON_NODE / %d))"):format(opt.ranks_per_node)
  local cores = opt.cores and "--cpus-per-task=" .. opt.cores or opt.ranks_per_node > 1 and share or "--cpu-bind=none"
  local mpi = opt.nodes * opt.ranks_per_node > 1 and opt.mpi or "none"
  return ("--mpi=%s --kill-on-bad-exit=1 %s"):format(quote(mpi), cores)
end

---@param words string[]
---@param opt table
local function check_job(words, opt)
  opt.gpus = math.type(opt.gpus) and tostring(opt.gpus) or opt.gpus
  opt.time = math.type(opt.time) and tostring(opt.time) or opt.time
  for _, name in ipairs(lists.sorted_names(opt)) do
    local value, rule = opt[name], PATTERNS[name] or { "^%C+$", "one line of text" }
    if type(value) == "string" and (value:find "%c" or not value:find(rule[1])) then
      check.fail("a job's %s must be %s, not %s", name, rule[2], check.describe(value))
    end
  end
  if not words[1] or table.concat(words):find "\0" then
    check.fail 'a job needs a command, such as {"batch", "night/", "--out", "results"}'
  end
end

---@param words string[]
---@param opt table
---@return string
local function job_script(words, opt)
  if require("ws.c.sandbox").is_on() then
    check.fail "a recipe in the sandbox cannot make a Slurm job"
  end
  check_job(words, opt)
  local quoted = lists.map(words, quote)
  local program = opt.program or quote(system.stat("/proc/self/exe").path)
  local folder = quote(system.stat(".").path)
  return SCRIPT:format(directives(opt), folder, opt.requeues, srun_flags(opt), program, table.concat(quoted, " "))
end

---@param name string
---@return string
local function unused_path(name)
  local stem, number = ("%s-%s"):format(name, os.date "%Y%m%d-%H%M%S"), 1
  local path = stem .. ".sbatch"
  while system.stat(path) do
    number = number + 1
    path = ("%s-%d.sbatch"):format(stem, number)
  end
  return path
end

---@type ws.Parameter[]
local ARGS = { { "command", "string[]", help = "whistler's arguments, one word each" } }

---@type ws.Parameter[]
local OPTIONS = {
  { "nodes", "integer", default = 1, min = 1, max = 1000000, help = "how many nodes" },
  { "time", "string|integer", help = "the limit for one run, as Slurm takes it: 90 (minutes), 12:00:00 or 2-0" },
  { "gpus", "string|integer", help = "GPUs on each node, as 4 or a100:4" },
  { "cores", "integer", min = 1, max = 4096, help = "cores for each rank; whole nodes unless given" },
  { "node_memory", "string", help = "memory on each node, such as 64G" },
  { "partition", "string", help = "Slurm's partition" },
  { "account", "string", help = "the account to charge" },
  { "name", "string", default = "whistler", help = "of the job, and of its script" },
  { "log", "path", default = "whistler-%j.log", help = "for the job's output; %j is its number" },
  { "requeues", "integer", default = 10, min = 0, max = 10000, help = "times that it may run out of time and resume" },
  { "warning_s", "integer", default = 30, min = 1, max = 65535, help = "how long before the limit to requeue" },
  { "ranks_per_node", "integer", default = 1, min = 1, max = 4096, help = "MPI ranks on each node" },
  { "mpi", "string", default = "pmix", help = "how srun starts MPI; `srun --mpi=list` gives the choices" },
  { "sbatch", "string", help = "further options for sbatch, such as `--qos=long --constraint=ib`" },
  { "program", "string", help = "shell words that start whistler on a node; this one's path unless given" },
}

declare.define {
  name = "job_script",
  help = "Return the Slurm script that `ws.submit` would submit.",
  args = ARGS,
  options = OPTIONS,
  returns = "string",
  example = 'print(ws.job_script({"batch", "night/", "--out", "results"}, {nodes = 4, gpus = 2}))',
  run = job_script,
}

declare.define {
  name = "submit",
  help = "Write a Slurm script that runs a whistler command in this folder, and submit it. Return the job's number "
    .. "and the script's path. Near its time limit the job requeues itself, and then resumes.",
  args = ARGS,
  options = OPTIONS,
  returns = "integer",
  example = 'if os.getenv "ON_CLUSTER" then ws.submit({"search", "long.fil", "--out", "long"}, {time = 90}) end',
  run = function(words, opt)
    local script, path = job_script(words, opt), unused_path(opt.name)
    local _ <close> = require("ws.record.io_log").pause() -- the job writes the record
    files.write(path, script)
    local sbatch = assert(io.popen("sbatch --parsable " .. quote("./" .. path)))
    local answer = sbatch:read "a"
    local _, _, status = sbatch:close()
    local number = status == 0 and ("\n" .. answer):match "\n(%d+)[^\n]*\n?$"
    if not number then
      local cause = status == 127 and "sbatch is not on PATH; is this a Slurm login node?" or "sbatch refused the job"
      check.fail("%s: not submitted: %s", path, cause)
    end
    return math.tointeger(tonumber(number)), path
  end,
}
