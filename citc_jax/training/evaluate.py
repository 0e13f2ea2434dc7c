"""Exact figures for one set of weights, and weights out of a run."""

import contextlib
from typing import Any

from citc_jax.agent.metrics import METRICS
from citc_jax.agent.network import Params
from citc_jax.config.scopes import EVALUATION, EXPORT
from citc_jax.config.settings import WEIGHTS_NEED, Settings
from citc_jax.errors import UserError, as_path
from citc_jax.runtime.backend import entry_point
from citc_jax.runtime.opening import measure_policy, require_same_code, run_settings
from citc_jax.runtime.weights import WeightsSource, open_weights, params_of
from citc_jax.runtime.worlds import task_of
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import require_writable, write_weights
from citc_jax.world.phases import BEFORE, label_phases


@entry_point
def evaluate(
    run_dir: PathLike, step: int | None = None, preset: str | None = None, **changes: Any
) -> dict[str, Any]:
    """The exact regret, distances and phase of a checkpoint, which by default is the latest."""
    folder = RunFolder(run_dir)
    settings = run_settings(folder, preset, changes, EVALUATION)
    step = folder.checkpoints.resolve(step)
    require_same_code(folder, settings)
    params = folder.checkpoints.restore(step).params
    return {"step": step, **_describe(params, settings, _has_started(folder, step))}


@entry_point
def evaluate_weights(
    weights: WeightsSource, /, preset: str | None = None, **changes: Any
) -> dict[str, Any]:
    """The exact regret, distances and phase of a weights file, or of a dictionary of weights."""
    opened, settings = open_weights(weights, preset, changes, EVALUATION)
    return _describe(params_of(opened, settings), settings, opened.started)


@entry_point
def export(
    run_dir: PathLike, out: PathLike, step: int | None = None, *, force: bool = False, **own: Any
) -> int:
    """Writes the weights of a checkpoint, by default the latest, to `out`. Returns its step.

    A file that exists is replaced only with `force`, and never if it is part of a run's results.
    """
    folder, path = RunFolder(run_dir), as_path("out", out)
    values = run_settings(folder, None, own, EXPORT).values()
    require_writable(path, force)
    step = folder.checkpoints.resolve(step)
    params = folder.checkpoints.restore(step).params
    started = True
    with contextlib.suppress(UserError):  # Damaged metrics must not lock the weights in.
        started = _has_started(folder, step)
    write_weights(path, params, {name: values[name] for name in WEIGHTS_NEED}, started)
    return step


def _has_started(folder: RunFolder, step: int) -> bool:
    metrics = folder.metrics()
    return bool((metrics["phase"][metrics["step"] <= step] != BEFORE).any())


def _describe(params: Params, settings: Settings, started: bool) -> dict[str, Any]:
    metrics = measure_policy(params, task_of(settings.task), settings).metrics
    (phase,) = label_phases({name: [value] for name, value in metrics.items()}, started=started)
    figures = {name: float(metrics[name]) for name in METRICS}
    return {**figures, "phase": str(phase), **settings.task.values()}
