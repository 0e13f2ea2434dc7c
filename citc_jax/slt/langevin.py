"""Stochastic gradient Langevin dynamics, plain and preconditioned. Neither corrects its steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from citc_jax.slt.target import Draw, Target


class SGLDState(NamedTuple):
    position: jax.Array  # [weight]


class SGLD(NamedTuple):
    """w ← w − (ε/2) (nβ g + localization (w − w*)) + √ε N(0, 1)."""

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike

    def init(self, key: jax.Array, target: Target) -> SGLDState:
        return SGLDState(target.origin)

    def step(self, key: jax.Array, state: SGLDState, target: Target) -> tuple[SGLDState, Draw]:
        loss_key, noise_key = jax.random.split(key)
        draw, g = target.evaluate(loss_key, state.position)
        return SGLDState(_move(noise_key, state.position, g, self.step_size, self, target)), draw


class PSGLDState(NamedTuple):
    position: jax.Array  # [weight]
    mean_square: jax.Array  # [weight]: v


class PSGLD(NamedTuple):
    """SGLD with the step size ε / (√v + damping), where v ← decay · v + (1 − decay) g²."""

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike
    decay: ArrayLike = 0.99
    damping: ArrayLike = 0.1

    def init(self, key: jax.Array, target: Target) -> PSGLDState:
        return PSGLDState(target.origin, jnp.zeros_like(target.origin))

    def step(self, key: jax.Array, state: PSGLDState, target: Target) -> tuple[PSGLDState, Draw]:
        loss_key, noise_key = jax.random.split(key)
        draw, g = target.evaluate(loss_key, state.position)
        mean_square = self.decay * state.mean_square + (1 - self.decay) * g**2
        size = self.step_size / (jnp.sqrt(mean_square) + self.damping)
        size = jnp.where(jnp.isfinite(mean_square), size, jnp.nan)  # Diverged, not frozen.
        position = _move(noise_key, state.position, g, size, self, target)
        return PSGLDState(position, mean_square), draw


def _move(
    key: jax.Array,
    position: jax.Array,
    gradient: jax.Array,
    size: ArrayLike,
    sampler: SGLD | PSGLD,
    target: Target,
) -> jax.Array:
    force = sampler.nbeta * gradient + sampler.localization * (position - target.origin)
    return position - size / 2 * force + jnp.sqrt(size) * target.noise(key)
