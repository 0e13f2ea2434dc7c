"""A user's mask, matched to `params` by names, whatever containers either is made of."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.tree_util import keystr

from citc_jax.errors import UserError, require_known
from citc_jax.slt.adapters.leaves import Leaf, Role, branches

MISMATCH = "mask does not have the form of params"


def flags_for(mask: Any, params: Any, leaves: list[Leaf]) -> list[np.ndarray]:
    """For each leaf, booleans of its shape that are true where it is sampled, or one False."""
    entries = _entries(True if mask is None else mask, params, "params")
    return [_flags(entry, leaf) for entry, leaf in zip(entries, leaves, strict=True)]


def _entries(mask: Any, node: Any, name: str) -> Iterator[Any]:
    """What the mask says of each leaf under `node`: None where it says nothing."""
    given, children = branches(mask), branches(node)
    if given is None or mask is None:
        yield from [mask] * len(jax.tree.leaves(node))
        return
    if children is None:
        raise UserError(f"{MISMATCH}: {name} takes one boolean, or an array of them")
    by_label = {_label(key): entry for key, entry in given}
    labels = [_label(key) for key, _ in children]
    for label, entry in by_label.items():
        # A model's field that holds no leaf, such as an NNX activation, may be named too.
        if entry is not None and label not in getattr(node, "__dict__", ()):
            require_known(f"key of mask for {name},", label, labels)
    for label, (key, child) in zip(labels, children, strict=True):
        yield from _entries(by_label.get(label), child, name + keystr((key,)))


def _label(key: Any) -> str:
    return keystr((key,), simple=True)


def _flags(entry: Any, leaf: Leaf) -> np.ndarray:
    if leaf.role is not Role.WEIGHT:
        return np.array(False)
    if entry is None:
        raise UserError(f"{MISMATCH}: it says nothing of {leaf.name}")
    if np.asarray(entry).dtype.kind not in "biuf":
        raise UserError("mask must hold booleans in the form of params, not names or functions")
    flags, shape = np.asarray(entry, bool), getattr(leaf.value, "shape", ())
    try:
        return np.broadcast_to(flags, shape)
    except ValueError as error:
        raise UserError(f"{MISMATCH}: {leaf.name} is {shape}, not {flags.shape}") from error
