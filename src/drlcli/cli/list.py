"""usage: drl list

Show the built-in algorithms, environments and presets.
"""

from collections.abc import Sequence

from drlcli.base.errors import UserError
from drlcli.config.catalogue import OTHER_ENV, options, summary


def run(arguments: Sequence[str]) -> None:
    if arguments:
        raise UserError("`drl list` takes no arguments.")
    algorithms = [name for name in options("algo") if name != "own"]
    _section("Algorithms (algo=)", {name: summary("algo", name) for name in algorithms})
    environments = {name: summary("env", name) for name in options("env") if name != OTHER_ENV}
    others = {
        "any Gymnasium id": "such as Taxi or mypkg:MyEnv-v0",
        "file.py:Class": "one of your own",
    }
    _section("Environments (env=)", environments | others)
    _section("Networks (net=)", {name: summary("net", name) for name in options("net")})
    presets = [name.rpartition("_") for name in options("preset")]
    _section(
        "Presets (automatic; preset=none turns them off, preset=plain is the bare equation)",
        {name: ", ".join(env for algo, _, env in presets if algo == name) for name in algorithms},
    )


def describe(arguments: Sequence[str]) -> str:
    return __doc__


def _section(title: str, rows: dict[str, str]) -> None:
    print(title, *(f"  {name:24}{text}" for name, text in rows.items() if text), "", sep="\n")
