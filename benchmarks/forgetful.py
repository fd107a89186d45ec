"""PPO whose state is zeroed at each step, though it still sees its previous action.

Use it with net.memory_steps=1, so that it learns as it acts.
"""

import torch

from drlcli.algos.policy_gradient import StochasticModel
from drlcli.algos.ppo import PPO


class ForgetfulModel(StochasticModel):
    def next_carry(self, carry, obs, action):
        state = self.actor.encoder.state_size
        kept = super().next_carry(carry, obs, action)[:, state:]
        return torch.cat([kept.new_zeros(len(kept), state), kept], 1)


class Forgetful(PPO):
    Model = ForgetfulModel
