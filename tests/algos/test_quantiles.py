import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from support import train
from toy_envs import Toy

from drlcli.maths.losses import quantile_huber


def test_the_loss_by_hand():
    # Quantiles 0 and 3, at τ = ¼ and ¾, against targets 0.5 and 5.
    delta = torch.tensor([[[0.0], [3.0]]]) - torch.tensor([0.5, 5.0])
    terms = 0.25 * 0.125, 0.25 * 4.5, 0.25 * 2.0, 0.75 * 1.5
    assert quantile_huber(delta).item() == pytest.approx(sum(terms) / 4)


class Lottery(Toy):
    """Two steps. The first pays 8. The second pays 40, or for action 1 evenly from 0 to 200."""

    def __init__(self):
        super().__init__(Discrete(3), length=2)

    def observe(self):
        return self.age

    def reward(self, action):
        return 8 if self.age == 0 else self.np_random.uniform(0, 200) if action else 40


@pytest.mark.parametrize("switches", [[], ["algo.double=false", "algo.dueling=false"]])
def test_they_recover_a_known_distribution_of_returns(switches):
    words = "algo.quantiles=4", "algo.gamma=0.5", "algo.n_step=1", "algo.explore_end=1"
    pace = "total_steps=12000", "algo.buffer_size=12000", "algo.batch_size=128", "algo.lr=[0.05,0]"
    run = train("dqn", *words, *pace, *switches, "compile=true", "env.workers=0", env=Lottery)
    model = run.policy.model
    with torch.no_grad():
        first, second = model.quantiles(model.preprocess(torch.eye(3)[:2])).numpy()
    lottery = np.array([25, 75, 125, 175])
    np.testing.assert_allclose(second, [[40] * 4, lottery], atol=6)
    np.testing.assert_allclose(first, [8 + lottery / 2] * 2, atol=6)
    np.testing.assert_allclose(run.policy.q(1), [40, 100], atol=4)
