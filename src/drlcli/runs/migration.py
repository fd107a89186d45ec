"""Bringing policies and checkpoints of earlier formats up to today's."""

from typing import Any

FORMAT = 2

type Tree = dict[str, Any]


def upgraded(tree: Tree, version: int) -> Tree:
    if version < 2 and "driver" in tree:
        for learner in (tree["driver"], *tree["driver"].get("others", {}).values()):
            _learner_from_1(learner, tree["steps"])
    elif version < 2:
        tree["sampled"] = False
        if "spaces" in tree:
            tree["spaces"] |= {"pictures": "any", "origin": 0.0}
            tree["longest_episode"] = 0
    return tree


def _learner_from_1(learner: Tree, steps: int) -> None:
    if "normalizer" in learner["agent"]:  # Go's has none
        evaluation = {"envs": None, "longest": 0, "endless": False}
        learner["agent"] |= {"origin": 0.0, "longest_episode": 0, "evaluation": evaluation}
    envs = learner.get("collector", {}).get("envs", {})
    if envs.pop("instances", None):
        obstacle = "version 0.1.0 saved it in a form that needs every reset to be seeded"
        envs |= {"steps": steps, "built_at": 0, "obstacle": obstacle, "copies": {}}
