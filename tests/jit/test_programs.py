"""Random graphs, in which views and in-place operations put fusion and memory reuse to the test."""

import ctypes
import os
import random

import numba
import pytest
import torch
from jit_support import LANES, check, run_compiled, tensor_from, with_gradients

from drlcli.jit import native, planning, tape
from drlcli.jit.program import Program
from drlcli.jit.recording import Recording
from drlcli.jit.statements import Target

ROUNDS = int(os.environ.get("JIT_ROUNDS", "1"))

PURE = [
    lambda a, b: a + b,
    lambda a, b: a * b.clamp(-2, 2),
    lambda a, b: torch.where(a > 0, a, b),
    lambda a, b: a.maximum(b),
    lambda a, b: a - b.sum(0, keepdim=True),
    lambda a, b: a + b.amax(1, keepdim=True),
    lambda a, b: a - b.amin(),
    lambda a, b: a.t(),
    lambda a, b: a.clamp(-2, 2) @ b.clamp(-2, 2),
    lambda a, b: a[:1].expand_as(b) - b,
    lambda a, b: a.reshape(-1).view(b.shape),
    lambda a, b: torch.cat([a[1:], b[:1]]),
    lambda a, b: torch.stack([a, b]).amax(0),
    lambda a, b: a.roll(1, 1),  # by torch
    lambda a, b: a.cumsum(1),
    lambda a, b: a.flip(0).t(),
    lambda a, b: a.gather(1, b.argmax(1, keepdim=True)) + b,
    lambda a, b: a.index_select(0, b.argmin(0)),
    lambda a, b: a.scatter_add(0, b.argmax(0, keepdim=True), b[:1]),
    lambda a, b: a + torch.tensor(2.0).add_(b[0, 0]),
]
IN_PLACE = [
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.add_(a),
    lambda a, b: a.copy_(b.t() + 0),
    lambda a, b: a.clamp_(-3, 3),
    lambda a, b: (a[0].fill_(2), a)[1],
    lambda a, b: (a[:, -1].sub_(b[0] + 1), b)[1],
    lambda a, b: (a[::2].neg_(), a)[1],
    lambda a, b: (a[:, :1].add_(a[:, 1:2]), a)[1],
    lambda a, b: a.t().sub_(b.sum(1)),
    lambda a, b: (a.diagonal().zero_(), a)[1],
    lambda a, b: a.cumsum_(0),
    lambda a, b: a.tril_(),  # by torch
    lambda a, b: a.scatter_add_(1, b.argmax(1, keepdim=True), b[:, :1] + 1),
    lambda a, b: (a + b).t_(),
]


def graph_from(rng, operations, length):
    steps = [(rng.choice(operations), rng.random(), rng.random()) for _ in range(length)]
    shown = [rng.random() for _ in range(2)]

    def graph(*tensors):
        values = list(tensors)
        for operation, *picks in steps:  # mostly of late values, so that there are chains
            values.append(operation(*(values[int(pick**0.4 * len(values))] for pick in picks)))
        return [values[-1], *(values[int(pick * len(values))] for pick in shown)]

    return graph


def whole_numbers(rng, size, dtype=torch.float64):
    """Arithmetic on them is exact, so no rounding can flip a comparison or an argmax."""
    tensors = [tensor_from(rng, (size, size), dtype) for _ in range(3)]
    return [each.round_() for each in tensors]


@pytest.mark.parametrize("seed", range(24 * ROUNDS))
def test_a_graph_with_in_place_operations_gives_torchs_result(seed):
    rng = random.Random(seed)
    tensors = whole_numbers(rng, rng.choice([2, 3, 8, 17]))
    if seed % 4 == 0:
        tensors[0][0, 1] = rng.choice([torch.nan, torch.inf])
    check(graph_from(rng, PURE + IN_PLACE, 12), tensors, LANES[seed % 3])


@pytest.mark.parametrize("seed", range(9 * ROUNDS))
def test_a_graphs_gradients_are_torchs(seed):
    rng = random.Random(-seed)
    tensors = whole_numbers(rng, rng.choice([2, 5, 16]))
    check(with_gradients(graph_from(rng, PURE[:-1], 8)), tensors, LANES[seed % 3])


@pytest.mark.skipif(not all(tape._openmp()), reason="this torch has no OpenMP")
def test_threads_change_no_bit(monkeypatch):
    @with_gradients
    def layer(x, w, b):
        return torch.addmm(b, x, w).tanh().log_softmax(1)

    rng = random.Random(0)
    tensors = [tensor_from(rng, shape) for shape in [(300, 70), (70, 192), (192,)]]
    alone, _ = run_compiled(layer, tensors, 8)
    monkeypatch.setattr("drlcli.jit.program.usable_threads", lambda: 3)
    for threads in (2, 1):  # fewer than were planned for
        torch.set_num_threads(threads)
        shared, program = run_compiled(layer, tensors, 8)
        assert max(map(len, program.plan)) == 3
        assert all(map(torch.equal, alone, shared, strict=True))


INDEXED = [
    lambda x, i: x.gather(1, i.view(-1, 1)),
    lambda x, i: x.index_select(0, i),
    lambda x, i: x.index_select(1, i),
    lambda x, i: x[i, i],
    lambda x, i: torch.embedding(x, i),
    lambda x, i: x.scatter_(1, i.view(-1, 1), 1.0),
    lambda x, i: x.index_put_((i,), x + 1, accumulate=True),
    lambda x, i: torch.nn.functional.nll_loss(x, i),
    lambda x, i: x.index_add_(0, i, x + 1),
]


@pytest.mark.parametrize("function", INDEXED)
@pytest.mark.parametrize("bad", [20, -21, 2**40, -(2**63)])
def test_an_index_out_of_range_is_an_error_and_touches_nothing(function, bad):
    memory, index, steps = torch.zeros(22, 20), torch.arange(20), torch.zeros(())
    program = Program(Recording(lambda: steps.add_(function(memory[1:-1], index).sum())).calls)
    index[17], before = bad, steps.item()
    with pytest.raises(IndexError):
        program()
    assert not memory[[0, -1]].any()
    assert steps == before


def test_what_has_no_rule_runs_in_torch():
    def network(x, w):
        features = torch.conv2d(x, w).relu()
        return torch.max_pool2d(features, 2).flatten(1).tanh()

    rng = random.Random(0)
    tensors = [tensor_from(rng, shape) for shape in [(4, 3, 9, 9), (5, 3, 3, 3)]]
    left = check(with_gradients(network), tensors, 8, scale=10)
    assert "aten::convolution_backward" in left
    assert "aten::relu" not in left


def test_torchs_own_lstm_trains():
    lstm = torch.nn.LSTM(3, 4)
    check(with_gradients(lambda x: lstm(x)[0]), [torch.randn(5, 2, 3)], 8)


def test_a_chain_is_one_loop():
    x = torch.randn(40, 9)
    recording = Recording(lambda: x.copy_(((x * 2).tanh() + x).relu().square()))
    ((part,),) = Program(recording.calls).plan
    assert len(part.operands) == 1


def test_a_longer_recurrence_needs_no_more_kernels():
    def kernels(length):
        cell, inputs = torch.nn.GRUCell(5, 8), torch.randn(length, 3, 5)
        kept = torch.zeros_like(cell.weight_hh)

        def step():
            state = torch.zeros(3, 8)
            for x in inputs:
                state = cell(x, state)
            kept.copy_(torch.autograd.grad(state.sum(), cell.weight_hh)[0])

        plan = planning.plan(Recording(step).calls, Target(8), 1)
        return {part.kernel for launch in plan for part in launch}

    assert kernels(24) == kernels(8)


def test_a_numba_kernel_can_play_a_tape():
    total = torch.ones(3)
    recording = Recording(lambda: total.mul_(2))
    recording.undo()
    program = Program(recording.calls)
    thrice = numba.njit(lambda play, address: play(address, 3))
    assert thrice(program.tape.play, program.tape.address) == 0
    assert total.tolist() == [8, 8, 8]


def test_code_is_kept_on_disk_and_a_damaged_file_is_built_anew(monkeypatch, tmp_path):
    monkeypatch.setattr(native, "cache_dir", lambda kind: tmp_path)
    text = "define i32 @seven() {\nret i32 7\n}"

    def seven():
        fresh = native.host.__wrapped__()
        return ctypes.CFUNCTYPE(ctypes.c_int32)(*fresh.load(text, ["seven"]))()

    assert seven() == 7
    (file,) = tmp_path.iterdir()
    intact = file.read_bytes()
    file.write_bytes(intact[:-9])
    assert seven() == 7
    assert file.read_bytes() == intact
    monkeypatch.setattr(native.Processor, "_compile", lambda *_: pytest.fail("it built anew"))
    assert seven() == 7
