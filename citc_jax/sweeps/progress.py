"""How far one run has got, from its smallest files."""

import math
from typing import NamedTuple

from citc_jax.config.settings import Settings
from citc_jax.store.estimates import Row, setting_id
from citc_jax.store.folder import RunFolder
from citc_jax.store.manifest import Estimation
from citc_jax.store.standing import DIVERGED, Failure, Latest, read_failure, read_latest
from citc_jax.training.schedule import (
    PICKS_AT_MOST,
    STAIRCASE_POINTS,
    latest_of,
    planned_steps,
    scheduled_steps,
)


class Progress(NamedTuple):
    settings: Settings  # with the steps that the run is to have
    step: int  # of the latest checkpoint, or 0
    kept: set[int]  # the permanent checkpoints
    latest: Latest | None
    failure: Failure | None

    @property
    def diverged(self) -> bool:
        return self.failure is not None and self.failure.state == DIVERGED

    @property
    def trained(self) -> bool:
        return self.step >= self.settings.training.steps and self.step in self.kept

    def all_checkpoints(self) -> set[int]:
        """Those that it will have kept once it is trained."""
        return self.kept.union(
            step for step in scheduled_steps(self.settings.training) if step >= self.step
        )

    def estimates_left(self, estimation: Estimation, rows: list[Row]) -> int:
        """How many of the chosen checkpoints have none of `rows`. A bound, until it is trained."""
        if self.diverged:
            return 0
        choice, changes = estimation
        wanted = setting_id(
            (self.settings.changed(changes) if changes else self.settings).of_estimate()
        )
        finished = {row["step"] for row in rows if row["setting_id"] == wanted}
        if not isinstance(choice, str):
            return len(set(choice) - finished)
        if choice == "all":
            return len(self.all_checkpoints() - finished)
        sparse = choice == "phases"
        if self.trained and self.latest:
            picks = self.latest.phase_steps if sparse else self.latest.staircase_steps
            return len(set(picks or ()) - finished)
        most = PICKS_AT_MOST if sparse else STAIRCASE_POINTS
        return min(most, len(scheduled_steps(self.settings.training)))


def read_progress(folder: RunFolder, settings: Settings) -> Progress:
    kept, step = set(folder.checkpoints.kept()), max(folder.checkpoints.steps(), default=0)
    latest = read_latest(folder)
    picks = latest.staircase_steps if latest and latest.step == step else None
    digested = picks is not None and kept.issuperset(picks)
    if kept and not digested:  # Format 1, a save in progress, or deleted checkpoints.
        metrics = folder.metrics()
        metrics = metrics[metrics["step"] <= step]
        candidates = kept.intersection(planned_steps(folder, settings.training))
        collapsed = bool(latest and latest.step == step and latest.collapsed)
        limit = -math.inf if collapsed else math.inf
        latest = latest_of(metrics, candidates, limit) if len(metrics) else None
    return Progress(settings, step, kept, latest, read_failure(folder))
