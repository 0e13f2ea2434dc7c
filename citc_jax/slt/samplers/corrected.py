"""Preconditioned Langevin steps on a cheap gradient, made exact by a test on the exact loss.

A move draws a momentum, and then alternates the localization's motion, which is a rotation, with
kicks from the gradient. The kicks' keys do not depend on the state, so the path keeps volume and
can be reversed. The Metropolis test at its end is therefore exact, however noisy or biased the
gradient is. AMAGOLD (Zhang, Cooper and De Sa 2020) and GGMC (Garriga-Alonso and Fortuin 2021) rest
on the same argument.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from citc_jax.slt.samplers.tuning import EXACT, Probe, Tuning, first_tuning, move_cost, retune
from citc_jax.slt.target import Draw, Pytree, Target

PROBE_BATCHES = 2
"""The fewest estimates of a gradient that tell its noise from its signal."""


class CorrectedState(NamedTuple):
    position: jax.Array  # [weight]
    draw: Draw  # at the position
    tuning: Tuning


class _Path(NamedTuple):
    offset: jax.Array  # [weight]: from w*
    velocity: jax.Array  # [weight]: the momentum ÷ √mass
    energy: jax.Array  # []: the kinetic energy that the kicks have added
    probe: Probe


class CorrectedLangevin(NamedTuple):
    """The sampler to prefer: it has no bias, and needs the exact loss only every few gradients.

    A step is one move and its test. It tunes all but nβ and the localization within 200 steps, and
    then freezes. Its gradients may come from batches.

    Args:
        nbeta: nβ, the inverse temperature of the mean loss.
        localization: The precision of the Gaussian that holds chains near w*.
        step_size: ε, where tuning starts. A quarter turn is the most.
        acceptance: The rate to tune for with an exact gradient.
        max_interval: The most Langevin steps between two tests.
        gaussian_pairs: Pairs of draws from the localization's Gaussian, which start each chain and
            add to the estimate. With 0, chains start at w*.
    """

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike = 1.0
    acceptance: ArrayLike = 0.8
    max_interval: ArrayLike = 32
    gaussian_pairs: ArrayLike = 12

    @property
    def is_corrected(self) -> bool:
        return True

    def init(self, key: jax.Array, target: Target, position: jax.Array) -> CorrectedState:
        tuning = first_tuning(self.localization, self.step_size, self.max_interval, target)
        return CorrectedState(position, target.exact_draw(position), tuning)

    def step(
        self, key: jax.Array, state: CorrectedState, target: Target
    ) -> tuple[CorrectedState, Draw]:
        path_key, test_key = jax.random.split(key)
        tuning, path = state.tuning, self._path(path_key, state, target)
        position = target.origin + path.offset
        draw = target.exact_draw(position)
        energy = self.nbeta * (draw["loss"] - state.draw["loss"]) + path.energy
        chance = jnp.where(jnp.isfinite(energy), jnp.exp(jnp.minimum(-energy, 0)), 0)
        chance = chance.astype(position.dtype)
        accepted = jax.random.uniform(test_key, (), chance.dtype) < chance
        position, draw = _either(accepted, (position, draw), (state.position, state.draw))

        offset = position - target.origin
        limits = self.localization, self.acceptance, self.max_interval
        tuned = retune(tuning, path.probe, chance, offset, *limits, target)
        recorded = state.draw | {
            "acceptance": chance,
            "step_size": tuning.time**2 / tuning.mass.mean(),
            "test_interval": tuning.interval,
            "gradient_batches": tuning.batches,
            "step_cost": move_cost(tuning.interval, tuning.batches, target),
            "still_tuning": tuning.active,
        }
        return CorrectedState(position, draw, _either(tuning.active, tuned, tuning)), recorded

    def _path(self, key: jax.Array, state: CorrectedState, target: Target) -> _Path:
        """`interval` steps, each of half a rotation, a kick and half a rotation.

        While the chain tunes, they follow a step of no length, which only probes the gradient.
        The gradient is then compiled once.
        """
        noise_key, jitter_key, kick_key = jax.random.split(key, 3)
        tuning, root_mass = state.tuning, jnp.sqrt(state.tuning.mass)
        # A few moves are much shorter, so that no chain sticks in a narrow place.
        time = tuning.time * (1 - 0.9 * jax.random.uniform(jitter_key, (), root_mass.dtype) ** 3)
        angle = time / 2 * jnp.sqrt(self.localization) / root_mass
        half_turn = jnp.cos(angle), time / 2 * jnp.sinc(angle / jnp.pi) / root_mass

        def langevin_step(index: jax.Array, path: _Path) -> _Path:
            probing = index == 0
            cos, sine = _either(probing, (1, 0), half_turn)

            def rotate(offset: jax.Array, velocity: jax.Array) -> tuple[jax.Array, jax.Array]:
                pull = self.localization * offset
                return cos * offset + sine * velocity, cos * velocity - sine * pull

            offset, velocity = rotate(path.offset, path.velocity)
            batches = jnp.where(probing, PROBE_BATCHES, tuning.batches)
            step_key = jax.random.fold_in(kick_key, index)
            probe = self._force(step_key, target.origin + offset, batches, tuning.mass, target)
            kick = jnp.where(probing, 0, time * tuning.trust * probe.force / root_mass)
            energy = path.energy - jnp.sum(kick * (velocity - kick / 2))
            probe = _either(probing, probe, path.probe)
            return _Path(*rotate(offset, velocity - kick), energy, probe)

        zero, offset = jnp.zeros_like(time), state.position - target.origin
        start = _Path(offset, target.noise(noise_key), zero, Probe(jnp.zeros_like(offset), zero))
        first = jnp.where(tuning.active, 0, 1)
        return jax.lax.fori_loop(first, tuning.interval + 1, langevin_step, start)

    def _force(
        self,
        key: jax.Array,
        position: jax.Array,
        batches: jax.Array,
        mass: jax.Array,
        target: Target,
    ) -> Probe:
        """nβ × the mean of `batches` estimates of the gradient, or × the exact one."""

        def exact_force(_: ArrayLike, at: jax.Array) -> jax.Array:
            return target.evaluate(jax.random.clone(key), at)[1] * self.nbeta

        def add_batch(index: jax.Array, total: Probe) -> Probe:
            force = self.nbeta * target.cheap_gradient(jax.random.fold_in(key, index), position)
            square = total.noise + jnp.sum(force**2 / mass) / batches
            return Probe(total.force + force / batches, square)

        zero, is_exact = jnp.zeros((), position.dtype), batches == EXACT
        if target.cheap is None:
            return Probe(exact_force(0, position), zero)
        # Under vmap a branch would run both sides, but a loop of no turns costs nothing. It must
        # carry the position, or the compiler would move the gradient out of it.
        exact = jax.lax.fori_loop(0, is_exact.astype(batches.dtype), exact_force, position)
        start = Probe(jnp.where(is_exact, exact, 0), zero)
        force, square = jax.lax.fori_loop(0, batches, add_batch, start)
        return Probe(force, jnp.maximum(square - jnp.sum(force**2 / mass), 0))


def _either(condition: jax.Array, if_true: Pytree, if_false: Pytree) -> Pytree:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), if_true, if_false)
