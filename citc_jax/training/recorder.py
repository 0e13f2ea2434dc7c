"""What training leaves on disk: metrics, policy tables and checkpoints."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import pandas as pd

from citc_jax.agent.metrics import METRICS
from citc_jax.agent.updates import TrainState
from citc_jax.config.settings import Settings
from citc_jax.runtime.backend import shapes_of
from citc_jax.store.checkpoints import Checkpoints
from citc_jax.store.files import write_arrays
from citc_jax.store.folder import RunFolder, write_table
from citc_jax.store.standing import latest_of, write_latest
from citc_jax.training.schedule import scheduled_steps
from citc_jax.world.phases import label_phases
from citc_jax.world.regret import collapse_regret
from citc_jax.world.task import Task

_ONE_SAVE = threading.Lock()
"""Orbax numbers its saves with one counter for the whole process, so two must not overlap."""


class Recorder:
    """Collects rows of metrics, and saves in the background while training goes on.

    A checkpoint is the last thing that a save writes, so all that it needs is on disk before it.
    """

    def __init__(self, folder: RunFolder, settings: Settings, task: Task) -> None:
        self._folder, self._settings, self._task = folder, settings, task
        self._world = task.world
        self.listeners: list[Callable[[pd.DataFrame], None]] = []  # given the metrics of each save
        self.checkpoints = Checkpoints(folder, shapes_of(settings))
        self.rows: dict[int, np.ndarray] = {}  # float32 `METRICS`, by step
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            self._wait()

    @functools.cached_property
    def collapse_regret(self) -> float:
        return float(collapse_regret(self._task))

    def load(self, through: int) -> None:
        """Takes up the saved rows up to a step. Later ones were never backed by a checkpoint."""
        saved = self._folder.metrics()
        saved = saved[saved["step"] <= through]
        self.log(saved["step"].tolist(), saved)

    def log(self, steps: Sequence[int], metrics: Mapping[str, Any] | pd.DataFrame) -> None:
        """Sets the rows of `steps`, from an array of each metric."""
        values = np.column_stack([np.asarray(metrics[name], np.float32) for name in METRICS])
        self.rows.update(zip(steps, values, strict=True))

    def save(self, learner: TrainState, table: np.ndarray, *, keep: bool) -> None:
        self._wait()
        self._pending = self._writer.submit(self._write, learner, table, dict(self.rows), keep)

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _write(
        self, learner: TrainState, table: np.ndarray, rows: dict[int, np.ndarray], keep: bool
    ) -> None:
        if keep:
            policy = self._world.policy_arrays(
                table[:, :, self._world.no_action].astype(np.float16)
            )
            write_arrays(self._folder.policy_file(int(learner.step)), policy)
        steps = sorted(rows)
        metrics = pd.DataFrame(np.array([rows[step] for step in steps]), columns=list(METRICS))
        metrics.insert(0, "step", steps)
        per_update = self._settings.num_envs * self._settings.horizon
        metrics.insert(1, "env_steps", metrics["step"] * per_update)
        metrics.insert(len(metrics.columns) - 1, "phase", label_phases(dict(metrics)))
        write_table(self._folder.metrics_file, metrics)
        schedule = scheduled_steps(self._settings)
        write_latest(self._folder, latest_of(metrics, schedule, self.collapse_regret))
        with _ONE_SAVE:
            self.checkpoints.save(learner, keep=keep)
        for listener in self.listeners:
            listener(metrics)
