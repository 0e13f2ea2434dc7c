"""The error for things that users can put right."""

import difflib
import numbers
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class UserError(ValueError):
    """Bad input. The message is one line, and names the cause."""


class BusyError(UserError):
    """Another process is writing to the folder."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def as_path(name: str, value: Any) -> Path:
    """The path that a user gave as `name`. It must be text that messages and pages can hold."""
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"{name} must be a path, not a {type(value).__name__}")
    path = Path(os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111 (Path's fails on `~x`.)
    if re.search("[\0\ud800-\udfff]", f"{path}{path.absolute().name}"):
        raise UserError(f"{name} is not valid UTF-8: {str(path)!a} needs another name")
    return path


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuses a name that is not among `known`, with a suggestion."""
    names = list(known)
    if not isinstance(name, str) or name not in names:
        close = difflib.get_close_matches(str(name), names, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
        raise UserError(f"unknown {what} {name!r}: {hint}")
