"""Bringing policies and checkpoints of earlier formats up to today's."""

from typing import Any

FORMAT = 1


def upgraded(tree: dict[str, Any], version: int) -> dict[str, Any]:
    return tree
