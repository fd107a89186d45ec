"""With init=, the settings that shape a network are the saved one's, unless they were given."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from drlcli.base.errors import UserError
from drlcli.config import stored
from drlcli.config.overrides import Override
from drlcli.config.settings_tree import Tree, overridden
from drlcli.go.settings import SHIPPED, board_size
from drlcli.runs import archive
from drlcli.runs.folder import flattened, policy_file
from drlcli.runs.naming import group


class Inheritance:
    def __init__(self, init: str) -> None:
        path = Path(init).expanduser()
        self._path = path if path.exists() else SHIPPED.get(init, path)
        self._saved: dict[str, Any] = {}
        with suppress(UserError):  # building the run says what is wrong with it
            self._saved = archive.load(policy_file(self._path))

    def applied(self, tree: Tree, given: Sequence[Override], trusted: bool) -> Tree:
        keys = {key for each in given for key in flattened(dict([each]))}
        keys |= {"net.hidden", "net.activation"} if "net" in keys else set()
        size = board_size(str(group(tree, "env").get("id")))
        if size and "go" in self._saved:
            values = self._of_player(size)
        elif not size and "builder" in self._saved:
            values = self._of_policy(tree, keys, trusted)
        else:
            return tree
        has = flattened(tree).keys()
        fitting = (key for key in values if key in has or ".kwargs." in key)
        return overridden(tree, [Override(key, values[key]) for key in fitting if key not in keys])

    def _of_player(self, size: int) -> dict[str, Any]:
        (blocks, width, liberties), played = self._saved["shape"], self._saved["go"]
        komi = {"env.kwargs.komi": played["komi"]} if played["size"] == size else {}
        return {"net.hidden": [width] * blocks, "algo.liberty_planes": liberties} | komi

    def _of_policy(self, tree: Tree, given: set[str], trusted: bool) -> dict[str, Any]:
        net, spaces, builder = (self._saved[part] for part in ("net", "spaces", "builder"))
        if "net.module" not in given:
            net = net | {"module": stored.network_of(self._path, net, trusted)}
        elif _name(net["module"]) != _name(group(tree, "net").get("module")):
            net = net | {"kwargs": {}}  # they were another module's
        values = flattened(net, "net.")
        values |= {"env.frame_stack": spaces["frames"], "env.drop": spaces["drop"]}
        values |= {"env.pictures": spaces["pictures"]} if "pictures" in spaces else {}
        return values | flattened(builder.get("options", {}), "algo.")


def _name(module: Any) -> str:
    return str(module).rpartition(":")[2]
