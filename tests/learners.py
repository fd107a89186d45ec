"""A learner outside the loop, for tests that look at single batches and single updates."""

import copy

import numpy as np
import torch
from support import small
from torch.nn.utils import parameters_to_vector

from drlcli.config import command_line, overrides
from drlcli.config.composing import Composer
from drlcli.training.building import Extras, recipe_for
from drlcli.training.learner import Learner

PLAIN = ["algo.optimizer=sgd", "algo.max_grad_norm=null", "algo.rewards=raw"]
PLAIN += ["net.normalize_obs=false"]


def recipe_of(algo, *words, env=None):
    command = command_line.parse(small(algo, *words, *(["env=factory"] if env else [])))
    settings = Composer(command).job(overrides.single(command.words)).settings
    return recipe_for(settings, Extras(env=env))


def learner_for(algo, *words, env=None):
    recipe = recipe_of(algo, *words, env=env)
    return Learner(recipe, recipe.settings.seed)


def next_batch(learner):
    while True:
        for batch in learner.source.next_round(0.0):
            return copy.deepcopy(batch)


def theta_of(model):
    return model.theta() if hasattr(model, "theta") else list(model.actor.parameters())


def w_of(model):
    return model.w() if hasattr(model, "w") else list(model.critics.parameters())


def numbers(parameters):
    return parameters_to_vector(parameters).detach().cpu().numpy().astype(np.float64)


@torch.no_grad()
def assign(parameters, values):
    pieces = torch.tensor(values).split([each.numel() for each in parameters])
    for parameter, piece in zip(parameters, pieces, strict=True):
        parameter.copy_(piece.view_as(parameter))


def scramble(parameters, seed, size=0.5):
    """Initial policies are so near uniform that they would hide many a wrong term."""
    assign(parameters, np.random.default_rng(seed).normal(0, size, len(numbers(parameters))))


def gradient(function, at, step=1e-5):
    """By central differences, so that it owes nothing to torch."""
    nudges = step * np.eye(len(at))
    return np.array([function(at + nudge) - function(at - nudge) for nudge in nudges]) / (2 * step)
