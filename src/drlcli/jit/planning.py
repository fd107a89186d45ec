"""From recorded calls to a plan: kernels with their operands, and what is left to torch."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from drlcli.jit.fusion import Loop, fuse
from drlcli.jit.loops import Body, LoopKernel
from drlcli.jit.lowering import lower
from drlcli.jit.recording import Call
from drlcli.jit.statements import Product, Target
from drlcli.jit.tiles import ProductKernel
from drlcli.jit.transposes import TransposeKernel
from drlcli.jit.views import Buffer, View

type Kernel = LoopKernel | ProductKernel | TransposeKernel

ALIGNMENT = 64
_PRODUCTS_A_THREAD, _ELEMENTS_A_THREAD = 2**19, 2**14
"""Less work than this, a few microseconds, does not repay waking a thread."""
_GRAIN = 16


class Part(NamedTuple):
    kernel: Kernel
    """It knows shapes and strides but no address, so it serves all work of its kind."""
    operands: list[View]


type Launch = list[Part]
"""Parts that may run at once. How work is cut up never changes a result."""


def plan(calls: list[Call], target: Target, threads: int) -> list[Launch | Call]:
    fused = fuse([statement for call in calls for statement in lower(call, target)])
    bodies = [Body(step) if isinstance(step, Loop) else step for step in fused]
    read = {buffer for body in bodies for buffer in _reads(body)}
    steps: list[Launch | Call] = []
    for body in bodies:
        if isinstance(body, Body):
            kernel, views = body.kernel(lambda each: each.storage is not None or each in read)
            steps.append(_loop_parts(kernel.vectorized(target.lanes), views, threads, target.lanes))
        else:
            steps.append(_product_parts(body, threads) if isinstance(body, Product) else body)
    return steps


def _reads(step: Body | Product | Call) -> set[Buffer]:
    if isinstance(step, Body):
        return step.reads()
    return {view.buffer for view in (step.inputs if isinstance(step, Call) else (step.a, step.b))}


def _shares(size: int, parts: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    share = math.ceil(size / max(parts, 1))
    if share > _GRAIN:
        share += -share % _GRAIN
    return [(start, min(share, size - start)) for start in range(0, size, share)]


def _loop_parts(kernel: LoopKernel, views: list[View], threads: int, lanes: int) -> Launch:
    outer, *inner = kernel.dims
    if outer.folded or kernel.has("scatter") or kernel.has("position"):
        return [Part(kernel, views)]
    parts = min(threads, math.prod(dim.size for dim in kernel.dims) // _ELEMENTS_A_THREAD)
    launch = []
    for start, length in _shares(outer.size, parts):
        share = kernel._replace(dims=(outer._replace(size=length), *inner))
        operands = [
            view._replace(offset=view.offset + start * stride)
            for view, stride in zip(views, outer.strides, strict=True)
        ]
        launch.append(Part(TransposeKernel.in_place_of(share, lanes) or share, operands))
    return launch


def _product_parts(product: Product, threads: int) -> Launch:
    out, a, b, by_dots = product
    parts = min(threads, out.numel * a.shape[2] // _PRODUCTS_A_THREAD)
    launch = []
    for start, length in _shares(out.shape[1], parts):
        views = [out.narrow(1, start, length), a.narrow(1, start, length), b]
        sizes = *views[0].shape, a.shape[2]
        strides = tuple(view.strides for view in views)
        launch.append(Part(ProductKernel(a.dtype, sizes, strides, by_dots), views))
    return launch


def buffers_of(step: Launch | Call) -> list[Buffer]:
    if isinstance(step, Call):
        views = step.inputs + step.outputs
    else:
        views = [view for part in step for view in part.operands]
    return list(dict.fromkeys(view.buffer for view in views))


def made_by_torch(call: Call) -> dict[Buffer, int]:
    """The buffers that torch allocates for the call, each with its place among the results."""
    given = {view.buffer for view in call.inputs}
    return {view.buffer: at for at, view in enumerate(call.outputs) if view.buffer not in given}


def lay_out(steps: list[Launch | Call]) -> tuple[dict[Buffer, int], int]:
    """Where each temporary lies in one block of memory, and that block's size.

    Temporaries of one size take turns in one place, which is then still in the cache.
    """
    foreign = {each for step in steps if isinstance(step, Call) for each in made_by_torch(step)}
    used = [
        [each for each in buffers_of(step) if each.storage is None and each not in foreign]
        for step in steps
    ]
    uses = Counter(buffer for buffers in used for buffer in buffers)
    free: defaultdict[int, list[int]] = defaultdict(list)
    places: dict[Buffer, int] = {}
    size = 0
    for buffers in used:
        for buffer in buffers:
            if buffer in places:
                continue
            if free[buffer.nbytes]:
                places[buffer] = free[buffer.nbytes].pop()
            else:
                places[buffer] = size
                size += buffer.nbytes + -buffer.nbytes % ALIGNMENT + ALIGNMENT
        uses.subtract(buffers)
        for buffer in buffers:
            if not uses[buffer]:
                free[buffer.nbytes].append(places[buffer])
    return places, size
