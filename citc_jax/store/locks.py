"""One writer at a time in a folder. The system frees a lock when its holder dies."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from citc_jax.errors import BusyError, UserError

PATIENCE_SECONDS = 30
"""For those that only look at a lock, each of which holds it for a moment."""


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and keeps other writers out of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise UserError(f"{folder} cannot be a folder: a file is in its way") from error
    lock, deadline = filelock.FileLock(folder / ".lock"), time.monotonic() + PATIENCE_SECONDS
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.02, poll_interval=0.002)
        except filelock.Timeout:
            if has_writer(folder) or time.monotonic() > deadline:
                raise BusyError(f"{folder} is in use by another process") from None
    try:
        yield
    finally:
        lock.release()


def has_writer(folder: Path) -> bool:
    try:
        with (folder / ".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
