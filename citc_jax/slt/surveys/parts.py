"""Parts of a model, named by their paths or cut as slices, and the masks that free them."""

import fnmatch
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from citc_jax.errors import UserError, first_line, require_count, require_known
from citc_jax.slt.adapters.leaves import Leaf, Role, leaves_of
from citc_jax.slt.target import Pytree

WHOLE = "all"
Path = tuple[Any, ...]
"""The keys that lead to an array, as text."""
Slices = dict[str, Any]
"""For each path or pattern, an index into the arrays under it. `...` takes them whole."""
Parts = str | Iterable[str] | Mapping[str, Any]


def expand_names(paths: Sequence[Path], names: Iterable[str]) -> list[str]:
    """The parts that `names` stand for. `blocks` and `layers` each divide the whole model."""
    depth = 2 if all(path[:1] == ("params",) for path in paths) else 1  # Flax's variables
    groups = {
        "blocks": [path[:depth] for path in paths],
        "layers": [path[:-1] or path for path in paths],
    }
    known = ["/".join(path[:end]) for path in paths for end in range(1, len(path) + 1)]
    parts: list[str] = []
    for name in names:
        if not (_is_pattern(name) and any(holds(name, path) for path in paths)):
            require_known("part", name, dict.fromkeys([WHOLE, *groups, *known]))
        parts += ["/".join(x) or WHOLE for x in groups[name]] if name in groups else [name]
    return list(dict.fromkeys(parts))


def holds(part: str, path: Path) -> bool:
    """Whether the array at `path` is in the part that has this path or pattern."""
    prefixes = ["/".join(path[:end]) for end in range(1, len(path) + 1)]
    is_match = _is_pattern(part) and any(fnmatch.fnmatchcase(x, part) for x in prefixes)
    return part == WHOLE or part in prefixes or is_match


def slices(
    params: Pytree, axes: Mapping[str, int], count: int | None = None, name: str = "head"
) -> dict[str, Slices]:
    """Parts for `refine` that cut arrays along an axis, such as a layer's attention heads.

    For Flax's `MultiHeadAttention` called `attention`, `axes` is `{"attention/query": -2,
    "attention/key": -2, "attention/value": -2, "attention/out/kernel": 0}`.

    Args:
        params: The model, or its weights.
        axes: For each path or pattern, the axis along which to cut every array under it.
        count: The number of parts. Each takes an equal run of the axis, so give it where heads
            share an axis with their features. By default it is the length of the axis.
        name: The parts are called this, with their numbers from 0.
    """
    if not isinstance(axes, Mapping) or not axes:
        raise UserError("axes must be a dictionary from paths to the axes along which to cut")
    if count is not None:
        require_count("count", count)
    leaves, cuts = _weights(params), dict[str, tuple[int, int]]()
    for pattern, axis in axes.items():
        for leaf in _under(pattern, leaves):
            path, shape = "/".join(leaf.path) or WHOLE, np.shape(leaf.value)
            if not isinstance(axis, numbers.Integral) or not -len(shape) <= int(axis) < len(shape):
                raise UserError(f"{path} has the shape {shape}, and so no axis {axis!r}")
            cuts[path] = int(axis) % len(shape), shape[axis]
    lengths = sorted({length for _, length in cuts.values()})
    if count is None and len(lengths) > 1:
        raise UserError(f"the axes have the lengths {lengths}: give the count of parts")
    parts = count or lengths[0]
    if any(length % parts for length in lengths):
        raise UserError(f"axes of lengths {lengths} do not divide into {parts} parts")

    def index(part: int, axis: int, length: int) -> tuple[slice, ...]:
        width = length // parts
        return *[slice(None)] * axis, slice(part * width, (part + 1) * width)

    return {f"{name}{i}": {path: index(i, *x) for path, x in cuts.items()} for i in range(parts)}


def resolve_parts(params: Pytree, parts: Parts) -> dict[str, Slices]:
    """Each part by its name, in one form, once it is seen to hold weights."""
    if not isinstance(parts, Iterable):
        raise UserError(f"parts must be a name, a list of names or a dictionary, not {parts!r}")
    if not isinstance(parts, Mapping):
        paths = [leaf.path for leaf in _weights(params)]
        parts = {x: x for x in expand_names(paths, [parts] if isinstance(parts, str) else parts)}
    if not parts:
        raise UserError("parts is empty")
    resolved = {str(name): _as_slices(part) for name, part in parts.items()}
    for name, part in resolved.items():
        if not any(map(np.any, _flags(params, part).values())):
            raise UserError(f"the part {name!r} holds no weights")
    return resolved


def mask_of(params: Pytree, part: Slices) -> tuple[Pytree, int]:
    """The mask that frees a part, and the number of its weights."""
    flags = _flags(params, part)
    by_leaf = [flags.get(leaf.identity, False) for leaf in leaves_of(params)]
    count = sum(int(np.count_nonzero(x)) for x in flags.values())
    return jax.tree.unflatten(jax.tree.structure(params), by_leaf), count


def _flags(params: Pytree, part: Slices) -> dict[Any, np.ndarray]:
    """By the leaves' identities, so that tied weights are freed together."""
    leaves, flags = _weights(params), dict[Any, np.ndarray]()
    for pattern, index in part.items():
        for leaf in _under(pattern, leaves):
            try:
                flags.setdefault(leaf.identity, np.zeros(np.shape(leaf.value), bool))[index] = True
            except (IndexError, TypeError, ValueError) as error:
                cause = first_line(error)
                raise UserError(f"{leaf.name} cannot take the index {index!r}: {cause}") from error
    return flags


def _as_slices(part: Any) -> Slices:
    if isinstance(part, Mapping):
        return dict(part)
    names = list(part) if isinstance(part, list | tuple) else [part]
    if not all(isinstance(name, str) for name in names):
        raise UserError("a part is a path, a list of paths, or a dictionary from paths to indices")
    return dict.fromkeys(names, ...)


def _under(pattern: str, leaves: list[Leaf]) -> list[Leaf]:
    names = expand_names([leaf.path for leaf in leaves], [pattern])
    return [leaf for leaf in leaves if any(holds(name, leaf.path) for name in names)]


def _weights(params: Pytree) -> list[Leaf]:
    return [leaf for leaf in leaves_of(params) if leaf.role is Role.WEIGHT]


def _is_pattern(name: Any) -> bool:
    return isinstance(name, str) and "*" in name
