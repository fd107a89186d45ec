"""docs/python.md names all that is public, with the arguments that the code takes."""

import inspect
import re
from annotationlib import Format
from pathlib import Path

import pytest
from support import train

import drlcli

PAGE = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
HEADINGS_AND_FIRST_CELLS = "\n".join(re.findall(r"^(?:#+ .*|\| [^|]*)", PAGE, re.MULTILINE))


def described(owner):
    """Each name that is listed under `owner`, with its arguments if it is called."""
    return re.findall(rf"`{owner}\.(\w+)(\(.*?\))?`", HEADINGS_AND_FIRST_CELLS)


def plain_signature(function):
    bare = inspect.Parameter.empty
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [each.replace(annotation=bare) for each in signature.parameters.values()]
    return str(signature.replace(parameters=parameters, return_annotation=bare)).replace("'", '"')


def test_the_policy_is_described_whole_and_as_it_is():
    policy = train("ppo", "total_steps=2").policy
    listed = described("policy")
    assert {name for name, _ in listed} == {name for name in dir(policy) if name[0] != "_"}
    for name, arguments in listed:
        assert not arguments or arguments == plain_signature(getattr(policy, name))


@pytest.mark.parametrize("name", drlcli.__all__)
def test_each_public_name_is_on_the_page(name):
    assert f"drlcli.{name}" in PAGE


def test_functions_take_the_arguments_that_the_page_gives():
    listed = [(name, arguments) for name, arguments in described("drlcli") if arguments]
    assert listed
    for name, arguments in listed:
        assert arguments == plain_signature(getattr(drlcli, name))
