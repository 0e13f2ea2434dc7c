"""The error for things that users can put right."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """Bad input. The message is one line, and names the cause."""


class BusyError(UserError):
    """Another process is writing to the folder."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuses a name that is not among `known`, with a suggestion."""
    names = list(known)
    if name not in names:
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
        raise UserError(f"unknown {what} {name!r}: {hint}")
