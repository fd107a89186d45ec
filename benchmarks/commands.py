"""Seconds for each command that does not train, as the median of three.

python benchmarks/commands.py
"""

import statistics
import tempfile
from pathlib import Path

from common import DRL, print_header, print_row, timed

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


if __name__ == "__main__":
    main()
