"""Preconditioned stochastic gradient Langevin dynamics (pSGLD), localised at a point w*."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

Pytree = Any
LossEstimator = Callable[[jax.Array, Pytree], tuple[jax.Array, Pytree]]
"""From a key and weights to estimates of the loss and of its gradient."""


class PSGLD(NamedTuple):
    """The settings, which are traced. The chain targets exp(−nβ L − localization ‖w − w*‖² / 2)."""

    step_size: ArrayLike
    nbeta: ArrayLike
    localization: ArrayLike
    decay: ArrayLike = 0.99
    damping: ArrayLike = 0.1


class Chain(NamedTuple):
    """Both fields are flat, float32 [weight]: noise for one long vector is cheaper to draw."""

    position: jax.Array
    mean_square: jax.Array  # the running mean of squared gradients


def init(centre: Pytree) -> Chain:
    """A chain at w*."""
    position, _ = ravel_pytree(centre)
    return Chain(position, jnp.zeros_like(position))


def step(
    key: jax.Array, chain: Chain, centre: Pytree, loss: LossEstimator, sampler: PSGLD
) -> tuple[Chain, jax.Array]:
    """One step, and the loss at the position that it left.

    v ← decay · v + (1 − decay) g²        P = 1 / (√v + damping)
    w ← w − (ε/2) P (nβ g + localization (w − w*)) + √(ε P) N(0, 1)
    """
    loss_key, noise_key = jax.random.split(key)
    origin, unravel = ravel_pytree(centre)
    value, gradient = loss(loss_key, unravel(chain.position))
    g, _ = ravel_pytree(gradient)

    mean_square = sampler.decay * chain.mean_square + (1 - sampler.decay) * g**2
    scale = sampler.step_size / (jnp.sqrt(mean_square) + sampler.damping)
    force = sampler.nbeta * g + sampler.localization * (chain.position - origin)
    noise = jax.random.normal(noise_key, origin.shape, origin.dtype)
    position = chain.position - scale / 2 * force + jnp.sqrt(scale) * noise
    return Chain(position, mean_square), value
