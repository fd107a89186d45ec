"""The built-in algorithms, for the messages that suggest one and the policy files that name one."""

import importlib
from typing import TYPE_CHECKING

from drlcli.base.errors import UserError
from drlcli.envs.actions import Actions

if TYPE_CHECKING:
    from drlcli.nets.model import Model

FOR_ANY_ACTIONS = "ppo, ppo_kl, a2c, a3c, reinforce or actor_critic"
FOR_GO = "algo=alphago or algo=alphazero"
FOR_TORCHRUN = "ppo, ppo_kl or a2c"
FOR_ONE_PROCESS = "a2c"
"""In place of an asynchronous one."""

MODELS = {
    "StochasticModel": "drlcli.algos.policy_gradient",
    "QModel": "drlcli.algos.dqn",
    "SquashedModel": "drlcli.algos.sac",
    "DeterministicModel": "drlcli.algos.td3",
    "CodedModel": "drlcli.algos.td7",
}
"""All that a policy file can have built without its user's say. Files hold these names."""


def built_in_model(name: str) -> type[Model]:
    if name not in MODELS:
        raise UserError(f"This policy has a model of kind {name!r}, from a newer drl. Upgrade drl.")
    model: type[Model] = getattr(importlib.import_module(MODELS[name]), name)
    return model


def require_discrete(actions: Actions) -> None:
    if not actions.single_choice:
        is_box = actions.continuous == actions.width and actions.bounded
        able = f"sac, td3, td7, {FOR_ANY_ACTIONS}" if is_box else FOR_ANY_ACTIONS
        raise UserError(f"This algorithm needs Discrete actions, not {actions.space}. Use {able}.")


def require_bounded(actions: Actions) -> None:
    if actions.continuous != actions.width:
        able = f"dqn, {FOR_ANY_ACTIONS}" if actions.single_choice else FOR_ANY_ACTIONS
        raise UserError(f"This algorithm needs Box actions, not {actions.space}. Use {able}.")
    if not actions.bounded:
        raise UserError(
            f"This algorithm needs bounded actions, not {actions.space}. "
            f"Give the action space its real bounds, or use {FOR_ANY_ACTIONS}."
        )
