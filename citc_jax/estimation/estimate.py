"""The estimation stage."""

import contextlib
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.agent.network import Params
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Choice, Measure, Rows, measure_llc, study
from citc_jax.estimation.saved_chains import paced_chains
from citc_jax.runtime.backend import start_backend
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import weights_and_settings


def estimate(
    run_dir: PathLike, checkpoints: Choice = "phases", preset: str | None = None, **changes: Any
) -> pd.DataFrame:
    """Estimates the LLC at checkpoints of a run, skipping finished work. Returns their rows.

    `checkpoints` is `phases` for two in each phase, `staircase` for twelve along the run, `all`, or
    a list of steps. `changes` are fields of `Settings`, and apply to the run's own.
    """
    folder = RunFolder(run_dir)
    sampling = LLCEstimator(folder.settings(preset, **changes))
    return study(folder, folder.llc_file, sampling, checkpoints)


def estimate_weights(
    path: PathLike, chains_dir: PathLike | None = None, preset: str | None = None, **changes: Any
) -> dict[str, Any]:
    """Estimates the LLC at a weights file. With `chains_dir`, chains are kept there, and resume."""
    start_backend()
    params, settings = weights_and_settings(path, preset, changes)
    (row,) = measure_weights(params, LLCEstimator(settings), chains_dir, measure_llc, sites=1)
    return row


def measure_weights(
    params: Params,
    sampling: LLCEstimator,
    chains_dir: PathLike | None,
    measure: Measure,
    sites: int | None,
) -> Rows:
    directory = Path(chains_dir).expanduser() if chains_dir else None
    lock = RunFolder(directory).lock() if directory else contextlib.nullcontext()
    with lock, paced_chains(sampling, sites) as pacer:
        rows = measure(sampling, sampling.site(params), directory, "", pacer)
    return [row | {"traces": row["traces"] and str(row["traces"])} for row in rows]
