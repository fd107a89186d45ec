"""Write a run's greedy policy as an ONNX file that takes raw observations and gives the
environment's own actions. RUN may be a policy file, such as best.safetensors."""

from collections.abc import Sequence

from drlcli.base.errors import UserError
from drlcli.cli import options
from drlcli.training.building import own_network
from drlcli.training.export import export_onnx
from drlcli.training.policy import model_of, read_policy

USAGE = "drl export RUN policy.onnx [net.module=path/to/file.py:Class]"
_MODULE = "net.module="


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    if len(paths) != 2 or paths[1].suffix != ".onnx" or not all(map(_names_module, words)):
        raise UserError(f"Give a run's folder and a file ending in .onnx, as in: {USAGE}")
    saved = read_policy(paths[0])
    module = words[-1].removeprefix(_MODULE) if words else saved["net"]["module"]
    lines = export_onnx(model_of(saved, own_network(module, None)), paths[1])
    print(f"Wrote {paths[1]}", *lines, sep="\n  ")


def describe(arguments: Sequence[str]) -> str:
    return f"usage: {USAGE}\n\n{__doc__}"


def _names_module(word: str) -> bool:
    return word.startswith(_MODULE)
