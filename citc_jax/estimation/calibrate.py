"""Sampler settings tried over a grid at several checkpoints, and the best that suits them all."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.agent.network import Params
from citc_jax.config.settings import AXES, Settings
from citc_jax.errors import UserError
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.estimation.loop import Choice, chosen_steps
from citc_jax.estimation.saved_chains import ChainStore, paced_chains
from citc_jax.runtime.backend import start_backend
from citc_jax.runtime.opening import open_checkpoints
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder, is_healthy, write_table
from citc_jax.store.weights import load_weights, weights_and_settings

FACTORS = (0.5, 1, 2)
"""An axis that is not given takes these multiples of the setting."""
MAX_CHAINS = 1024
"""At one checkpoint, over the whole grid."""
Axis = Sequence[float] | None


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

    The column `recommended` marks the rows of the best setting that is `ok` at all of them.
    """
    folder = RunFolder(run_dir)
    settings = folder.settings(preset, **changes)
    grid = _grid(settings, nbetas, localizations, step_sizes)
    with folder.lock():
        store = open_checkpoints(folder, settings)
        steps = chosen_steps(folder, store, settings, checkpoints, each_phase=1)
        points = {f"update {step}": step for step in steps}
        return _calibrate(folder, grid, points, lambda step: store.restore(step).params)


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
    start_backend()
    if isinstance(paths, str | Path) or not paths:
        raise UserError("give a list of one or more weights files")
    _, settings = weights_and_settings(paths[0], preset, changes)
    points = {str(path): load_weights(path, settings) for path in paths}
    grid = _grid(settings, nbetas, localizations, step_sizes)
    with (folder := RunFolder(out)).lock():
        return _calibrate(folder, grid, points, lambda params: params)


def recommend(table: pd.DataFrame) -> pd.Series:
    """Which rows have the recommended setting, if any setting is healthy at every checkpoint.

    Of those it is the one least pulled towards w*, with the greatest nβ / localization; then the
    coldest; then the one with the smallest step. Each of these lessens a bias.
    """
    healthy = is_healthy(table).groupby([table[name] for name in AXES]).transform("all")
    ranked = table[healthy].assign(pull=lambda rows: rows["localization"] / rows["nbeta"])
    best = ranked.sort_values(["pull", "nbeta", "step_size"], ascending=[True, False, True]).head(1)
    return table[list(AXES)].isin(best[list(AXES)].to_dict("list")).all(axis="columns")


def _grid(settings: Settings, *given: Axis) -> list[Settings]:
    tunes_itself, usual = settings.make_sampler().is_corrected, settings.estimation()
    axes = []
    for name, values in zip(AXES, given, strict=True):
        if values is None:
            factors = (1,) if name == "step_size" and tunes_itself else FACTORS
            values = [usual[name] * factor for factor in factors]
        axes.append(sorted({getattr(settings.changed({name: value}), name) for value in values}))
    count = len(axes[0]) * len(axes[1]) * len(axes[2])
    if not 1 <= count * settings.chains <= MAX_CHAINS:
        raise UserError(
            f"the grid has {count} settings of {settings.chains} chains: a calibration takes 1 to "
            f"{MAX_CHAINS} chains in all"
        )
    return [settings.changed(dict(zip(AXES, x, strict=True))) for x in itertools.product(*axes)]


def _calibrate(
    folder: RunFolder,
    grid: list[Settings],
    points: Mapping[str, Any],
    load: Callable[[Any], Params],
) -> pd.DataFrame:
    rows, samplings = [], [LLCEstimator(settings) for settings in grid]
    with paced_chains(samplings[0], len(points) * len(grid)) as pacer:
        for name, point in points.items():
            params = load(point)
            for sampling in samplings:
                site = sampling.site(params)
                store = ChainStore(sampling, site.identity, folder.chains, "calibration_")
                row = sampling.row(store.finish(site.chains, pacer))
                store.drop_state()  # A whole grid's would fill a disk.
                rows.append({"checkpoint": name, "traces": store.file and store.file.name} | row)
    table = pd.DataFrame(rows)
    table.insert(1, "recommended", recommend(table))
    write_table(folder.calibration_file, table)
    return table
