"""The commands in the README and the docs, each run at a small size; and their links."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from go_support import train_go, write_records
from support import lacking, needs

from drlcli.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = ["total_steps=64", "compile=false", "eval.episodes=0", "eval.final_episodes=1"]
SMALL += ["env.num_envs=2", "env.max_episode_steps=20", "env.workers=0", "threads=1"]
SMALL_GO = [*SMALL[:5], "threads=1", "algo.opponent_simulations=1", "net.hidden=[16]"]
ENGINE = shlex.join([sys.executable, str(ROOT / "tests" / "fake_engine.py")])
MY_ENV = """
from gymnasium.envs.classic_control import PendulumEnv

def Reacher(length, render_mode=None):
    return PendulumEnv(render_mode, g=10 / length)
"""


def commands_in(page):
    blocks = re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "\n".join(blocks).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\$ )?(?:drl|torchrun .* -m drlcli) (.*)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


def shrunk(words):
    """The same command, with less work. What needs a server or a cluster has tests of its own."""
    line, (command, *rest) = " ".join(words), words
    rest = [re.sub(r"range\(\d+\)", "0", word) for word in rest]
    if command == "board":
        return [command, "--help"]
    if "submitit_slurm" in line:
        return [command, *(word for word in rest if word != "-m"), "--cfg", "hydra"]
    if command == "match":
        players = [ENGINE if re.match(r"gnugo|\$", word) else word for word in rest]
        players = [re.sub(r"(seconds|simulations)=\S+", "simulations=2", word) for word in players]
        board = [] if "sgf=" in line else ["size=5"]  # a later command learns from its records
        return [command, *players, "games=1", *board]
    if command in ("train", "tune"):
        small = SMALL_GO if "env=Go" in line else SMALL
        small = [word for word in small if "Pong" not in line or "episodes" not in word]
        more = ["trials=1", "seeds=1", "fresh_seeds=1"] if command == "tune" else []
        more += ["algo.simulations=2"] if "alphazero" in line else []
        more += ["eval.max_episode_steps=20"] if "Pong" in line else []
        more += ["hydra.launcher.n_jobs=1"] if "joblib" in line else []
        more += ["hydra.launcher.workers=1"] if "-m" in rest and "launcher" not in line else []
        rest = [re.sub(r"^(algo\.\w+=[\w.-]+,[\w.-]+),.*", r"\1", word) for word in rest]
        return [command, *rest, *small, *more]
    return [
        command,
        *rest,
        *{"resume": ["total_steps=600"], "eval": ["episodes=1"]}.get(command, []),
    ]


@pytest.mark.parametrize("page", [*filter(commands_in, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    Path("my_env.py").write_text(MY_ENV)
    if page.name == "go.md":
        train_go(
            "alphago", "env=Go9", f"records={write_records('nine', 5, 9)}", "hydra.run.dir=RUN"
        )
    else:
        assert main(["train", *SMALL, "hydra.run.dir=RUN"]) == 0
    shutil.rmtree("games", ignore_errors=True)
    write_records("games", 5, 9)
    write_records("games19", 5, 19)
    for words in commands_in(page):
        typed = b"genmove b\n" if words[0] == "gtp" else b"quit\n"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
        if not lacking(*words):
            assert main(shrunk(words)) == 0, words
    needs(*(word for words in commands_in(page) for word in words))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
