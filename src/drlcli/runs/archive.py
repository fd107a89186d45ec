"""A tree of arrays and JSON values as one safetensors file, with a version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from drlcli.base.errors import UserError
from drlcli.base.files import replacing
from drlcli.base.on_disk import OnDisk
from drlcli.runs.migration import FORMAT, upgraded

_ARRAY, _TREE = "$array", "$tree"
_LONGEST_METADATA = 2**25  # safetensors takes 100 MB, with each quote escaped


class Damaged(UserError):
    pass


def save(path: Path, tree: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}

    def without_arrays(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[name] = np.asarray(node, order="C")
            return {_ARRAY: name}
        if isinstance(node, dict):
            return {key: without_arrays(node[key], f"{name}/{key}".lstrip("/")) for key in node}
        return node

    text = json.dumps(without_arrays(tree, ""))
    metadata = {"format": str(FORMAT), "tree": text, "crc32": _checksum(text, arrays)}
    if len(text) > _LONGEST_METADATA:
        arrays[_TREE] = np.frombuffer(metadata.pop("tree").encode(), np.uint8)
    with replacing(path) as partial:
        try:
            save_file(arrays, partial, metadata)
        except SafetensorError as error:
            raise OSError(error) from None


def load(path: Path, left_on_disk: str | None = None) -> dict[str, Any]:
    """Large arrays whose names start with `left_on_disk` are given as `OnDisk`."""
    try:
        with safe_open(path, "numpy", backend="pread") as file:
            metadata = file.metadata() or {}
            large = OnDisk.all_in(path, left_on_disk) if left_on_disk else {}
            arrays: dict[str, Any] = {
                name: large[name] if name in large else file.get_tensor(name)
                for name in file.keys()  # noqa: SIM118
            }
        version = int(metadata["format"])
        text = arrays.pop(_TREE).tobytes().decode() if _TREE in arrays else metadata["tree"]
        intact = metadata["crc32"] == _checksum(text, arrays)
    except SafetensorError, KeyError, ValueError, TypeError:
        intact, version = False, FORMAT
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}. Check its permissions.") from None
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, from a newer drl. Upgrade drl to open it.")
    if not intact:
        raise Damaged(f"{path} is damaged, or was not written by drl.")
    tree: dict[str, Any] = json.loads(
        text, object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node
    )
    return upgraded(tree, version)


def _checksum(text: str, arrays: Mapping[str, np.ndarray | OnDisk]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(name.encode() + repr(array.shape).encode(), checksum)
        for piece in array.pieces() if isinstance(array, OnDisk) else [array]:
            checksum = zlib.crc32(piece.reshape(-1).view(np.uint8).data, checksum)
    return str(checksum)
