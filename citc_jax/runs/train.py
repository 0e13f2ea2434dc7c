"""The training stage."""

import bisect
import logging
import math
from typing import Any

import jax
import numpy as np
import pandas as pd

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.metrics import exact_table, table_metrics
from citc_jax.agent.network import init_params
from citc_jax.agent.reinforce import (
    MAX_BLOCK,
    Learner,
    init_learner,
    logs_every_update,
    train_block,
)
from citc_jax.errors import UserError
from citc_jax.runs.backend import engine_and_task, provenance, start_backend, stream
from citc_jax.runs.checkpoints import Checkpoints
from citc_jax.runs.files import PathLike
from citc_jax.runs.folder import RunFolder
from citc_jax.runs.pacing import Pacer, paced
from citc_jax.runs.recorder import Recorder
from citc_jax.runs.resume import DIGEST, Request, read_request
from citc_jax.runs.schedule import scheduled_steps
from citc_jax.runs.settings import Settings
from citc_jax.runs.weights import load_weights
from citc_jax.world.grid import World
from citc_jax.world.regret import collapse_regret

log = logging.getLogger(__name__)


def train(run_dir: PathLike, preset: str | None = None, **changes: Any) -> pd.DataFrame:
    """Trains into `run_dir`, or resumes or extends the run there. Returns its metrics.

    `changes` are fields of `Settings`. They apply to the preset if one is named, else to the
    run's own settings, else to the paper's.
    """
    folder = RunFolder(run_dir)
    start_backend()
    read_request(folder, preset, changes)  # Bad input is refused before a folder is made.
    with folder.lock():
        request = read_request(folder, preset, changes)
        learner, resumed = _first_learner(folder, request)
        settings = request.settings
        if learner.step > settings.steps:
            log.info("%s already has %d updates", folder.path, learner.step)
            settings = settings.changed({"steps": int(learner.step)})
        recorder = Recorder(folder, settings)
        if resumed:
            recorder.load(through=int(learner.step))
        folder.write_config(settings, {DIGEST: request.init_digest, **provenance()})
        if learner.step < settings.steps or not recorder.checkpoints.is_kept(settings.steps):
            log.info("training %s on %s", folder.path, provenance()["device"])
            done, total = int(learner.step), settings.steps
            pacing = paced("train", "update", done=done, total=total, max_block=MAX_BLOCK)
            with pacing as pacer, recorder:
                _Loop(settings, recorder, pacer).run(learner, resumed)
    return folder.metrics()


def _first_learner(folder: RunFolder, request: Request) -> tuple[Learner, bool]:
    """The learner to start from, and whether it comes from a checkpoint."""
    settings, world = request.settings, World(request.settings.grid_size)
    checkpoints = Checkpoints(folder, world)
    if steps := checkpoints.steps():
        return checkpoints.restore(steps[-1]), True
    if settings.init_weights:
        params = request.init_params or load_weights(settings.init_weights)[0]
    else:
        params = init_params(stream(settings.seed, "weights"), world, settings.init)
    return init_learner(params), False


class _Loop:
    """Runs blocks of updates, and pauses between them to measure and save."""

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
        rows = self.estimator.rows(task)[self.estimator.chosen_path(task)]
        free = logs_every_update(task, self.estimator)
        self.stride = None if free else math.ceil(2 * task.world.num_cells**2 / rows)

    def run(self, learner: Learner, resumed: bool) -> None:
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
            self._show(np.asarray(metrics["regret"])[count - 1], step + count - 1)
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
        self._show(metrics["regret"], step)
        self.recorder.log([step], metrics)
        if saving:
            self.recorder.save(learner, np.asarray(table), keep=keep)
            self.pacer.mark_saved()

    def _show(self, regret: float, step: int) -> None:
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
