"""TensorBoard logs: a copy of each run's tables, in `tensorboard/<run>` beside the runs."""

import contextlib
import importlib.util
import itertools
from collections.abc import Iterator
from typing import Any

import pandas as pd

from citc_jax.agent.metrics import METRICS
from citc_jax.errors import UserError
from citc_jax.store.folder import RunFolder


def require_tensorboard() -> None:
    if not importlib.util.find_spec("tensorboardX"):
        raise UserError("TensorBoard logs need tensorboardX: install the tensorboard extra")


class Board:
    """A run's log. Its first write replaces any earlier log, so a resume repeats no step."""

    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.path.parent / "tensorboard" / folder.path.name
        self._folder = folder
        self._writes = itertools.count()
        self._last_step = -1

    def update(self, metrics: pd.DataFrame) -> None:
        """Logs the rows that are new, and at first the run's estimates too."""
        rows = metrics[metrics["step"] > self._last_step]
        with self._writer() as writer:
            if self._last_step < 0:
                _add_estimates(writer, self._folder.table().frame())
            for name in METRICS:
                for step, value in rows.set_index("step")[name].dropna().items():
                    writer.add_scalar(name, value, step)
        self._last_step = metrics["step"].max()

    @contextlib.contextmanager
    def _writer(self) -> Iterator[Any]:
        """A file for each write, so that a waiting run holds no thread."""
        from tensorboardX import SummaryWriter

        count = next(self._writes)
        if count == 0:
            for ours in self.path.glob("events.out.tfevents.*." + "[0-9]" * 6):
                ours.unlink()
        # The purge makes a TensorBoard that is open forget the log that was replaced.
        options = {"filename_suffix": f".{count:06}", "purge_step": None if count else 0}
        with SummaryWriter(str(self.path.absolute()), **options) as writer:
            yield writer


def refresh_board(folder: RunFolder) -> None:
    """Writes the log anew, if it is older than the run's tables."""
    board = Board(folder)
    tables = [file for file in (folder.metrics_file, folder.table().file) if file.exists()]
    with folder.lock():
        logged = max((file.stat().st_mtime_ns for file in board.path.glob("*")), default=0)
        if any(table.stat().st_mtime_ns >= logged for table in tables):
            board.update(folder.metrics())


def _add_estimates(writer: Any, estimates: pd.DataFrame) -> None:
    """A curve for each estimation setting."""
    by_setting = estimates.groupby("setting_id", sort=False)
    for number, (_, rows) in enumerate(by_setting, 1):
        protocol, alpha, gamma = rows[["protocol", "llc_alpha", "llc_gamma"]].iloc[0]
        for step, llc in rows.set_index("step")["llc"].dropna().items():
            writer.add_scalar(f"llc/{number}_{protocol}_alpha{alpha:g}_gamma{gamma:g}", llc, step)
