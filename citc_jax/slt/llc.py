"""The local learning coefficient from the losses along chains, with a verdict on it."""

import math
from typing import NamedTuple

import numpy as np

NEAR_CEILING = 0.9
"""A draw is near the ceiling when it has risen this share of the way to the generic loss."""
MAX_R_HAT = 1.2


class LLC(NamedTuple):
    llc: float  # nβ · excess (definition F.14, divided by the draws kept)
    stderr: float  # from the spread between chains; NaN with one chain
    excess: float  # the mean loss less the loss at w*
    ceiling: float  # the estimate that chains sitting at the generic loss would give
    ceiling_share: float  # the share of kept draws near or past the generic loss
    r_hat: float
    verdict: str  # `ok`, `unconverged`, `noise`, `trains`, `escapes` or `diverged`
    note: str  # the verdict's reason


def summarise(
    losses: np.ndarray,
    *,
    centre_loss: float,
    nbeta: float,
    burn_in: int,
    generic_loss: float = math.inf,
) -> LLC:
    """The estimate from `losses` [chain, draw]. Diverged chains are named, and left out.

    `generic_loss` is that of a model that knows nothing, where the loss is bounded.
    """
    if not 0 <= burn_in < losses.shape[1]:
        raise ValueError(f"a burn-in of {burn_in} does not fit in {losses.shape[1]} draws")
    finite = np.isfinite(losses)
    alive = finite.all(axis=1)
    diverged = [f"chain {c} diverged at step {finite[c].argmin()}" for c in np.flatnonzero(~alive)]
    ceiling = nbeta * (generic_loss - centre_loss)
    if not alive.any():
        nan = math.nan
        return LLC(nan, nan, nan, ceiling, nan, nan, "diverged", "; ".join(diverged))

    draws = nbeta * (losses[alive, burn_in:].astype(np.float64) - centre_loss)
    llc, means = float(draws.mean()), draws.mean(axis=1)
    stderr = float(means.std(ddof=1) / math.sqrt(len(means))) if len(means) > 1 else math.nan
    share = float(np.mean(draws >= NEAR_CEILING * ceiling))
    r_hat = split_r_hat(draws)
    checks = [
        (bool(diverged), "diverged", "; ".join([*diverged, "the estimate is from the others"])),
        (llc < 0, "trains", "the sampler is training the model: the loss fell below w*'s"),
        (share > 0.5, "escapes", f"{share:.0%} of draws are near the generic loss"),
        (llc < 2 * stderr, "noise", "the estimate is under twice its standard error"),
        (not r_hat <= MAX_R_HAT, "unconverged", f"chains drift or disagree: R-hat is {r_hat:.2f}"),
    ]
    verdict, note = next(((name, why) for failed, name, why in checks if failed), ("ok", ""))
    return LLC(llc, stderr, llc / nbeta, ceiling, share, r_hat, verdict, note)


def split_r_hat(draws: np.ndarray) -> float:
    """Gelman and Rubin's statistic over the halves of `draws` [chain, draw]: 1 when they agree."""
    length = draws.shape[1] // 2
    if length < 2:
        return math.nan
    halves = draws[:, -2 * length :].reshape(-1, length)
    within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(ddof=1)
    if within == 0:
        return math.inf if between else 1.0
    return math.sqrt((length - 1) / length + between / within)
