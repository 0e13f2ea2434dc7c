"""One run in training: its folder, held open, and what it measures and saves between blocks."""

import bisect
import contextlib
import logging
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from citc_jax.agent.metrics import Metrics, exact_table, table_metrics
from citc_jax.agent.updates import Block, TrainState, logs_every_update
from citc_jax.runtime.backend import provenance, runner_and_task, stream, training_estimator
from citc_jax.store.folder import RunFolder
from citc_jax.store.standing import DIVERGED, clear_failure, write_failure
from citc_jax.training.recorder import Recorder
from citc_jax.training.resume import DIGEST, first_learner, read_request
from citc_jax.training.schedule import scheduled_steps

log = logging.getLogger(__name__)


class TrainingRun:
    """It locks the folder until it is closed. Its arguments are those of `read_request`."""

    def __init__(self, folder: RunFolder, preset: str | None, changes: dict[str, Any]) -> None:
        self.folder = folder
        self.regret = math.nan  # the latest that was measured
        self.divergence: str | None = None  # what to tell the user, once the run has diverged
        self._warned = False
        with contextlib.ExitStack() as stack:
            stack.enter_context(folder.lock())
            request = read_request(folder, preset, changes)
            self.learner, resumed = first_learner(folder, request)
            self.step, settings = int(self.learner.step), request.settings
            if self.step > settings.steps:
                log.info("%s already has %d updates", folder.path, self.step)
                settings = settings.changed({"steps": self.step})
            self.settings, self._schedule = settings, scheduled_steps(settings)
            self._runner, self._task = runner_and_task(settings)
            self._key = stream(settings.seed, "updates")
            self._stride = self._row_stride()
            self.recorder = stack.enter_context(Recorder(folder, settings, self._task))
            if resumed:
                self.recorder.load(through=self.step)
            kept = self.recorder.checkpoints.is_kept(self.step)
            self.is_saved = resumed and (kept or self.step not in self._schedule)
            self._is_measured = self.is_saved
            folder.write_config(settings, {DIGEST: request.init_digest, **provenance()})
            clear_failure(folder)
            self.close = stack.pop_all().close

    @property
    def left(self) -> int:
        """The updates still to make."""
        return 0 if self.divergence else self.settings.steps - self.step

    @property
    def limit(self) -> int:
        """The updates until the next checkpoint or separate row."""
        limit = self._schedule[bisect.bisect(self._schedule, self.step)] - self.step
        return min(limit, self._stride - self.step % self._stride) if self._stride else limit

    def block(self, updates: int) -> Block:
        return Block(self._key, self.learner, self._task, self.settings.learning_rate, updates)

    def take(self, learner: TrainState, metrics: Metrics) -> None:
        """Moves on to the results of a block."""
        start, end = self.step, int(learner.step)
        scheduled = start in self._schedule
        if metrics:
            first = int(scheduled)  # A scheduled row is already there.
            rows = {name: np.asarray(x)[first : end - start] for name, x in metrics.items()}
            self._log(range(start + first, end), rows)
        elif not (scheduled or self._is_row(start) or self.recorder.checkpoints.is_kept(start)):
            self.recorder.rows.pop(start, None)  # It stood only for a passing checkpoint.
        self.learner, self.step = learner, end
        self.is_saved = self._is_measured = False

    def pause(self, *, save: bool) -> None:
        """Measures the policy and saves it, if either is due. With `save`, both are."""
        keep = self.step in self._schedule
        saving = (keep or save) and not self.is_saved
        if self.divergence or not (saving or (self._is_row(self.step) and not self._is_measured)):
            return
        params, task = self._runner.place((self.learner.params, self._task))
        table = exact_table(params, task, self._runner)
        self._log([self.step], jax.device_get(table_metrics(params, task, table)))
        self._is_measured = True
        if saving and not self.divergence:
            self.recorder.save(self.learner, np.asarray(table), keep=keep)
            self.is_saved = True

    def _row_stride(self) -> int | None:
        """Without a complete table, a row of metrics costs a pass over all states.

        Rows are then spaced so that those passes cost about a fifth of the updates between them.
        """
        task, estimator = self._task, training_estimator(self.settings, self._runner)
        if logs_every_update(task, estimator):
            return None
        return math.ceil(2 * task.best_return.size / estimator.chosen_rows(task))

    def _is_row(self, step: int) -> bool:
        return self._stride is not None and step % self._stride == 0

    def _log(self, steps: Sequence[int], metrics: dict[str, Any]) -> None:
        """Records rows, and speaks up if training has diverged or collapsed."""
        self.recorder.log(steps, metrics)
        regrets = np.atleast_1d(metrics["regret"])
        if not (finite := np.isfinite(regrets)).all():
            self.divergence = (
                f"training diverged by update {steps[finite.argmin()]}: try a smaller "
                f"learning_rate than {self.settings.learning_rate}, in another --run_dir"
            )
            write_failure(self.folder, DIVERGED, self.divergence)
        elif len(regrets):
            self.regret = float(regrets[-1])
            if self.regret > self.recorder.collapse_regret and not self._warned:
                self._warned = True
                log.warning(
                    "%s: by update %d the policy has collapsed: it earns far less than a random "
                    "walk, and may never recover. Try a smaller learning_rate or another seed.",
                    self.folder.path,
                    steps[-1],
                )
