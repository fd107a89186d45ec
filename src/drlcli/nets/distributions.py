"""Action distributions. They hold no generator: noise is an argument."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

ILLEGAL = -1e9
"""Stands for −∞ in a masked logit or value, since 0·∞ would be NaN."""

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def masked(values: Tensor, legal: Tensor | None) -> Tensor:
    return values if legal is None else values.masked_fill(~legal, ILLEGAL)


def best_of(scores: Tensor) -> Tensor:
    """A column with the index of each row's highest score, or NaN if that is not finite."""
    return scores.argmax(1, keepdim=True) + 0 * scores.amax(1, keepdim=True)


def one_hot(action: Tensor, choices: Sequence[int]) -> Tensor:
    """Action rows as a critic reads them: choices one-hot, continuous values as they are."""
    indices = (torch.arange(size, device=action.device) for size in choices)
    hot = [(action[:, i, None] == each).float() for i, each in enumerate(indices)]
    return torch.cat([*hot, action[:, len(choices) :]], 1)


class Categorical:
    """One choice. Its action is a column that holds an index."""

    def __init__(self, logits: Tensor) -> None:
        self.logits, self.log_probs = logits, logits.log_softmax(1)
        self.width, self.noise_width = 1, logits.shape[1]

    def log_prob(self, action: Tensor) -> Tensor:
        return self.log_probs.gather(1, action.long()).squeeze(1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(1)

    def kl(self, other: Categorical) -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(1)

    def sample(self, gumbel: Tensor) -> Tensor:
        return best_of(self.logits + gumbel)


class Gaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std
        self.width = self.noise_width = mean.shape[1]

    def log_prob(self, action: Tensor) -> Tensor:
        distance = (action - self.mean) * (-self.log_std).exp()
        return -(0.5 * distance.square() + self.log_std + _HALF_LOG_TWO_PI).sum(1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _HALF_LOG_TWO_PI).sum(1)

    def kl(self, other: Gaussian) -> Tensor:
        log_ratio = self.log_std - other.log_std
        distance = (self.mean - other.mean) * (-other.log_std).exp()
        return (0.5 * ((2 * log_ratio).exp() + distance.square() - 1) - log_ratio).sum(1)

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * normal

    def squashed_sample(self, normal: Tensor) -> tuple[Tensor, Tensor]:
        """tanh of a sample, and its log-density (Haarnoja et al. 2018, appendix C)."""
        u = self.sample(normal)
        log_slope = 2 * (math.log(2) - u - torch.nn.functional.softplus(-2 * u))  # log(1 − tanh²u)
        log_prob = -(0.5 * normal.square() + self.log_std + _HALF_LOG_TWO_PI + log_slope).sum(1)
        return u.tanh(), log_prob


class Joint:
    """π(·|s) over an action row: independent choices, then a diagonal Gaussian.

    `outputs` holds the logits of each choice, then the means, then the log deviations.
    """

    def __init__(self, outputs: Tensor, choices: Sequence[int], legal: Tensor | None) -> None:
        logits = sum(choices)
        continuous = (outputs.shape[1] - logits) // 2
        self.factors: list[Categorical | Gaussian] = []
        if choices:
            every = masked(outputs[:, :logits] if continuous else outputs, legal)
            self.factors += map(Categorical, _split(every, choices))
        if continuous:
            self.factors.append(Gaussian(*_split(outputs[:, logits:], [continuous] * 2)))

    @property
    def probs(self) -> Tensor:
        """π(a|s) for each value of each choice."""
        choices = (factor for factor in self.factors if isinstance(factor, Categorical))
        return torch.cat([choice.log_probs.exp() for choice in choices], 1)

    def log_prob(self, action: Tensor) -> Tensor:
        return _total([factor.log_prob(part) for factor, part in self._with(action)])

    def entropy(self) -> Tensor:
        return _total([factor.entropy() for factor in self.factors])

    def kl(self, other: Joint) -> Tensor:
        """KL(self ‖ other)."""
        pairs = zip(self.factors, other.factors, strict=True)
        return _total([ours.kl(theirs) for ours, theirs in pairs])  # type: ignore[arg-type]

    def sample(self, noise: Tensor) -> Tensor:
        """`noise` is Gumbel for each logit, then standard normal. Zero noise gives the mode."""
        parts = _split(noise, [factor.noise_width for factor in self.factors])
        return torch.cat([f.sample(part) for f, part in zip(self.factors, parts, strict=True)], 1)

    def _with(self, action: Tensor) -> list[tuple[Categorical | Gaussian, Tensor]]:
        parts = _split(action, [factor.width for factor in self.factors])
        return list(zip(self.factors, parts, strict=True))


def _split(columns: Tensor, widths: Sequence[int]) -> Sequence[Tensor]:
    return [columns] if len(widths) == 1 else torch.split(columns, list(widths), 1)


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])
