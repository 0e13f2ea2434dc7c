"""Stochastic gradient Langevin dynamics, plain and preconditioned. Neither corrects its steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from citc_jax.slt.equations import langevin_step, posterior_force
from citc_jax.slt.target import Draw, Target


class SGLDState(NamedTuple):
    position: jax.Array  # [weight]


class SGLD(NamedTuple):
    """`langevin_step` with a fixed step size ε."""

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike

    @property
    def is_corrected(self) -> bool:
        return False

    def init(self, key: jax.Array, target: Target, position: jax.Array) -> SGLDState:
        return SGLDState(position)

    def step(self, key: jax.Array, state: SGLDState, target: Target) -> tuple[SGLDState, Draw]:
        loss_key, noise_key = jax.random.split(key)
        draw, g = target.evaluate(loss_key, state.position)
        position, heat = _move(noise_key, state.position, g, self.step_size, self, target)
        return SGLDState(position), draw | {"step_heat": heat}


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

    @property
    def is_corrected(self) -> bool:
        return False

    def init(self, key: jax.Array, target: Target, position: jax.Array) -> PSGLDState:
        return PSGLDState(position, jnp.zeros_like(position))

    def step(self, key: jax.Array, state: PSGLDState, target: Target) -> tuple[PSGLDState, Draw]:
        loss_key, noise_key = jax.random.split(key)
        draw, g = target.evaluate(loss_key, state.position)
        mean_square = self.decay * state.mean_square + (1 - self.decay) * g**2
        size = self._size(mean_square)
        size = jnp.where(jnp.isfinite(mean_square), size, jnp.nan)  # Diverged, not frozen.
        position, heat = _move(noise_key, state.position, g, size, self, target)
        # The step that led here, in the weights that the loss depends on most.
        shares = state.mean_square + jnp.finfo(g.dtype).tiny ** 0.5
        typical = jnp.average(self._size(state.mean_square), weights=shares)
        return PSGLDState(position, mean_square), draw | {"step_heat": heat, "step_size": typical}

    def _size(self, mean_square: jax.Array) -> jax.Array:
        return jnp.divide(self.step_size, jnp.sqrt(mean_square) + self.damping)


def _move(
    key: jax.Array,
    position: jax.Array,
    gradient: jax.Array,
    size: ArrayLike,
    sampler: SGLD | PSGLD,
    target: Target,
) -> tuple[jax.Array, jax.Array]:
    """The next position, and the step's *heat*, whose mean is what such steps add to the LLC."""
    force = posterior_force(gradient, position - target.origin, sampler.nbeta, sampler.localization)
    heat = sampler.nbeta * jnp.sum(size * gradient * force) / 8
    return langevin_step(position, force, size, target.noise(key)), heat
