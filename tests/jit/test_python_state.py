"""A compiled function gives the eager result, whatever it reads or changes in Python."""

import collections
import ctypes
import dataclasses
import functools
import gc
import inspect
import itertools
import random
import signal
import sys
import threading
import weakref
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pydantic_core
import pytest
import torch
from torch import Tensor

from drlcli.jit.compiled import Compiled, checked_once

LEVEL = 1.0


def both_ways(build, calls):
    """`build(total)` gives a step, and what happens between steps. Returns the compiled one."""
    totals = []
    for compiles in (False, True):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        total, trail = torch.zeros(3), []
        step, between = build(total)
        run = Compiled(step, eager=not compiles)
        for call in range(calls):
            between(call)
            run()
            trail.append(total.clone())
        totals.append(torch.stack(trail))
    torch.testing.assert_close(totals[1], totals[0])
    assert totals[0][-1].any()
    return run


def nothing(call):
    pass


def attribute_counter(total):
    class Algorithm:
        calls = 0

        def step(self):
            self.calls += 1
            if self.calls % 1000 == 0:
                total.add_(self.calls)

    return Algorithm().step, nothing


def class_counter(total):
    class Algorithm:
        calls = 0

        def step(self):
            type(self).calls += 1
            total.add_(self.calls % 1000 == 0)

    return Algorithm().step, nothing


def closure_counter(total):
    calls = 0

    def step():
        nonlocal calls
        calls += 1
        total.add_(calls % 1000 == 0)

    return step, nothing


def global_counter(total):
    globals()["LEVEL"] = 0

    def step():
        global LEVEL
        LEVEL += 1
        total.add_(LEVEL % 1000 == 0)

    return step, nothing


def counter_made_on_first_use(total):
    own = SimpleNamespace()

    def step():
        own.calls = getattr(own, "calls", 0) + 1
        total.add_(own.calls % 1000 == 0)

    return step, nothing


def default_counter(total):
    def step(calls=[]):  # noqa: B006
        calls.append(None)
        total.add_(len(calls) % 1000 == 0)

    return step, nothing


def dict_counter(total):
    counts = collections.Counter()
    return lambda: (counts.update(["calls"]), total.add_(counts["calls"] % 1000 == 0)), nothing


def array_counter(total):
    calls = np.zeros(1, int)
    return lambda: (np.add(calls, 1, out=calls), total.add_(int(calls[0] % 1000 == 0))), nothing


def iterator_counter(total):
    calls = itertools.count(1)
    return lambda: total.add_(next(calls) % 1000 == 0), nothing


def counter_outside(total):
    own = SimpleNamespace(calls=0)
    return lambda: total.add_(own.calls % 1000 == 999), lambda call: setattr(own, "calls", call)


def python_generator(total):
    return lambda: total.add_(random.random() < 0.01), nothing


def numpy_generator(total):
    return lambda: total.add_(float(np.random.rand() < 0.01)), nothing


def generator_imported_inside(total):
    def step():
        from random import gauss

        total.add_(gauss() > 2)

    return step, nothing


def own_generator(total):
    own = SimpleNamespace(rng=np.random.default_rng(0))
    return lambda: total.add_(torch.from_numpy(own.rng.random(3, np.float32))), nothing


def generator_in_c(total):
    libc = ctypes.CDLL(None)
    libc.srand(0)
    rand = libc.rand
    return lambda: total.add_(rand() % 100 == 0), nothing


def running_mean_made_anew(total):
    own = SimpleNamespace(mean=torch.zeros(3))

    def step():
        own.mean = 0.9 * own.mean + 1
        total.copy_(own.mean)

    return step, nothing


def gradient_that_accumulates(total):
    weight = torch.ones(3, requires_grad=True)
    return lambda: (weight.square().sum().backward(), total.copy_(weight.grad)), nothing


@pytest.mark.parametrize(
    "build",
    [
        attribute_counter, class_counter, closure_counter, global_counter, default_counter,
        counter_made_on_first_use, dict_counter, array_counter, iterator_counter, counter_outside,
        python_generator, numpy_generator, generator_imported_inside, own_generator,
        running_mean_made_anew, generator_in_c,
    ],
)  # fmt: skip
def test_a_step_whose_python_state_moves_runs_eagerly_and_says_so(build, capsys):
    assert both_ways(build, 1001).eager
    assert capsys.readouterr().err.count("runs eagerly") == 1


@dataclasses.dataclass(slots=True)
class Slotted:
    level: float = 1.0


class Scaled(torch.nn.Module):
    level = 1.0

    def forward(self, x):
        return x * self.level * (2 if self.training else 3)


def rarely(change):
    return lambda call: change(call) if call in (20, 40) else None


def changed_float(total):
    own = SimpleNamespace(inner={"levels": [Slotted()]})
    between = rarely(lambda call: setattr(own.inner["levels"][0], "level", call / 7))
    return lambda: total.add_(own.inner["levels"][0].level), between


def changed_global(total):
    globals()["LEVEL"] = 1.0
    return lambda: total.add_(LEVEL), rarely(lambda call: globals().update(LEVEL=call))


def changed_by_a_computed_name(total):
    own, index = SimpleNamespace(level_0=1.0), 0
    between = rarely(lambda call: setattr(own, "level_0", call))
    return lambda: total.add_(getattr(own, f"level_{index}")), between


def changed_in_the_class_by_a_computed_name(total):
    class Levels:
        level_0 = 1.0

    own, index = Levels(), 0
    between = rarely(lambda call: setattr(Levels, "level_0", call))
    return lambda: total.add_(getattr(own, f"level_{index}")), between


def changed_module(total):
    network = torch.nn.Sequential(torch.nn.Identity(), Scaled())
    between = rarely(lambda call: network.eval() if call == 20 else setattr(network[1], "level", 5))
    return lambda: total.add_(network(torch.ones(3))), between


def changed_behind_a_property(total):
    class Schedule:
        _level = 1.0

        @property
        def level(self):
            return self._level

    own = Schedule()
    return lambda: total.add_(own.level), rarely(lambda call: setattr(own, "_level", call))


def replaced_tensor(total):
    own = SimpleNamespace(level=torch.ones(3))
    between = rarely(lambda call: setattr(own, "level", torch.full((3,), float(call))))
    return lambda: total.add_(own.level), between


def replaced_data(total):
    level = torch.ones(3)
    between = rarely(lambda call: setattr(level, "data", torch.full((3,), float(call))))
    return lambda: total.add_(level), between


def changed_array(total):
    level = np.ones(3, np.float32)
    return lambda: total.add_(torch.as_tensor(level)), rarely(level.fill)


def cached_on_first_use(total):
    class Algorithm:
        @functools.cached_property
        def level(self):
            return torch.arange(3.0)

        def step(self):
            total.add_(self.level)

    return Algorithm().step, nothing


def gradient_cleared_outside(total):
    weight = torch.ones(3, requires_grad=True)
    weight.grad = torch.zeros(3)
    between = rarely(lambda call: setattr(weight, "grad", torch.zeros(3)))
    return lambda: (weight.square().sum().backward(), total.copy_(weight.grad)), between


def changed_in_a_compiled_function_that_it_calls(total):
    own = SimpleNamespace(level=1.0)
    inner = Compiled(lambda: total.add_(own.level).ndim)
    inner()
    return lambda: (inner(2), total.mul_(0.5)), rarely(lambda call: setattr(own, "level", call))


def changed_in_a_generator(total):
    own = SimpleNamespace(levels=[1.0, 2.0])
    between = rarely(lambda call: own.levels.pop() if call == 20 else own.levels.insert(0, 7.0))
    return lambda: total.add_(sum(each for each in own.levels)), between


def set_to_an_equal_value(total):
    own = SimpleNamespace(level=1.5)
    return lambda: total.add_(own.level), lambda call: setattr(own, "level", (3 + call // 30) / 2)


def hook_added(total):
    layer = torch.nn.Identity()
    between = rarely(lambda call: layer.register_forward_hook(lambda *given: call * given[2]))
    return lambda: total.add_(layer(torch.ones(3))), between


def changed_and_read_by_a_library(total):
    own = SimpleNamespace(level=1.0)
    between = rarely(lambda call: setattr(own, "level", call))
    return lambda: total.add_(inspect.getattr_static(own, "level")), between


def named_only_by_a_key(total):
    own = SimpleNamespace(level=1.0, calls=0)

    def step():
        total.add_({"calls": own.level}["calls"])

    return step, lambda call: setattr(own, "calls", call)


def torchs_generators(total):
    own = torch.Generator().manual_seed(1)
    return lambda: total.add_(torch.dropout(torch.randn(3, generator=own), 0.5, True)), nothing


@pytest.mark.parametrize(
    "build",
    [
        changed_float, changed_global, changed_by_a_computed_name, changed_module, changed_array,
        changed_behind_a_property, replaced_tensor, replaced_data, cached_on_first_use,
        gradient_that_accumulates, gradient_cleared_outside, torchs_generators,
        changed_in_a_compiled_function_that_it_calls, changed_in_a_generator,
        set_to_an_equal_value, hook_added, changed_and_read_by_a_library, named_only_by_a_key,
        changed_in_the_class_by_a_computed_name,
    ],
)  # fmt: skip
def test_a_step_follows_a_rare_change_and_stays_compiled(build):
    run = both_ways(build, 50)
    assert not run.eager
    assert run.recordings <= 3


@pytest.mark.parametrize(
    "value_of",
    [Tensor.item, Tensor.tolist, Tensor.numpy, np.asarray, lambda x: 3 * len(x[None][x[None] > 3])],
)
def test_a_step_that_reads_a_value_runs_eagerly_and_says_so(value_of, capsys):
    total = torch.ones(())
    Compiled(lambda: total.mul_(2 if value_of(total) < 3 else 1))(4)
    assert total == 4
    assert "(test_python_state.py, line" in capsys.readouterr().err


def test_a_step_that_calls_an_extension_runs_eagerly_and_says_so(capsys):
    total = torch.zeros(1)
    Compiled(lambda: total.add_(len(pydantic_core.to_json(1))).ndim)(2)
    assert total == 2
    assert "it calls to_json, which is native code" in capsys.readouterr().err


def test_a_step_that_prints_does_so_each_time(capsys):
    Compiled(lambda: print("step"))(3)
    assert capsys.readouterr().out == "step\n" * 3


def test_torchs_distributions_compile_and_still_check_their_arguments():
    scale, total = torch.ones(3), torch.zeros(3)
    run = Compiled(lambda: total.sub_(torch.distributions.Normal(0, scale).log_prob(0 * scale)))
    run(2)
    assert not run.eager
    assert total[0].item() == pytest.approx(np.log(2 * np.pi))
    scale[1] = -1
    with pytest.raises(RuntimeError, match="check of arguments"):
        run()


def test_inference_mode_hides_no_copy():
    x, layer, out = torch.zeros(3, 4), torch.nn.Linear(6, 2), torch.zeros(2, 2)
    run = Compiled(torch.inference_mode()(lambda: out.copy_(layer(x.t().reshape(2, 6)))))
    run()
    x.normal_()
    run()
    assert run.program.tape
    torch.testing.assert_close(out, layer(x.t().reshape(2, 6)))


def test_a_tape_is_given_only_while_it_does_what_a_call_would():
    total, own = torch.ones(3), SimpleNamespace(change=lambda: total.mul_(2))
    run = Compiled(lambda: own.change())
    assert run.tape() is None
    run()
    run.tape()(2)
    assert total.tolist() == [8, 8, 8]
    own.change = lambda: total.copy_(total.sort().values)  # which torch runs
    assert run.tape() is None
    run()
    assert run.tape() is None


def test_a_step_that_fails_to_compile_runs_eagerly_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr("drlcli.jit.planning.plan", lambda *_: 1 / 0)
    total = torch.ones(())
    Compiled(lambda: total.mul_(2))(3)
    assert total == 8
    assert "compiling it failed (ZeroDivisionError" in capsys.readouterr().err


def test_a_signal_or_a_collection_is_not_taken_for_the_step():
    def interruption(*_):
        global LEVEL
        LEVEL += 1

    def step():
        signal.raise_signal(signal.SIGINT)
        total.add_(len([[] for _ in range(10_000)]))

    total, handler = torch.zeros(1), signal.signal(signal.SIGINT, interruption)
    gc.callbacks.append(interruption)
    try:
        (run := Compiled(step))()
    finally:
        signal.signal(signal.SIGINT, handler)
        gc.callbacks.remove(interruption)
    assert not run.eager
    assert gc.isenabled()


def test_recording_leaves_the_profiler_as_it_was():
    total = torch.zeros(1)
    sys.setprofile(profiler := lambda *_: None)
    try:
        Compiled(lambda: total.add_(1))(3)
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)
    assert total == 3
    assert "drl" not in map(sys.monitoring.get_tool, range(6))


def test_what_another_thread_does_meanwhile_is_not_taken_for_the_step():
    def other():
        global LEVEL
        LEVEL += 1

    def interruption(*_):
        (thread := threading.Thread(target=other)).start()
        thread.join()

    total, handler = torch.zeros(1), signal.signal(signal.SIGINT, interruption)
    try:
        (run := Compiled(lambda: (signal.raise_signal(signal.SIGINT), total.add_(1))[0]))()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not run.eager


def test_a_cuda_graph_starts_from_the_first_state_and_keeps_its_tensors_alive(monkeypatch):
    monkeypatch.setattr("drlcli.jit.cuda.torch", mock.MagicMock())
    monkeypatch.setattr("drlcli.jit.compiled.graph_obstacle", lambda recording: None)
    counter = torch.zeros(1)
    run = Compiled(functools.partial(counter.add_, 1), "cuda")
    run(2)
    assert counter == 0  # the replays are mocks, and all else was undone
    assert run.program._graph.replay.call_count == 2
    graph, memory = run.program, weakref.ref(counter.untyped_storage())
    del run, counter
    gc.collect()
    assert memory() is not None
    del graph
    gc.collect()
    assert memory() is None


def test_checking_once_still_sees_what_an_eager_function_changes():
    total, state = torch.zeros(()), {"step": 1}
    add = Compiled(lambda: total.add_(state["step"]).shape)
    double = Compiled(lambda: state.update(step=2 * state["step"]), eager=True)
    with checked_once():
        add(), add(), add(), double(), add(), add()
    assert total == 7
    state["step"] = 10
    with checked_once():
        add()
    assert total == 17 and not add.eager
