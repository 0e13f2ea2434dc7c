"""Sampler settings tried over a grid at several checkpoints, and the best that suits them all."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from citc_jax.config.axes import take_axis
from citc_jax.config.estimation import AXES
from citc_jax.config.settings import OFF_THE_GRID, Settings
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Job, Work
from citc_jax.estimation.sources import RunSource, Source, WeightsFiles
from citc_jax.runtime.backend import entry_point
from citc_jax.runtime.build import sampler_of
from citc_jax.slt.surveys import calibration
from citc_jax.slt.surveys.calibration import MAX_CHAINS, Axis
from citc_jax.store.estimates import Row, is_healthy
from citc_jax.store.files import PathLike
from citc_jax.training.schedule import Choice


@entry_point
def calibrate(
    run_dir: PathLike,
    checkpoints: Choice = "phases",
    preset: str | None = None,
    *,
    step_sizes: Axis = None,
    nbetas: Axis = None,
    localizations: Axis = None,
    **changes: Any,
) -> pd.DataFrame:
    """A row for each setting at each checkpoint. Here `phases` is one checkpoint in each phase.

    The column `recommended` marks the rows of the best setting that is healthy at all of them:
    `ok`, or `unchecked` in the published protocol. An axis that is not given takes ½, 1 and 2
    times its setting.
    """
    source = RunSource.open(run_dir, checkpoints, preset, changes, one_in_each_phase=True)
    return _calibrate(source, changes, nbetas, localizations, step_sizes)


@entry_point
def calibrate_weights(
    paths: Sequence[PathLike],
    out: PathLike,
    preset: str | None = None,
    *,
    step_sizes: Axis = None,
    nbetas: Axis = None,
    localizations: Axis = None,
    **changes: Any,
) -> pd.DataFrame:
    """`calibrate` at weights files. The folder `out` keeps the chains and the table."""
    source = WeightsFiles(paths, out, preset, changes)
    return _calibrate(source, changes, nbetas, localizations, step_sizes)


def recommend(table: pd.DataFrame) -> pd.Series:
    """Which rows have the recommended setting, by the rule of `slt.calibrate`."""
    return calibration.recommend(table, is_healthy(table))


def _calibrate(source: Source, changes: dict[str, Any], *axes: Axis) -> pd.DataFrame:
    jobs = [Job(LLCEstimator(each), _try) for each in _grid(source.settings, changes, axes)]
    table = source.measure("calibration", jobs, revise=_mark_recommended)
    return table.assign(recommended=recommend(table))


def _grid(settings: Settings, changes: dict[str, Any], given: Sequence[Axis]) -> list[Settings]:
    pairs = zip(AXES, given, strict=True)
    points = calibration.grid(
        settings.of_estimate(),
        [take_axis(name, values, changes, MAX_CHAINS) for name, values in pairs],
        tunes_itself=sampler_of(settings.estimation, settings.task).is_corrected,
        chains=settings.estimation.chains,
    )
    return [settings.changed(point) for point in points]


def _try(work: Work) -> list[Row]:
    work = work._replace(prefix="calibration_")
    _, row = work.finish()
    work.store().drop_state()  # A whole grid's would fill a disk.
    return [{"recommended": False} | row]


def _mark_recommended(rows: list[Row]) -> None:
    """In the file, a recommendation is over every grid that was tried."""
    for _, table in pd.DataFrame(rows).groupby(OFF_THE_GRID):
        for index, is_best in zip(table.index, recommend(table), strict=True):
            rows[index]["recommended"] = is_best
