"""Times `citc status`, as a whole process, on copies of a finished run. Prints CSV.

python experiments/benchmarks/status_scaling.py RUN_DIR [--runs 1 1000 2000 4000]
"""

import argparse
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from citc_jax.config.axes import Point
from citc_jax.store.folder import RunFolder
from citc_jax.store.manifest import Estimation, editing_manifest
from citc_jax.store.provenance import write_provenance
from citc_jax.timing import seconds


def grow(sweep: Path, source: RunFolder, runs: int) -> None:
    """Adds copies until there are `runs`. What `status` never opens is a link, or is empty."""
    settings, checkpoints = source.settings(), source.checkpoints.kept()
    provenance = source.provenance()
    assert provenance
    with editing_manifest(sweep) as manifest:
        manifest.settings = settings
        for seed in range(len(manifest.steps), runs):
            point = Point.of(settings)._replace(seed=seed)
            copy = RunFolder(sweep / point.name)
            copy.write_config(settings.changed({"seed": seed}), {})
            copy.metrics_file.symlink_to(source.metrics_file.absolute())
            fixed = provenance.settings | {"seed": seed}
            write_provenance(copy.path, provenance._replace(settings=fixed))
            for name in ("llc.csv", "latest.json", ".lock"):
                (copy.path / name).write_bytes((source.path / name).read_bytes())
            for step in checkpoints:
                (copy.checkpoints.directory / str(step)).mkdir(parents=True)
            manifest.steps[point] = settings.training.steps
            manifest.add_estimation(Estimation("phases", {}), {point.name})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=RunFolder)
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 1000, 2000, 4000])
    options = parser.parse_args()
    print("runs,seconds")
    with tempfile.TemporaryDirectory() as sweep:
        command = [sys.executable, "-m", "citc_jax", "status", f"--run_dir={sweep}"]
        status = functools.partial(subprocess.run, command, check=True, capture_output=True)
        for runs in sorted(options.runs):
            grow(Path(sweep), options.run_dir, runs)
            print(f"{runs},{seconds(status):.2f}", flush=True)


if __name__ == "__main__":
    main()
