"""What a sweep is asked to do, given what its folder already holds. Planning writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from citc_jax.config import scopes
from citc_jax.config.axes import MAX_RUNS, Point, grid_points, read_axis, share_of, take_axis
from citc_jax.config.presets import preset_settings
from citc_jax.config.settings import FIXED, Settings
from citc_jax.errors import UserError, require_known
from citc_jax.runtime.inputs import with_inputs
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder
from citc_jax.store.manifest import Estimation, Manifest, editing_manifest, read_manifest
from citc_jax.store.ownership import require_free_for_a_run, require_not_a_result
from citc_jax.sweeps.progress import Progress, read_progress
from citc_jax.training.resume import check_request
from citc_jax.training.schedule import Choice, read_choice

STAGES = ("train", "estimate")


class Run(NamedTuple):
    folder: RunFolder
    progress: Progress
    to_train: bool
    estimates_left: int
    damage: str | None = None  # why the folder cannot be read, if so

    @property
    def settings(self) -> Settings:
        """Those to train with. The estimation settings among them are the run's own."""
        return self.progress.settings

    @property
    def updates_left(self) -> int:
        return max(self.settings.training.steps - self.progress.step, 0) if self.to_train else 0

    @property
    def has_work(self) -> bool:
        return self.to_train or self.estimates_left > 0


@dataclass(frozen=True)
class Plan:
    path: Path
    settings: Settings  # of new runs, but for their points
    steps: dict[Point, int]  # of every run that was asked for, in all shares
    runs: list[Run]  # this process's share
    trains: bool
    estimation: Estimation | None

    def record(self) -> None:
        """Adds what was asked for to the manifest."""
        with editing_manifest(self.path) as manifest:
            first = manifest.settings or self.settings
            RunFolder(self.path).require_same(_SHARED, first, self.settings)
            manifest.settings = first.changed(
                {"steps": self.settings.training.steps} if self.trains else {}
            )
            manifest.steps = manifest.steps | self.steps
            if self.estimation:
                manifest.add_estimation(self.estimation, {point.name for point in self.steps})


_SHARED = [name for name in FIXED if name not in Point._fields]


def make_plan(
    run_dir: PathLike,
    preset: str | None = None,
    *,
    stages: Sequence[str] = STAGES,
    checkpoints: Choice = "phases",
    share: str | None = None,
    runs_here: bool = True,
    **changes: Any,
) -> Plan:
    """Takes the arguments of `sweep`. Refuses any that would mix unlike runs in one folder."""
    root = RunFolder(run_dir)
    stages = stages.split(",") if isinstance(stages, str) else stages
    for stage in stages:
        require_known("stage", stage, STAGES)
    choice = read_choice(checkpoints)
    require_not_a_result(root.path)
    if root.config_file.exists():
        raise UserError(f"{root.path} holds a single run: give the sweep another --run_dir")
    manifest, axes = read_manifest(root.path), _take_axes(changes)
    start = preset_settings(preset) if preset else manifest.settings or preset_settings("paper")
    scope = scopes.TRAINING._replace(runs_here=runs_here)
    base = with_inputs(start, changes, scope, stored=manifest.settings)
    varied = [name for name, values in axes.items() if values != [base.values()[name]]]
    scopes.require_effect(base, varied, scope)
    root.require_same(_SHARED, manifest.settings or base, base)

    trains = "train" in stages
    points = grid_points(axes, list(manifest.steps) or [Point.of(base)])
    if not trains:
        _require_begun(root, points, manifest)
        if "steps" in changes and any(manifest.steps.get(p) != changes["steps"] for p in points):
            raise UserError("steps has no effect without training: add train to --stages")
    own = {} if trains and (preset or "steps" in changes) else manifest.steps
    steps = {point: own.get(point, base.training.steps) for point in points}
    estimation = None
    if "estimate" in stages:
        named = base.estimation.values().items()
        estimation = Estimation(choice, {k: v for k, v in named if preset or k in changes})
    runs = []
    for point in share_of(points, share):
        settings = base.changed(point._asdict() | {"steps": steps[point]})
        runs.append(_plan_run(RunFolder(root.path / point.name), settings, trains, estimation))
    return Plan(root.path, base, steps, runs, trains, estimation)


def _take_axes(changes: dict[str, Any]) -> dict[str, list[Any]]:
    """Takes `alphas` or `alpha`, and so on, out of `changes`."""
    axes = {}
    for name in Point._fields:
        if values := take_axis(name, changes.pop(f"{name}s", None), changes, MAX_RUNS):
            axes[name] = values
        elif name in changes:
            axes[name] = read_axis(name, changes.pop(name))
    return axes


def _require_begun(root: RunFolder, points: list[Point], manifest: Manifest) -> None:
    for point in points:
        if point not in manifest.steps and not (root.path / point.name).exists():
            raise UserError(f"{root.path} has no run {point.name}: add train to --stages")


def _plan_run(
    folder: RunFolder, settings: Settings, trains: bool, estimation: Estimation | None
) -> Run:
    """A damaged folder is noted, so that it does not stop the others."""
    if not folder.has_begun:
        require_free_for_a_run(folder)
    try:
        if folder.has_begun:
            settings = settings.changed(folder.settings().estimation.values())
        progress = read_progress(folder, settings)
        rows = folder.table().rows() if estimation else []
    except UserError as error:
        return Run(folder, Progress(settings, 0, set(), None, None), False, 0, str(error))
    check_request(folder, settings)

    to_train = trains and not (progress.trained or progress.diverged)
    left = 0
    if estimation and (to_train or progress.trained):
        _require_checkpoints(folder, progress, estimation.checkpoints)
        left = progress.estimates_left(estimation, rows)
    return Run(folder, progress, to_train, left)


def _require_checkpoints(folder: RunFolder, progress: Progress, choice: Choice) -> None:
    if isinstance(choice, str) or progress.diverged:
        return
    steps = progress.all_checkpoints()
    for step in set(choice) - steps:
        nearest = min(steps, key=lambda other: abs(other - step))
        raise UserError(f"{folder.path} keeps no checkpoint at {step}: the nearest is {nearest}")
