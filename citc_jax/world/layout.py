"""Layouts of walls, drawn in ASCII. A checked layout is one string: its rows, joined by `/`."""

import os
import re

from citc_jax.errors import UserError, as_path

WALL, FLOOR, FAVOURED = "#", ".", "C"
MAX_SIDE = 33
MAX_BYTES = 100_000
Square = tuple[int, int]
"""A row and a column, each counted from 0 at the top-left wall."""


def read_layout(source: str | os.PathLike[str]) -> str:
    """The layout in a file, or in a string of rows joined by `/`."""
    if isinstance(source, str) and is_inline(source):
        return parse_layout(source.split("/"), "layout")
    path = as_path("layout", source)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise UserError(f"cannot read the layout {str(path)!r}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise UserError(f"{path} is too large: a layout has at most {MAX_SIDE} rows and columns")
    return parse_layout(text.split("\n"), str(path))


def is_inline(text: str) -> bool:
    """Whether `text` is a layout itself, and not the name of a file."""
    return re.match(r"#+/#", text) is not None


def empty_layout(side: int) -> str:
    return "/".join([WALL * side, *[WALL + FLOOR * (side - 2) + WALL] * (side - 2), WALL * side])


def side_of(layout: str) -> int:
    """Of the smallest square grid that holds the layout."""
    rows = layout.split("/")
    return max(len(rows), len(rows[0]))


def squares_of(layout: str, kinds: str = FLOOR + FAVOURED) -> list[Square]:
    """Where these characters are, row by row. By default, the open squares."""
    rows = enumerate(layout.split("/"))
    return [(row, column) for row, line in rows for column, x in enumerate(line) if x in kinds]


def favoured_square(layout: str, asked: Square | None) -> Square:
    """`asked`, or else the layout's `C`, or else its first open square."""
    squares = squares_of(layout)
    row, column = asked or (squares_of(layout, FAVOURED) or squares)[0]
    place = f"the favoured goal, at row {row} and column {column} (counted from 0),"
    if (row, column) not in squares:
        raise UserError(f"{place} is not an open square")
    if all(abs(row - r) + abs(column - c) != 1 for r, c in squares):
        raise UserError(f"{place} is walled in: favour another")
    return row, column


def parse_layout(lines: list[str], name: str) -> str:
    """A checked layout from its lines. Errors call it `name`."""
    rows = {number: line.rstrip() for number, line in enumerate(lines, 1) if line.strip()}
    if not rows:
        raise UserError(f"{name} is empty: draw walls as {WALL} and floor as {FLOOR}")
    first, last = min(rows), max(rows)
    width, favoured = len(rows[first]), 0
    if max(width, len(rows)) > MAX_SIDE:
        size = f"{len(rows)} rows and {width} columns"
        raise UserError(f"{name} has {size}, and the most is {MAX_SIDE} of each")

    def fault(line: int, column: int, text: str) -> UserError:
        return UserError(f"{name}, line {line}, column {column}: {text}")

    for line, row in rows.items():
        for column, character in enumerate(row, 1):
            if character not in f"{WALL}{FLOOR}{FAVOURED} ":
                legend = f"{WALL} for wall, {FLOOR} or a space for floor, {FAVOURED} for the goal"
                raise fault(line, column, f"unknown character {character!r}: use {legend}")
        if len(row) != width:
            counts = f"this row has {len(row)} squares, and the first has {width}"
            raise fault(line, min(len(row), width) + 1, counts)
        for column, character in enumerate(row, 1):
            if character != WALL and (line in (first, last) or column in (1, width)):
                raise fault(line, column, f"the border must be wall ({WALL}), not {character!r}")
            if (favoured := favoured + (character == FAVOURED)) > 1:
                raise fault(line, column, f"a second {FAVOURED}: only one goal can be favoured")
    layout = "/".join(rows.values()).replace(" ", FLOOR)
    if len(squares_of(layout)) < 2:
        raise UserError(f"{name} needs two open squares, for the mouse and the cheese")
    return layout
