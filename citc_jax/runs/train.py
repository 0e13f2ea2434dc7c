"""The training stage."""

import logging
from typing import Any

import pandas as pd

from citc_jax.agent.network import init_params
from citc_jax.agent.reinforce import (
    MAX_BLOCK,
    Learner,
    init_learner,
)
from citc_jax.runs.backend import provenance, start_backend, stream
from citc_jax.runs.checkpoints import Checkpoints
from citc_jax.runs.files import PathLike
from citc_jax.runs.folder import RunFolder
from citc_jax.runs.loop import TrainingLoop
from citc_jax.runs.pacing import paced
from citc_jax.runs.recorder import Recorder
from citc_jax.runs.resume import DIGEST, Request, read_request
from citc_jax.runs.weights import load_weights
from citc_jax.world.grid import World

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
        machine = provenance()
        folder.write_config(settings, {DIGEST: request.init_digest, **machine})
        if learner.step < settings.steps or not recorder.checkpoints.is_kept(settings.steps):
            log.info("training %s on %s", folder.path, machine["device"])
            done, total = int(learner.step), settings.steps
            pacing = paced("train", "update", done=done, total=total, max_block=MAX_BLOCK)
            with pacing as pacer, recorder:
                TrainingLoop(settings, recorder, pacer).run(learner, resumed)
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
