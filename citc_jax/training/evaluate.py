"""Exact figures for one set of weights, and weights out of a run."""

from typing import Any

import jax

from citc_jax.agent.metrics import METRICS, exact_table, table_metrics
from citc_jax.agent.network import Params
from citc_jax.config.fields import WORLD
from citc_jax.config.settings import Settings
from citc_jax.runtime.backend import runner_and_task, start_backend
from citc_jax.runtime.opening import open_checkpoints
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import save_weights, weights_and_settings
from citc_jax.world.phases import PHASES, label_phases


def evaluate(
    run_dir: PathLike, step: int | None = None, preset: str | None = None, **changes: Any
) -> dict[str, Any]:
    """The exact regret, distances and phase of a checkpoint, by default the latest."""
    folder = RunFolder(run_dir)
    settings = folder.settings(preset, **changes)
    step, params = _checkpoint(folder, settings, step)
    metrics = folder.metrics()
    started = bool(metrics["phase"][metrics["step"] < step].isin(PHASES).any())
    return {"step": step, **_describe(params, settings, started)}


def evaluate_weights(path: PathLike, preset: str | None = None, **changes: Any) -> dict[str, Any]:
    """The exact regret, distances and phase of a weights file."""
    start_backend()
    return _describe(*weights_and_settings(path, preset, changes), started=True)


def export(run_dir: PathLike, out: PathLike, step: int | None = None, **own: Any) -> int:
    """Writes a checkpoint's weights, by default the latest's, to `out`. Returns its step.

    `own` are the run's own `network` and `world`, if it has them.
    """
    folder = RunFolder(run_dir)
    settings = folder.settings(**own)
    step, params = _checkpoint(folder, settings, step)
    save_weights(out, params, settings)
    return step


def _checkpoint(folder: RunFolder, settings: Settings, step: int | None) -> tuple[int, Params]:
    checkpoints = open_checkpoints(folder, settings)
    step = checkpoints.resolve(step)
    return step, checkpoints.restore(step).params


def _describe(params: Params, settings: Settings, started: bool) -> dict[str, Any]:
    runner, task = runner_and_task(settings)
    params, task = runner.place((params, task))
    metrics = jax.device_get(table_metrics(params, task, exact_table(params, task, runner)))
    (phase,) = label_phases({name: [value] for name, value in metrics.items()}, started=started)
    figures = {name: float(metrics[name]) for name in METRICS}
    return {**figures, "phase": str(phase), **settings.group(WORLD)}
