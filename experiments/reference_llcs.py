"""Estimates the LLC at the three reference files, and prints a CSV row for each estimate.

python experiments/reference_llcs.py '{"llc_alpha": 0, "llc_gamma": 0.98}' '{"llc_goals": 1}' ...

Each argument holds the settings in which one set of estimates differs from the paper's.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

import citc_jax

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
COLUMNS = [
    *("phase", "llc_alpha", "llc_goals", "chains", "chain_steps", "precision"),
    *("llc", "llc_stderr", "llc_ceiling", "ceiling_share", "r_hat", "verdict", "seconds"),
]


def main() -> None:
    print(",".join(COLUMNS))
    for changes in map(json.loads, sys.argv[1:] or ["{}"]):
        for phase in ("1", "2b", "3"):
            start = time.perf_counter()
            row = citc_jax.estimate_weights(REFERENCE / f"phase{phase}.npz", **changes)
            row |= {"phase": phase, "seconds": time.perf_counter() - start}
            table = pd.DataFrame([row], columns=COLUMNS)
            print(table.to_csv(index=False, header=False, float_format="%.4g"), end="", flush=True)


if __name__ == "__main__":
    main()
