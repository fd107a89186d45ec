"""Reading SGF game records from files, folders and archives."""

import codecs
import lzma
import math
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from sgfmill import sgf_grammar, sgf_properties

from drlcli.base.errors import UserError
from drlcli.go.board import BLACK, EMPTY, LARGEST, SMALLEST, WHITE, new_boards
from drlcli.go.games import Game, event, replay

LARGEST_FILE = 2**28
LONGEST_RECORD = 10_000
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_ROOT = re.compile(rb"(?=\(\s*;(?:[^;()\[]|\[[^\]]{0,200}\]){0,200}?(?:GM|FF|SZ|PB|PW|KM|RE)\[)")
_START = re.compile(rb"\(\s*;")
_BROKEN_ARCHIVE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class Record(NamedTuple):
    size: int
    komi: float
    """NaN if the record names none."""
    game: Game


class Fault(NamedTuple):
    name: str
    reason: str


def read_records(paths: Iterable[Path]) -> Iterator[tuple[str, Record] | Fault]:
    """The main line of each game with its name, or why it cannot be used."""
    for path in paths:
        if not path.exists():
            raise UserError(
                f"There is no {path}. Give records= an SGF file, a folder or an archive."
            )
        inside = (each for each in path.rglob("*") if _is_sgf(each.name) or _is_archive(each.name))
        for file in sorted(filter(Path.is_file, inside)) if path.is_dir() else [path]:
            try:
                for name, opened in _files_in(file):
                    yield from _records_in(name, opened.read(LARGEST_FILE + 1))
            except (OSError, RuntimeError, *_BROKEN_ARCHIVE) as error:
                yield Fault(str(file), "it cannot be read: " + str(error).partition("\n")[0])


def _is_sgf(name: str) -> bool:
    # macOS puts a ._ file beside each one that it packs.
    return name.lower().endswith((".sgf", ".sgfs")) and not Path(name).name.startswith("._")


def _is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *_TARS))


def _files_in(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if not _is_archive(path.name):
        with path.open("rb") as file:
            yield str(path), file
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for name in filter(_is_sgf, zipped.namelist()):
                with zipped.open(name) as member:
                    yield f"{path}/{name}", member
    else:
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile() and _is_sgf(entry.name) and (opened := tar.extractfile(entry)):
                    yield f"{path}/{entry.name}", opened


def _records_in(name: str, text: bytes) -> Iterator[tuple[str, Record] | Fault]:
    if len(text) > LARGEST_FILE:
        yield Fault(name, f"it is over {LARGEST_FILE // 2**20} MiB; split it")
        return
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield Fault(name, "it is in UTF-16; save it as UTF-8")
        return
    # In Shift JIS, GBK and Big5, the second byte of a character may be a ] or a backslash.
    if charset := re.search(rb"CA\[([\w-]+)\]", text):
        with suppress(LookupError, UnicodeError):
            text = text.decode(charset[1].decode()).encode()
    trees = _trees(text)
    for number, tree in enumerate(trees, 1):
        game = name if len(trees) == 1 else f"{name}, game {number}"
        try:
            yield Fault(game, tree) if isinstance(tree, str) else (game, _record(tree))
        except ValueError as error:
            yield Fault(game, str(error))


def _trees(text: bytes) -> list[sgf_grammar.Coarse_game_tree | str]:
    """Each game's tree, or what is wrong with its text."""
    with suppress(ValueError):
        return list(sgf_grammar.parse_sgf_collection(text))
    trees = []  # one faulty game must not take the rest of its file with it
    for piece in list(filter(_START.search, _ROOT.split(text))) or [text]:
        try:
            trees += sgf_grammar.parse_sgf_collection(piece)
        except ValueError as error:
            trees.append(f"it is not valid SGF: {str(error).rpartition(': ')[2]}")
    return trees


def _record(tree: sgf_grammar.Coarse_game_tree) -> Record:
    root = {key: values[0].decode("latin-1").strip() for key, values in tree.sequence[0].items()}
    if root.get("GM", "1") not in ("1", ""):
        raise ValueError("it is not a game of Go")
    sides = set(root.get("SZ", "19").split(":"))
    if (
        len(sides) > 1
        or not (side := sides.pop()).isdigit()
        or not SMALLEST <= int(side) <= LARGEST
    ):
        raise ValueError(f"its board is not a square of {SMALLEST} to {LARGEST} lines")
    size, board = int(side), new_boards(1, int(side))[0]
    events = np.fromiter(_events(tree, size), np.int16)
    if len(events) > LONGEST_RECORD:
        raise ValueError(f"it has over {LONGEST_RECORD:,} moves")
    if replay(board, events) < len(events):
        raise ValueError(f"move {board['moves'] + 1} is illegal")
    komi = re.fullmatch(r"[-+]?\d+([.,]\d*)?", root.get("KM", ""))
    points = float(komi[0].replace(",", ".")) if komi else math.nan
    return Record(size, points, Game(events, _outcome(root.get("RE", ""))))


def _events(tree: sgf_grammar.Coarse_game_tree, size: int) -> Iterator[int]:
    for index, node in enumerate(sgf_grammar.main_sequence_iter(tree)):
        if not index and "SZ" not in node and {"B", "W"} & node.keys() and len(node) == 1:
            raise ValueError("it has no root node")  # a variation, of a game whose start is broken
        for key, colour in (("AE", EMPTY), ("AB", BLACK), ("AW", WHITE)):
            for corners in filter(None, node.get(key, ())):
                first, _, last = corners.partition(b":")
                (top, left), (bottom, right) = (
                    divmod(_move(corner, size), size) for corner in (first, last or first)
                )
                for row in range(top, min(bottom + 1, size)):
                    for column in range(left, right + 1):
                        yield event(colour, row * size + column, setup=True)
        for key, colour in (("B", BLACK), ("W", WHITE)):
            if key in node:
                yield event(colour, _move(node[key][0], size))


def _move(written: bytes, size: int) -> int:
    try:
        point = sgf_properties.interpret_go_point(written.strip(), size)
    except ValueError:
        raise ValueError(f"{written[:9].decode('latin-1')!a} is not on the board") from None
    return size * size if point is None else int((size - 1 - point[0]) * size + point[1])


def _outcome(result: str) -> float:
    """A win on time or by forfeit says nothing of the board, and counts as unknown."""
    if re.match(r"(0|draw|jigo)$", result, re.IGNORECASE):
        return 0.0
    won = re.match(r"(b|black|w|white)\s*(\+|wins|won)(?!\s*(by |on )?[tf])", result, re.IGNORECASE)
    return math.nan if not won else 1.0 if result[0] in "Bb" else -1.0
