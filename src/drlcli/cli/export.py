"""Write a run's policy as an ONNX file that takes raw observations and gives the
environment's own actions. RUN may be a policy file, such as best.safetensors. The file
samples its actions if the run was scored so; actions=greedy or actions=sampled overrules that."""

from collections.abc import Sequence
from pathlib import Path

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.cli import options
from drlcli.config import overrides, stored
from drlcli.runs.export import export_onnx
from drlcli.runs.policy import DETERMINISTIC, Policy, read_policy
from drlcli.training.building import own_network

USAGE = (
    "drl export RUN policy.onnx [actions=auto] [net.module=path/to/file.py:Class] "
    "[algo._target_=path/to/file.py:Class] [trust=true]"
)


@user_code.afresh()
def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    trusted, typed = stored.split_trust(overrides.single(words))
    given = dict(typed)
    actions, module = str(given.pop("actions", "auto")), given.pop("net.module", None)
    target = given.pop("algo._target_", None)
    if actions not in DETERMINISTIC:
        raise UserError(f"actions={actions}: should be one of {', '.join(DETERMINISTIC)}.")
    if len(paths) != 2 or paths[1].suffix != ".onnx" or given:
        raise UserError(f"Give a run's folder and a file ending in .onnx, as in: {USAGE}")
    saved = read_policy(paths[0])
    if module or target:
        user_code.search(Path.cwd())
    module = str(module) if module else stored.network_of(paths[0], saved["net"], trusted)
    target = str(target) if target else stored.algorithm_of(paths[0], saved["builder"], trusted)
    policy = Policy(saved, own_network(module, None), target and user_code.load(target))
    sampled = policy.samples(DETERMINISTIC[actions])
    lines = export_onnx(policy.model, paths[1], sampled)
    print(f"Wrote {paths[1]}{', which samples its actions' * sampled}", *lines, sep="\n  ")


def describe(arguments: Sequence[str]) -> str:
    return f"usage: {USAGE}\n\n{__doc__}"
