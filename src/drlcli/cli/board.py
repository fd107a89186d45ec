"""Open TensorBoard on the runs in DIR (outputs/ by default). It listens on this machine only."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from pydantic import Field

from drlcli.base.errors import UserError
from drlcli.base.fields import Settings, Whole
from drlcli.cli import options

USAGE = "drl board [DIR] [port=N]"
PINNED = (
    *("train/return", "eval/return", "train/td_error"),
    *("train/policy_loss", "train/value_loss", "train/entropy"),
)


class Options(Settings):
    port: Annotated[Whole, Field(le=65_535)] | None = None
    """By default 6006, or the next that is free."""


def run(arguments: Sequence[str]) -> int:
    paths, words = options.split(arguments)
    folder = options.one_path(paths or [Path("outputs")], USAGE)
    chosen = options.parse(Options, words)
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Train something first: drl train")
    from tensorboard import program

    def server(app: WSGIApplication, flags: Namespace) -> Any:
        try:
            return program.create_port_scanning_werkzeug_server(_opening_on_pins(app), flags)
        except program.TensorBoardServerException as error:
            raise UserError(f"{error.msg}. Choose another with port=N.") from None

    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    board = program.TensorBoard(server_class=server)
    board.configure(logdir=str(folder), host="localhost", port=chosen.port, window_title="drl")
    return int(board.main())


def _opening_on_pins(app: WSGIApplication) -> WSGIApplication:
    """TensorBoard takes its pinned cards from the address, so the bare one is sent on."""
    cards = json.dumps([{"plugin": "scalars", "tag": tag} for tag in PINNED])

    def opening(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] != "/" or request.get("QUERY_STRING"):
            return app(request, respond)
        respond("302 Found", [("Location", f"?{urlencode({'pinnedCards': cards})}")])
        return []

    return opening


def describe(arguments: Sequence[str]) -> str:
    return options.usage(USAGE, __doc__, Options)
