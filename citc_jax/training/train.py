"""The training stage."""

import contextlib
import logging
from typing import Any

import numpy as np
import pandas as pd

from citc_jax.agent.updates import MAX_BLOCK
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.machine import require_memory
from citc_jax.pacing import Pacer, paced
from citc_jax.runtime import memory
from citc_jax.runtime.backend import entry_point, environment
from citc_jax.runtime.build import shapes_of, training_estimator
from citc_jax.runtime.worlds import task_of, world_of
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.training.group import Group
from citc_jax.training.loop import train_runs
from citc_jax.training.resume import asked_settings, check_request
from citc_jax.training.run import TrainingRun
from citc_jax.world.optimal import shortest_paths

log = logging.getLogger(__name__)

WEIGHT_COPIES = 4
"""The weights, their gradient and Adam's two moments."""


@entry_point
def train(
    run_dir: PathLike, preset: str | None = None, *, rebuild_metrics: bool = False, **changes: Any
) -> pd.DataFrame:
    """Trains into `run_dir`, or resumes or extends the run there. Returns its metrics.

    `changes` are settings. They apply to the preset if one is named, else to the run's own
    settings, else to the paper's. `rebuild_metrics` replaces a `metrics.csv` that is lost or
    damaged by one with a row for each checkpoint.
    """
    folder = RunFolder(run_dir)
    return train_folder(folder, asked_settings(folder, preset, changes), rebuild_metrics)


def train_folder(
    folder: RunFolder, settings: Settings, rebuild_metrics: bool = False
) -> pd.DataFrame:
    check_request(folder, settings)
    require_trainable(settings)  # Bad input is refused before a folder is made.
    with contextlib.closing(TrainingRun(folder, settings, rebuild_metrics)) as run:
        if run.left or not run.is_saved:
            log.info("training %s on %s", folder.path, environment()["device"])
            with paced_training(done=run.step, total=run.settings.training.steps) as pacer:
                train_runs([run], Group(run.settings), pacer)
    if run.divergence:
        raise UserError(run.divergence)
    return folder.metrics()


def require_trainable(settings: Settings) -> None:
    """Refuses what the settings alone cannot show, and tells of cheese that is out of reach."""
    weights, task = memory.weight_bytes(shapes_of(settings)), task_of(settings.task)
    if settings.task.wall_density and settings.compute.path == "table":
        raise UserError("path=table cannot train on random mazes, which are new in each episode")
    batch = memory.batch_bytes(task, training_estimator(settings))
    needed = WEIGHT_COPIES * weights + max(batch, memory.table_bytes(task))
    require_memory(needed, "an update", "use a smaller num_envs, horizon or grid_size")
    if settings.task.layout:
        room = world_of(settings.changed({"wall_density": 0}).task)
        if (cut_off := np.isinf(shortest_paths(room))).any():
            percent = 100 * cut_off.sum() / (cut_off.size - len(cut_off))
            log.warning("in %.3g%% of states the cheese is walled off: their regret is 0", percent)


def paced_training(*, done: int, total: int) -> contextlib.AbstractContextManager[Pacer]:
    return paced("train", "update", done=done, total=total, max_block=MAX_BLOCK)
