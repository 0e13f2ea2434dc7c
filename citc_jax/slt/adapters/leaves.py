"""The leaves of `params`, and which of them Equinox and Flax NNX call trainable.

Neither library is imported: a user who holds one of its models has done that.
"""

import enum
import operator
import sys
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
from jax.tree_util import KeyPath, keystr


class Role(enum.Enum):
    WEIGHT = enum.auto()  # sampled, unless the mask says otherwise
    STATE = enum.auto()  # never sampled: a model's statistics, settings and functions
    STREAM = enum.auto()  # the key of an NNX model's own random numbers


class Leaf(NamedTuple):
    name: str
    value: Any
    role: Role
    identity: Hashable  # the same for each use of one NNX variable, as with tied weights
    path: tuple[str, ...]  # its keys, as far as its NNX variable if it is in one


def leaves_of(params: Any) -> list[Leaf]:
    """In the order of `jax.tree.leaves`."""
    return list(_leaves(params, (), ()))


def branches(node: Any) -> list[tuple[Any, Any]] | None:
    """A pytree's children with their keys, or None for a leaf."""
    found, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    return None if found and not found[0][0] else [(path[0], child) for path, child in found]


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """False if the user has not imported `library`."""
    module = sys.modules.get(library)
    return bool(module) and any(isinstance(value, operator.attrgetter(x)(module)) for x in classes)


def _leaves(node: Any, path: KeyPath, parents: tuple) -> Iterator[Leaf]:
    children = branches(node)
    if children is None:
        variables = (i for i, x in enumerate(parents) if is_instance(x, "flax.nnx", "Variable"))
        depth = next(variables, None)
        identity = path if depth is None else (id(parents[depth]), path[depth:])
        keys = tuple(keystr((key,), simple=True) for key in path[:depth])
        yield Leaf(f"params{keystr(path)}", node, _role(node, parents), identity, keys)
    for key, child in children or ():
        yield from _leaves(child, (*path, key), (*parents, node))


def _role(value: Any, parents: tuple) -> Role:
    def within(library: str, *classes: str) -> bool:
        return any(is_instance(parent, library, *classes) for parent in parents)

    if within("flax.nnx", "RngKey"):
        return Role.STREAM
    if within("flax.nnx", "RngState", "BatchStat", "Cache", "Intermediate"):
        return Role.STATE
    if within("equinox", "nn.State", "nn.StateIndex"):
        return Role.STATE
    if within("flax.nnx", "Pytree"):
        return Role.WEIGHT if within("flax.nnx", "Param") else Role.STATE
    if within("equinox", "Module"):
        return Role.WEIGHT if sys.modules["equinox"].is_inexact_array(value) else Role.STATE
    return Role.WEIGHT
