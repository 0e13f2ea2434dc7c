"""Whether draws [chain, draw] have settled."""

import math
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

MIN_DRAWS = 8


class Mixing(NamedTuple):
    """Each figure is NaN where there are too few draws or chains for it."""

    r_hat: float  # rank-normalised, split and folded (Vehtari et al. 2021): 1 when chains agree
    ess: float  # the bulk effective sample size, of all chains together
    drift: float  # the mean of the second half, less that of the first
    drift_p_value: float  # of Student's test over the chains' drifts


def standard_error(by_chain: np.ndarray) -> np.ndarray:
    """That of the mean of independent chains' figures [chain, ...]. NaN with one chain."""
    if len(by_chain) < 2:
        return np.full(by_chain.shape[1:], np.nan)
    return by_chain.std(axis=0, ddof=1) / math.sqrt(len(by_chain))


def mixing(draws: np.ndarray) -> Mixing:
    if draws.shape[1] < MIN_DRAWS:
        return Mixing(math.nan, math.nan, math.nan, math.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # Where a chain never moves.
        r_hat = array_stats.rhat(draws if len(draws) > 1 else _halves(draws)[0])
        ess = array_stats.ess(draws)
    return Mixing(float(r_hat), float(ess), *drift_between_halves(draws))


def drift_between_halves(draws: np.ndarray) -> tuple[float, float]:
    """`Mixing.drift` and its p-value."""
    if draws.shape[1] < MIN_DRAWS:
        return math.nan, math.nan
    drifts = np.diff(_halves(draws).mean(axis=2))[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        score = abs(drifts.mean()) / standard_error(drifts)
    return float(drifts.mean()), float(2 * stats.t.sf(score, len(drifts) - 1))


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return draws[:, -2 * half :].reshape(-1, 2, half)
