"""Doing what a plan has left. A run that fails is noted, and the others go on."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence

from citc_jax.errors import UserError
from citc_jax.runs.estimate import estimate
from citc_jax.runs.folder import RunFolder
from citc_jax.runs.group import Group
from citc_jax.runs.loop import train_runs
from citc_jax.runs.notes import FAILED, clear_failure, write_failure
from citc_jax.runs.pacing import Pacer
from citc_jax.runs.sweep.manifest import Estimation
from citc_jax.runs.sweep.plan import Run
from citc_jax.runs.sweep.progress import read_progress
from citc_jax.runs.train import paced_training
from citc_jax.runs.trainee import Trainee

log = logging.getLogger(__name__)


def training_groups(runs: Sequence[Run]) -> Iterator[tuple[Group, list[Run]]]:
    """Each program that has work left, with that work. At α=0 the table has another shape."""
    for cornered in (False, True):
        alike = [run for run in runs if (run.settings.alpha == 0) == cornered]
        if left := [run for run in alike if run.to_train]:
            yield Group(left[0].settings, len(alike)), left


def train_all(runs: Sequence[Run]) -> None:
    for group, left in training_groups(runs):
        done = sum(run.progress.step for run in left)
        total = done + sum(run.updates_left for run in left)
        with paced_training(done=done, total=total) as pacer:
            train_runs(_opened(left, pacer), group, pacer, _announce)


def estimate_all(runs: Sequence[Run], estimation: Estimation) -> None:
    left = [run for run in runs if run.estimates_left]
    for number, run in enumerate(left, 1):
        with _noting_failure(run.folder):
            progress = read_progress(run.folder, run.settings)
            if progress.trained:
                log.info("estimating %s, %d of %d", run.folder.path.name, number, len(left))
                changes = estimation.changes | {"path": run.settings.path}
                estimate(run.folder.path, estimation.checkpoints, **changes)
                clear_failure(run.folder)


def _opened(runs: list[Run], pacer: Pacer) -> Iterator[Trainee]:
    for run in runs:
        trainee = None
        with _noting_failure(run.folder):
            trainee = Trainee(run.folder, None, dataclasses.asdict(run.settings))
        # Another process may have done some of the work since the plan was made.
        pacer.bar.update(run.updates_left - (trainee.left if trainee else 0))
        if trainee:
            yield trainee


def _announce(run: Trainee) -> None:
    if run.divergence:
        log.warning("%s: %s", run.folder.path, run.divergence)


@contextlib.contextmanager
def _noting_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if str(error).endswith("in use by another process"):
            log.info("skipping %s: another process has it", folder.path)
        else:
            log.warning("%s failed: %s", folder.path, error)
            write_failure(folder, FAILED, str(error))
