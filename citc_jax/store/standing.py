"""Two small files in a run folder, which tell how it stands without a pass over its metrics."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from citc_jax.errors import UserError
from citc_jax.store.files import write_text
from citc_jax.store.folder import RunFolder

DIVERGED, FAILED = "diverged", "failed"
FILES = _LATEST, _FAILURE = "latest.json", "failure.json"


class Latest(NamedTuple):
    """A digest of `metrics.csv` at a checkpoint."""

    step: int
    regret: float
    phase: str
    collapsed: bool
    phase_steps: list[int]  # the checkpoints that `phases` picks
    staircase_steps: list[int] | None = None  # likewise; format 1 did not store them


class Failure(NamedTuple):
    state: str  # `DIVERGED`, which is final, or `FAILED`, which a sweep tries again
    reason: str


def write_latest(folder: RunFolder, latest: Latest) -> None:
    write_text(folder.path / _LATEST, json.dumps(latest._asdict()) + "\n")


def read_latest(folder: RunFolder) -> Latest | None:
    return _read(folder.path / _LATEST, Latest)


def write_failure(folder: RunFolder, state: str, reason: str) -> None:
    write_text(folder.path / _FAILURE, json.dumps(Failure(state, reason)._asdict()) + "\n")


def read_failure(folder: RunFolder) -> Failure | None:
    return _read(folder.path / _FAILURE, Failure)


def clear_failure(folder: RunFolder) -> None:
    (folder.path / _FAILURE).unlink(missing_ok=True)


def note_of(latest: Latest | None, failure: Failure | None) -> str:
    """Why training stopped or went wrong, if it did."""
    return failure.reason if failure else "collapsed" if latest and latest.collapsed else ""


def _read(file: Path, kind: type) -> Any:
    try:
        return kind(**json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is damaged: delete it") from error
