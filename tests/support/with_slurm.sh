#!/usr/bin/env bash
# with_slurm.sh COMMAND...: runs the command beside a one-node Slurm, if slow tests are on. The cluster has its own
# key and state in a temporary folder, a network of its own with nothing but loopback, and a process namespace that
# ends its daemons and jobs with the command. Where that cannot be done, the command gets the reason in NO_SLURM.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
isolated=(unshare --net --uts --pid --mount-proc --fork --kill-child)

if [[ ${1:-} != --inside ]]; then
    [[ ${WHISTLER_TEST_FULL:-} == 1 ]] || exec "$@"
    for program in slurmctld slurmd sbatch munged ip; do
        command -v "$program" >/dev/null || NO_SLURM="$program is not installed" exec "$@"
    done
    "${isolated[@]}" true 2>/dev/null || NO_SLURM="starting Slurm needs root, and namespaces" exec "$@"
    unset "${!SLURM_@}" "${!SBATCH_@}" # of any cluster that this runs on
    exec "${isolated[@]}" "$0" --inside "$@"
fi
shift

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # or getaddrinfo decides that there is no IPv4
mkdir "$state"/{controller,node}

export WHISTLER_TEST_SLURM=1 SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=5
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
TmpFS=$state
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=4000
PartitionName=test Nodes=localhost Default=YES
END

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed" 2>/dev/null
slurmctld
slurmd
for _ in {1..150}; do
    [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]] && break
    sleep 0.2
done
[[ $(sinfo --noheader --format %T) == idle ]] || { cat "$state"/*.log >&2 && exit 1; }
"$@"
