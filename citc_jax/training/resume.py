"""What `train` is asked to do, given what its folder already holds."""

from pathlib import Path
from typing import Any, NamedTuple

import jax

from citc_jax.agent.network import Params
from citc_jax.agent.updates import TrainState, init_state
from citc_jax.config.fields import TRAINING, WORLD
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.runtime.backend import fresh_params
from citc_jax.runtime.opening import open_checkpoints
from citc_jax.store.files import digest
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import load_weights

DIGEST = "init_weights_sha256"
FIXED = [*sorted(Settings().group(WORLD, TRAINING).keys() - {"steps", "init_weights"}), "precision"]
"""The settings that cannot change once a run has begun."""


class Request(NamedTuple):
    settings: Settings
    init_params: Params | None  # those of `init_weights`, if the file is at hand
    init_digest: str | None


def read_request(folder: RunFolder, preset: str | None, changes: dict[str, Any]) -> Request:
    """The settings to train with. Refuses any that would mix two different runs in one folder.

    `changes` apply to the preset if one is named, else to the folder's settings, else to `paper`.
    """
    if not folder.config_file.exists():
        if folder.checkpoints.exists() or folder.metrics_file.exists():
            raise UserError(f"{folder.path} has results but no config.json: use another --run_dir")
        return _with_weights(preset_settings(preset or "paper").changed(changes))

    saved, saved_digest = folder.settings(), folder.config().get(DIGEST)
    settings = (preset_settings(preset) if preset else saved).changed(changes)
    folder.require_same(FIXED, saved, settings)

    # Starting weights are compared by content, because their path depends on where one stands.
    source = settings.init_weights
    if source == saved.init_weights and not (source and Path(source).exists()):
        return Request(settings, None, saved_digest)
    request = _with_weights(settings)
    if request.init_digest != saved_digest:
        raise UserError(
            f"{folder.path} was trained from init_weights={saved.init_weights}, and "
            f"init_weights={source} gives other weights: use another --run_dir"
        )
    return request


def first_learner(folder: RunFolder, request: Request) -> tuple[TrainState, bool]:
    """The learner to start from, and whether it comes from a checkpoint."""
    settings = request.settings
    checkpoints = open_checkpoints(folder, settings)
    if steps := checkpoints.steps():
        return checkpoints.restore(steps[-1]), True
    if settings.init_weights:
        params = request.init_params or load_weights(settings.init_weights, settings)
    else:
        params = fresh_params(settings)
    return init_state(params), False


def _with_weights(settings: Settings) -> Request:
    if settings.init_weights is None:
        return Request(settings, None, None)
    params = load_weights(settings.init_weights, settings)
    return Request(settings, params, digest(jax.tree.leaves(params)))
