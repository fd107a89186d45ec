"""From recorded calls to a plan: kernels with their operands, and what is left to torch."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import torch
from torch import Tensor, UntypedStorage

from drlcli.jit.fusion import Loop, fuse
from drlcli.jit.loops import Body, LoopKernel
from drlcli.jit.lowering import lower
from drlcli.jit.recording import Call, Recording
from drlcli.jit.scanning import SCAN, take_step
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


class Repeat(NamedTuple):
    """Launches that run several times, with some of their operands further on each time."""

    launches: list[Launch]
    times: int
    advances: list[int]
    """In bytes, for each operand of each part."""


def plan(calls: list[Call], target: Target, threads: int) -> list[Launch | Repeat | Call]:
    fused = fuse([statement for call in calls for statement in lower(call, target)])
    bodies = [Body(step) if isinstance(step, Loop) else step for step in fused]
    read = {buffer for body in bodies for buffer in _reads(body)}
    steps: list[Launch | Repeat | Call] = []
    for body in bodies:
        if isinstance(body, Body):
            kernel, views = body.kernel(lambda each: each.storage is not None or each in read)
            steps.append(_loop_parts(kernel.vectorized(target.lanes), views, threads, target.lanes))
        elif isinstance(body, Product):
            steps.append(_product_parts(body, threads))
        else:
            steps.append(_repeated(body, target, threads) if body.op is SCAN else body)
    return steps


def _repeated(scan: Call, target: Target, threads: int) -> Repeat | Call:
    """Plans one step on stand-ins for the tensors, and puts the real ones in their place."""
    step, state, inputs, constants, outputs, reverse = scan.args
    times = inputs[0].shape[0]
    real: dict[UntypedStorage | None, tuple[View, int]] = {}

    def stand_in(view: View, advance: int = 0) -> Tensor:
        memory = torch.zeros(max(view.end - view.start, 1), dtype=torch.uint8).untyped_storage()
        real[memory] = view, advance
        return view._replace(offset=0).tensor(memory)

    def first_slice(view: View) -> Tensor:
        start, direction = (times - 1, -1) if reverse else (0, 1)
        return stand_in(view.select(0, start), direction * view.strides[0] * view.dtype.itemsize)

    arguments = (
        [*map(stand_in, state)],
        [*map(first_slice, inputs)],
        [*map(stand_in, constants)],
        [*map(first_slice, outputs)],
    )
    with torch.no_grad():
        recording = Recording(lambda: take_step(step, *arguments))
    planned = plan(recording.calls, target, threads)
    launches = [each for each in planned if isinstance(each, list)]
    if recording.obstacle or len(launches) < len(planned):
        return scan
    advances = []
    for operands in (part.operands for launch in launches for part in launch):
        for at, view in enumerate(operands):
            whole, advance = real.get(view.buffer.storage, (None, 0))
            advances.append(advance)
            if whole:
                offset = view.offset + whole.start // view.dtype.itemsize
                operands[at] = view._replace(buffer=whole.buffer, offset=offset)
    return Repeat(launches, times, advances)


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


def parts_of(step: Launch | Repeat) -> list[Part]:
    return [part for each in step.launches for part in each] if isinstance(step, Repeat) else step


def buffers_of(step: Launch | Repeat | Call) -> list[Buffer]:
    if isinstance(step, Call):
        views = step.inputs + step.outputs
    else:
        views = [view for part in parts_of(step) for view in part.operands]
    return list(dict.fromkeys(view.buffer for view in views))


def made_by_torch(call: Call) -> dict[Buffer, int]:
    """The buffers that torch allocates for the call, each with its place among the results."""
    given = {view.buffer for view in call.inputs}
    return {view.buffer: at for at, view in enumerate(call.outputs) if view.buffer not in given}


def lay_out(steps: list[Launch | Repeat | Call]) -> tuple[dict[Buffer, int], int]:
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
