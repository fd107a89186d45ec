import itertools
import random
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from drlcli import UserError
from drlcli.base.found_state import FoundState
from drlcli.runs import archive


@dataclass(slots=True)
class Average:
    total: float = 0.0


class Busy:
    """It keeps state in every way that people do."""

    calls = 0

    def __init__(self, rate=0.1, seed=0):
        torch.manual_seed(seed)
        self.net, self.rate = torch.nn.Linear(2, 2), rate
        self.optimizers = [torch.optim.Adam(self.net.parameters(), rate)]
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizers[0], 2, 0.5)
        self.python, self.numpy = random.Random(seed), np.random.default_rng(seed)
        self.legacy, self.torch = np.random.RandomState(seed), torch.Generator().manual_seed(seed)
        self.recent, self.visits, self.seen = deque(maxlen=2), defaultdict(int), set()
        self.average, self.last, self.weight = Average(), None, self.net.weight
        self.half, self.log = torch.zeros(2, dtype=torch.bfloat16), Path("log.txt")

    def step(self):
        draws = self.python.random(), self.numpy.random(), self.legacy.rand()
        x = torch.rand(2, generator=self.torch) * sum(draws)
        self.optimizers[0].zero_grad()
        self.net(x if self.last is None else x + self.last).square().sum().backward()
        self.optimizers[0].step()
        self.schedule.step()
        self.calls, self.last, self.best = self.calls + 1, x, np.float32(x.max())
        self.recent.append((self.calls, np.array(draws)))
        self.visits[self.calls % 2, "key"] += 1
        self.seen.add(self.calls)
        self.average.total += sum(draws)
        self.half += x

    def summary(self):
        numbers = self.weight.tolist(), self.half.tolist(), self.average, self.calls, self.best
        return repr((numbers, self.recent, self.visits, self.seen))


def through_a_file(state):
    archive.save(Path("state"), state)
    return archive.load(Path("state"))


@pytest.mark.parametrize("steps", [0, 1, 3])
@pytest.mark.parametrize("follows_settings", [False, True])
def test_a_restored_object_goes_on_as_the_first_does(steps, follows_settings):
    first, second = Busy(), Busy(seed=0 if follows_settings else 1)
    found = FoundState(first, follows_settings=follows_settings)
    for _ in range(steps):
        first.step()
    FoundState(second).restore_state(through_a_file(found.export_state()))
    for each in (first, second) * 3:
        each.step()
    assert second.summary() == first.summary()


@pytest.mark.parametrize(("follows_settings", "rate"), [(False, 0.1), (True, 0.7)])
def test_a_copy_of_a_setting_takes_its_new_value(follows_settings, rate):
    first, second = Busy(), Busy(rate=0.7)
    found = FoundState(first, follows_settings=follows_settings)
    first.step()
    FoundState(second).restore_state(through_a_file(found.export_state()))
    assert (second.rate, second.optimizers[0].param_groups[0]["lr"]) == (rate, rate)
    assert second.calls == 1


def test_what_cannot_be_saved_is_refused_at_once():
    busy = Busy()
    busy.average.total = itertools.count()
    with pytest.raises(UserError, match=r"Busy\.average\.total is of type count"):
        FoundState(busy)


def test_an_object_that_was_made_late_is_named():
    busy = Busy()
    busy.last = Average()
    with pytest.raises(UserError, match=r"Busy\.last.*__init__"):
        FoundState(Busy()).restore_state(FoundState(busy).export_state())
