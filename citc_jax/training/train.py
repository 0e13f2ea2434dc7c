"""The training stage."""

import contextlib
import dataclasses
import logging
from typing import Any

import numpy as np
import pandas as pd

from citc_jax.agent.updates import MAX_BLOCK
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.pacing import Pacer, paced
from citc_jax.runtime.backend import provenance, shapes_of, start_backend
from citc_jax.runtime.build import room_of
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.training.group import Group
from citc_jax.training.loop import train_runs
from citc_jax.training.resume import read_request
from citc_jax.training.run import TrainingRun
from citc_jax.world.optimal import shortest_paths

log = logging.getLogger(__name__)


def train(run_dir: PathLike, preset: str | None = None, **changes: Any) -> pd.DataFrame:
    """Trains into `run_dir`, or resumes or extends the run there. Returns its metrics.

    `changes` are fields of `Settings`. They apply to the preset if one is named, else to the
    run's own settings, else to the paper's.
    """
    folder = RunFolder(run_dir)
    start_backend()
    settings = read_request(folder, preset, changes).settings
    require_trainable(settings)  # Bad input is refused before a folder is made.
    with contextlib.closing(TrainingRun(folder, None, dataclasses.asdict(settings))) as run:
        if run.left or not run.is_saved:
            log.info("training %s on %s", folder.path, provenance()["device"])
            with paced_training(done=run.step, total=run.settings.steps) as pacer:
                train_runs([run], Group(run.settings), pacer)
    if run.divergence:
        raise UserError(run.divergence)
    return folder.metrics()


def require_trainable(settings: Settings) -> None:
    """Refuses what `Settings` alone cannot judge, and tells of cheese that is out of reach."""
    shapes_of(settings)
    if settings.wall_density and settings.path == "table":
        raise UserError("path=table cannot train on random mazes, which are new in each episode")
    if settings.layout and (cut_off := np.isinf(shortest_paths(room_of(settings)))).any():
        share = cut_off.sum() / (cut_off.size - len(cut_off))
        log.warning("in %.3g%% of states the cheese is walled off: their regret is 0", 100 * share)


def paced_training(*, done: int, total: int) -> contextlib.AbstractContextManager[Pacer]:
    return paced("train", "update", done=done, total=total, max_block=MAX_BLOCK)
