"""What is done, running, failed or left, in a run or a sweep. It writes nothing."""

from typing import Any

import pandas as pd

from citc_jax.config.axes import Point
from citc_jax.errors import UserError
from citc_jax.store.files import PathLike
from citc_jax.store.folder import RunFolder, find_runs
from citc_jax.store.locks import has_writer
from citc_jax.store.manifest import Estimation, Manifest, read_manifest
from citc_jax.store.standing import FAILED, note_of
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
    if folder.has_begun or not (point and manifest.settings):
        settings = folder.settings()
    else:
        settings = manifest.settings.changed(point._asdict() | {"steps": 0})
    estimations = [Estimation("phases", {})]  # What `citc estimate` would do.
    if point:
        estimations = [e for e, names in manifest.estimations if folder.path.name in names]
        if manifest.steps[point] > settings.training.steps:
            settings = settings.changed({"steps": manifest.steps[point]})
    progress, estimates = read_progress(folder, settings), folder.table().rows()
    left = sum(progress.estimates_left(estimation, estimates) for estimation in estimations)
    latest = progress.latest
    return Point.of(settings)._asdict() | {
        "state": "running" if has_writer(folder.path) else _state(progress, left),
        "step": progress.step,
        "steps": settings.training.steps,
        "regret": latest.regret if latest else None,
        "phase": latest.phase if latest else None,
        "estimates": len(estimates),
        "not_ok": sum(row["verdict"] != "ok" for row in estimates),
        "estimates_left": left,
        "note": note_of(latest, progress.failure),
    }


def _state(progress: Progress, estimates_left: int) -> str:
    if progress.failure:
        return progress.failure.state
    if progress.trained:
        return "trained" if estimates_left else "done"
    return "stopped" if progress.step else "waiting"
