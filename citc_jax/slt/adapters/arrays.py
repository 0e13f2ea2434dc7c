"""Users' values as arrays that belong to no mesh."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError, first_line


def as_array(name: str, value: Any) -> jax.Array:
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} is not an array of numbers: {first_line(error)}") from error


def gathered(value: Any) -> Any:
    """A JAX array that was placed on devices, whole and free to move. Other values pass."""
    if not isinstance(value, jax.Array):
        return value
    if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        bits = gathered(jax.random.key_data(value))
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(value))
    is_placed = value.committed or not jax.typeof(value).sharding.mesh.empty
    return jnp.asarray(np.asarray(value)) if is_placed else value


def by_path(tree: Any) -> dict[str, Any]:
    """The leaves, by their keys joined with `/`."""
    pairs = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in pairs}


def bytes_of(tree: Any) -> int:
    """Of arrays, or of their shapes."""
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def is_floating(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def wide_dtype(dtype: Any) -> Any:
    """float32 for any narrower float, which is too coarse for a chain's steps and for nβ × L."""
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and jnp.finfo(dtype).bits < 32
    return np.dtype(np.float32) if is_narrow else dtype


def cast(array: Any, dtype: Any) -> Any:
    return array if jax.typeof(array).dtype == dtype else jnp.asarray(array).astype(dtype)


def widened(array: Any) -> Any:
    return cast(array, wide_dtype(jax.typeof(array).dtype))
