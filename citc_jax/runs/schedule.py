"""Which steps get a checkpoint, and which checkpoints get an estimate."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from citc_jax.errors import UserError
from citc_jax.runs.settings import Settings
from citc_jax.world.phases import PHASES

FALLBACK_POINTS = 4
PICKS_AT_MOST = 2 * len(PHASES)
"""The most checkpoints that `phase_steps` gives."""


def scheduled_steps(settings: Settings) -> list[int]:
    """0, 1, 2, 5, log-spaced multiples of ten, and the last step.

    Only the last depends on the run's length, so an extended run has a longer run's schedule.
    """
    density = settings.checkpoints_per_decade
    count = math.ceil(density * math.log10(max(settings.steps, 1)))
    steps = {0, 1, 2, 5, *(10 * round(10 ** (i / density)) for i in range(count))}
    return [*sorted(step for step in steps if step < settings.steps), settings.steps]


def check_choice(checkpoints: str | Sequence[int]) -> None:
    if isinstance(checkpoints, str) and checkpoints not in ("phases", "all"):
        raise UserError(f"checkpoints must be phases, all or a list of steps, not {checkpoints!r}")


def phase_steps(metrics: pd.DataFrame, candidates: Sequence[int]) -> list[int]:
    """Two of `candidates` in each phase, at its tertiles in log(update), as in section 3.4.3.

    Where no candidate is in a phase, a few log-spaced ones.
    """
    later = [step for step in candidates if step > 0] or list(candidates)
    labelled = metrics[metrics["step"].isin(later)]
    chosen: list[int] = []
    for phase in PHASES:
        chosen += _spread(labelled["step"][labelled["phase"] == phase].tolist(), [1 / 3, 2 / 3])
    return sorted(chosen or _spread(later, np.linspace(0, 1, FALLBACK_POINTS).tolist()))


def _spread(steps: list[int], fractions: list[float]) -> list[int]:
    """Distinct steps, nearest to these fractions of the way from first to last in log(step)."""
    if len(steps) <= len(fractions):
        return steps
    left = {step: math.log(step / steps[0]) / math.log(steps[-1] / steps[0]) for step in steps}
    chosen = []
    for fraction in fractions:
        chosen.append(min((abs(place - fraction), step) for step, place in left.items())[1])
        del left[chosen[-1]]
    return chosen
