"""Bringing policies and checkpoints of earlier formats up to today's."""

import re
from typing import Any

import numpy as np

FORMAT = 2

type Tree = dict[str, Any]


_MODELS_OF_1 = {
    "stochastic": "StochasticModel",
    "greedy": "QModel",
    "squashed": "SquashedModel",
    "deterministic": "DeterministicModel",
}
_OPTIMIZERS_OF_1 = {
    "actor": "actor_optimizer",
    "critic": "critic_optimizer",
    "tuner": "temperature_optimizer",
}


def upgraded(tree: Tree, version: int) -> Tree:
    if version < 2 and "driver" in tree:
        for learner in (tree["driver"], *tree["driver"].get("others", {}).values()):
            if "normalizer" in learner["agent"]:  # Go's has none, and is as it was
                _learner_from_1(learner, tree["steps"])
    elif version < 2:
        tree["sampled"] = False
        if "spaces" in tree:
            _policy_from_1(tree)
    return tree


def _policy_from_1(policy: Tree) -> None:
    design = policy.pop("design")
    kind = "dueling" if design["policy"] == "greedy" else "critic"
    options = {kind: design[kind], "critics": design["critics"]}
    options |= {"stream_layers": 0} if design["dueling"] else {}
    policy["builder"] = {"model": _MODELS_OF_1[design["policy"]], "options": options}
    policy["model"] = _weights_from_1(policy["model"])
    policy["spaces"] |= {"pictures": "any", "origin": 0.0}
    policy["longest_episode"] = 0


def _weights_from_1(weights: Tree) -> Tree:
    def renamed(name: str) -> str:
        name = re.sub(r"^reader\.", "preprocessor.", name)
        return re.sub(r"^(actor|critics\.\d+)\.body\.", r"\1.encoder.", name)

    return {renamed(k): array for k, array in weights.items() if k != "log_std" or array.size}


def _learner_from_1(learner: Tree, steps: int) -> None:
    agent = learner["agent"]
    evaluation = {"envs": None, "longest": 0, "endless": False}
    agent |= {"origin": 0.0, "longest_episode": 0, "evaluation": evaluation}
    agent["model"] = _weights_from_1(agent["model"])
    agent["attributes"] = {}
    for name, state in agent.pop("algorithm").items():
        if isinstance(state, dict) and "reader.shift" in state:
            state = _weights_from_1(state)
        elif isinstance(state, np.ndarray):
            state = {"$tensor": state, "dtype": str(state.dtype), "device": "cpu"}
        elif state is None or (isinstance(state, dict) and "mean_square" in state):
            name = _OPTIMIZERS_OF_1.get(name, name)
        agent["attributes"][name] = state
    if "collector" not in learner:  # the workers of an asynchronous run save nothing
        return
    learner["collector"]["actor"] |= {"carry": 0.0, "gave_up": False}
    if source := learner["source"]:
        sampler = {name: source.pop(name) for name in ("stream", "tree") if name in source}
        sampler = {name: array for name, array in sampler.items() if len(array)}
        learner["source"] = {"buffer": source} | ({"sampler": sampler} if sampler else {})
    envs = learner["collector"]["envs"]
    if envs.pop("instances", None):
        obstacle = "version 0.1.0 saved it in a form that needs every reset to be seeded"
        envs |= {"steps": steps, "built_at": 0, "obstacle": obstacle, "copies": {}}
