"""Reading one run folder for analysis."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citc_jax.analysis.estimations import DISTRIBUTION, target_name
from citc_jax.analysis.scenes import Scenes, read_scenes
from citc_jax.analysis.stats.survival import ENTERED, Entry, phase_entries
from citc_jax.config.settings import IMPLIED, ROOM, Settings
from citc_jax.errors import UserError, first_line
from citc_jax.store.files import read_arrays
from citc_jax.store.folder import RunFolder, made_with
from citc_jax.store.standing import read_failure, read_latest
from citc_jax.world.grid import NUM_ACTIONS
from citc_jax.world.phases import label_phases, measured_phases

log = logging.getLogger(__name__)

_METRICS = ["regret", "distance_3", "weight_norm"]
_CORNER_METRICS = ["distance_1", "distance_2b"]
"""These are empty in a world that lacks their phases."""
_ESTIMATES = ["llc", "llc_stderr", "llc_regret", "llc_ceiling", "ceiling_share", "r_hat"]


@dataclass
class Problems:
    """Damage is an error in a run that was asked for by itself. In a sweep it is noted."""

    fatal: bool
    messages: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        if message not in self.messages:
            log.warning("%s", message)
            self.messages.append(message)

    @contextlib.contextmanager
    def tolerated(self) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            if self.fatal:
                raise
            self.note(f"left out: {error}")


@dataclass(eq=False)
class Run:
    folder: RunFolder
    config: dict[str, Any]
    settings: Settings
    problems: Problems
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    entries: list[Entry] = field(default_factory=list)
    note: str = ""  # why training stopped or went wrong, if it did
    variant: str = ""  # what else than α, γ and the seed sets its training apart from other runs'

    @property
    def name(self) -> str:
        return self.folder.path.absolute().name

    @property
    def condition(self) -> str:
        """Runs in one condition differ only in their seeds and lengths."""
        place = target_name((self.settings.alpha, self.settings.gamma))
        return f"{place}, {self.variant}" if self.variant else place

    @property
    def title(self) -> str:
        return f"{self.condition}, seed {self.settings.seed}"

    @property
    def setup(self) -> str:
        """The world and the network, as far as they differ from the paper's."""
        settings, size = self.settings, self.settings.grid_size
        named = [settings.world_name, settings.network, settings.activation]
        usual = (ROOM, IMPLIED["network"], IMPLIED["activation"])
        grid = [] if settings.world else [f"{size}×{size} grid"]
        return ", ".join(grid + [name for name in named if name not in usual])

    @property
    def phases(self) -> tuple[str, ...]:
        """Those that have a meaning in its world."""
        return tuple(entry.phase for entry in self.entries)

    @cached_property
    def scenes(self) -> Scenes | None:
        with self.problems.tolerated():
            return read_scenes(self.folder, self.settings)
        return None

    @property
    def identity(self) -> dict[str, Any]:
        """The first columns of every frame."""
        own = {name: getattr(self.settings, name) for name in ("alpha", "gamma", "seed")}
        return {"run": self.name, "condition": self.condition, **own}

    @property
    def phases_entered(self) -> int:
        return sum(entry.outcome == ENTERED for entry in self.entries)

    def policy_rows(self) -> pd.DataFrame:
        """The metrics of the steps that have a policy file, indexed by step."""
        return self.metrics[self.metrics["step"].isin(self.folder.policy_steps())].set_index("step")

    def policy(self, step: int) -> np.ndarray | None:
        """[goal, cell, action], or None if it has no scenes, or damage that is tolerated."""
        if not self.scenes:
            return None
        path = self.folder.policy_file(step)
        shape = len(self.scenes.cheese), len(self.scenes.squares), NUM_ACTIONS
        with self.problems.tolerated():
            policy = read_arrays(path).get("policy", np.empty(0))
            if policy.shape != shape or policy.dtype.kind != "f":
                raise UserError(f"{path} is damaged: it holds no policy for this grid")
            return np.nan_to_num(policy.astype(np.float32))
        return None


def read_run(folder: RunFolder, delta: float, problems: Problems) -> Run | None:
    """As much of a run as is there and can be read. None if not even its settings can."""
    run = None
    with problems.tolerated():
        run = Run(folder, folder.config(), folder.settings(), problems)
        with problems.tolerated():
            run.note = _note(folder)
        if problems.fatal or folder.metrics_file.exists():
            run.metrics = _metrics(folder, delta)
            steps, labels = (run.metrics[name].to_numpy() for name in ("step", "phase"))
            run.entries = phase_entries(steps, labels, measured_phases(run.metrics))
            if folder.llc_file.exists():
                run.estimates = _estimates(run)
    return run


def _note(folder: RunFolder) -> str:
    failure, latest = read_failure(folder), read_latest(folder)
    return failure.reason if failure else "collapsed" if latest and latest.collapsed else ""


def _metrics(folder: RunFolder, delta: float) -> pd.DataFrame:
    """The rows before any divergence, labelled at `delta`."""
    metrics = folder.metrics()
    numbers = _numbers(metrics, _METRICS + _CORNER_METRICS, folder.metrics_file)
    finite = np.isfinite(numbers[_METRICS]).all(axis="columns")
    metrics = metrics[finite.cummin()]
    if metrics.empty or not (np.diff(metrics["step"]) > 0).all():
        raise UserError(f"{folder.metrics_file} is damaged: its steps are missing or out of order")
    return metrics.assign(phase=label_phases(dict(metrics), delta=delta))


def _estimates(run: Run) -> pd.DataFrame:
    table, settings = run.folder.estimates(), run.settings
    numbers = _numbers(table, _ESTIMATES, run.folder.llc_file)
    if table[["verdict", "llc_alpha", "llc_gamma"]].isna().any(axis=None):
        raise UserError(f"{run.folder.llc_file} is damaged: a row is incomplete")
    table[_ESTIMATES] = numbers.where(np.isfinite(numbers))
    trained_on = settings.alpha, settings.gamma, settings.world_name
    return table.assign(
        phase=table["step"].map(run.metrics.set_index("step")["phase"]),
        on_distribution=made_with(table, dict(zip(DISTRIBUTION, trained_on, strict=True))),
        other_world=table["llc_world"] != settings.world_name,
        own_setting=made_with(table, settings.estimation()),
    )


def _numbers(table: pd.DataFrame, names: list[str], path: Path) -> Any:
    try:
        return table[names].astype(float)
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error
