"""What a setting is: a field with its help and limits, and the check of a value against them."""

import dataclasses
import numbers
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from citc_jax.errors import UserError, require_known
from citc_jax.world.layout import read_layout

WORLD, TRAINING, SAMPLING, COMPUTE = "world", "training", "estimation", "compute"
OWN = "own:"
NO_OPTIONS = "default"


class Own(str):
    """A researcher's Python object as a setting. Only its name is compared and stored."""

    value: Any

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        own = cls(OWN + name)
        own.value = value
        return own

    def __deepcopy__(self, _: object) -> Self:
        return self


class Spec(NamedTuple):
    group: str
    kind: type  # `object` for one that only Python can give
    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    read: Callable[[str, Any], Any] | None = None  # from the name and a value, to its plain form
    takes_own: bool = False

    def checked(self, name: str, value: Any) -> Any:
        """`value` as a plain int, float or str, if it is within the limits. Own objects pass."""
        if self.takes_own and (not isinstance(value, str) or value.startswith(OWN)):
            return value
        if self.kind is object:
            raise UserError(f"{name} must be a Python object, not the text {value!r}")
        if self.read:
            return self.read(name, value)
        if self.limits is None:
            text = _text(name, value)
            if self.choices:
                require_known(name, text, self.choices)
            return text
        low, high = self.limits
        whole = self.kind is int
        kind, noun = (numbers.Integral, "whole number") if whole else (numbers.Real, "number")
        if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
            raise UserError(f"{name} must be a {noun} from {low} to {high}, not {value!r}")
        return self.kind(value)


def setting(group: str, default: Any, help: str, *, kind: type | None = None, **more: Any) -> Any:
    spec = Spec(group, kind or type(default), help, **more)
    return dataclasses.field(default=default, metadata={"spec": spec})


def layout(name: str, value: Any) -> str:
    """The file's content, so that a run does not depend on the file."""
    return read_layout(_text(name, value))


def square(name: str, value: Any) -> str:
    """`row,column`, from that or from a pair."""
    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not (found := re.fullmatch(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*", text)):
        raise UserError(f"{name} must be a row and a column, such as 1,1, not {value!r}")
    return f"{int(found[1])},{int(found[2])}"


def options(name: str, value: Any) -> str | None:
    """`name=number,...` in the order of the names, from that or from a dictionary."""
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={number}" for key, number in value.items())
    try:
        listed = sorted(option_values(_text(name, value)).items())
    except ValueError as error:
        raise UserError(f"{name} must be written name=number,name=number, not {value!r}") from error
    return ",".join(f"{key}={number:.15g}" for key, number in listed) or None


def option_values(text: str | None) -> dict[str, float]:
    listed = [] if text in (None, NO_OPTIONS) else str(text).split(",")
    pairs = [option.split("=") for option in listed if option.strip()]
    values = {key.strip(): float(number) for key, number in pairs}
    if len(values) < len(pairs):
        raise ValueError("an option is given twice")
    return values


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"{name} must be text, not {value!r}")
    return str(os.fspath(value))
