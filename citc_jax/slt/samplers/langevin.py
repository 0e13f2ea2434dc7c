"""Stochastic gradient Langevin dynamics, plain and preconditioned. Neither corrects its steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from citc_jax.slt.equations import langevin_step, posterior_force
from citc_jax.slt.samplers.noise import matched_noise, noise_seeds
from citc_jax.slt.samplers.tiles import by_tiles
from citc_jax.slt.target import Draw, Target, located


class SGLDState(NamedTuple):
    position: jax.Array  # [weight]


class SGLD(NamedTuple):
    """Stochastic gradient Langevin dynamics, for a loss whose exact value is out of reach.

    Its steps bias the estimate upwards. Chains measure that bias as they go, to first order in the
    step size, and read `biased` if it passes a tenth of the LLC or `unchecked` if it might. The
    gradient's work from w* to each of up to 8 chains must also equal the loss's rise, which costs
    17 gradients a chain and catches `stop_gradient` and a jump over a ridge.

    Args:
        nbeta: nβ, the inverse temperature of the mean loss.
        localization: The precision of the Gaussian that holds chains near w*.
        step_size: ε. A chain forgets its start in about 2 ÷ (ε × localization) steps, so the
            burn-in must be longer than that.
    """

    nbeta: ArrayLike
    localization: ArrayLike
    step_size: ArrayLike

    @property
    def is_corrected(self) -> bool:
        return False

    def init(self, key: jax.Array, target: Target, position: jax.Array) -> SGLDState:
        return SGLDState(position)

    def step(self, key: jax.Array, state: SGLDState, target: Target) -> tuple[SGLDState, Draw]:
        state, draw, _ = _step(self, key, state, target)
        return state, draw

    def adapt(self, state: SGLDState, g: jax.Array) -> tuple[SGLDState, ArrayLike, Draw]:
        """The state once it has seen the gradient, the step size, and any terms to sum."""
        return state, self.step_size, {}


class PSGLDState(NamedTuple):
    position: jax.Array  # [weight]
    mean_square: jax.Array  # [weight]: v


class PSGLD(NamedTuple):
    """SGLD with the step size ε / (√v + damping), where v ← decay · v + (1 − decay) g².

    It is devinterp's RMSProp sampler. It omits a correction term, so some bias can remain at any
    step size. That is checked as well as all that `SGLD` checks.

    Args:
        nbeta: nβ, the inverse temperature of the mean loss.
        localization: The precision of the Gaussian that holds chains near w*.
        step_size: ε.
        decay: Of the gradient's mean square v.
        damping: It bounds the step size where the gradient is small.
    """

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
        state, draw, sums = _step(self, key, state, target)
        return state, draw | {"step_size": sums["shared_size"] / sums["shares"]}

    def adapt(self, state: PSGLDState, g: jax.Array) -> tuple[PSGLDState, ArrayLike, Draw]:
        """As for `SGLD`."""
        mean_square = self.decay * state.mean_square + (1 - self.decay) * g**2
        size = self._size(mean_square)
        size = jnp.where(jnp.isfinite(mean_square), size, jnp.nan)  # Diverged, not frozen.
        # The step that led here, in the weights that the loss depends on most.
        shares = state.mean_square + jnp.finfo(g.dtype).tiny ** 0.5
        terms = {"shared_size": self._size(state.mean_square) * shares, "shares": shares}
        return state._replace(mean_square=mean_square), size, terms

    def _size(self, mean_square: jax.Array) -> jax.Array:
        return jnp.divide(self.step_size, jnp.sqrt(mean_square) + self.damping)


class GaussianSGLD(SGLD):
    """With Gaussian noise."""


class GaussianPSGLD(PSGLD):
    """With Gaussian noise."""


def with_gaussian_noise(sampler: Any) -> Any:
    """The same sampler, with Gaussian noise in its steps.

    `SGLD` and `PSGLD` otherwise use a much cheaper noise with the same first five moments, which
    gives the same estimates from other draws. The corrected samplers' noise is always Gaussian.

    Args:
        sampler: Any sampler, with its settings.
    """
    kind = {SGLD: GaussianSGLD, PSGLD: GaussianPSGLD}.get(type(sampler))
    return kind(*sampler) if kind else sampler


def _step(
    sampler: SGLD | PSGLD, key: jax.Array, state: Any, target: Target
) -> tuple[Any, Draw, Draw]:
    """The next state, the draw, and the sums of `adapt`'s terms.

    The draw has the step's *heat*, whose mean is what such steps add to the LLC.
    """
    loss_key, noise_key = jax.random.split(key)
    draw, gradient = target.loss_and_gradient(loss_key, state.position)
    is_gaussian = isinstance(sampler, GaussianSGLD | GaussianPSGLD)
    # Reading the loss orders the move after it, so that XLA makes the move in place.
    seeds = None if is_gaussian else noise_seeds(noise_key) + jnp.isnan(draw["loss"])

    def move(start: ArrayLike, state: Any, fixed: tuple) -> tuple[Any, Draw]:
        (g, origin, free), position = fixed, state.position
        noise = target.noise(noise_key) if seeds is None else matched_noise(seeds, start, position)
        noise = noise if free is None else jnp.where(free, noise, 0)
        state, size, terms = sampler.adapt(state, g)
        force = posterior_force(g, position - origin, sampler.nbeta, sampler.localization)
        terms |= {"work": size * g * force, "squares": (position - origin) ** 2}
        return state._replace(position=langevin_step(position, force, size, noise)), terms

    fixed = gradient, target.origin, target.free
    state, sums = by_tiles(move, state, fixed, whole=is_gaussian)
    heat = sampler.nbeta * sums["work"] / 8
    return state, located(draw, jnp.sqrt(sums["squares"])) | {"step_heat": heat}, sums
