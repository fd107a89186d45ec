"""The building blocks of validated settings. Defaults live in `configs/`, not here."""

import copy
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        ser_json_inf_nan="constants",  # an environment's argument may be infinite
    )


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):  # pydantic reads "1e6" as a float but not as an int
        for parse in (int, float):
            try:
                return parse(value)
            except ValueError:
                continue
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _text_keyed(value: Any) -> Any:
    for key in value if isinstance(value, dict) else ():
        if not isinstance(key, str):
            raise ValueError(
                f"the key {key} would be saved as text. Write it in quotes, or use a list of pairs"
            )
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            _text_keyed(inner)
    return value


def merged(old: Any, new: Any) -> Any:
    """`new` laid over `old`: mappings key by key, and anything else whole."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return copy.deepcopy(new)  # a later key may be put inside it


def absolute_path(path: Any) -> str:
    """A run may go on, or start over, from another working folder."""
    return str(Path(str(path)).expanduser().absolute())


def file_to_write(path: Path, *suffixes: str) -> Path:
    """Checked before the work whose result it is to hold."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"should end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    return path


Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Whole = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1, lt=2**53), BeforeValidator(_number)]
OneOrMany = BeforeValidator(_listed)
Arguments = Annotated[dict[str, Any], AfterValidator(_text_keyed)]
"""For a user's code, which must get the same ones from the saved settings."""
Names = Annotated[tuple[str, ...], OneOrMany]
