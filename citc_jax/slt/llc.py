"""The local learning coefficient from the losses along chains, with a verdict on it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from citc_jax.errors import UserError
from citc_jax.slt.diagnostics import mixing, standard_error

NEAR_CEILING = 0.9
"""A draw is near the ceiling when it has risen this share of the way to the generic loss."""
MAX_R_HAT = 1.1
MIN_TRUSTED_CHAINS = 4
"""Fewer often agree by luck, so their error is at least what the effective sample size gives."""
MAX_GROWTH = 1.1
"""Of the distance from w*, between the halves of the kept draws. Free diffusion gives over 1.18."""
BLOWN_UP = 20
"""A chain has diverged if three quarters of its draws pass this many times the largest LLC."""


class LLC(NamedTuple):
    """Every figure is of the kept draws, in the chains that did not diverge."""

    llc: float  # nβ · excess (definition F.14, divided by the draws kept)
    stderr: float  # from the spread between chains; NaN with one chain
    verdict: str  # `ok`, `unconverged`, `noise`, `trains`, `escapes` or `diverged`
    note: str  # the verdict's reason
    excess: float  # the mean loss less the loss at w*
    r_hat: float  # rank-normalised
    ess: float  # the effective sample size
    drift: float  # the estimate from the second half of the draws, less that from the first
    distance: float  # the mean of ‖w − w*‖
    acceptance: float  # the Metropolis test's mean rate; NaN for a sampler without one
    diverged: tuple[int, ...]  # the chains that were left out
    ceiling: float  # the estimate that chains sitting at the generic loss would give
    ceiling_share: float  # the share of draws near or past the generic loss


class Scale(NamedTuple):
    """What is known of a problem before sampling it."""

    centre_loss: float  # L(w*)
    nbeta: float
    generic_loss: float = math.inf  # that of a model that knows nothing, if the loss is bounded
    largest: float = math.inf  # the LLC of a regular model with as many weights
    smallest: float = 0.0  # an estimate under this is lost in noise
    tuning_steps: int = 0  # the sampler changes its step size until then


def kept_draws(losses: np.ndarray, scale: Scale, burn_in: int) -> tuple[np.ndarray, dict[int, int]]:
    """Each draw's nβ (L − L(w*)) after the burn-in, and the step at which each lost chain went."""
    if not 0 <= burn_in < losses.shape[1]:
        raise UserError(f"a burn-in of {burn_in} does not fit in {losses.shape[1]} draws")
    draws = scale.nbeta * (losses.astype(np.float64) - scale.centre_loss)
    finite = np.isfinite(draws)
    wild = ~finite | (draws > BLOWN_UP * scale.largest)
    lost = ~finite.all(axis=1) | (wild[:, burn_in:].mean(axis=1) > 0.75)
    return draws[:, burn_in:], {int(c): int(wild[c].argmax()) for c in np.flatnonzero(lost)}


def summarise(traces: Mapping[str, np.ndarray], scale: Scale, burn_in: int) -> LLC:
    """The estimate from `traces["loss"]` [chain, draw]. Diverged chains are named, and left out."""
    draws, lost = kept_draws(traces["loss"], scale, burn_in)
    diverged = "; ".join(f"chain {chain} diverged at step {step}" for chain, step in lost.items())
    ceiling = scale.nbeta * (scale.generic_loss - scale.centre_loss)
    draws = np.delete(draws, list(lost), axis=0)
    if not len(draws):
        blank: dict = dict.fromkeys(LLC._fields, math.nan)
        return LLC(**blank)._replace(
            verdict="diverged", note=diverged, diverged=tuple(lost), ceiling=ceiling
        )

    def mean_of(name: str, first: int = burn_in, end: int | None = None) -> float:
        if name not in traces or first == end:
            return math.nan
        return float(np.delete(traces[name], list(lost), axis=0)[:, first:end].mean(dtype=float))

    llc, stderr = float(draws.mean()), float(standard_error(draws.mean(axis=1)))
    below, near = float(np.mean(draws < 0)), float(np.mean(draws >= NEAR_CEILING * ceiling))
    r_hat, ess, drift, drift_p_value = mixing(draws)
    if 1 < len(draws) < MIN_TRUSTED_CHAINS:
        stderr = float(np.fmax(stderr, draws.std() / math.sqrt(ess)))
    drifting = drift_p_value < 0.01 and abs(drift) > abs(llc) / 10
    middle = burn_in + draws.shape[1] // 2
    travelling = mean_of("distance", middle) > MAX_GROWTH * mean_of("distance", end=middle)
    checks = [
        (bool(lost), "diverged", f"{diverged}; the estimate is from the others"),
        (
            llc < 0 or below > 2 / 3,
            "trains",
            f"the sampler is training the model: {below:.0%} of draws are below w*'s loss",
        ),
        (near > 0.5, "escapes", f"{near:.0%} of draws are near the generic loss"),
        (llc < 2 * stderr, "noise", "the estimate is under twice its standard error"),
        (llc <= scale.smallest, "noise", "the chains have hardly raised the loss"),
        (
            burn_in < scale.tuning_steps,
            "unconverged",
            f"the burn-in must cover the {scale.tuning_steps} steps that tune the step size",
        ),
        (math.isnan(r_hat), "unconverged", "too few different draws are kept to judge them"),
        (r_hat > MAX_R_HAT, "unconverged", f"chains drift or disagree: R-hat is {r_hat:.2f}"),
        (drifting, "unconverged", f"the estimate moves by {drift:+.3g} between the two halves"),
        (travelling, "ok", "the loss is steady, but the chains are still moving away from w*"),
    ]
    verdict, note = next(((name, why) for failed, name, why in checks if failed), ("ok", ""))
    return LLC(
        llc=llc,
        stderr=stderr,
        verdict=verdict,
        note=note,
        excess=llc / scale.nbeta,
        r_hat=r_hat,
        ess=ess,
        drift=drift,
        distance=mean_of("distance"),
        acceptance=mean_of("acceptance"),
        diverged=tuple(lost),
        ceiling=ceiling,
        ceiling_share=near,
    )
