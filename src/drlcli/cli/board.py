"""Open TensorBoard on the runs in DIR (outputs/ by default). It listens on this machine only."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from drlcli.base.errors import UserError
from drlcli.base.fields import Settings, Whole
from drlcli.cli import options

USAGE = "drl board [DIR] [port=N]"


class Options(Settings):
    port: Annotated[Whole, Field(le=65_535)] | None = None
    """By default 6006, or the next that is free."""


def run(arguments: Sequence[str]) -> None:
    paths, words = options.split(arguments)
    folder, chosen = (
        options.one_path(paths or [Path("outputs")], USAGE),
        options.parse(Options, words),
    )
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Train something first: drl train")
    port = [] if chosen.port is None else [f"--port={chosen.port}"]
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--host=localhost"]
    os.execv(sys.executable, [*command, *port])


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
