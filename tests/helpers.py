"""Small things that several test files need."""

import contextlib
import itertools
import re
import signal
import subprocess
import sys

import jax
import numpy as np

from citc_jax import pacing

CITC = [sys.executable, "-m", "citc_jax"]
SMALL = {"preset": "smoke", "network": "mlp", "steps": 2, "protocol": "published"}
SMALL_FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


def citc(*arguments, **options):
    """Runs the command in a process of its own."""
    command = [*CITC, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def flat(tree):
    return np.concatenate([np.ravel(np.asarray(x, np.float64)) for x in jax.tree.leaves(tree)])


def relative_error(tree, reference):
    return np.linalg.norm(flat(tree) - flat(reference)) / np.linalg.norm(flat(reference))


def contents(folder):
    """Every file's bytes, to show that nothing was changed."""
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@contextlib.contextmanager
def interrupt_after(blocks, monkeypatch):
    """Makes every block one step long, and presses Ctrl-C during the given one."""
    block, counter = pacing.Pacer.block, itertools.count(1)

    def counted(self, limit):
        if next(counter) == blocks:
            signal.raise_signal(signal.SIGINT)
        return block(self, 1)

    with monkeypatch.context() as patch:
        patch.setattr(pacing.Pacer, "block", counted)
        yield


def chatter(stderr):
    """The lines that are neither our progress nor word of slow work."""
    return [x for x in stderr.splitlines() if not re.match(r"\s*$|train|estimat|.* s so far\)", x)]
