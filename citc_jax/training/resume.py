"""What `train` is asked to do, given what its folder already holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from citc_jax.agent.learners import Learner
from citc_jax.agent.network import Params
from citc_jax.agent.updates import TrainState, init_state
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import FIXED, Settings
from citc_jax.errors import UserError, as_path
from citc_jax.runtime.backend import environment
from citc_jax.runtime.build import fresh_params
from citc_jax.runtime.inputs import with_inputs
from citc_jax.runtime.learning import learner_of
from citc_jax.runtime.opening import require_same_code
from citc_jax.runtime.user_objects import behaviour
from citc_jax.runtime.weights import params_of
from citc_jax.store.checkpoints import Checkpoint
from citc_jax.store.files import digest
from citc_jax.store.folder import INIT_DIGEST, RunFolder
from citc_jax.store.ownership import require_free_for_a_run
from citc_jax.store.provenance import Provenance, write_provenance
from citc_jax.store.weights import read_weights


class Request(NamedTuple):
    settings: Settings
    init_params: Params | None = None  # those of `init_weights`, if the file is at hand
    init_digest: str | None = None
    started: bool = False  # whether a phase had held before the first update


def asked_settings(folder: RunFolder, preset: str | None, changes: Mapping[str, Any]) -> Settings:
    """`changes` apply to the preset if one is named, else to the folder's, else to the paper's."""
    saved = folder.settings() if folder.has_begun else None
    base = saved if saved and not preset else preset_settings(preset or "paper")
    return with_inputs(base, changes, stored=saved)


def check_request(folder: RunFolder, settings: Settings) -> Request:
    """Refuses settings that would mix two different runs, or a run with other files."""
    if not folder.has_begun:
        require_free_for_a_run(folder)
        return _with_weights(settings)
    if folder.is_imported():
        raise UserError(f"{folder.path} was trained elsewhere: go on from it with `citc branch`")
    saved, saved_digest = folder.settings(), folder.config().get(INIT_DIGEST)
    folder.require_same(FIXED, saved, settings)

    # Starting weights are compared by content, because their path depends on where one stands.
    source, saved_source = settings.training.init_weights, saved.training.init_weights
    is_at_hand = source and as_path("init_weights", source).exists() and not folder.parent()
    if source == saved_source and not is_at_hand:
        return Request(settings, None, saved_digest, started=source is not None)
    request = _with_weights(settings)
    if request.init_digest != saved_digest:
        raise UserError(
            f"{folder.path} was trained from init_weights={saved_source}, and "
            f"init_weights={source} gives other weights: use another --run_dir"
        )
    return request


def first_state(folder: RunFolder, request: Request) -> tuple[TrainState, bool]:
    """The state to start from, and whether it comes from a checkpoint."""
    settings, learner = request.settings, learner_of(request.settings.training)
    if folder.has_begun:
        require_same_code(folder, settings)
    steps, parent = folder.checkpoints.steps(), folder.parent() if folder.has_begun else None
    if parent and max(steps, default=-1) < parent.step:
        raise UserError(f"{folder.path} lacks its first checkpoint: repeat its `citc branch`")
    if steps:
        if (state := state_from(folder.checkpoints.restore(steps[-1]), learner)) is None:
            raise UserError(f"the learner's state is not that of {folder.path}: has it changed?")
        return state, True
    if settings.training.init_weights:
        params = request.init_params or _with_weights(settings).init_params or {}
    else:
        params = fresh_params(settings)
    return init_state(params, learner), False


def state_from(checkpoint: Checkpoint, learner: Learner) -> TrainState | None:
    """None if the checkpoint's learner had a state of another form."""
    step, params, leaves = checkpoint
    shapes, form = jax.tree.flatten(jax.eval_shape(learner.init, params))
    if [(x.shape, x.dtype) for x in shapes] != [(x.shape, x.dtype) for x in leaves]:
        return None
    return TrainState(jax.numpy.asarray(step), params, jax.tree.unflatten(form, leaves))


def begin_folder(folder: RunFolder, request: Request, **origin: Any) -> None:
    """`origin` are further fields of its `Provenance`."""
    write_provenance(folder.path, _provenance(request.settings)._replace(**origin))
    further = {INIT_DIGEST: request.init_digest, "imported": folder.is_imported()}
    folder.write_config(request.settings, further | environment())


def record_request(folder: RunFolder, request: Request, step: int, has_work: bool) -> None:
    """Writes what has changed. `versions` and `device` stay those that the run began with."""
    if not folder.has_begun:
        return begin_folder(folder, request)
    settings, config, now = request.settings, folder.config(), environment()
    resumed = config.get("resumed", [])
    last = (resumed or [config])[-1]
    if moved := has_work and any(last.get(name) != now[name] for name in now):
        config["resumed"] = [*resumed, {"step": step, **now}]
    if moved or folder.settings() != settings:
        folder.write_config(settings, config)
    if has_work and not folder.provenance():
        write_provenance(folder.path, _provenance(settings))


def _provenance(settings: Settings) -> Provenance:
    fixed = {name: value for name, value in settings.values().items() if name in FIXED}
    return Provenance(fixed, behaviour(settings), {})


def _with_weights(settings: Settings) -> Request:
    if settings.training.init_weights is None:
        return Request(settings)
    weights = read_weights(settings.training.init_weights, "init_weights")
    params = params_of(weights, settings)
    return Request(settings, params, digest(jax.tree.leaves(params)), weights.started)
