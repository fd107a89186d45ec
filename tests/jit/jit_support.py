"""Running one function both in eager torch and compiled, on copies of the same tensors."""

import functools
import math

import llvmlite.binding as llvm
import torch

from drlcli.jit import native
from drlcli.jit.program import Program
from drlcli.jit.recording import Call, Recording, leaves
from drlcli.jit.statements import Target

LANES = 4, 8, 16
FLOATS = torch.float32, torch.float64, torch.bfloat16
INTEGERS = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
DTYPES = *FLOATS, *INTEGERS, torch.bool, torch.float16
SPECIAL = math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 1e25, -1e9, 88.5, -100.0
SIZES = 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33
TOLERANCES = {torch.float32: 2e-5, torch.float64: 1e-10, torch.bfloat16: 2e-2, torch.float16: 2e-3}


@functools.cache
def processor(lanes):
    """On x86, narrower vectors also get the older instructions of the processors that have them."""
    host = native.host()
    older = {4: "x86-64-v2", 8: "x86-64-v3"}
    if lanes == host.target.lanes:
        return host
    if llvm.get_process_triple().startswith("x86_64") and lanes < host.target.lanes:
        return native.Processor(older[lanes], "", Target(lanes))
    return native.Processor(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), Target(lanes)
    )


def shape_from(rng, least=0, most=3):
    return tuple(rng.choice(SIZES) for _ in range(rng.randint(least, most)))


def broadcastable(rng, shape):
    kept = shape[rng.choice([0, 0, rng.randint(0, len(shape))]) :]
    return tuple(size if rng.random() < 0.8 else 1 for size in kept)


def tensor_from(rng, shape, dtype=torch.float32, special=0.0):
    """Random values in a random layout: permuted, with gaps, and at an offset."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.4 else range(len(shape))
    strides, span = [0] * len(shape), rng.choice([1, 1, 1, 2])
    for dim in reversed(order):
        strides[dim] = span
        span = span * shape[dim] + rng.choice([0, 0, 0, 3])
    offset = rng.choice([0, 0, 1, 5])
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    values = 2 * torch.randn(span + offset + 1, generator=generator, dtype=torch.float64)
    if dtype.is_floating_point:
        odd = torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), values.shape, generator=generator)]
        values = torch.where(torch.rand(values.shape, generator=generator) < special, odd, values)
    else:
        values = values > 0 if dtype == torch.bool else (values * rng.choice([1, 60])).long()
    return values.to(dtype).as_strided(shape, strides, offset)


def run_compiled(function, tensors, lanes, recorded_on=0):
    """The results, and the program. It is recorded on other values than it then runs on."""
    results = []

    def step():
        for at, result in enumerate(leaves(torch.Tensor, function(*tensors))):
            if at == len(results):
                results.append(torch.empty_like(result.detach()))
            results[at].copy_(result.detach())

    storages = [each.untyped_storage() for each in tensors]
    saved = [storage.clone() for storage in storages]
    for each in tensors:
        whole(each).fill_(recorded_on)
    step()
    recording = Recording(step)
    assert recording.obstacle is None
    program = Program(recording.calls, processor(lanes))
    for _ in range(2):  # the second run meets what the first has left in the temporaries
        for storage, values in zip(storages, saved, strict=True):
            storage.copy_(values)
        program()
    return results, program


def copied(tensor):
    memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().clone())
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def whole(tensor):
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


def assert_same(actual, expected, scale=1.0):
    tolerance = scale * TOLERANCES.get(expected.dtype, 0)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    wrong = ~torch.isclose(actual, expected, tolerance, tolerance, equal_nan=True)
    assert not wrong.any(), f"{actual[wrong][:5]} is not {expected[wrong][:5]}"


def check(function, tensors, lanes, scale=1.0, recorded_on=0):
    """Holds the results, and all the memory round the arguments, to torch's.

    Returns the names of the operations that were left to torch.
    """
    ours, theirs = ([copied(each) for each in tensors] for _ in range(2))
    expected = list(leaves(torch.Tensor, function(*theirs)))
    results, program = run_compiled(function, ours, lanes, recorded_on)
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted.detach(), scale)
    for actual, wanted in zip(ours, theirs, strict=True):
        assert_same(whole(actual), whole(wanted), scale)
    return [step.op.name() for step in program.plan if isinstance(step, Call)]


def with_gradients(function):
    """Also gives the gradient of a weighted sum of the first result, for each real argument."""

    def extended(*tensors):
        tensors = [each.detach().requires_grad_(each.is_floating_point()) for each in tensors]
        results = list(leaves(torch.Tensor, function(*tensors)))
        if not results[0].requires_grad:
            return results
        weights = (torch.arange(results[0].numel()) % 5 - 1.5).view(results[0].shape)
        real = [each for each in tensors if each.requires_grad]
        return results, torch.autograd.grad((results[0] * weights).sum(), real, allow_unused=True)

    return extended
