"""`sweep.json`: all that has been asked of a sweep, whether or not it has begun."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from citc_jax.config.axes import Point
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError, first_line
from citc_jax.store.files import write_json
from citc_jax.store.upgrade import upgraded_changes, upgraded_settings

FILE, VERSION = "sweep.json", 2


class Estimation(NamedTuple):
    """The arguments of `estimate`."""

    checkpoints: str | list[int]
    changes: dict[str, Any]


@dataclass
class Manifest:
    settings: Settings | None = None  # what new runs start from
    steps: dict[Point, int] = field(default_factory=dict)  # of each run
    estimations: list[tuple[Estimation, set[str]]] = field(default_factory=list)  # with run names

    def add_estimation(self, estimation: Estimation, names: set[str]) -> None:
        for other, listed in self.estimations:
            if other == estimation:
                listed |= names
                return
        self.estimations.append((estimation, names))


def read_manifest(path: Path) -> Manifest:
    """That of the sweep in the folder `path`, or an empty one."""
    file = path / FILE
    if not file.exists():
        return Manifest()
    try:
        saved = json.loads(file.read_bytes())
        if saved["format_version"] > VERSION:
            raise ValueError("it is from a later citc_jax")
        is_old = saved["format_version"] == 1
        settings = Settings.of(**(upgraded_settings if is_old else dict)(saved["settings"]))
        for asked in saved["llc"] * is_old:
            asked["changes"] = upgraded_changes(asked["changes"], settings.estimation)
        return Manifest(
            settings,
            {Point(*point): int(steps) for *point, steps in saved["runs"]},
            [(Estimation(e["checkpoints"], e["changes"]), set(e["runs"])) for e in saved["llc"]],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file} cannot be read ({first_line(error)}): move it away, and give the sweep's flags"
        ) from error


@contextlib.contextmanager
def editing_manifest(path: Path) -> Iterator[Manifest]:
    """The manifest, to change. Processes that share a sweep take turns."""
    path.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path / ".sweep.lock"):
        manifest = read_manifest(path)
        yield manifest
        assert manifest.settings
        saved = {
            "format_version": VERSION,
            "settings": manifest.settings.values(),
            "runs": [[*point, steps] for point, steps in sorted(manifest.steps.items())],
            "llc": [e._asdict() | {"runs": sorted(names)} for e, names in manifest.estimations],
        }
        write_json(path / FILE, saved)
