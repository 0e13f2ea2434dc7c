"""What is done, running, failed or left, in a run or a sweep. It writes nothing."""

import csv
import fcntl
from collections.abc import Mapping
from typing import Any

import pandas as pd

from citc_jax.config.axes import Point
from citc_jax.config.settings import IMPLIED
from citc_jax.errors import UserError
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder, find_runs
from citc_jax.store.manifest import Estimation, Manifest, read_manifest
from citc_jax.store.standing import FAILED
from citc_jax.store.upgrade import upgraded_row
from citc_jax.sweeps.progress import Progress, read_progress

_COUNTS = ["seed", "step", "steps", "estimates", "not_ok", "estimates_left"]
_COLUMNS = ["run", "state", "alpha", "gamma", *_COUNTS[:3], "regret", "phase", *_COUNTS[3:], "note"]


def status(path: PathLike) -> pd.DataFrame:
    """A row for each run in the folder `path`, and for each that a sweep has yet to begin."""
    root = RunFolder(path).path
    manifest = read_manifest(root)
    asked = {point.name: point for point in manifest.steps}
    folders = {name: RunFolder(root / name) for name in asked}
    folders |= {run.path.absolute().name: run for run in find_runs(root)}
    if not folders:
        raise UserError(f"{root} holds no run and no sweep")
    rows = []
    for name, folder in folders.items():
        point = asked.get(name)
        try:
            rows.append({"run": name} | _row(folder, point, manifest))
        except UserError as error:
            place = point._asdict() if point else {}
            rows.append({"run": name, "state": FAILED, "note": str(error), **place})
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COUNTS, "Int64"))
    return table.sort_values([*Point._fields, "run"], ignore_index=True)


def _row(folder: RunFolder, point: Point | None, manifest: Manifest) -> dict[str, Any]:
    begun = folder.config_file.exists()
    if begun or not (point and manifest.settings):
        settings = folder.settings()
    else:
        settings = manifest.settings.changed(point._asdict() | {"steps": 0})
    estimations = [Estimation("phases", {})]  # What `citc estimate` would do.
    if point:
        estimations = [e for e, names in manifest.estimations if folder.path.name in names]
        if manifest.steps[point] > settings.steps:
            settings = settings.changed({"steps": manifest.steps[point]})
    progress, estimates = read_progress(folder, settings), _estimates(folder)
    left = 0
    for checkpoints, changes in estimations:
        values = (settings.changed(changes) if changes else settings).estimation()
        finished = {int(row["step"]) for row in estimates if _made_with(row, values)}
        left += progress.estimates_left(checkpoints, finished)
    latest, failure = progress.latest, progress.failure
    return Point.of(settings)._asdict() | {
        "state": "running" if _is_locked(folder) else _state(progress, left),
        "step": progress.step,
        "steps": settings.steps,
        "regret": latest.regret if latest else None,
        "phase": latest.phase if latest else None,
        "estimates": len(estimates),
        "not_ok": sum(row["verdict"] != "ok" for row in estimates),
        "estimates_left": left,
        "note": failure.reason if failure else "collapsed" if latest and latest.collapsed else "",
    }


def _state(progress: Progress, estimates_left: int) -> str:
    if progress.failure:
        return progress.failure.state
    if progress.trained:
        return "trained" if estimates_left else "done"
    return "stopped" if progress.step else "waiting"


def _estimates(folder: RunFolder) -> list[dict[str, str]]:
    """The rows of `llc.csv` as text. Through pandas they would cost more than all the rest."""
    try:
        with folder.llc_file.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, restval=""))
    except FileNotFoundError:
        return []
    except (ValueError, csv.Error) as error:
        raise UserError(f"{folder.llc_file} is damaged: it is not a table") from error
    if not all(row.get("step", "").isdecimal() and "verdict" in row for row in rows):
        raise UserError(f"{folder.llc_file} is damaged: it lacks a step or a verdict")
    try:
        return [row if "chain_length" in row else upgraded_row(row) for row in rows]
    except (KeyError, ValueError) as error:
        raise UserError(f"{folder.llc_file} is damaged: it lacks the chains' length") from error


def _made_with(row: Mapping[str, str], values: Mapping[str, Any]) -> bool:
    return all(str(row.get(name, IMPLIED.get(name))) == str(x) for name, x in values.items())


def _is_locked(folder: RunFolder) -> bool:
    try:
        with (folder.path / ".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
