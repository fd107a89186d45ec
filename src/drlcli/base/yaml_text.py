"""YAML 1.2, read and written in one way.

A word without quotes means the same here as on the command line. So `0700` and `2020-01-01` are
text, and `inf` and `1_000` are numbers.
"""

import copy
import functools
import io
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from drlcli.base.errors import UserError

MOST_DEPTH, MOST_FROM_ALIASES = 32, 10_000
_HEADER = "%YAML 1.2\n---\n"
"""What drl writes begins with this. 0.1.0 wrote YAML 1.1, with no header."""

_DIGITS, _WHOLE = r"\d(_?\d)*", r"(0|[1-9](_?\d)*)"
_WORDS = {
    "null": r"(?i:null)|~|",
    "bool": r"(?i:true|false)",
    "int": rf"[-+]?{_WHOLE}|0x[\da-fA-F]+|0o[0-7]+",
    "float": rf"[-+]?(({_WHOLE}(\.({_DIGITS})?)?|\.{_DIGITS})([eE][-+]?{_DIGITS})?"
    r"|\.?(?i:inf)|(?i:nan))|\.(?i:nan)",
    "merge": "<<",
}
# 0.1.0 left text such as 1e5 and inf without quotes, as only these were not text to it.
_OLD_WORDS = _WORDS | {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_WHOLE}",
    "float": r"[-+]?(\d+\.\d*([eE][-+]\d+)?|\.inf)|\.\d+|\.nan",
}


def _resolvers(words: dict[str, str]) -> dict[str | None, Any]:
    patterns = [(kind, re.compile(rf"({each})\Z", re.ASCII)) for kind, each in words.items()]
    return {None: [(f"tag:yaml.org,2002:{kind}", pattern) for kind, pattern in patterns]}


class _Resolver(VersionedResolver):
    versioned_resolver: ClassVar = _resolvers(_WORDS)


class _OldResolver(VersionedResolver):
    versioned_resolver: ClassVar = _resolvers(_OLD_WORDS)


class _WritersResolver(VersionedResolver):
    """Text is put in quotes if any version of YAML would take it for something else."""

    versioned_resolver: ClassVar = _resolvers(
        _WORDS | {"other": r"(?i:y|n|yes|no|on|off|=)|[-+.]*\d[\w\s:.+-]*"}
    )


class _Constructor(SafeConstructor):
    """Only what JSON can hold, since that is how checkpoints and policies keep settings."""

    yaml_constructors = {  # noqa: RUF012
        tag: construct
        for tag, construct in SafeConstructor.yaml_constructors.items()
        if tag is None or tag.endswith((":null", ":bool", ":int", ":float", ":str", ":seq", ":map"))
    }


class _Representer(SafeRepresenter):
    def represent_float(self, data: float) -> ScalarNode:
        """As 1.0e-05, since a script that reads YAML 1.1 would take 1e-05 for text."""
        node: ScalarNode = super().represent_float(data)
        node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
        return node

    def represent_str(self, data: str) -> ScalarNode:
        """Unicode's line breaks are escaped, or they would be folded into spaces when read."""
        node: ScalarNode = super().represent_str(data)
        if re.search("[\x85\u2028\u2029]", data):
            node.style = '"'
        return node


_Representer.add_representer(float, _Representer.represent_float)
_Representer.add_representer(str, _Representer.represent_str)


def _yaml(resolver: type[VersionedResolver]) -> Any:
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Constructor, yaml.Representer = resolver, _Constructor, _Representer
    yaml.max_depth = MOST_DEPTH
    yaml.default_flow_style = yaml.sort_base_mapping_type_on_output = False
    yaml.width = 2**31  # a folded line can lose its spaces
    return yaml


def word(text: str) -> Any:
    """What one word stands for, if it has no quotes."""
    is_text = not any(pattern.match(text) for _, pattern in _Resolver.versioned_resolver[None][:-1])
    return text if is_text or not text else parse(text, text)


def too_deep(what: Path | str) -> UserError:
    return UserError(f"{what} is nested more than {MOST_DEPTH} deep. Flatten it.")


def parse(text: str, source: Path | str, resolver: type[VersionedResolver] = _Resolver) -> Any:
    yaml = _yaml(resolver)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _check_aliases(root, len(text) + MOST_FROM_ALIASES, source)
        return yaml.constructor.construct_document(root)
    except MaxDepthExceededError:
        raise too_deep(source) from None
    # The others come from a value that does not fit its tag, and from an unknown %YAML version.
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        raise UserError(f"{source}{line}: this is not valid YAML: {problem}.") from None


def _check_aliases(root: Node, most: int, source: Path | str) -> None:
    """A few lines of aliases can stand for a billion values, or for a list inside itself."""
    waiting, count = [(root, 1)], 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MOST_DEPTH:
            raise too_deep(source)
        if not isinstance(node, ScalarNode):
            pairs = isinstance(node, MappingNode)
            inner = [each for pair in node.value for each in pair] if pairs else node.value
            waiting += ((each, depth + 1) for each in inner)
            count += len(inner)
        if count > most:
            raise UserError(
                f"{source}: its aliases stand for more than {MOST_FROM_ALIASES:,} values. "
                "Let your code read data of that size from a file."
            )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


# The library takes milliseconds for a run's settings. The runs of a sweep have most of their
# top-level sections in common, so each section is read, or written, only once.


def dumps(tree: dict[str, Any]) -> str:
    return _HEADER + "".join(_dumped(json.dumps({key: value})) for key, value in tree.items())


@functools.lru_cache(maxsize=256)
def _dumped(section: str) -> str:
    text = io.StringIO()
    _yaml(_WritersResolver).dump(json.loads(section), text)
    return text.getvalue()


def load(path: Path) -> Any:
    """A file that drl wrote, in any version. It may have been edited since."""
    text = read_text(path)
    resolver = _Resolver if re.search("^%YAML 1.2", text, re.MULTILINE) else _OldResolver
    if "&" not in text:  # an anchor ties sections together
        with suppress(UserError):  # the whole text gives the right line, or has no fault at all
            before, *sections = re.split(r"^(?=\w+:\s)", text.removeprefix(_HEADER), flags=re.M)
            parts = [_parsed(section, resolver) for section in sections]
            tree = {key: value for part in parts for key, value in part.items()}
            if parts and not before and len(tree) == sum(map(len, parts)):
                return copy.deepcopy(tree)
    return parse(text, path, resolver)


@functools.lru_cache(maxsize=256)
def _parsed(section: str, resolver: type[VersionedResolver]) -> Any:
    return parse(section, "", resolver)
