"""Seconds for each command that does not train, as the median of three, and `policy.act`'s time.

python benchmarks/commands.py
"""

import statistics
import tempfile
import timeit
from pathlib import Path

from common import DRL, output_of, peer_command, print_header, print_row, timed

import drlcli

COMMANDS = [
    "--help",
    "list",
    "train --help",
    "train algo.gama=1",
    "resume run",
    "eval run",
    "export run policy.onnx",
    "compare run",
    "compare run plot=curves.png",
    "gtp go9",
]


def main():
    print_header("drl …", "seconds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed([*DRL, "train", "hydra.run.dir=run"], folder)
        for words in COMMANDS:
            status = 2 if "gama" in words else 0
            runs = [timed([*DRL, *words.split()], folder, status)[0]["seconds"] for _ in range(4)]
            print_row(f"`{words}`", f"{statistics.median(runs[1:]):.2f}")
        policy = drlcli.load(folder / "run")
    obs = policy.observation_space.sample().clip(-1, 1)
    ours = min(timeit.repeat(lambda: policy.act(obs), number=1000, repeat=5))
    theirs = float(output_of(peer_command("sb3_predict.py")))
    print(f"policy.act: {1000 * ours:.0f} µs. SB3's predict: {1000 * theirs:.0f} µs.")


if __name__ == "__main__":
    main()
