#!/usr/bin/env bash
# Run a command beside a one-node Slurm of its own. It needs root, and Debian's slurmctld, slurmd,
# slurm-client and munge. All of it lives in a network namespace that has only loopback.
set -euo pipefail
if [ -z "${GRIM_JAX_ISOLATED:-}" ]; then
    GRIM_JAX_ISOLATED=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, glibc resolves no address for Slurm.

home=$(mktemp -d)
chmod 755 "$home"
trap 'scancel --quiet --user root || true; sleep 2; kill $(jobs -p); wait; rm -r "$home"' EXIT
export SLURM_CONF=$home/slurm.conf
node=$(hostname -s)
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=main Nodes=$node Default=YES GraceTime=20
PartitionName=urgent Nodes=$node PriorityTier=2
CONF
mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
    --pid-file "$home/munged.pid" --seed-file "$home/munged.seed" 2> "$home/munged.log" &
sleep 1
slurmctld -D 2> "$home/slurmctld.log" &
slurmd -D 2> "$home/slurmd.log" &
timeout 60 sh -c 'until sinfo --noheader 2> /dev/null | grep -q idle; do sleep 1; done' ||
    { tail "$home"/*.log; exit 1; }
"$@"
