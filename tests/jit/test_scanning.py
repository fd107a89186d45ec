import random

import pytest
import torch
from jit_support import LANES, check, tensor_from

from drlcli.jit import planning
from drlcli.jit.program import Program
from drlcli.jit.recording import Recording
from drlcli.jit.scanning import scan
from drlcli.jit.statements import Target


def swapping(state, inputs, constants):
    """Each new state reads both old ones."""
    (a, b), (x, scale) = state, inputs
    return b, torch.tanh(a @ constants[0] + x) * scale + b, a.sum(1)


def running_sum(state, inputs, constants):
    return [state[0] + inputs[0]]


def sorting(state, inputs, constants):
    return [(state[0] + inputs[0]).sort().values]


def picking(state, inputs, constants):
    return [state[0] + constants[0].index_select(0, inputs[0])]


@pytest.mark.parametrize(("reverse", "sums"), [(False, [11, 13, 17]), (True, [17, 16, 14])])
def test_results_lie_where_their_inputs_did(reverse, sums):
    start = torch.tensor(10)
    assert scan(running_sum, [start], [torch.tensor([1, 2, 4])], [], reverse)[0].tolist() == sums
    assert start == 10


@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("seed", range(4))
def test_compiled_it_gives_what_torch_does_in_any_layout(seed, lanes):
    rng = random.Random(seed)
    length, rows, size = rng.choice([1, 2, 9]), rng.choice([1, 3, 16]), rng.choice([5, 16])
    shapes = (rows, size), (rows, size), (length, rows, size), (length, 1, 1), (size, size)

    def function(a, b, x, scale, weight):
        return scan(swapping, (a, b), (x.sin(), scale / 4), (weight / 9,), reverse=seed % 2 == 1)

    assert check(function, [tensor_from(rng, shape) for shape in shapes], lanes, scale=10) == []


def test_a_step_with_no_native_form_is_left_to_torch():
    tensors = [torch.randn(5), torch.randn(4, 5)]
    assert "drl::scan" in check(lambda a, x: scan(sorting, [a], [x], [])[0] * 2, tensors, 8)


def test_a_bad_index_is_raised_and_the_program_runs_again():
    at, table, total = torch.tensor([[0], [1], [2]]), torch.tensor([1.0, 2, 4]), torch.zeros(3, 1)

    def step():
        total.copy_(scan(picking, [torch.zeros(1)], [at], [table])[0])

    program = Program(Recording(step).calls)
    at[1] = 3
    with pytest.raises(IndexError):
        program()
    at[1] = 2
    program()
    assert total.flatten().tolist() == [1, 5, 9]


def test_the_recording_and_the_plan_do_not_grow_with_the_length():
    def sizes(length):
        state, x, weight = torch.zeros(3, 8), torch.ones(length, 3, 8), torch.eye(8)
        calls = Recording(lambda: scan(swapping, (state, state), (x, x), (weight,))).calls
        return len(calls), [
            len(planning.parts_of(step)) for step in planning.plan(calls, Target(8), 1)
        ]

    assert sizes(3) == sizes(300)
