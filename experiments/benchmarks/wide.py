"""Times each command, and the Python API, on problems of many shapes. Prints Markdown tables.

python experiments/benchmarks/wide.py [shapes] [features]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator

import features

import citc_jax
from citc_jax.bench.table import update_seconds
from citc_jax.runtime.build import training_estimator
from citc_jax.runtime.worlds import task_of
from citc_jax.store.folder import RunFolder

SHAPES = [  # grid size, environments, horizon
    (7, 96_000, 64),
    (10, 9_600, 256),
    (13, 96, 64),
    (17, 960, 16),
    (21, 9_600, 64),
]
COLUMNS = [
    *("grid", "envs", "horizon", "path", "an update", "train", "resume"),
    *("estimate", "evaluate", "report", "`evaluate()`"),
]


def command_seconds(run_dir: str, *arguments: str) -> float:
    environment = os.environ | {"XDG_CACHE_HOME": f"{run_dir}/cache"}  # Empty at first.
    command = [sys.executable, "-m", "citc_jax", *arguments, f"--run_dir={run_dir}"]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def measure(run_dir: str, grid: int, envs: int, horizon: int) -> list[str]:
    shape = f"--grid_size={grid}", f"--num_envs={envs}", f"--horizon={horizon}"
    chains = ["--checkpoints=2", "--protocol=published", "--chains=2", "--chain_steps=20"]
    chains.append(f"--llc_num_envs={envs // 2}")
    commands = [
        ("train", *shape, "--steps=1"),
        ("train", "--steps=2"),
        ("estimate", *chains),
        ("evaluate",),
        ("report",),
    ]
    times = [command_seconds(run_dir, *command) for command in commands]

    citc_jax.evaluate(run_dir)
    start = time.perf_counter()
    citc_jax.evaluate(run_dir, step=1)
    times.append(time.perf_counter() - start)

    folder = RunFolder(run_dir)
    settings = folder.settings()
    update = update_seconds(folder.checkpoints.restore(2).params, settings)
    path = training_estimator(settings).chosen_path(task_of(settings.task))
    head = [str(grid), f"{envs:,}", str(horizon), path, f"{update:.3g}"]
    return head + [f"{seconds:.1f}" for seconds in times]


def shape_rows() -> Iterator[list[str]]:
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as run_dir:
            yield measure(run_dir, *shape)


def print_table(columns: list[str], rows: Iterable[list[str]]) -> None:
    print("|", " | ".join(columns), "|\n|" + " ---: |" * len(columns))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main(*tables: str) -> None:
    if "shapes" in tables or not tables:
        print_table(COLUMNS, shape_rows())
    if "features" in tables or not tables:
        print_table(features.COLUMNS, features.rows())


if __name__ == "__main__":
    main(*sys.argv[1:])
