#!/usr/bin/env bash
# Starts a Slurm of one node, and shows that deploy/slurm/worker.sh serves a job and is drained
# before its time limit. It needs root, Debian's slurm-wlm and munge, and up to two minutes.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
chmod 755 "$work"
trap 'jobs -p | xargs kill; wait; rm -rf "$work"' EXIT
cd "$work"
export PATH=$root/build/bin:$PATH SLURM_CONF=$work/slurm.conf HONE_DATA=$work/data
await() { timeout 150 bash -c "until $1; do sleep 0.5; done"; }

node=$(hostname -s)
cat >slurm.conf <<END
ClusterName=hone
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.sock
ProctrackType=proctrack/linuxproc
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=all Nodes=ALL Default=YES
END
mungekey --create --keyfile munge.key
munged --foreground --force --socket "$work/munge.sock" --key-file munge.key --pid-file munge.pid \
  --seed-file munge.seed 2>munge.log &
await 'test -S munge.sock'
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
hone serve --listen 127.0.0.1:7070 2>server.log &
await 'grep -q event=serving server.log && sinfo | grep -q idle'
hone token create --role worker >worker.token

sbatch --wait --nodes 1 --time 3 --output worker.log "$root/deploy/slurm/worker.sh" 127.0.0.1:7070 \
  worker.token --devices cpu &
lent=$!
await 'hone devices | grep -q idle'
hone tune "$root/docs/examples/matmul.hone" --dim M=64,N=64,K=64 --budget 2s
# A job that reaches its limit fails.
wait "$lent"
cat worker.log
echo "A worker under Slurm served a job, and left before its time limit."
