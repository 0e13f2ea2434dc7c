"""The paper's equations 7, 10 and 19. Its regret G is the loss L, and 1/σ² is the localization."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def llc_estimate(
    losses: np.ndarray, centre_loss: float, nbeta: float, weights: np.ndarray | None = None
) -> float:
    """Equation 7: λ = nβ (E[L] − L(w*)), from the losses of draws. `weights` sum to 1."""
    energies = nbeta * (losses - centre_loss)
    return float(energies.mean() if weights is None else weights @ energies)


def negative_log_posterior(
    loss: jax.Array, offset: jax.Array, nbeta: ArrayLike, localization: ArrayLike
) -> jax.Array:
    """Equation 10: p(w) ∝ exp(−nβ L(w) − localization ‖w − w*‖² / 2), where `offset` is w − w*."""
    return nbeta * loss + localization * jnp.sum(offset**2) / 2


def posterior_force(
    gradient: jax.Array, offset: jax.Array, nbeta: ArrayLike, localization: ArrayLike
) -> jax.Array:
    """−∇ log p, by the chain rule from the loss's `gradient`. No slope depends on L's value."""
    slopes = jax.grad(negative_log_posterior, argnums=(0, 1))
    by_loss, by_offset = slopes(jnp.zeros((), gradient.dtype), offset, nbeta, localization)
    return by_loss * gradient + by_offset


def langevin_step(
    position: jax.Array, force: jax.Array, step_size: ArrayLike, noise: jax.Array
) -> jax.Array:
    """Equation 19: w ← w − (ε/2) (nβ ∇L + localization (w − w*)) + √ε N(0, 1).

    The bracket is the `posterior_force`. The paper prints the step without its noise.
    """
    return position - step_size / 2 * force + jnp.sqrt(step_size) * noise
