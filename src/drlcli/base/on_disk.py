"""A large array of a safetensors file, read a piece at a time."""

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

_PIECE_BYTES = 2**22
_TYPES = {"U8": np.uint8, "I16": np.int16, "F32": np.float32, "F64": np.float64}


@dataclass(frozen=True)
class OnDisk:
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def all_in(cls, path: Path, prefix: str) -> dict[str, Self]:
        """By their names, which start with `prefix`. safetensors must have checked the header."""
        with path.open("rb") as file:
            header = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
            start = file.tell()
        found = {}
        for name, entry in header.items():
            if name.startswith(prefix) and entry["dtype"] in _TYPES:
                begin, end = entry["data_offsets"]
                if end - begin > _PIECE_BYTES:
                    dtype = np.dtype(_TYPES[entry["dtype"]])
                    found[name] = cls(path, start + begin, tuple(entry["shape"]), dtype)
        return found

    def pieces(self) -> Iterator[np.ndarray]:
        """Runs of whole rows."""
        row = math.prod(self.shape[1:])
        rows = max(_PIECE_BYTES // (row * self.dtype.itemsize), 1)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for first in range(0, len(self), rows):
                count = min(rows, len(self) - first)
                yield np.fromfile(file, self.dtype, count * row).reshape(count, *self.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        count = math.prod(self.shape)
        return np.fromfile(self.path, self.dtype, count, offset=self.offset).reshape(self.shape)


def fill_from(saved: np.ndarray | OnDisk, array: np.ndarray) -> None:
    """Copies `saved` into the first rows of `array`."""
    first = 0
    for piece in saved.pieces() if isinstance(saved, OnDisk) else [saved]:
        array[first : first + len(piece)] = piece
        first += len(piece)
