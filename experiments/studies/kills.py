"""Kills a smoke sweep with SIGKILL at random moments, and compares its end with an unbroken one's.

python experiments/studies/kills.py [--kills=20] [--seed=0]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

import citc_jax
from citc_jax.store.files import digest, read_arrays
from citc_jax.store.folder import find_runs

FLAGS = ["--preset=smoke", "--alphas=0,0.4", "--seeds=0-2", "--stages=train,estimate"]


def start(path: Path, flags: Sequence[str]) -> subprocess.Popen:
    command = [sys.executable, "-m", "citc_jax", "sweep", f"--run_dir={path}", *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def files_made(path: Path) -> int:
    """A measure of progress: a file for each checkpoint, and one for each estimate."""
    patterns = "*/policies/[!.]*.npz", "*/chains/[!.]*.npz"
    return sum(len(list(path.glob(pattern))) for pattern in patterns)


def kill_at(path: Path, flags: Sequence[str], files: int, delay: float) -> None:
    """Starts the sweep, and kills it `delay` seconds after it has made this many files."""
    with start(path, flags) as process:
        while process.poll() is None and files_made(path) < files:
            time.sleep(0.01)
        time.sleep(delay)
        process.kill()
    if process.returncode != -signal.SIGKILL:
        raise RuntimeError(f"the sweep ended by itself, with status {process.returncode}")


def moments(total_files: int, kills: int, seed: int) -> Iterator[tuple[int, float]]:
    """Points of progress, spread over all the work, each with a delay. Every fifth is a start-up.

    A clock alone would put nearly all kills in the start-up, which is most of a smoke sweep.
    """
    chance = random.Random(seed)
    for number, files in enumerate(sorted(chance.sample(range(1, total_files - 3), kills)), 1):
        yield (0, chance.uniform(0, 5)) if number % 5 == 0 else (files, chance.uniform(0, 0.2))


def results(path: Path) -> dict[str, str]:
    """Each table's text, and a hash of the arrays of each policy, trace and checkpoint."""
    found = {}
    for run in find_runs(path):
        name = run.path.name
        for file in [*run.path.glob("*.csv"), *run.path.glob("*.json")]:
            found[f"{name}/{file.name}"] = file.read_text()
        for file in [*run.policies.glob("[!.]*"), *run.chains.glob("*.npz")]:
            found[f"{name}/{file.name}"] = digest(read_arrays(file).values())
        for step in run.checkpoints.steps():
            found[f"{name}/{step}"] = digest(jax.tree.leaves(run.checkpoints.restore(step)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        if start(unbroken, FLAGS).wait():
            sys.exit("the unbroken sweep failed")
        print("kill,files,delay,updates_saved,estimates_saved")
        planned = moments(files_made(unbroken), options.kills, options.seed)
        for number, (files, delay) in enumerate(planned, 1):
            kill_at(broken, FLAGS, files, delay)
            updates, estimates = citc_jax.status(broken)[["step", "estimates"]].sum()
            print(f"{number},{files},{delay:.2f},{updates},{estimates}", flush=True)
        if start(broken, FLAGS).wait():
            sys.exit("the resumed sweep failed")
        expected, found = results(unbroken), results(broken)
    differing = sorted({name for name, _ in expected.items() ^ found.items()})
    print(f"{len(expected)} results compared, {len(differing)} differ", *differing, file=sys.stderr)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
