"""What a sweep costs: its speed-up on two cores, each job's overhead, and its memory.

    python benchmarks/sweep_overhead.py [--jobs 1000] [--long-steps 2e6] [--repeats 3]

Every time is a whole process's wall time. It needs Linux, and two idle cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from statistics import median

from common import DRL

PPO = ["algo=ppo", "env=CartPole", "preset=none"]
TINY = [
    *(*PPO, "total_steps=16", "env.num_envs=1", "algo.rollout_steps=16", "algo.epochs=1"),
    *("algo.minibatches=1", "eval.episodes=0", "eval.final_episodes=1"),
]


def resident_mb(pid: str) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def drl(cores: int, *arguments: str) -> tuple[float, float, float]:
    """Its seconds; and the peak megabytes of the command, and of its largest worker."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began, parent, worker = time.perf_counter(), 0.0, 0.0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [*DRL, *arguments],
            stdout=output,
            stderr=output,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        pid = str(process.pid)
        while process.poll() is None:
            with suppress(OSError):
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                parent = max(parent, resident_mb(pid))
                worker = max([worker, *map(resident_mb, children)])
            time.sleep(0.02)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return time.perf_counter() - began, parent, worker


def sweep(cores: int, jobs: int, settings: list[str]) -> tuple[str, tuple[float, float, float]]:
    folder = tempfile.mkdtemp(dir=".")
    words = [*settings, f"seed=range({jobs})", f"hydra.sweep.dir={folder}"]
    return folder, drl(cores, "train", "-m", *words)


def tiny_jobs(jobs: int) -> None:
    few = max(jobs // 10, 1)
    sweep(1, 1, TINY)  # fills the caches
    (_, small), (folder, large) = sweep(1, few, TINY), sweep(1, jobs, TINY)
    for count, (seconds, parent, worker) in ((few, small), (jobs, large)):
        print(
            f"{count:,} tiny jobs on one core: {seconds:.1f} s; "
            f"peak {parent:.0f} MB in the command, {worker:.0f} MB in the worker"
        )
    each = 1000 * (large[0] - small[0]) / (jobs - few)
    print(f"Each further job, its 16 steps of training included: {each:.1f} ms")
    print(f"drl compare on {jobs:,} runs: {drl(1, 'compare', folder)[0]:.2f} s")


def long_jobs(steps: str, repeats: int) -> None:
    settings = [*PPO, "compile=true"]
    sweep(1, 1, [*settings, "total_steps=1e4"])  # compiles
    settings.append(f"total_steps={steps}")
    pairs = [[sweep(cores, 4, settings)[1][0] for cores in (1, 2)] for _ in range(repeats)]
    one, two = map(median, zip(*pairs, strict=True))
    print(f"4 jobs of {steps} steps: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="0 leaves the tiny jobs out")
    parser.add_argument("--long-steps", default="2e6")
    parser.add_argument("--repeats", type=int, default=3, help="0 leaves the long jobs out")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if given.jobs:
            tiny_jobs(given.jobs)
        if given.repeats:
            long_jobs(given.long_steps, given.repeats)


if __name__ == "__main__":
    main()
