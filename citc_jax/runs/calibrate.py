"""Sampler settings tried over a grid at several checkpoints, and the best that suits them all."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from citc_jax.agent.network import Params
from citc_jax.errors import UserError
from citc_jax.runs.backend import start_backend
from citc_jax.runs.files import PathLike
from citc_jax.runs.folder import RunFolder, write_table
from citc_jax.runs.reopen import open_checkpoints
from citc_jax.runs.sampling import Sampling
from citc_jax.runs.settings import AXES, Settings
from citc_jax.runs.study import Choice, chosen_steps
from citc_jax.runs.traces import paced_chains, sample_sites
from citc_jax.runs.weights import load_weights, weights_and_settings

FACTORS = (0.25, 1, 4)
"""An axis that is not given takes these multiples of the setting."""
MAX_CHAINS = 1024
"""At one checkpoint, over the whole grid: all are held in memory."""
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
    sampling = Sampling(settings, _grid(settings, nbetas, localizations, step_sizes))
    with folder.lock():
        store = open_checkpoints(folder, settings)
        steps = chosen_steps(folder, store, settings, checkpoints)
        if isinstance(checkpoints, str) and checkpoints == "phases":
            labels = folder.metrics().set_index("step")["phase"][steps]
            steps = labels.drop_duplicates(keep="last").index.tolist()
        points = {f"update {step}": step for step in steps}
        return _calibrate(folder, sampling, points, lambda step: store.restore(step).params)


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
    sampling = Sampling(settings, _grid(settings, nbetas, localizations, step_sizes))
    with (folder := RunFolder(out)).lock():
        return _calibrate(folder, sampling, points, lambda params: params)


def recommend(table: pd.DataFrame) -> pd.Series:
    """Which rows have the recommended setting, if any setting is `ok` at every checkpoint.

    Of those it is the one least pulled towards w*, with the greatest nβ / localization; then the
    coldest; then the one with the smallest step. Each of these lessens a bias.
    """
    healthy = table["verdict"].eq("ok").groupby([table[name] for name in AXES]).transform("all")
    ranked = table[healthy].assign(pull=lambda rows: rows["localization"] / rows["nbeta"])
    best = ranked.sort_values(["pull", "nbeta", "step_size"], ascending=[True, False, True]).head(1)
    return table[list(AXES)].isin(best[list(AXES)].to_dict("list")).all(axis="columns")


def _grid(settings: Settings, *given: Axis) -> list[dict[str, float]]:
    tunes_itself = settings.estimation()["sampler"] == "metropolis"
    axes = []
    for name, values in zip(AXES, given, strict=True):
        if values is None:
            factors = (1,) if name == "step_size" and tunes_itself else FACTORS
            values = [getattr(settings, name) * factor for factor in factors]
        axes.append(sorted({getattr(settings.changed({name: value}), name) for value in values}))
    count = len(axes[0]) * len(axes[1]) * len(axes[2])
    if not 1 <= count * settings.chains <= MAX_CHAINS:
        raise UserError(
            f"the grid has {count} settings of {settings.chains} chains: a calibration takes 1 to "
            f"{MAX_CHAINS} chains in all"
        )
    return [dict(zip(AXES, values, strict=True)) for values in itertools.product(*axes)]


def _calibrate(
    folder: RunFolder, sampling: Sampling, points: Mapping[str, Any], load: Callable[[Any], Params]
) -> pd.DataFrame:
    rows, sites = [], (("calibration_", sampling.site(load(point))) for point in points.values())
    with paced_chains(sampling, len(points)) as pacer:
        sampled = sample_sites(sampling, sites, folder.chains, pacer)
        for name, (site, chains, traces) in zip(points, sampled, strict=False):
            assert chains.file and chains.state_file
            chains.state_file.unlink(missing_ok=True)  # A whole grid's would fill a disk.
            place = {"checkpoint": name, "traces": chains.file.name}
            rows += [place | row for row in sampling.rows(site, traces)]
    table = pd.DataFrame(rows)
    table.insert(1, "recommended", recommend(table))
    write_table(folder.calibration_file, table)
    return table
