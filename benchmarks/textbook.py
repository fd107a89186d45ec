"""The commands that docs/algorithms.md marks `learns` or `fails`, each on ten seeds.

    python benchmarks/textbook.py [dqn ppo ...] [--first-seed 0] [--seeds 10]

A command that fails is paired with each that learns in the same block. The status is 1 unless every
claim holds on nine seeds in ten. The commands were tuned on seeds below 10 (20 for dqn) and from
100 up.
"""

import argparse
import contextlib
import io
import itertools
import math
import re
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from common import HERE, print_header, print_row

import drlcli
from drlcli.base.errors import NotFinite
from drlcli.base.processes import usable_cores

PAGE = HERE.parent / "docs" / "algorithms.md"
BARS = {"CartPole": 100, "Pendulum": -800}
DIVERGED = -math.inf


class Claim(NamedTuple):
    words: tuple[str, ...]
    learns: bool
    label: str

    def setting(self, key):
        return dict(word.split("=", 1) for word in self.words)[key]

    def holds(self, score):
        return (score > BARS[self.setting("env")]) == self.learns


def blocks_of_claims():
    text = PAGE.read_text().replace("\\\n", " ")
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        marked = re.findall(r"^drl train (.*)# (learns|fails): (.*)", block, re.MULTILINE)
        yield [Claim(tuple(line.split()), mark == "learns", label) for line, mark, label in marked]


def score(claim, seed):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        more = f"seed={seed}", "eval.episodes=0", "threads=1", f"hydra.run.dir={folder}/run"
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                return drlcli.train(*claim.words, *more).eval_return
        except NotFinite:
            return DIVERGED


def described(claim, scores):
    finite = [each for each in scores if each != DIVERGED]
    parts = [f"{len(scores) - len(finite)} diverged"] * (len(finite) < len(scores))
    if finite:
        parts.append(f"{statistics.median(finite):,.0f} ({min(finite):,.0f} to {max(finite):,.0f})")
    return f"{claim.label}: {'; '.join(parts)}".replace(" -", " −").replace("(-", "(−")


def print_block(claims, seeds, pool):
    """Returns the fewest seeds on which one of its rows held."""
    pending = {claim: pool.map(score, itertools.repeat(claim), seeds) for claim in claims}
    scores = {claim: list(each) for claim, each in pending.items()}
    learning = [claim for claim in claims if claim.learns]
    failing = [(claim,) for claim in claims if not claim.learns]
    counts = []
    for good, bad in itertools.product(learning, failing or [()]):
        held = (map(claim.holds, scores[claim]) for claim in (good, *bad))
        counts.append(sum(map(all, zip(*held, strict=True))))
        print_row(
            good.setting("algo"),
            good.setting("env"),
            described(good, scores[good]),
            "".join(described(claim, scores[claim]) for claim in bad),
            f"{counts[-1]} of {len(seeds)}",
        )
    return min(counts, default=len(seeds))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("only", nargs="*", help="algorithms")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    blocks = [
        [claim for claim in block if not options.only or claim.setting("algo") in options.only]
        for block in blocks_of_claims()
    ]
    if not any(blocks):
        parser.error(f"{PAGE.name} marks no such command")
    print_header("algo", "environment", "learns", "fails", "holds on")
    with ProcessPoolExecutor(usable_cores()) as pool:
        fewest = min(print_block(block, seeds, pool) for block in blocks)
    sys.exit(10 * fewest < 9 * len(seeds))


if __name__ == "__main__":
    main()
