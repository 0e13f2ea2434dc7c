"""Trains several seeds in one process, and prints a CSV row for each phase of each.

python experiments/seeds.py RUN_DIR --preset=demo --seeds 0 7 [--estimate] [--precision=tf32]
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

import citc_jax
from citc_jax.analysis.summary import estimate_table, phase_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("--preset", default="demo")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 7], metavar=("FIRST", "LAST"))
    parser.add_argument("--steps", type=int)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--estimate", action="store_true", help="add each phase's mean LLC")
    options = parser.parse_args()

    changes = {"precision": options.precision} | ({"steps": options.steps} if options.steps else {})
    first, last = options.seeds
    for seed in range(first, last + 1):
        run_dir = options.run_dir / f"seed{seed}"
        metrics = citc_jax.train(run_dir, options.preset, seed=seed, **changes)
        table = phase_table(metrics)
        if options.estimate:
            by_phase = estimate_table(citc_jax.estimate(run_dir), metrics).groupby("phase")
            means = by_phase.agg(llc=("llc", "mean"), verdicts=("verdict", " ".join))
            table = table.join(means, on="phase")
        table = pd.concat([pd.Series(seed, table.index, name="seed"), table], axis="columns")
        table.to_csv(sys.stdout, index=False, header=seed == first, float_format="%.4g")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
