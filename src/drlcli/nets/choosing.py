"""From a network's outputs to the action that is taken, exploration included."""

import math
from typing import NamedTuple

import numpy as np

from drlcli.base.kernels import kernel
from drlcli.base.seeds import uniform

LOG_STD_RANGE = (-20.0, 2.0)
STOCHASTIC, SQUASHED, DETERMINISTIC, GREEDY = range(4)
KINDS = {
    "stochastic": STOCHASTIC,
    "squashed": SQUASHED,
    "deterministic": DETERMINISTIC,
    "greedy": GREEDY,
}
AT_RANDOM = math.inf
"""The `explore` with which every action is uniformly random, as in a warm-up."""


class Chooser(NamedTuple):
    kind: int
    choices: np.ndarray
    mask_at: int
    """The column of the action mask among an observation's floats, or −1."""
    log_std: np.ndarray
    hold: float
    """The mean number of steps for which a draw of noise is kept."""
    streams: np.ndarray
    noise: np.ndarray
    """For each environment: Gumbel for each logit, normal for each dimension, then a coin."""


@kernel
def redraw(chooser: Chooser, env: int) -> None:
    logits = 0
    for size in chooser.choices:
        logits += size
    for i in range(chooser.noise.shape[1] - 1):
        exponential = -math.log(uniform(chooser.streams, env) + 2.0**-54)
        if i < logits:
            chooser.noise[env, i] = -math.log(exponential + 1e-300)
        else:  # Box and Muller
            angle = 2 * math.pi * uniform(chooser.streams, env)
            chooser.noise[env, i] = math.sqrt(2 * exponential) * math.cos(angle)
    chooser.noise[env, -1] = uniform(chooser.streams, env)


@kernel
def choose(
    chooser: Chooser, explore: float, floats: np.ndarray, outputs: np.ndarray, actions: np.ndarray
) -> bool:
    """Fills `actions`; False if an output is not finite.

    `explore` is 0 for the greedy action. Otherwise it is ε for a greedy policy, σ for a
    deterministic one, and 1 to sample from a stochastic one.
    """
    branches, spreads = len(chooser.choices), len(chooser.log_std)
    continuous = actions.shape[1] - branches
    for env in range(len(actions)):
        for i in range(spreads):  # kept, so that the learner knows the policy that acted
            outputs[env, outputs.shape[1] - spreads + i] = chooser.log_std[i]
        for i in range(outputs.shape[1]):
            if not math.isfinite(outputs[env, i]):
                return False
        if explore and (chooser.hold <= 1 or uniform(chooser.streams, env) * chooser.hold < 1):
            redraw(chooser, env)
        at_random = explore == AT_RANDOM or (
            chooser.kind == GREEDY and chooser.noise[env, -1] < explore
        )
        amount = 0.0 if chooser.kind == GREEDY else explore

        at = 0
        for branch in range(branches):
            best = -math.inf
            for i in range(at, at + chooser.choices[branch]):
                gumbel = chooser.noise[env, i]
                score = gumbel if at_random else outputs[env, i] + amount * gumbel
                if score > best and (chooser.mask_at < 0 or floats[env, chooser.mask_at + i] > 0):
                    best, actions[env, branch] = score, i - at
            at += chooser.choices[branch]

        for i in range(continuous):
            mean, normal = outputs[env, at + i], chooser.noise[env, at + i]
            if at_random:
                action = math.erf(normal / math.sqrt(2))
            elif chooser.kind == STOCHASTIC:
                action = mean + amount * math.exp(chooser.log_std[i]) * normal
            elif chooser.kind == SQUASHED:
                log_std = _within(outputs[env, continuous + i], *LOG_STD_RANGE)
                action = math.tanh(mean + amount * math.exp(log_std) * normal)
            else:
                action = _within(math.tanh(mean) + amount * normal, -1.0, 1.0)
            actions[env, branches + i] = action
    return True


@kernel
def _within(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
