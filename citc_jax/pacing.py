"""The host's side of a long computation: block sizes, progress, and when to save or stop."""

import contextlib
import functools
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

BLOCK_SECONDS = 0.5
"""About how long one dispatch lasts, and so how long an interrupt waits."""
MAX_GROWTH = 8
"""From one block to the next, since steps may grow dearer as a chain tunes itself."""
SAVE_SECONDS = 45.0
"""Work is saved at the first pause this long after the last save."""
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
"""Those that wait for a save. A scheduler's job adds the one that warns of its time limit."""


QUIET_SECONDS = (8.0, 30.0)
"""Silent work says what it is after the first of these, and again after each of the second."""

log = logging.getLogger(__name__)


class Paused(Exception):
    """Leaves a `paced` computation whose work is saved, after a signal asked it to stop."""


class Pacer:
    """Sizes blocks by the clock. Results do not depend on the sizes."""

    def __init__(self, bar: tqdm, max_block: int) -> None:
        self.bar, self._is_shown = bar, not bar.disable
        self.interrupt: int | None = None  # the signal that asked to stop
        self._max_block = max_block
        self._block = 1
        self._saved_at = time.monotonic()

    def start_small(self) -> None:
        """Before work whose steps may take longer than the last ones did."""
        self._block = 1

    @contextlib.contextmanager
    def block(self, limit: int) -> Iterator[int]:
        """Gives the number of steps to take now, at most `limit`, and times them."""
        count, start = min(self._block, limit), time.monotonic()
        with under_way(f"{self.bar.desc}: compiling, or in a long step" if self._is_shown else ""):
            yield count
        fitting = int(count * BLOCK_SECONDS / max(time.monotonic() - start, 1e-6))
        self._block = max(1, min(fitting, MAX_GROWTH * self._block, self._max_block))
        self.bar.update(count)

    @property
    def save_due(self) -> bool:
        return self.interrupt is not None or time.monotonic() - self._saved_at >= SAVE_SECONDS

    def mark_saved(self) -> None:
        self._saved_at = time.monotonic()


@contextlib.contextmanager
def under_way(what: str) -> Iterator[None]:
    """Logs `what` while the work inside is slow, unless it is empty."""
    start, ended = time.monotonic(), threading.Event()

    def watch() -> None:
        wait, later = QUIET_SECONDS
        while not ended.wait(wait):
            log.info("%s (%.0f s so far)", what, time.monotonic() - start)
            wait = later

    if what:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def quiet_pacer(max_block: int) -> Pacer:
    """One that shows nothing and holds no signal."""
    return Pacer(tqdm(disable=True), max_block)


@contextlib.contextmanager
def paced(
    label: str, unit: str, *, done: int, total: int | None, max_block: int
) -> Iterator[Pacer]:
    """A pacer with a progress bar, which is hidden if `label` is empty.

    Ctrl-C and SIGTERM are held until the caller has saved and left. A second signal is not held.
    """
    interval = 0.2 if sys.stderr.isatty() else 30  # Keeps log files short.
    make_bar = tqdm if label else functools.partial(tqdm, disable=True)
    bar = make_bar(
        desc=label,
        unit=unit,
        initial=done,
        total=total,
        mininterval=interval,
        maxinterval=interval,
        miniters=1,
        dynamic_ncols=True,
    )
    pacer = Pacer(bar, max_block)
    handlers: dict[int, Any] = {}

    def release() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _frame: Any) -> None:
        pacer.interrupt = number
        release()

    if threading.current_thread() is threading.main_thread():
        handlers.update({n: signal.signal(n, hold) for n in STOP_SIGNALS})
    try:
        with bar, contextlib.suppress(Paused):
            yield pacer
    finally:
        release()
    if pacer.interrupt is not None:
        signal.raise_signal(pacer.interrupt)
        raise KeyboardInterrupt  # Only if the caller's own handler returned.
