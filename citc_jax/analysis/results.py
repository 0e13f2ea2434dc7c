"""The saved results of a run or a sweep, as tidy frames."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from citc_jax.analysis.estimations import Estimation, name_settings, split_settings
from citc_jax.analysis.reading import Problems, Run, read_run
from citc_jax.analysis.stats.survival import Entry
from citc_jax.config.axes import Point
from citc_jax.errors import UserError
from citc_jax.store.files import PathLike
from citc_jax.store.folder import INIT_DIGEST, RunFolder, find_runs
from citc_jax.store.manifest import read_manifest
from citc_jax.world.phases import DELTA, PHASES

IDENTITY = ["run", "condition", "alpha", "gamma", "seed"]
_NO_VARIANT = {"alpha", "gamma", "seed", "steps", "checkpoints_per_decade"}
_IN_WORLD_NAME = {"layout", "favoured", "wall_density", "levels", "starts", "slip"}


@dataclass(frozen=True, eq=False)
class Results:
    """Every frame starts with the columns `IDENTITY`. Phases are labelled at `delta`."""

    path: Path
    delta: float
    is_sweep: bool
    members: list[Run]  # in the order of α, γ and seed
    problems: list[str]  # what is damaged, absent or suspect

    def __repr__(self) -> str:
        return f"<runs, metrics, estimates and transitions of {len(self.members)} in {self.path}>"

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: its settings, its `last_step`, and whether it has `finished`."""
        rows = [
            run.identity
            | run.settings.values()
            | {"variant": run.variant, "note": run.note}
            | {"last_step": run.metrics["step"].max() if len(run.metrics) else None}
            for run in self.members
        ]
        table = pd.DataFrame(rows).astype({"last_step": "Int64"})
        return table.assign(finished=table["last_step"].fillna(-1).astype(int) >= table["steps"])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The rows of every `metrics.csv`."""
        return stack((run, run.metrics) for run in self.trained)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The rows of every `llc.csv`, with their `phase` and the name of their `setting`."""
        tables = [(run, run.estimates) for run in self.trained if len(run.estimates)]
        if not tables:
            columns = [*IDENTITY, "step", "llc", "llc_stderr", "verdict", "phase", "setting"]
            return pd.DataFrame(columns=columns)
        leading = ["on_distribution", "own_setting"] if self.is_sweep else ["own_setting"]
        table = stack(tables).sort_values(leading, ascending=False, kind="stable")
        table = table.drop(columns="own_setting").reset_index(drop=True)
        return table.assign(setting=name_settings(table))

    @cached_property
    def transitions(self) -> pd.DataFrame:
        """A row for each run and phase: its `outcome`, and the `step` that settled it."""
        rows = [run.identity | entry._asdict() for run in self.trained for entry in run.entries]
        return pd.DataFrame(rows, columns=[*IDENTITY, *Entry._fields])

    @cached_property
    def estimations(self) -> list[Estimation]:
        """A run's own setting comes first, and in a sweep the one on distribution."""
        return split_settings(self.estimates) if len(self.estimates) else []

    @cached_property
    def trained(self) -> list[Run]:
        """The runs that have metrics."""
        return [run for run in self.members if len(run.metrics)]

    @cached_property
    def phases(self) -> tuple[str, ...]:
        """Those that have a meaning in any run's world."""
        return tuple(p for p in PHASES if any(p in run.phases for run in self.trained))

    def ranked(self, estimates: pd.DataFrame | None = None) -> list[Run]:
        """Runs by how much they show: most phases first, then most estimates.

        Given `estimates`, only their runs, and only those count.
        """
        counts = (self.estimates if estimates is None else estimates)["run"].value_counts()
        runs = [run for run in self.trained if estimates is None or run.name in counts]
        return sorted(runs, key=lambda run: (-run.phases_entered, -counts.get(run.name, 0)))


def load(path: PathLike, delta: float = DELTA) -> Results:
    """The results of the run at `path`, or of the runs directly under it.

    A phase holds where the stored distance to it is under `delta`. In a sweep, what is damaged
    is left out, and named in a warning and in `problems`.
    """
    if not (isinstance(delta, numbers.Real) and 0 < float(delta) < 1):
        raise UserError(f"delta must be a number between 0 and 1, not {delta!r}")
    root = RunFolder(path)
    folders = find_runs(path)
    if not folders:
        raise UserError(f"{root.path} is not a run folder or a sweep: it holds no config.json")
    is_sweep = folders[0].path != root.path
    problems = Problems(fatal=not is_sweep)
    runs = [run for folder in folders if (run := read_run(folder, delta, problems))]
    if not any(len(run.metrics) for run in runs):
        raise UserError(f"no run in {root.path} has readable metrics yet: run `citc sweep` on it")
    _set_variants(runs)
    with problems.tolerated():
        asked = {point.name for point in read_manifest(root.path).steps}
        if waiting := asked - {folder.path.name for folder in folders}:
            problems.note(f"{len(waiting)} of the sweep's {len(asked)} runs have not begun")
    runs.sort(key=lambda r: (r.variant, Point.of(r.settings)))
    seen: dict[str, Run] = {}
    for run in runs:
        if (first := seen.setdefault(run.title, run)) is not run:
            problems.note(f"{run.name} repeats the seed of {first.name}: statistics count both")
    return Results(root.path, float(delta), is_sweep, runs, problems.messages)


def stack(tables: Iterable[tuple[Run, pd.DataFrame]]) -> pd.DataFrame:
    """One frame from a table of each run, with the columns `IDENTITY` in front."""
    runs, frames = zip(*tables, strict=True)
    identities = pd.DataFrame([run.identity for run in runs])
    repeated = identities.loc[identities.index.repeat([len(frame) for frame in frames])]
    return repeated.reset_index(drop=True).join(pd.concat(frames, ignore_index=True))


def _set_variants(runs: list[Run]) -> None:
    """Names the other training settings in which runs differ, so that such runs are not pooled."""
    rows = [
        run.settings.task.values()
        | run.settings.training.values()
        | {"init_weights": str(run.config.get(INIT_DIGEST))[:8]}
        | {"origin": _origin(run)}
        | {"world": run.settings.task.world_name}
        for run in runs
    ]
    names = [name for name in rows[0] if name not in _NO_VARIANT | _IN_WORLD_NAME]
    varying = [name for name in names if len({row[name] for row in rows}) > 1]
    for run, row in zip(runs, rows, strict=True):
        run.variant = ", ".join(f"{name}={row[name]}" for name in varying)


def _origin(run: Run) -> str:
    if parent := run.folder.parent():
        return f"branch at {parent.step}"
    return "imported" if run.folder.is_imported() else "trained"
