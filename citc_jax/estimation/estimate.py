"""The estimation stage."""

from typing import Any

import pandas as pd

from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Job
from citc_jax.estimation.sources import LoneWeights, RunSource
from citc_jax.runtime.backend import entry_point
from citc_jax.runtime.weights import WeightsSource
from citc_jax.store.files import PathLike
from citc_jax.training.schedule import Choice


@entry_point
def estimate(
    run_dir: PathLike, checkpoints: Choice = "phases", preset: str | None = None, **changes: Any
) -> pd.DataFrame:
    """Estimates the LLC at checkpoints of a run, skipping finished work. Returns their rows.

    `checkpoints` is `phases` for two in each phase, `staircase` for twelve along the run, `all`, or
    a list of steps. `changes` are settings, and apply to the run's own. A `preset` supplies only
    its estimation settings.
    """
    return estimate_at(RunSource.open(run_dir, checkpoints, preset, changes))


def estimate_at(source: RunSource) -> pd.DataFrame:
    return source.measure("llc", [Job(LLCEstimator(source.settings))])


@entry_point
def estimate_weights(
    weights: WeightsSource,
    /,
    chains_dir: PathLike | None = None,
    preset: str | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Estimates the LLC at a weights file, or at a dictionary of weights.

    With `chains_dir`, chains are kept there, and resume.
    """
    source = LoneWeights(weights, chains_dir, preset, changes)
    (row,) = source.rows(Job(LLCEstimator(source.settings)))
    return row
