"""Whether the Bayesian generalisation error falls as λ ÷ n. Prints a CSV row for each n.

python experiments/studies/generalisation.py > experiments/results/generalisation.csv

The model is y = B A x + noise, with one hidden unit. Inputs, noise and the prior are standard
normal, and the true map is 0.
"""

import sys
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats

from citc_jax import slt
from citc_jax.slt import known

INPUTS, OUTPUTS = 3, 6
LLC, _ = known.aoyagi((INPUTS, 1, OUTPUTS), rank=0)
SIZES, DATA_SETS = (30, 300, 3000), 150
STEPS, BURN_IN, THINNING, TEST_POINTS = 1500, 300, 4, 1000


def product(weights: Any) -> jax.Array:
    return weights["b"][:, None] * weights["a"]


def loss(weights: Any, moments: Any) -> jax.Array:
    """The mean negative log-likelihood less a constant, from the means of x xᵀ and y xᵀ."""
    matrix, (xx, yx) = product(weights), moments
    return (matrix * (matrix @ xx / 2 - yx)).sum()


def generalisation_error(matrices: np.ndarray, rng: np.random.Generator) -> float:
    """KL(truth ‖ the mean prediction of `matrices` [draw, output, input]), on fresh examples.

    With r the ratio of their densities, it is the mean of r − 1 − log r, which is never negative.
    """
    x, y = rng.normal(size=(INPUTS, TEST_POINTS)), rng.normal(size=(OUTPUTS, TEST_POINTS))
    means = matrices @ x
    ratio = np.exp((means * (y - means / 2)).sum(axis=1)).mean(axis=0)
    return float(np.mean(ratio - 1 - np.log(ratio)))


def error_of_one_data_set(n: int, seed: int) -> float:
    """Chains sample the Bayesian posterior at nβ = n, with the prior as the localization."""
    rng = np.random.default_rng([n, seed])
    x, y = rng.normal(size=(n, INPUTS)), rng.normal(size=(n, OUTPUTS))
    chains = slt.sample(
        loss,
        {"a": np.zeros(INPUTS), "b": np.zeros(OUTPUTS)},
        slt.CorrectedLangevin(nbeta=n, localization=1),
        data=(x.T @ x / n, y.T @ x / n),
        steps=STEPS,
        seed=seed,
        observables={"matrix": product},
        observe_every=THINNING,
        progress=False,
    )
    matrices = chains.traces["matrix"][:, BURN_IN // THINNING :]
    return generalisation_error(matrices.reshape(-1, OUTPUTS, INPUTS), rng)


def measure(n: int, data_sets: int) -> dict[str, float]:
    errors = np.array([error_of_one_data_set(n, seed) for seed in range(data_sets)])
    scaled = {"n_times_error": n * errors.mean(), "stderr": n * stats.sem(errors)}
    return {"n": n, "data_sets": data_sets, "llc": LLC, "error": errors.mean()} | scaled


if __name__ == "__main__":
    rows = pd.DataFrame(measure(n, DATA_SETS) for n in SIZES)
    rows.to_csv(sys.stdout, index=False, float_format="%.4g")
