"""The host's side of training: blocks of updates, with pauses to measure and save."""

import bisect
import logging
import math

import jax
import numpy as np

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.metrics import exact_table, table_metrics
from citc_jax.agent.reinforce import (
    Learner,
    logs_every_update,
    train_block,
)
from citc_jax.errors import UserError
from citc_jax.runs.backend import engine_and_task, stream
from citc_jax.runs.pacing import Pacer
from citc_jax.runs.recorder import Recorder
from citc_jax.runs.schedule import scheduled_steps
from citc_jax.runs.settings import Settings
from citc_jax.world.regret import collapse_regret

log = logging.getLogger(__name__)


class TrainingLoop:
    def __init__(self, settings: Settings, recorder: Recorder, pacer: Pacer) -> None:
        self.settings, self.recorder, self.pacer = settings, recorder, pacer
        self.engine, task = engine_and_task(settings)
        self.task, self.key = self.engine.place((task, stream(settings.seed, "updates")))
        self.estimator = Estimator(
            engine=self.engine, num_envs=settings.num_envs, path=settings.path
        )
        self.schedule = scheduled_steps(settings)
        self.warn_past = float(collapse_regret(task))
        # Without a complete table a row costs a pass over all states. Rows are then spaced so
        # that those passes cost about a fifth of the updates between them.
        rows = self.estimator.chosen_rows(task)
        free = logs_every_update(task, self.estimator)
        self.stride = None if free else math.ceil(2 * task.world.num_cells**2 / rows)

    def run(self, learner: Learner, resumed: bool) -> None:
        """Trains to the last step, or until the pacer is interrupted. Either way it saves."""
        learner = self.engine.place(learner)
        step = int(learner.step)
        if not resumed or step == self.settings.steps:
            self._pause(learner, step)
        while step < self.settings.steps:
            learner, step = self._advance(learner, step)
            stopping = self.pacer.interrupt is not None
            self._pause(learner, step)
            if stopping:
                return

    def _advance(self, learner: Learner, step: int) -> tuple[Learner, int]:
        """One block, which ends no later than the next checkpoint or separate row."""
        limit = self.schedule[bisect.bisect(self.schedule, step)] - step
        if self.stride:
            limit = min(limit, self.stride - step % self.stride)
            if step % self.stride and not self._is_permanent(step):
                self.recorder.rows.pop(step, None)  # It stood only for a passing checkpoint.
        rate = self.settings.learning_rate
        with self.pacer.block(limit) as count:
            results = train_block(self.key, learner, self.task, rate, count, self.estimator)
            learner, metrics = jax.block_until_ready(results)
        if metrics:
            first = int(step in self.schedule)  # A scheduled row is already there.
            rows = {name: np.asarray(values)[first:count] for name, values in metrics.items()}
            self.recorder.log(range(step + first, step + count), rows)
            self._watch(np.asarray(metrics["regret"])[count - 1], step + count - 1)
        return learner, step + count

    def _is_permanent(self, step: int) -> bool:
        return step in self.schedule or self.recorder.checkpoints.is_kept(step)

    def _pause(self, learner: Learner, step: int) -> None:
        """Measures the policy and saves it, if either is due."""
        keep = step in self.schedule
        saving = keep or self.pacer.save_due
        if not (saving or (self.stride and step % self.stride == 0)):
            return
        table = exact_table(learner.params, self.task, self.engine)
        metrics = jax.device_get(table_metrics(learner.params, self.task, table))
        self._watch(metrics["regret"], step)
        self.recorder.log([step], metrics)
        if saving:
            self.recorder.save(learner, np.asarray(table), keep=keep)
            self.pacer.mark_saved()

    def _watch(self, regret: float, step: int) -> None:
        """Shows the regret, and speaks up if training has diverged or collapsed."""
        if not math.isfinite(regret):
            raise UserError(
                f"training diverged by update {step}: try a smaller learning_rate than "
                f"{self.settings.learning_rate}, in another --run_dir"
            )
        self.pacer.bar.set_postfix_str(f"regret {regret:.3f}", refresh=False)
        if regret > self.warn_past:
            self.warn_past = math.inf
            log.warning(
                "by update %d the policy has collapsed: it earns far less than a random walk, and "
                "may never recover. Try a smaller learning_rate or another seed.",
                step,
            )
