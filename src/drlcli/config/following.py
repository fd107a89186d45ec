"""What a rank other than the first builds, from the settings that the first one sends it."""

from typing import Any

from drlcli.base import user_code
from drlcli.config.settings_tree import run_settings
from drlcli.runs.naming import named_code
from drlcli.training.building import Extras, recipe_for
from drlcli.training.learner import Recipe


def recipe_from(written: dict[str, Any]) -> Recipe:
    if named_code(written):
        user_code.search(written["env"]["import_path"])
    return recipe_for(run_settings(written), Extras(), fresh=False)  # the leader refuses for all
