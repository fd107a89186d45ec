#!/bin/bash
# Checks that a sweep's job is saved, requeued and resumed, first when it is pre-empted and then
# when it is warned of its time limit, and that it ends with the weights of an unbroken run:
#   sudo scripts/one_node_slurm.sh scripts/check_preemption.sh
set -euo pipefail
bin=$(realpath "$(dirname "$0")/../.venv/bin")
cd "$(mktemp -d)"
run=(preset=none compile=false total_steps=2e5 algo.epochs=2)

wait_for() {
    for _ in $(seq 1200); do "$@" && return; sleep 0.25; done
    echo "Gave up waiting for: $*. See $PWD." >&2
    exit 1
}
status_is() { grep -qs "\"status\": \"$1\"" sweep/run/result.json; }
break_with() {
    wait_for status_is running
    sleep 1
    "$@"
    wait_for status_is interrupted
    echo "After '$*', saved $(ls sweep/run/checkpoints | tail -1)"
}

"$bin/drl" train -m "${run[@]}" hydra/launcher=submitit_slurm hydra.sweep.dir=sweep &
sweep=$!
break_with sbatch --quiet --partition=urgent --exclusive --wrap='sleep 1'
break_with scancel --signal=USR2 --partition=main
wait $sweep

"$bin/drl" train "${run[@]}" hydra.run.dir=unbroken > /dev/null 2>&1
"$bin/python" - <<'PYTHON'
from safetensors.numpy import load_file

broken, unbroken = (load_file(f"{run}/policy.safetensors") for run in ("sweep/run", "unbroken"))
assert broken.keys() == unbroken.keys()
assert all((broken[name] == unbroken[name]).all() for name in broken), "the weights differ"
print("The weights are those of an unbroken run.")
PYTHON
