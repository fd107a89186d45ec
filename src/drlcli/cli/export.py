"""Write a run's greedy policy as an ONNX file that takes raw observations and gives the
environment's own actions. RUN may be a policy file, such as best.safetensors."""

from collections.abc import Sequence
from pathlib import Path

from drlcli.base import user_code
from drlcli.base.errors import UserError
from drlcli.cli import options
from drlcli.config import overrides, stored
from drlcli.training.building import own_network
from drlcli.training.export import export_onnx
from drlcli.training.policy import model_of, read_policy

USAGE = "drl export RUN policy.onnx [net.module=path/to/file.py:Class] [trust=true]"


@user_code.afresh()
def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    trusted, typed = stored.split_trust(overrides.single(words))
    if len(paths) != 2 or paths[1].suffix != ".onnx" or dict(typed).keys() - {"net.module"}:
        raise UserError(f"Give a run's folder and a file ending in .onnx, as in: {USAGE}")
    saved = read_policy(paths[0])
    if typed:
        user_code.search(Path.cwd())
    module = str(typed[-1].value) if typed else stored.network_of(paths[0], saved["net"], trusted)
    lines = export_onnx(model_of(saved, own_network(module, None)), paths[1])
    print(f"Wrote {paths[1]}", *lines, sep="\n  ")


def describe(arguments: Sequence[str]) -> str:
    return f"usage: {USAGE}\n\n{__doc__}"
