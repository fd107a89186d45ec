"""Reading `key=value` words, by Hydra's grammar but without its pitfalls."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, Transformer
from hydra.errors import HydraException

from drlcli.base import yaml_text
from drlcli.base.errors import UserError

MOST_JOBS = 100_000
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
EPSILON = "algo.ε"
"""Which setting this is depends on the algorithm."""
_SPELLINGS = {"algo.γ": "algo.gamma", "algo.α": "algo.alpha", "algo.β": "algo.beta"}
_SPELLINGS |= {"algo.ϵ": EPSILON, "env.id": "env", "records": "algo.records"}
_SPELLINGS |= {"stop.at_score": "stop.at_return"}
_PATHS = ("init", "records", "algo.records")
_BARE = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
_SWEEP_FUNCTION = re.compile(r"(range|choice|glob|interval|sort|shuffle|tag|int|float|str|bool)\(")


class Override(NamedTuple):
    key: str
    value: Any


class Swept(NamedTuple):
    """A key with the one or more values that were typed for it."""

    key: str
    values: list[Any]


def parse(word: str) -> Swept:
    key, equals, text = word.partition("=")
    key = key.strip().lstrip("+")  # a new key needs no +, and a typo gains nothing by one
    if not (equals and key) or key.startswith("~"):
        raise UserError(f"Cannot read '{word}'. Write settings as key=value, or key=null for none.")
    text = text.strip()
    is_path = key in FOLDERS or (key in _PATHS and Path(text).exists())
    if is_path and text and text[0] not in "'\"":  # 007 is a name, and a=1,b=2 is one folder
        return Swept(spelled(key), [text])
    return Swept(spelled(key), _values(key, text))


def spelled(key: str) -> str:
    """The key that another spelling stands for."""
    return _SPELLINGS.get(key, key)


def single(words: Iterable[str | Override]) -> list[Override]:
    swept = [parse(w) if isinstance(w, str) else Swept(w.key, [w.value]) for w in words]
    for key, values in swept:
        if len(values) != 1:
            raise UserError(
                f"{key} has {len(values)} values. To sweep them, use `drl train -m`; "
                f"for a list, write {key}=[a,b]; for text with a comma, {key}=\"'a,b'\"."
            )
    return [Override(key, values[0]) for key, values in swept]


def combinations(swept: list[Swept]) -> Iterator[list[Override]]:
    """Every job of a sweep. The last key varies fastest."""
    jobs = 1
    for key, values in swept:
        jobs *= len(values)
        if not 0 < jobs <= MOST_JOBS:
            raise UserError(
                f"With {key}, the sweep has {jobs:,} jobs. Keep it from 1 to {MOST_JOBS:,}."
            )
    for chosen in itertools.product(*(each.values for each in swept)):
        yield [Override(each.key, value) for each, value in zip(swept, chosen, strict=True)]


def written(value: Any) -> str:
    """A value as Hydra's grammar reads it."""
    if isinstance(value, str) and not (_BARE.fullmatch(value) and yaml_text.word(value) == value):
        return QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{written(item)}' for key, item in value.items())}}}"
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _values(key: str, text: str) -> list[Any]:
    levels = itertools.accumulate((each in "[{(") - (each in "]})") for each in text)
    if max(levels, default=0) > yaml_text.MOST_DEPTH:
        raise yaml_text.too_deep(key)
    try:
        parsed = OverridesParser.create().parse_override(f"key={_quoted_words(text)}")
    except HydraException as error:
        if text.startswith(("[", "{", "'", '"')) or _SWEEP_FUNCTION.match(text):
            cause = str(error).partition("\n")[0]
            raise UserError(
                f"Cannot read {key}={text}: {cause}. Check its brackets and quotes."
            ) from None
        return _plain(text.split(","))  # a path, with brackets or = in it
    if not parsed.is_sweep_override():
        return [_plain(parsed._value)]  # `value()` forgets what was in quotes
    if not (parsed.is_choice_sweep() or parsed.is_range_sweep()) or text.startswith("glob"):
        raise UserError(f"Cannot sweep {key}={text}. List the values, or use range().")
    values = itertools.islice(parsed.sweep_iterator(Transformer.identity), MOST_JOBS + 1)
    return [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    """A word without quotes means what it would in a file."""
    match value:
        case QuotedString():
            return value.text
        case str():
            return yaml_text.word(value)
        case list():
            return [_plain(inner) for inner in value]
        case dict():
            return {_plain(key): _plain(inner) for key, inner in value.items()}
    return value


def _quoted_words(text: str) -> str:
    """Hydra's lexer takes other scripts than Latin only inside quotes."""
    if text.isascii() or "'" in text or '"' in text:
        return text
    words = r"[^\[\]{},]+" if "{" not in text else r"[^\[\]{},:]+"
    return re.sub(words, lambda m: m[0] if m[0].isascii() else written(m[0].strip()), text)
