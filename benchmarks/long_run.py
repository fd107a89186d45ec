"""What a long run costs beside its training: memory, the event file, and checkpoints.

    python benchmarks/long_run.py [--steps 5e7] [--buffer 1e6] [--seconds 65]

Needs Linux and the mujoco extra.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import drlcli
from drlcli.config.runs import start_run
from drlcli.training.building import Extras
from drlcli.training.loop import Loop

COMMON = ["preset=none", "compile=false", "device=cpu", "threads=1"]


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def memory_and_events(steps: int, folder: Path) -> None:
    def note_memory(step: int, _: float) -> bool:
        print(f"  step {step:>11,}: {resident_mb():.1f} MB resident", flush=True)
        return False

    cheap = ["algo=a2c", "env=CartPole", "env.num_envs=16", "algo.rollout_steps=256"]
    where = [f"total_steps={steps}", f"hydra.run.dir={folder}"]
    print(f"A2C on CartPole for {steps:,} steps")
    start_run([*COMMON, *cheap, "net.hidden=[16]", *where], Extras(prune=note_memory, quiet=True))
    size = sum(path.stat().st_size for path in folder.glob("events.*"))
    began = time.perf_counter()
    points = len(EventAccumulator(str(folder)).Reload().Scalars("train/return"))
    print(
        f"  event file: {size / 1e6:.2f} MB, {points:,} points a curve, "
        f"read by TensorBoard in {time.perf_counter() - began:.2f} s"
    )


def checkpoint_share(buffer: int, seconds: float, folder: Path) -> None:
    """Fills the buffer with random steps, then trains on with the default checkpoint settings."""
    sizes = [f"{key}={buffer}" for key in ("algo.buffer_size", "algo.learning_starts")]
    sac = ["algo=sac", "env=HalfCheetah", "env.num_envs=8", "env.workers=0", *sizes]
    unscored = ["eval.episodes=0", "eval.final_episodes=0"]
    filled = drlcli.train(
        *COMMON, *sac, *unscored, f"total_steps={buffer}", f"hydra.run.dir={folder}"
    )
    saves, checkpoint = [], Loop._checkpoint

    def timed(loop: Loop) -> None:
        began = time.perf_counter()
        checkpoint(loop)
        saves.append(time.perf_counter() - began)

    before = filled.result["wall_seconds"]
    with mock.patch.object(Loop, "_checkpoint", timed):
        run = drlcli.resume(filled, "total_steps=1e9", f"stop.after_seconds={before + seconds}")
    wall = run.result["wall_seconds"] - before
    size = max(folder.glob("checkpoints/*")).stat().st_size
    print(
        f"SAC on HalfCheetah with {buffer:,} steps in replay: {len(saves)} checkpoints of "
        f"{size / 1e6:.0f} MB took {sum(saves):.2f} s of {wall:.0f} s ({sum(saves) / wall:.2%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=5e7)
    parser.add_argument("--buffer", type=float, default=1e6)
    parser.add_argument("--seconds", type=float, default=65)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        memory_and_events(int(given.steps), Path(root, "long"))
        checkpoint_share(int(given.buffer), given.seconds, Path(root, "replay"))


if __name__ == "__main__":
    main()
