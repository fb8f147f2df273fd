#!/usr/bin/env bash
# Shard cache building and evaluation over several GPUs, or over CPU processes where there is none.
#
#   tools/dist_test.sh CONFIG [CHECKPOINT] PROCESSES [flags of tools/test.py]
#
# For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT. If a process fails, torchrun
# stops the others.
set -euo pipefail

inputs=("${1:?usage: dist_test.sh CONFIG [CHECKPOINT] PROCESSES [flags]}")
shift
if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    inputs+=("${1:?give the number of processes}")
    shift
fi
processes=${1:?give the number of processes}
shift

exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$processes" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    "$(dirname "$0")/test.py" "${inputs[@]}" --launcher pytorch "$@"
