-- Run another command as a Slurm job, which resumes after its time limit.
local options = { { "dry_run", "boolean", default = false, help = "print the job's script, and submit nothing" } }
local JOB = "nodes time gpus cores node_memory partition account name log requeues warning_s ranks_per_node mpi sbatch "
  .. "program"
for name in JOB:gmatch "%S+" do
  options[#options + 1] = { name, from = "ws.submit" }
end

local opt, command = ws.params {
  help = "Write a Slurm script that runs a command on every node of a job, and submit it. The job's options come "
    .. "first: whistler submit --nodes 4 --gpus 2 --time 12:00:00 batch night/ --out results",
  command = "a command or script, and its files and options",
  options = options,
}

local dry_run = opt.dry_run
opt.dry_run = nil
if dry_run then
  io.write(ws.job_script(command, opt))
else
  local job, script = ws.submit(command, opt)
  ws.note(("submitted %s; its output goes to %s"):format(script, (opt.log:gsub("%%j", job))))
  print(job)
end
