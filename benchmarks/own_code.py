"""A user's own network and loss, beside the built-in ones on the same work.

    python benchmarks/own_code.py [--repeats 3]

The network is examples/residual_net.py, with as many 64×64 layers as the built-in ones have.
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

from common import DRL, HERE, print_header, print_row, result_of, timed
from speed import WORKLOADS

EXAMPLES = HERE.parent / "examples"
RESIDUAL = f"net.module={EXAMPLES}/residual_net.py:ResidualNet", "net.hidden=[]"
SMOOTH = f"algo._target_={EXAMPLES}/smooth_ppo.py:SmoothPPO", "algo.reach=0.2"
CASES = {
    "W1": {"built-in": (), "own network": (*RESIDUAL, "net.kwargs.blocks=2"), "own loss": SMOOTH},
    "W2": {"built-in": (), "own network": (*RESIDUAL, "net.kwargs.blocks=1")},
}


def measure(workload, words, cache):
    """Seconds of the whole process, and of its training loop."""
    with tempfile.TemporaryDirectory() as folder:
        settings = *WORKLOADS[workload][0].split(), *words, f"hydra.run.dir={folder}/run"
        figures, _ = timed([*DRL, "train", *settings], cache)
        return figures["seconds"], result_of(Path(folder, "run"))["wall_seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print_header("work", "case", "whole s", "× built-in", "loop s", "× built-in")
    with tempfile.TemporaryDirectory() as cache:
        for workload, cases in CASES.items():
            runs = {case: [] for case in cases}
            for _, case in itertools.product(
                range(1 + repeats), cases
            ):  # the first fills the cache
                runs[case].append(measure(workload, cases[case], Path(cache)))
            medians = {
                case: [*map(statistics.median, zip(*each[1:], strict=True))]
                for case, each in runs.items()
            }
            for case, seconds in medians.items():
                pairs = zip(seconds, medians["built-in"], strict=True)
                print_row(workload, case, *(f"{x:.2f}" for s, base in pairs for x in (s, s / base)))


if __name__ == "__main__":
    main()
