"""Finding a saved Go player. It does not import torch."""

from pathlib import Path
from typing import Any

from drlcli.base.errors import UserError
from drlcli.go.settings import SHIPPED
from drlcli.runs import archive
from drlcli.runs.folder import policy_file


def read_go_player(run: Path) -> dict[str, Any]:
    """`run` is a run's folder, a policy file, or the name of a shipped player."""
    path = policy_file(run if run.exists() else SHIPPED.get(str(run), run))
    saved = archive.load(path)
    if "go" not in saved:
        raise UserError(f"{path} is not a Go player. Give a run of alphago or alphazero, or go9.")
    return saved
