"""Times slip and gymnax's worlds. Prints a Markdown table. It needs the extra `gymnax`.

python experiments/benchmarks/worlds.py [NAME ...]
"""

import functools
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import jax

from citc_jax.bench.table import update_seconds
from citc_jax.config.settings import Settings
from citc_jax.gym.finite import from_gymnax
from citc_jax.runtime.backend import start_backend
from citc_jax.runtime.build import fresh_params
from citc_jax.runtime.inputs import with_inputs
from citc_jax.runtime.worlds import task_of


def in_gymnax(name: str, **params: Any) -> dict[str, Any]:
    return {"world": from_gymnax(name, params)}


WORLDS: dict[str, Callable[[], dict[str, Any]]] = {
    "room": dict,
    "room, slip 0.2": lambda: {"slip": 0.2},
    "room, MLP": lambda: {"network": "mlp"},
    "room, MLP, slip 0.2": lambda: {"network": "mlp", "slip": 0.2},
    "Catch": functools.partial(in_gymnax, "Catch-bsuite"),
    "DeepSea": functools.partial(in_gymnax, "DeepSea-bsuite"),
    "FourRooms": functools.partial(in_gymnax, "FourRooms-misc"),
    "FourRooms, any start and goal": functools.partial(
        in_gymnax, "FourRooms-misc", resample_init_pos=True, resample_goal_pos=True
    ),
}
COLUMNS = ["world", "table rows", "steps", "enumeration (s)", "an update (ms)"]


def measure(changes: Callable[[], dict[str, Any]]) -> list[str]:
    """At the paper's settings. Enumeration runs from nothing to the best returns."""
    jax.clear_caches()
    start = time.perf_counter()
    settings = with_inputs(Settings(), changes())
    task = task_of(settings.task)
    enumeration = time.perf_counter() - start
    update = update_seconds(fresh_params(settings), settings)
    sizes = f"{task.best_return.size:,}", str(task.horizon)
    return [*sizes, f"{enumeration:.1f}", f"{1000 * update:.1f}"]


def main(*names: str) -> None:
    start_backend()
    importlib.import_module("gymnax")  # Its import is no part of an enumeration.
    print("|", " | ".join(COLUMNS), "|\n| --- |" + " ---: |" * (len(COLUMNS) - 1))
    for name in names or WORLDS:
        print("|", " | ".join([name, *measure(WORLDS[name])]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
