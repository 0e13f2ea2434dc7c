"""A Metropolis-adjusted sampler, which has no step-size bias and finds its own step size.

It is Hamiltonian Monte Carlo with one gradient a step and a momentum that persists (Horowitz
1991). The localization's part of the motion is a rotation, which is solved exactly. So only the
loss limits the step size, however many weights there are, and the acceptance test never
subtracts two sums of the order of the number of weights.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from citc_jax.slt.target import Draw, Target

TUNING_STEPS = 400
SLICE_SHIFT = 0.07
"""The acceptance test's uniform number moves this far a step, in place of being drawn afresh.

Rejections, which reverse the momentum, then come in runs and leave long straight paths between
them (Neal 2020).
"""
JITTER = 0.5
"""Each step is shortened by a random share up to this, so no chain sticks in a narrow place."""


class MetropolisState(NamedTuple):
    position: jax.Array  # [weight]
    momentum: jax.Array  # [weight]
    gradient: jax.Array  # [weight], at the position
    draw: Draw  # at the position
    level: jax.Array  # []: uniform in (−1, 1)
    log_step: jax.Array  # []: log ε
    steps: jax.Array  # int32 []: taken so far


class Metropolis(NamedTuple):
    """An unbiased sampler for a cheap loss at a very large nβ. It refuses batches and keys.

    Args:
        nbeta: nβ, the inverse temperature of the mean loss.
        localization: The precision of the Gaussian that holds chains near w*.
        step_size: Where tuning starts. ε is on SGLD's scale: a step lasts a time √ε.
        tuning_steps: ε is fixed after these, which the burn-in must cover.
        acceptance: The rate to tune for. At less, chains miss narrow valleys. On a singular loss
            at a very large nβ, give 0.99 and more `tuning_steps`.
        persistence: The share of the momentum that a short step keeps.
    """

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike = 1e-6
    tuning_steps: ArrayLike = TUNING_STEPS
    acceptance: ArrayLike = 0.95
    persistence: ArrayLike = 0.99

    @property
    def is_corrected(self) -> bool:
        return True

    def init(self, key: jax.Array, target: Target, position: jax.Array) -> MetropolisState:
        loss_key, momentum_key, level_key = jax.random.split(key, 3)
        draw, gradient = target.evaluate(loss_key, position)
        level = jax.random.uniform(level_key, (), position.dtype, -1, 1)
        log_step = jnp.log(jnp.asarray(self.step_size, position.dtype))
        momentum = target.noise(momentum_key)
        return MetropolisState(position, momentum, gradient, draw, level, log_step, jnp.int32(0))

    def step(
        self, key: jax.Array, state: MetropolisState, target: Target
    ) -> tuple[MetropolisState, Draw]:
        loss_key, noise_key, jitter_key = jax.random.split(key, 3)
        jitter = jax.random.uniform(jitter_key, (), state.level.dtype, 1 - JITTER, 1)
        time = jitter * jnp.exp(state.log_step / 2)
        kept = self.persistence * jnp.exp(-jnp.sqrt(self.localization) * time)
        state = state._replace(
            momentum=kept * state.momentum + jnp.sqrt(1 - kept**2) * target.noise(noise_key),
            level=(state.level + SLICE_SHIFT + 1) % 2 - 1,
        )
        proposal, energy = self._propose(loss_key, state, time, target)
        accepted = jnp.log(jnp.abs(state.level)) < -energy
        moved = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            proposal._replace(level=state.level * jnp.exp(energy)),
            state._replace(momentum=-state.momentum),
        )
        chance = jnp.exp(jnp.minimum(-energy, 0))
        moved = moved._replace(log_step=self._tune(state, chance), steps=state.steps + 1)
        return moved, state.draw | {"acceptance": chance, "step_size": jnp.exp(state.log_step)}

    def _propose(
        self, key: jax.Array, state: MetropolisState, time: jax.Array, target: Target
    ) -> tuple[MetropolisState, jax.Array]:
        """Half a kick from the loss, the rotation, and half a kick; and the change in energy."""
        kick, angle = self.nbeta * time / 2, jnp.sqrt(self.localization) * time
        cos, sine_time = jnp.cos(angle), time * jnp.sinc(angle / jnp.pi)
        offset = state.position - target.origin
        before = state.momentum - kick * state.gradient
        position = target.origin + (cos * offset + sine_time * before)
        after = cos * before - self.localization * sine_time * offset
        draw, gradient = target.evaluate(key, position)
        momentum = after - kick * gradient
        work = jnp.sum(state.gradient * (state.momentum + before) + gradient * (after + momentum))
        energy = self.nbeta * (draw["loss"] - state.draw["loss"]) - kick / 2 * work
        energy = jnp.where(jnp.isfinite(energy), energy, jnp.inf).astype(position.dtype)
        proposal = state._replace(
            position=position, momentum=momentum, gradient=gradient, draw=draw
        )
        return proposal, energy

    def _tune(self, state: MetropolisState, chance: jax.Array) -> jax.Array:
        """Robbins and Monro's rule, with a gain that falls to 0. A quarter turn is the most."""
        left = jnp.maximum(1 - state.steps / jnp.maximum(self.tuning_steps, 1), 0)
        error = (chance - self.acceptance) / (1 - self.acceptance)
        tuned = state.log_step + jnp.maximum(0.3 * left**3 * error, -2)
        longest = jnp.log((jnp.pi / 2) ** 2 / jnp.asarray(self.localization))
        return jnp.minimum(tuned, longest).astype(state.log_step.dtype)
