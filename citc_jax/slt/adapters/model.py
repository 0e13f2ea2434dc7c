"""`params`, taken apart into the weights that chains move and the rest, and put together again."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError
from citc_jax.slt.adapters.arrays import as_array, gathered, is_floating
from citc_jax.slt.adapters.leaves import Leaf, Role, is_instance, leaves_of
from citc_jax.slt.adapters.masks import flags_for

Arrays = dict[int, jax.Array]
"""By the number of the leaf."""
REMEDY = "mark it False in mask"


@dataclass(frozen=True)
class Model:
    structure: Any
    leaves: list[Leaf]
    weights: Arrays  # w*, in the user's precision, with 0 for a masked number that is not finite
    buffers: Arrays  # the other arrays, which are traced so that their values share one program
    gaps: dict[int, np.ndarray]  # where those zeros stand
    free: np.ndarray  # bool [weight]
    is_masked: bool

    @property
    def has_streams(self) -> bool:
        return any(leaf.role is Role.STREAM for leaf in self.leaves)

    def whole(self, weights: Arrays, buffers: Arrays, key: jax.Array | None = None) -> Any:
        """A new copy of `params`. With `key`, an NNX model's random streams start from that."""
        arrays = buffers | weights
        for number, gaps in self.gaps.items():
            arrays[number] = jnp.where(gaps, self.leaves[number].value, weights[number])
        values: dict[Any, Any] = {}
        for number, leaf in enumerate(self.leaves):
            if leaf.role is Role.STREAM and key is not None:
                # Counted from the top, since the loss may split the same key.
                own = jax.random.fold_in(jax.random.clone(key), ~np.uint32(number))
                values[number] = jax.random.split(own, leaf.value.shape)
            values.setdefault(leaf.identity, arrays.get(number, leaf.value))
        found = [values.get(i, values[leaf.identity]) for i, leaf in enumerate(self.leaves)]
        return jax.tree.unflatten(self.structure, found)


def take_apart(params: Any, mask: Any, *, takes_integers: bool = False) -> Model:
    """With `takes_integers`, whole numbers that are not masked out become weights."""
    leaves = [leaf._replace(value=gathered(leaf.value)) for leaf in leaves_of(params)]
    weights, buffers, gaps, free = {}, {}, {}, []
    seen: dict[Any, np.ndarray] = {}
    for number, flags in enumerate(flags_for(mask, params, leaves)):
        leaf = leaves[number]
        if leaf.identity in seen:
            if not np.array_equal(flags, seen[leaf.identity]):
                raise UserError(f"{leaf.name} is tied to an earlier weight: mask both alike")
            continue
        seen[leaf.identity] = flags
        if flags.any() or _is_held_weight(leaf):
            weights[number] = _as_weights(leaf, takes_integers)
            if (missing := _gaps(leaf, weights[number], flags)).any():
                weights[number], gaps[number] = jnp.where(missing, 0, weights[number]), missing
            free.append(flags.ravel())
        elif isinstance(leaf.value, jax.Array) and leaf.value.ndim:
            buffers[number] = leaf.value
    if not any(flags.any() for flags in free):
        raise UserError(
            "params holds no weights" if mask is None else "mask leaves no weight to sample"
        )
    structure, is_masked = jax.tree.structure(params), mask is not None
    return Model(structure, leaves, weights, buffers, gaps, np.concatenate(free), is_masked)


def _is_held_weight(leaf: Leaf) -> bool:
    """A masked weight keeps its place in the position, so a mask moves no other weight's noise."""
    if leaf.role is not Role.WEIGHT:
        return False
    is_float = isinstance(leaf.value, float) or (
        isinstance(leaf.value, jax.Array | np.ndarray | np.generic) and is_floating(leaf.value)
    )
    return is_float and bool(np.isfinite(np.asarray(jnp.asarray(leaf.value))).all())


def _as_weights(leaf: Leaf, takes_integers: bool) -> jax.Array:
    if is_instance(leaf.value, "flax.nnx", "Pytree"):
        raise UserError(f"{leaf.name} is no pytree: sample its nnx.Param state from nnx.split")
    try:
        array = as_array(leaf.name, leaf.value)
    except UserError as error:
        kind = type(leaf.value).__name__
        raise UserError(f"{leaf.name} is not an array of numbers but a {kind}: {REMEDY}") from error
    if takes_integers and jnp.issubdtype(array.dtype, jnp.integer):
        return array.astype(float)
    if not is_floating(array):
        raise UserError(f"{leaf.name} is {array.dtype}, not floating-point: {REMEDY}")
    return array.astype(array.dtype)  # Not weakly typed, as a position's numbers are not.


def _gaps(leaf: Leaf, weights: jax.Array, flags: np.ndarray) -> np.ndarray:
    gaps = ~np.isfinite(np.asarray(weights))
    if (gaps & flags).any():
        raise UserError(f"{leaf.name} is not finite: if it is a buffer, {REMEDY}")
    return gaps
