"""Named columns of float32: numpy records for people, and one plain array for kernels."""

import math
from collections.abc import Mapping

import numpy as np
from torch import Tensor


def record_of(columns: Mapping[str, Tensor]) -> np.dtype:
    """The record that holds one row of each."""
    return np.dtype([(name, np.float32, tuple(each.shape[1:])) for name, each in columns.items()])


def without_carries(record: np.dtype) -> np.dtype:
    kept = (name for name in record.names or () if name not in ("carry", "next_carry"))
    return np.dtype([(name, record[name]) for name in kept])


def packed(records: np.ndarray) -> np.ndarray:
    """The same memory, with a last axis of numbers."""
    records = np.ascontiguousarray(records)
    return np.ndarray((*records.shape, records.itemsize // 4), np.float32, records)


def named(numbers: np.ndarray, record: np.dtype) -> np.ndarray:
    """The reverse of `packed`."""
    return np.ndarray(numbers.shape[:-1], record, numbers)


def unpacked(numbers: Tensor, record: np.dtype) -> dict[str, Tensor]:
    shapes = {name: record[name].shape for name in record.names or ()}
    parts = numbers.split([math.prod(shape) for shape in shapes.values()], -1) if shapes else ()
    return {
        name: part.reshape(*part.shape[:-1], *shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
