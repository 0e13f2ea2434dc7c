"""How far the estimate of uncorrected chains may lie from their posterior's."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.slt.diagnostics import standard_error
from citc_jax.slt.evidence import MIN_TRUSTED_CHAINS, Evidence
from citc_jax.slt.target import Target

ORDERS = (7, 8)
"""Of the two Gauss–Legendre rules for a gradient's work. Their difference is its error."""
MAX_AUDITED_CHAINS = 8
AUDITS = 4


class Bias(NamedTuple):
    """In the LLC's units. Each is NaN for chains that did not record what it needs."""

    steps: float  # from the steps' length and the gradient's noise
    preconditioner: float  # from a step size that follows the position
    stderr: float  # of their sum
    peak: float  # what the hottest step of the burn-in would add, if all were like it

    @property
    def total(self) -> float:
        return self.steps + self.preconditioner


def estimate_bias(evidence: Evidence) -> Bias:
    """From what the chains record as they go, with no further gradient.

    A step of size ε, with the force F and the loss's part of it f, has the heat ε f·F ÷ 8. On a
    quadratic its mean is the whole bias of exact gradients, and bounds that of noisy ones. A step
    size that depends on the position divides the density by itself, in each direction that counts.
    """
    traces, energies = evidence.traces, evidence.energies
    if "step_heat" not in traces:
        return Bias(math.nan, math.nan, math.nan, math.nan)
    heat, shift = evidence.kept(traces["step_heat"]), np.zeros_like(energies)
    if "step_size" in traces:
        log_size = np.log(evidence.kept(traces["step_size"]))
        shift = -2 * evidence.llc * (energies - energies.mean()) * (log_size - log_size.mean())
    pieces = np.array_split((heat + shift).ravel(), max(len(heat), MIN_TRUSTED_CHAINS))
    stderr = standard_error(np.array([piece.mean() for piece in pieces if piece.size]))
    early = traces["step_heat"][:, : evidence.burn_in].astype(float)
    peak = np.median(early, axis=0).max(initial=0)
    return Bias(float(heat.mean()), float(shift.mean()), float(stderr), float(peak))


def unexplained_rise(target: Target, positions: np.ndarray) -> float:
    """The loss's rise from w* to `positions` [chain, weight], less its gradient's work.

    It is the root mean square over chains, or 0 if the integral's error or noise could explain it.
    """
    rules = [np.polynomial.legendre.leggauss(order) for order in ORDERS]

    def miss_and_error(seed: int, end: np.ndarray) -> tuple[float, float]:
        placed = jnp.asarray(end)

        def along(fractions: np.ndarray) -> np.ndarray:
            return np.array([_on_ray(seed, target, placed, float(x)) for x in fractions], float).T

        (at_centre, at_end), _ = along(np.arange(2))
        rough, work = (weights @ along((nodes + 1) / 2)[1] / 2 for nodes, weights in rules)
        return at_end - at_centre - work, work - rough

    def audit(attempt: int) -> np.ndarray:
        ends = enumerate(positions[:MAX_AUDITED_CHAINS], attempt * MAX_AUDITED_CHAINS)
        return np.array([miss_and_error(*each) for each in ends])

    first = audit(0)
    miss, error = np.sqrt(np.mean(np.square(first), axis=0))
    if not miss > 4 * error:
        return 0.0
    # A gradient that is right only on average misses too, but differently under each key.
    misses = np.array([first, *map(audit, range(1, AUDITS))])[..., 0]
    shared, spread = map(np.linalg.norm, (misses.mean(axis=0), misses.std(axis=0, ddof=1)))
    return float(miss) if shared > 4 * spread / math.sqrt(AUDITS) else 0.0


@jax.jit
def _on_ray(seed: int, target: Target, end: jax.Array, fraction: float) -> jax.Array:
    """The loss and its slope, part of the way from w* to `end`. The seed fixes the batch."""
    ray = end - target.origin
    draw, gradient = target.evaluate(jax.random.key(seed), target.origin + fraction * ray)
    return jnp.stack([draw["loss"], jnp.sum(gradient * ray)])
