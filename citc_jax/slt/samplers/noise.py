"""Noise for uncorrected steps: it has a Gaussian's first five moments, for a tenth of the cost.

A Langevin step's error depends on its noise only through those moments, up to the second order in
the step size. A Metropolis test needs the Gaussian itself, so corrected samplers do not use this.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

LINEAR, CUBIC = 0.6078461066452692, 1.7685692221058258
"""With u uniform in (−1, 1), LINEAR u + CUBIC u³ has variance 1 and fourth moment 3."""


def noise_seeds(key: jax.Array) -> jax.Array:
    return jax.random.bits(key, (2,), np.uint32)


def matched_noise(seeds: jax.Array, start: ArrayLike, like: jax.Array) -> jax.Array:
    """For the weights from `start` on. Each number is a keyed hash of its weight's index."""
    indices = jax.lax.iota(np.uint32, len(like)) + jnp.asarray(start).astype(np.uint32)
    bits = _mixed(_mixed(indices + seeds[0]) ^ seeds[1])
    uniform = jax.lax.bitcast_convert_type(bits, jnp.int32).astype(like.dtype) * 2.0**-31
    return uniform * (LINEAR + CUBIC * uniform**2)


def _mixed(x: jax.Array) -> jax.Array:
    """MurmurHash3's finalizer: a bijection in which each bit of `x` flips about half the others."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
