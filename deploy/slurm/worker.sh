#!/usr/bin/env bash
# Lends each node of a Slurm job to a farm, and drains it a minute before the time limit.
# usage: sbatch --nodes N --time T deploy/slurm/worker.sh HOST:PORT TOKEN_FILE [WORKER'S FLAG...]
#SBATCH --job-name=hone-worker
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --signal=TERM@60
set -euo pipefail
usage="usage: sbatch $0 HOST:PORT TOKEN_FILE [FLAG...]"

srun --cpu-bind=none hone worker --server "${1:?$usage}" --token-file "${2:?$usage}" "${@:3}"
