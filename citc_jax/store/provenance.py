"""`provenance.json`: what a run was trained with, whatever is later done to its other files."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from citc_jax.errors import UserError
from citc_jax.store.files import write_json

FILE = "provenance.json"


class Parent(NamedTuple):
    """Where a branch comes from."""

    path: str  # from the branch's folder, when it was made
    run_id: str
    step: int
    common_task: dict[str, Any]  # the task settings on which the family's regrets are compared


class Provenance(NamedTuple):
    settings: dict[str, Any]  # those that cannot change
    behaviour: list[float] | None  # of a researcher's own network or world, at fixed weights
    weights_ids: dict[int, str]  # of the checkpoints that were saved since it was begun
    parent: Parent | None = None
    imported: bool = False  # its weights were trained elsewhere


def read_provenance(folder: Path) -> Provenance | None:
    """A run of format 1 has none until it is trained further."""
    try:
        saved = json.loads((folder / FILE).read_bytes())
        ids = {int(step): str(name) for step, name in saved["weights_ids"].items()}
        parent = saved["parent"] and Parent(**saved["parent"])
        fixed = dict(saved["settings"])
        return Provenance(fixed, saved["behaviour"], ids, parent, bool(saved["imported"]))
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{folder / FILE} is damaged: restore it, or move it away") from error


def write_provenance(folder: Path, provenance: Provenance) -> None:
    parent = provenance.parent and provenance.parent._asdict()
    write_json(folder / FILE, provenance._asdict() | {"parent": parent})


def record_weights(folder: Path, step: int, weights_id: str) -> None:
    provenance = read_provenance(folder)
    assert provenance
    provenance.weights_ids[step] = weights_id
    write_provenance(folder, provenance)
