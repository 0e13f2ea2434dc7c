"""What a setting is: a field with its help and limits, and the check of a value against them."""

import dataclasses
import functools
import numbers
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from citc_jax.errors import UserError, require_known
from citc_jax.world.layout import parse_layout

OWN = "own:"
NO_OPTIONS = "default"
MAX_POINTS = 64
"""Of a schedule."""
UNIT, SEEDS, ENVS = (0, 1), (0, 2**32 - 1), (1, 2**22)
"""The limits that several settings share."""


class Own(str):
    """A researcher's Python object as a setting. Only its name is compared and stored."""

    value: Any

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        own = cls(OWN + name)
        own.value = value
        return own


def is_own(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(OWN)


class Spec(NamedTuple):
    kind: type  # `object` for one that only Python can give
    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    read: Callable[[str, Any], Any] | None = None  # from the name and a value, to its plain form
    takes_own: bool = False

    def checked(self, name: str, value: Any) -> Any:
        """`value` as a plain int, float or str, if it is within the limits."""
        if self.takes_own and is_own(value):
            return value
        if self.kind is object:
            raise UserError(f"{name} must be a Python object, not {value!r}")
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


def setting(default: Any, help: str, *, kind: type | None = None, **more: Any) -> Any:
    spec = Spec(kind or type(default), help, **more)
    return dataclasses.field(default=default, metadata={"spec": spec})


@dataclasses.dataclass(frozen=True)
class Group:
    """Settings that belong together. Each is checked when the group is made."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            value = getattr(self, name)
            if value is not None or getattr(type(self), name) is not None:
                object.__setattr__(self, name, spec.checked(name, value))

    @classmethod
    @functools.cache
    def specs(cls) -> dict[str, Spec]:
        return {field.name: field.metadata["spec"] for field in dataclasses.fields(cls)}

    def values(self) -> dict[str, Any]:
        return dict(vars(self))

    def idle(self) -> Iterator[tuple[str, str]]:
        """Each setting that the group's others leave without effect, and when that is so."""
        yield from ()

    def own(self, name: str) -> Any:
        """The researcher's object behind a setting. A folder stores only its name."""
        if not isinstance(value := getattr(self, name), Own):
            raise UserError(f"{name}={value} is a Python object: pass it as {name}= from Python")
        return value.value


def layout(name: str, value: Any) -> str:
    """Rows joined by `/`, so that a run does not depend on a file."""
    return parse_layout(_text(name, value).split("/"), name)


def square(name: str, value: Any) -> str:
    """`row,column`, from that or from a pair."""
    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not (found := re.fullmatch(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*", text)):
        raise UserError(f"{name} must be a row and a column, such as 1,1, not {value!r}")
    return f"{int(found[1])},{int(found[2])}"


def schedule(name: str, value: Any) -> str:
    """`step:value,...` in the order of the steps, from that or from a dictionary."""
    if isinstance(value, Mapping):
        value = ",".join(f"{step}:{number}" for step, number in value.items())
    try:
        points = schedule_points(_text(name, value))
    except ValueError as error:
        raise UserError(
            f"{name} must be written step:value,step:value, with up to {MAX_POINTS} different "
            f"steps and values from 0 to 1, not {value!r}"
        ) from error
    return ",".join(f"{step}:{number:.15g}" for step, number in points.items())


def schedule_points(text: str) -> dict[int, float]:
    pairs = [point.split(":") for point in text.split(",")]
    points = {int(step): float(number) for step, number in pairs}
    is_sound = all(0 <= step < 2**24 and 0 <= number <= 1 for step, number in points.items())
    if not (is_sound and len(points) == len(pairs) <= MAX_POINTS):
        raise ValueError
    return dict(sorted(points.items()))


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
        raise UserError(f"{name} must be text, not a {type(value).__name__}")
    return str(os.fspath(value))
