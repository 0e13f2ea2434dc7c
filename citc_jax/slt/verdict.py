"""Every reason to doubt an estimate, the gravest first."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from citc_jax.slt.bias import estimate_bias
from citc_jax.slt.diagnostics import drift_between_halves
from citc_jax.slt.evidence import MIN_KEPT_STEPS, Evidence

MAX_ERROR = 0.1
"""The share of the LLC that a bias, a drift or rounding may come to."""
MAX_R_HAT = 1.1
MIN_ESS = 50
MIN_GAUSSIAN_DRAWS = 96
"""Fewer can miss a rare low loss, and then overrate their own effective number."""
MAX_GROWTH = 1.05
"""Of the distance from w*, between the halves of the kept draws. Free diffusion gives over 1.18."""
MAX_DISAGREEMENT = 4
"""Between the chains and the Gaussian draws, in standard errors."""


class Doubt(NamedTuple):
    verdict: str
    note: str


def doubts(evidence: Evidence) -> Iterator[Doubt]:
    if evidence.lost:
        note = "; ".join(f"chain {c} diverged at step {step}" for c, step in evidence.lost.items())
        others = "; the estimate is from the others" if len(evidence.energies) else ""
        yield Doubt("diverged", note + others)
    if len(evidence.energies):
        yield from _of_the_posterior(evidence)
        of_bias = list(_of_bias(evidence))
        yield from (doubt for doubt in of_bias if doubt.verdict == "biased")
        yield from _failed(_agreement(evidence))
        yield from (doubt for doubt in of_bias if doubt.verdict != "biased")
        yield from _failed(_sufficiency(evidence))


def _of_the_posterior(evidence: Evidence) -> Iterator[Doubt]:
    llc, scale = evidence.llc, evidence.scale
    if (gap := _rounding_gap(evidence)) > MAX_ERROR * abs(llc):
        yield Doubt(
            "noise",
            f"rounding hides the excess loss: nβ × the loss moves in steps of {gap:.3g}, so "
            "compute it in more precision, or without a large constant",
        )
    below = evidence.pooled_mean(lambda energies: energies < 0)
    if llc < 0 or below > 2 / 3:
        note = f"the sampler is training the model: {below:.0%} of draws are below w*'s loss"
        yield Doubt("trains", note)
    if evidence.ceiling_share > 0.5:
        yield Doubt("escapes", f"{evidence.ceiling_share:.0%} of draws are near the generic loss")
    if llc < 2 * evidence.stderr:
        yield Doubt("noise", "the estimate is under twice its standard error")
    if llc <= scale.smallest:
        yield Doubt("noise", "the chains have hardly raised the loss")


def _of_bias(evidence: Evidence) -> Iterator[Doubt]:
    llc, scale = evidence.llc, evidence.scale
    if llc - 2 * np.nan_to_num(evidence.stderr) > (1 + MAX_ERROR / 2) * scale.largest:
        note = f"no smooth loss of as many weights has an LLC over {scale.largest:g}"
        yield Doubt("biased", note)
    if scale.is_corrected:
        return
    if scale.uncheckable:
        yield Doubt("unchecked", scale.uncheckable)
        return
    bias = estimate_bias(evidence)
    allowed = abs(llc) * MAX_ERROR / (1 + MAX_ERROR)  # The estimate includes the bias.
    if abs(bias.total) - bias.stderr > allowed:
        cause = "the steps' length and the gradient's noise"
        remedy = "a smaller step, a larger batch"
        if abs(bias.preconditioner) > abs(bias.steps):
            cause, remedy = "the preconditioner's changes", "a decay nearer 1"
        note = f"{cause} add about {bias.total:.3g}: use {remedy} or the corrected sampler"
        yield Doubt("biased", note)
    elif not abs(bias.total) + bias.stderr <= allowed:
        note = f"the bias, {bias.total:.2g} ± {bias.stderr:.1g}, is not known to be under a tenth"
        yield Doubt("unchecked", note)
    elif bias.peak > abs(llc):
        yield Doubt("unchecked", "the step is too long near w*, so chains may have jumped a ridge")


def _agreement(evidence: Evidence) -> Iterator[tuple[bool, str]]:
    """Whether each check fails, and its note. Gaussian draws that lead need only the first."""
    if evidence.gaussian_share and evidence.has_measured_chains:
        by_chains, draws = evidence.energies.mean(), evidence.gaussian
        error = math.hypot(evidence.chain_stderr, draws.stderr)
        note = f"the chains give {by_chains:.3g}, and Gaussian draws {draws.llc:.3g}"
        yield abs(by_chains - draws.llc) > MAX_DISAGREEMENT * error, note
    if evidence.gaussian_share < 0.5:
        (r_hat, _, drift, p_value), tuned_at = evidence.mixing, evidence.tuned_at
        yield tuned_at >= evidence.steps, "the chains ended before they could tune the step size"
        note = f"the burn-in must cover the {tuned_at} steps that tune the step size"
        yield evidence.burn_in < tuned_at, note
        yield math.isnan(r_hat), "too few different draws are kept to judge them"
        yield r_hat > MAX_R_HAT, f"chains drift or disagree: R-hat is {r_hat:.2f}"
        note = f"the estimate moves by {drift:+.3g} between the two halves"
        yield p_value < 0.01 and abs(drift) > MAX_ERROR * abs(evidence.llc), note


def _sufficiency(evidence: Evidence) -> Iterator[tuple[bool, str]]:
    if evidence.gaussian_share < 0.5:
        kept = evidence.energies.shape[1]
        yield kept < MIN_KEPT_STEPS, f"{kept} kept steps are too few to show a slow drift"
        yield _are_spreading(evidence), "the chains are still moving away from w*"
    else:
        count = evidence.gaussian.weights.size
        yield count < MIN_GAUSSIAN_DRAWS, f"{count} Gaussian draws are too few to show a rare one"
    yield evidence.ess < MIN_ESS, f"the draws are worth only {evidence.ess:.0f} independent ones"


def _failed(checks: Iterator[tuple[bool, str]]) -> Iterator[Doubt]:
    return (Doubt("unconverged", note) for failed, note in checks if failed)


def _rounding_gap(evidence: Evidence) -> float:
    """The least difference between two energies, if chains that move have few of them."""
    if "distance" not in evidence.traces:
        return 0.0
    values = np.unique(np.append(evidence.energies, evidence.gaussian.energies))
    places = np.unique(evidence.kept(evidence.traces["distance"]))
    if len(values) == 1 or 2 * len(values) > len(places) + evidence.gaussian.energies.size:
        return 0.0
    return float(np.diff(values).min())


def _are_spreading(evidence: Evidence) -> bool:
    if "distance" not in evidence.traces:
        return False
    distances = evidence.kept(evidence.traces["distance"])
    growth, p_value = drift_between_halves(distances)
    return growth > (MAX_GROWTH - 1) * distances.mean() and not p_value > 0.02
