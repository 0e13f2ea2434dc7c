"""The local learning coefficient, with its diagnostics and a verdict on it."""

import math
from typing import NamedTuple

from citc_jax.slt.bias import estimate_bias
from citc_jax.slt.evidence import Evidence
from citc_jax.slt.verdict import Doubt, doubts


class LLC(NamedTuple):
    """Every figure is of the kept draws, in the chains that did not diverge."""

    llc: float  # nβ · excess (definition F.14, divided by the draws kept)
    stderr: float  # NaN for one uncorrected chain
    verdict: str  # `ok`, or the gravest doubt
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
    bias: float  # what uncorrected steps are estimated to add; NaN where that is not measured
    gaussian_share: float  # the Gaussian draws' weight in the estimate
    burn_in: int  # the steps that were dropped


def summarise(evidence: Evidence, *further: Doubt) -> LLC:
    """`further` doubts come after those that the evidence itself raises."""
    verdict, note = next(doubts(evidence), further[0] if further else ("ok", ""))
    blank: dict = dict.fromkeys(LLC._fields, math.nan)
    result = LLC(**blank)._replace(
        verdict=verdict,
        note=note,
        diverged=tuple(evidence.lost),
        ceiling=evidence.scale.ceiling,
        burn_in=evidence.burn_in,
    )
    if not len(evidence.energies):
        return result
    return result._replace(
        llc=evidence.llc,
        stderr=evidence.stderr,
        excess=evidence.llc / evidence.scale.nbeta,
        r_hat=evidence.mixing.r_hat,
        ess=evidence.ess,
        drift=evidence.mixing.drift,
        distance=evidence.mean_of("distance"),
        acceptance=evidence.mean_of("acceptance"),
        ceiling_share=evidence.ceiling_share,
        bias=math.nan if evidence.scale.uncheckable else estimate_bias(evidence).total,
        gaussian_share=evidence.gaussian_share,
    )
