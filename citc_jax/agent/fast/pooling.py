"""Max pooling along one axis, with a gradient made of whole-slice operations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: jax.Array, axis: int) -> jax.Array:
    """Window 3, stride 2, padded `SAME`. Of equal maxima, the first gets the gradient."""
    return functools.reduce(jnp.maximum, _windows(x, axis))


def _forward(x: jax.Array, axis: int) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    y = max_pool(x, axis)
    return y, (x, y)


def _backward(axis: int, saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array]:
    x, y = saved
    first, second, _ = _windows(x, axis)
    to_first = jnp.where(first == y, g, 0)
    to_second = jnp.where((first != y) & (second == y), g, 0)
    to_third = jnp.where((first != y) & (second != y), g, 0)
    # A window's third place is the next window's first.
    even = _pad(to_first, axis, 0, 1, 0) + _pad(to_third, axis, 1, 0, 0)
    odd = _pad(to_second, axis, 0, 1, 0)
    padded = lax.collapse(jnp.stack([even, odd], axis + 1), axis, axis + 2)
    length = x.shape[axis]
    return (lax.slice_in_dim(padded, length % 2, length % 2 + length, axis=axis),)


max_pool.defvjp(_forward, _backward)


def _windows(x: jax.Array, axis: int) -> list[jax.Array]:
    """The first, second and third entries of every window."""
    padded = _pad(x, axis, x.shape[axis] % 2, 1, -np.inf)
    span = padded.shape[axis] - 2
    return [lax.slice_in_dim(padded, start, start + span, 2, axis) for start in range(3)]


def _pad(x: jax.Array, axis: int, before: int, after: int, value: float) -> jax.Array:
    widths = [(before, after, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)]
    return lax.pad(x, np.array(value, x.dtype), widths)
