"""How a corrected chain finds its preconditioner, step size, test interval and batches.

Time is counted in radians: with a perfect preconditioner, a quarter turn gives an independent
draw. Costs are counted in exact values of the loss, and not by the clock, so that results repeat.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from citc_jax.slt.target import Target

EXACT = 0
"""As a number of batches, it stands for the exact gradient."""
QUARTER_TURN = math.pi / 2
GRADIENT_COST = 4
MAX_TUNING_STEPS = 200
MIN_ACCEPTANCE = 0.25
"""Steps shrink until this is reached, however noisy the gradient is."""


class Probe(NamedTuple):
    """The mean of some estimates of nβ × the gradient."""

    force: jax.Array  # [weight]
    noise: jax.Array  # []: their mean square distance from it, in the preconditioner's metric


class Tuning(NamedTuple):
    mass: jax.Array  # [weight]: the localization plus the force's mean square, as in pSGLD
    time: jax.Array  # []: of one Langevin step
    interval: jax.Array  # int32 []: Langevin steps between two tests
    batches: jax.Array  # int32 []: estimates of the gradient in a step, or `EXACT`
    trust: jax.Array  # []: the share of the estimated force that a kick applies
    active: jax.Array  # bool []: false once all is frozen

    expected: jax.Array  # []: the acceptance that the gradient's noise would allow
    signal: jax.Array  # []: the probed force's mean square, in the preconditioner's metric
    noise: jax.Array  # []: the variance of one estimate of it, likewise
    spread: jax.Array  # []: the mean square distance from w*, likewise, for each weight
    error: jax.Array  # []: the last move's acceptance, less the wanted one
    reversals: jax.Array  # []: of that error's sign
    steps: jax.Array  # []


def first_tuning(
    localization: ArrayLike, step_size: ArrayLike, max_interval: ArrayLike, target: Target
) -> Tuning:
    zero = jnp.zeros((), target.origin.dtype)
    one, mass = zero + 1, jnp.where(jnp.greater(localization, 0), localization, zero + 1)
    time = jnp.minimum(jnp.sqrt(step_size * mass), QUARTER_TURN)
    return Tuning(
        mass=jnp.full_like(target.origin, mass),
        time=time,
        interval=_interval(time, one, max_interval),
        batches=jnp.int32(EXACT if target.cheap is None else 1),
        trust=one,
        active=jnp.bool_(True),
        expected=one,
        **dict.fromkeys(["signal", "noise", "spread", "error", "reversals", "steps"], zero),
    )


def retune(
    old: Tuning,
    probe: Probe,
    chance: jax.Array,
    offset: jax.Array,
    localization: ArrayLike,
    acceptance: ArrayLike,
    max_interval: ArrayLike,
    target: Target,
) -> Tuning:
    """After a move that began with `probe`, had `chance` to pass, and left the chain at `offset`.

    The step size follows Kesten's rule: its gain falls each time that its error changes sign.
    Tuning ends after a few such reversals, and after more where the steps are short or the
    preconditioner has much to learn. None counts while the chain is still spreading out.
    """

    def averaged(mean: jax.Array, new: ArrayLike) -> jax.Array:
        """Later values count for more, so the start is soon forgotten."""
        return jnp.where(jnp.isfinite(new), mean + 2 / (old.steps + 2.5) * (new - mean), mean)

    mass = averaged(old.mass, localization + probe.force**2)
    signal = averaged(old.signal, jnp.sum(probe.force**2 / old.mass))
    noise = averaged(old.noise, 2 * probe.noise)
    spread = averaged(old.spread, jnp.sum(mass * offset**2) / target.size)

    wanted = jnp.maximum(acceptance * old.expected, jnp.minimum(acceptance, MIN_ACCEPTANCE))
    error = chance - wanted
    change = error / jnp.sqrt(wanted * (1.01 - wanted)) * 0.7 / (1 + old.reversals / 2)
    stiffness = jnp.clip(jnp.floor(jnp.log2(mass.mean() / localization)), 0, 6)
    # Where the kicks do the turning, and not the localization, one is too coarse for a move.
    longest = jnp.where(stiffness > 0, QUARTER_TURN / 2, QUARTER_TURN)
    time = jnp.minimum(old.time * jnp.exp(change), longest)
    is_spreading = spread > (1 + 0.5 / (old.steps + 2.5)) * jnp.maximum(old.spread, 2)
    reversals = old.reversals + (((error * old.error < 0) | (time == longest)) & ~is_spreading)
    needed = 4 + 3 * jnp.log2(QUARTER_TURN / time) + 5 * stiffness

    interval = _interval(time, spread, max_interval)
    batches, trust, expected = _best_buy(time, interval, signal, noise, target)
    return Tuning(
        mass=mass,
        time=time,
        interval=interval,
        batches=batches,
        trust=trust,
        active=(reversals < needed) & (old.steps + 1 < MAX_TUNING_STEPS),
        expected=expected,
        signal=signal,
        noise=noise,
        spread=spread,
        error=error,
        reversals=reversals,
        steps=old.steps + 1,
    )


def move_cost(interval: jax.Array, batches: jax.Array, target: Target) -> jax.Array:
    gradients = jnp.where(batches == EXACT, 1, batches / _per_exact(target))
    return 1 + GRADIENT_COST * interval * gradients


def _interval(time: jax.Array, spread: jax.Array, most: ArrayLike) -> jax.Array:
    """Enough steps for a quarter turn, and more where flat directions are wider than it reaches."""
    duration = QUARTER_TURN * jnp.sqrt(jnp.maximum(spread, 1))
    return jnp.clip(jnp.round(duration / time), 1, most).astype(jnp.int32)


def _best_buy(
    time: jax.Array, interval: jax.Array, signal: jax.Array, noise: jax.Array, target: Target
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The batches that give the most independent draws for their cost, their trust and acceptance.

    Kicks that apply a share t of the force leave the test an energy of variance
    (1 − t)² × `unsteered` + t² × `shaken`. The best t makes it less than either, so a noisy
    gradient is never worse than none.
    """
    batches = jnp.append(EXACT, 2 ** jnp.arange(12)).astype(jnp.int32)
    unsteered = signal * jnp.minimum(interval * time, 1) ** 2
    shaken = interval * time**2 * noise / jnp.maximum(batches, 1).astype(time.dtype)
    shaken = jnp.where(batches == EXACT, 0, shaken)
    trust = jnp.where(shaken > 0, unsteered / (unsteered + shaken), 1)
    expected = 2 * norm.cdf(-jnp.sqrt(trust * shaken) / 2)
    worth = expected / (2 - expected) / move_cost(interval, batches, target)
    best = jnp.argmax(worth)
    return batches[best], trust[best], expected[best]


def _per_exact(target: Target) -> ArrayLike:
    return 1 if target.cheap is None else target.cheap.per_exact
