"""Tensors without their values: a block of memory, and a strided view of one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, UntypedStorage

type Shape = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Buffer:
    nbytes: int
    storage: UntypedStorage | None = None
    """The memory of an input, which outlives a call. A temporary has none of its own."""


class View(NamedTuple):
    buffer: Buffer
    dtype: torch.dtype
    shape: Shape
    strides: Shape
    offset: int
    """In elements, as the strides are."""

    @classmethod
    def temporary(cls, shape: Shape, dtype: torch.dtype) -> View:
        strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
        return cls(Buffer(math.prod(shape) * dtype.itemsize), dtype, shape, strides, 0)

    @classmethod
    def of(cls, tensor: Tensor, buffer: Buffer | None = None) -> View:
        storage, offset = tensor.untyped_storage(), int(tensor.storage_offset())
        buffer = buffer or Buffer(storage.nbytes(), storage)
        return cls(buffer, tensor.dtype, tuple(tensor.shape), tensor.stride(), offset)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def start(self) -> int:
        """Its first byte in the buffer."""
        return self.offset * self.dtype.itemsize

    @property
    def end(self) -> int:
        last = sum((size - 1) * stride for size, stride in self.dims)
        return self.start + (last + 1) * self.dtype.itemsize if self.numel else self.start

    @property
    def dims(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    def with_dims(self, dims: Iterable[tuple[int, int]], skip: int = 0) -> View:
        shape, strides = tuple(zip(*dims, strict=True)) or ((), ())
        return View(self.buffer, self.dtype, shape, strides, self.offset + skip)

    def overlaps(self, other: View) -> bool:
        """May they share a byte?"""
        if self.buffer is not other.buffer or self.end <= other.start or other.end <= self.start:
            return False
        # Columns of one matrix interleave, as the gates of a recurrent cell do.
        (pitch, first, last), (others_pitch, begin, end) = self._columns(), other._columns()
        return not (pitch == others_pitch >= max(last, end) and (last <= begin or end <= first))

    def _columns(self) -> tuple[int, int, int]:
        """The longest stride, and the span of the elements within one such row, in bytes."""
        size, stride = max(self.squeeze().dims or [(1, 1)], key=lambda dim: dim[1])
        pitch = max(stride, 1) * self.dtype.itemsize
        first = self.start % pitch
        return (
            pitch,
            first,
            first + self.end - self.start - (size - 1) * stride * self.dtype.itemsize,
        )

    def expand(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        dims = [(1, 0)] * (len(shape) - len(self.shape)) + self.dims
        return self.with_dims(
            (size, 0 if own == 1 else stride)
            for size, (own, stride) in zip(shape, dims, strict=True)
        )

    def squeeze(self) -> View:
        return self.with_dims(dim for dim in self.dims if dim[0] != 1) if 1 in self.shape else self

    def unsqueeze(self, dim: int) -> View:
        return self.with_dims([*self.dims[:dim], (1, 0), *self.dims[dim:]])

    def narrow(self, dim: int, start: int, length: int, step: int = 1) -> View:
        dims = self.dims
        dims[dim] = length, step * self.strides[dim]
        return self.with_dims(dims, start * self.strides[dim])

    def select(self, dim: int, index: int) -> View:
        dims = self.dims
        return self.with_dims(dims[:dim] + dims[dim + 1 :], index * self.strides[dim])

    @property
    def transposed(self) -> View:
        *batch, rows, columns = self.dims
        return self.with_dims([*batch, columns, rows])

    def tensor(self, storage: UntypedStorage, start: int = 0) -> Tensor:
        """The tensor, if the buffer lies in `storage` from the byte `start` on."""
        offset = self.offset + start // self.dtype.itemsize
        blank = torch.empty(0, dtype=self.dtype, device=storage.device)
        return blank.set_(storage, offset, self.shape, self.strides)
