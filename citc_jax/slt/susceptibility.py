"""How the LLC responds to a change in the loss, from chains of the unchanged loss."""

from typing import NamedTuple

import numpy as np

from citc_jax.slt.diagnostics import standard_error


class Susceptibility(NamedTuple):
    """Arrays [perturbation]."""

    value: np.ndarray  # dλ/dh = direct + response
    stderr: np.ndarray  # by the jackknife over chains; NaN with one chain
    direct: np.ndarray  # nβ E[∂K/∂h]: the same weights, scored by the changed loss
    response: np.ndarray  # −(nβ)² Cov(K, ∂K/∂h): the posterior moves


def susceptibility(excess: np.ndarray, slopes: np.ndarray, nbeta: float) -> Susceptibility:
    """The derivative of λ(h) = nβ E_h[K_h], where K_h(w) = L_h(w) − L_h(w*).

    For a loss L + h ΔL, record ΔL as an observable of chains that sample L alone.

    Args:
        excess: K [chain, draw], after the burn-in.
        slopes: ∂K/∂h [chain, draw, perturbation], which is ΔL(w) − ΔL(w*).
        nbeta: The chains' nβ.
    """
    if not len(excess):
        return Susceptibility(*np.full((4, slopes.shape[-1]), np.nan))
    k, dk = nbeta * np.asarray(excess, float)[..., None], nbeta * np.asarray(slopes, float)
    moments = np.stack([x.mean(axis=1) for x in np.broadcast_arrays(k, dk, k * dk)], axis=1)

    def terms(chains: np.ndarray) -> np.ndarray:
        mean, slope, product = chains.mean(axis=0)
        return np.array([slope, mean * slope - product])

    direct, response = terms(moments)
    count = len(moments)
    without = [terms(np.delete(moments, c, axis=0)).sum(axis=0) for c in range(count) if count > 1]
    stderr = (count - 1) * standard_error(np.array(without or [direct]))
    return Susceptibility(direct + response, stderr, direct, response)
