#!/bin/bash
# Runs a command with a one-node SLURM of its own: sudo scripts/one_node_slurm.sh COMMAND...
# It needs Debian's slurm-wlm and munge. The daemons live in namespaces that have only a loopback
# interface, and they end with the command. Jobs in the `urgent` partition pre-empt the others.
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
if [ $$ -ne 1 ]; then
    exec unshare --net --pid --fork --mount-proc --kill-child "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc takes IPv4 to be unconfigured

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
mungekey --create --keyfile="$state/munge.key"
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --log-file="$state/munge.log" --seed-file="$state/munge.seed"

node=$(hostname --short)
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=drl
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
# A requeued job waits until its old credential has expired, by default for two minutes.
AuthInfo=socket=$state/munge.socket,cred_expire=10
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/^Mem/ {print $2}')
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
slurmctld
slurmd
for _ in $(seq 30); do
    if [ "$(sinfo --noheader --partition=main --format=%T)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
tail "$state/controller.log" "$state/node.log" >&2
echo "SLURM did not start; its logs are above." >&2
exit 1
