"""A loss of your own: PPO with a quadratic penalty on the ratio in place of the clip.

    drl train --config-dir examples algo=smooth_ppo env=CartPole

Run it from the top of the checkout, where `examples/algo/smooth_ppo.yaml` looks for this file. The
update is compiled like any other, and an edit here takes effect on the next run.
"""

from torch import Tensor

from drlcli.algos.ppo import PPO, PPOSettings
from drlcli.base.fields import Positive
from drlcli.nets.distributions import Joint


class SmoothSettings(PPOSettings):
    reach: Positive
    """How far from 1 the best ratio lies."""


class SmoothPPO(PPO):
    Settings = SmoothSettings

    def policy_loss(self, log_ratio: Tensor, advantage: Tensor, old: Joint, new: Joint) -> Tensor:
        """ρA − |A|(ρ − 1)²/(2·reach) is highest at ρ = 1 ± reach, and pulls back from beyond."""
        ratio = log_ratio.exp()
        penalty = advantage.abs() * (ratio - 1).square() / (2 * self.dials.reach)
        return -(ratio * advantage - penalty).mean()
