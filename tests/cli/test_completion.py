import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from drlcli.cli.completion import completions
from drlcli.cli.main import main
from drlcli.config.catalogue import options
from drlcli.runs.folder import flattened


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("t", ["train", "tune"]),
        ("train algo=alpha", ["algo=alphago", "algo=alphazero"]),
        ("train env=cartpole", ["env=CartPole", "env=CartPole-v0", "env=CartPole-v1"]),
        ("train algo.cl", ["algo.clip_eps="]),
        ("train algo=DQN algo.cl", []),
        ("train algo=alphago rec", ["records="]),
        ("tune tr", ["trials="]),
        ("resume to", []),
        ("resume RUN to", ["total_steps="]),
        ("eval RUN v", ["video="]),
        ("gtp go9 si", ["simulations="]),
        ("export RUN p", []),
        ("nothing x", []),
    ],
)
def test_what_is_offered(line, offered):
    *before, typed = line.split()
    assert completions(before, typed) == offered


@pytest.mark.parametrize("algo", sorted(set(options("algo")) - {"own"}))
def test_every_key_is_offered(algo, capsys):
    main(["train", f"algo={algo}", "preset=none", "--cfg", "job"])
    keys = flattened(yaml.safe_load(capsys.readouterr().out)).keys() - {"env.id"}
    assert {f"{key}=" for key in keys} <= set(completions(["train", f"algo={algo}"], ""))


def test_bash_gets_the_part_after_the_equals_sign():
    script = """
        eval "$(drl completion bash)"
        eval "set -- $(complete -p drl)"
        COMP_LINE='drl train algo=dq seed=1' COMP_POINT=17 ${@: -2:1} drl dq =
    """
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    assert subprocess.check_output(["bash", "-c", script], env=path, text=True) == "dqn \n"
