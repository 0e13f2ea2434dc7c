"""The free energy formula, and the sample size at which the posterior changes its mind."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import lambertw

from citc_jax.errors import UserError


class Transition(NamedTuple):
    n: float | None  # n*, or None where the preference never changes
    winner: int | None  # the region preferred at large n: 1 or 2, or None for a tie
    note: str  # why


def free_energy(
    n: ArrayLike, loss: ArrayLike, llc: ArrayLike, multiplicity: ArrayLike = 1
) -> np.ndarray:
    """F_n = n L + λ log n − (m − 1) log log n, near a local minimum of loss L. Arguments broadcast.

    This is equation 8, with the next term of theorem 2.3. Terms of constant order, which hold the
    prior, are left out.

    Args:
        n: The number of examples.
        loss: L, a mean negative log-likelihood.
        llc: λ.
        multiplicity: m.
    """
    n, loss, llc, multiplicity = (np.asarray(x, float) for x in (n, loss, llc, multiplicity))
    if not np.all(np.isfinite(n) & (n > 1)):
        raise UserError("the free energy formula needs a finite sample size n above 1")
    if not np.all((multiplicity >= 1) & (multiplicity == np.round(multiplicity))):
        raise UserError("a multiplicity is a whole number, 1 or more")
    return n * loss + llc * np.log(n) - (multiplicity - 1) * np.log(np.log(n))


def critical_sample_size(*, delta_loss: float, delta_llc: float) -> Transition:
    """The n* of section 2.7, past which the posterior prefers the better of two regions.

    Both differences are positive when region 2 is better and more complex. Then
    F₁ − F₂ = n δG − δλ log n, and n* / log n* = δλ / δG.

    Since n / log n falls to e at n = e and then rises, there are two roots or none. n* is the
    larger, on the branch W₋₁ of Lambert's function. The smaller lies between 1 and e, where an
    asymptotic formula says nothing.

    It returns `n`, the `winner` at large n, and a `note` that says why. `n` is None where the
    preference never changes: the losses are equal, the better region is no more complex, or δλ / δG
    ≤ e.

    Args:
        delta_loss: δG = G₁ − G₂.
        delta_llc: δλ = λ₂ − λ₁.
    """
    if not (math.isfinite(delta_loss) and math.isfinite(delta_llc)):
        raise UserError(f"δG and δλ must be finite, not {delta_loss} and {delta_llc}")
    if delta_loss == 0 and delta_llc == 0:
        return Transition(None, None, "losses and LLCs are equal, so lower-order terms decide")
    if delta_loss == 0:
        simpler = 1 if delta_llc > 0 else 2
        return Transition(None, simpler, f"losses are equal, and region {simpler} is simpler")

    worse, better = (1, 2) if delta_loss > 0 else (2, 1)
    ratio = float(delta_llc) / float(delta_loss)
    if ratio <= 0:
        return Transition(None, better, f"region {better} is better and no more complex")
    if ratio <= math.e:
        why = f"δλ/δG = {ratio:.3g} is not above e, the least value of n / log n"
        return Transition(None, better, f"region {better} is preferred at every n: {why}")
    n = -ratio * float(lambertw(-1 / ratio, k=-1).real)
    return Transition(n, better, f"region {worse} is preferred below n*, and region {better} above")
