"""Orbax checkpoints of a learner.

`checkpoints/<step>` is kept for good. `checkpoints/<step>.resume` guards the work between two of
those, and goes when a later checkpoint is complete.
"""

import re
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from citc_jax.agent.network import Params
from citc_jax.agent.updates import TrainState, init_state
from citc_jax.errors import UserError, first_line
from citc_jax.store.files import digest
from citc_jax.store.folder import RunFolder

_NAME = re.compile(r"(\d+)(\.resume)?")


class Checkpoints:
    def __init__(self, folder: RunFolder, shapes: Params) -> None:
        self._directory = folder.checkpoints
        self._shapes = shapes

    def steps(self) -> list[int]:
        """The steps that can be restored, in order."""
        found = self._found()
        return sorted({step for step in found if self.is_kept(step) or step == max(found)})

    def is_kept(self, step: int) -> bool:
        return self._path(step, keep=True).is_dir()

    def resolve(self, step: int | None) -> int:
        """`step` if it has a checkpoint, or the latest for None."""
        steps = self.steps()
        if not steps:
            raise UserError(f"{self._directory.parent} has no checkpoints yet: run `citc train`")
        if step is not None and step not in steps:
            nearest = sorted(sorted(steps, key=lambda other: abs(other - step))[:3])
            raise UserError(f"no checkpoint at step {step}: the nearest are at {nearest}")
        return steps[-1] if step is None else step

    def save(self, learner: TrainState, *, keep: bool) -> None:
        """Saves atomically, then clears what this checkpoint makes needless."""
        step = int(learner.step)
        path = self._path(step, keep=keep)
        try:
            with _checkpointer() as checkpointer:
                checkpointer.save(path.resolve(), _sealed(jax.device_get(learner)))
        except ValueError as error:  # How TensorStore reports a full disk.
            raise OSError(f"could not write {path}: {first_line(error)}") from error
        for pattern in ("*.resume", "*.orbax-checkpoint-tmp*"):
            for stale in set(self._directory.glob(pattern)) - {path}:
                shutil.rmtree(stale)

    def restore(self, step: int) -> TrainState:
        """The learner as NumPy arrays, which belong to no device."""
        path = self._path(step, keep=self.is_kept(step))
        shapes = jax.eval_shape(init_state, self._shapes)
        target = _sealed(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes))
        advice = "restore it from a copy, or delete it to go on from an earlier one"
        try:
            with _checkpointer() as checkpointer:
                restored = checkpointer.restore(path.resolve(), target)
        except Exception as error:  # Orbax raises many types, bare `Exception` among them.
            raise UserError(f"checkpoint {path} is damaged: {advice}") from error
        learner = restored["learner"]
        if learner.step != step or np.any(restored["sha256"] != _sealed(learner)["sha256"]):
            raise UserError(f"checkpoint {path} is damaged (wrong checksum or step): {advice}")
        return learner

    def _found(self) -> list[int]:
        names = (_NAME.fullmatch(path.name) for path in self._directory.glob("*"))
        return [int(name[1]) for name in names if name]

    def _path(self, step: int, *, keep: bool) -> Path:
        return self._directory / (str(step) if keep else f"{step}.resume")


def _checkpointer() -> ocp.Checkpointer:
    return ocp.Checkpointer(ocp.StandardCheckpointHandler())


def _sealed(learner: TrainState) -> dict[str, Any]:
    """The learner with a checksum: Orbax would restore some damaged bytes without complaint."""
    checksum = bytes.fromhex(digest(jax.tree.leaves(learner)))
    return {"learner": learner, "sha256": np.frombuffer(checksum, np.uint8)}
