"""Follows the estimate for a linear network of a million weights. Prints a CSV row every 50 steps.

python experiments/studies/million_weights.py > experiments/results/million_weights.csv
"""

import sys
import time

import pandas as pd

from citc_jax import slt
from citc_jax.slt import known

WIDTHS, RANK = (700, 720, 740), 350
RATIO = 100
"""nβ ÷ localization: the largest that the rule of known_answers.py allows at this size."""
CHAINS, STRIDE, MOST_STEPS = 2, 50, 600


def main() -> None:
    problem, start = known.deep_linear(WIDTHS, RANK), time.process_time()
    sampler = slt.CorrectedLangevin(RATIO * problem.localization, problem.localization)
    chains = slt.sample(problem.loss, problem.centre, sampler, steps=STRIDE, chains=CHAINS)
    while True:
        result = chains.llc()
        row = {"weights": problem.size, "truth": problem.llc, "steps": chains.steps}
        row |= {name: getattr(result, name) for name in ("llc", "stderr", "r_hat", "ess")}
        cost = {"core_seconds": round(time.process_time() - start)}
        frame = pd.DataFrame([row | cost | {"verdict": result.verdict, "note": result.note}])
        frame.to_csv(sys.stdout, index=False, header=chains.steps == STRIDE, float_format="%.7g")
        sys.stdout.flush()
        if result.verdict == "ok" or chains.steps >= MOST_STEPS:
            return
        chains = chains.extend(STRIDE)


if __name__ == "__main__":
    main()
