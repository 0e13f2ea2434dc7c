"""Estimates LLCs that are known. Prints a CSV row for each problem and nβ, or that file's tables.

python experiments/studies/known_answers.py > experiments/results/known_answers.csv
python experiments/studies/known_answers.py --tables experiments/results/known_answers.csv
"""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citc_jax import slt
from citc_jax.runtime.backend import start_backend
from citc_jax.slt import known

NETWORKS = [  # widths, rank
    ((2, 2, 2), 0),
    ((5, 3, 3), 1),
    ((4, 4, 4, 4), 1),
    ((6, 5, 4, 5, 6), 2),
    ((10, 10, 10, 10), 3),
    ((32, 16, 32), 1),
    ((60, 50, 55, 70), 25),
    ((200, 160, 180, 220), 20),
]
RATIOS = [10**power for power in range(1, 7)]  # nβ ÷ localization
MAX_WORK = 2 * 10**8
"""The most that a ratio times the number of weights may be."""
TINY, FROZEN = 3, 10**9
"""Problems of up to this many weights get a last ratio, with a great many Gaussian draws."""
SHOWN = ("llc", "stderr", "verdict", "r_hat", "ess", "acceptance", "distance")


def problems() -> list[known.Problem]:
    quadratics = [known.quadratic(np.geomspace(0.1, 1, size)) for size in (2, 1000)]
    return [*quadratics, *known.polynomials(), *(known.deep_linear(*net) for net in NETWORKS)]


def measure(problem: known.Problem, ratio: int) -> dict[str, Any]:
    """A row of results, from the default sampler with its default settings."""
    sampler = slt.CorrectedLangevin(ratio * problem.localization, problem.localization)
    options: dict[str, Any] = {"tolerance": 0.02}
    if ratio == FROZEN:
        sampler, options = sampler._replace(gaussian_pairs=500_000), {"steps": 4000, "chains": 16}
    chains = slt.sample(problem.loss, problem.centre, sampler, **options)
    expected, result = problem.expected(ratio) if problem.expected else math.nan, chains.llc()
    settings = {"steps": chains.steps, "ratio": ratio, "expected": expected}
    return settings | {key: getattr(result, key) for key in SHOWN}


def climb(problem: known.Problem) -> Iterator[dict[str, Any]]:
    """A row for each ratio."""
    facts = {"problem": problem.name, "weights": problem.size, "truth": problem.llc}
    facts |= {"multiplicity": problem.multiplicity, "localization": problem.localization}
    facts |= {"volume": math.nan, "volume_error": math.nan}
    if problem.size <= TINY:
        volume = slt.volume_scaling(problem.loss, problem.centre)
        facts |= {"volume": volume.llc, "volume_error": volume.error}
    ratios = [ratio for ratio in RATIOS if ratio * problem.size <= MAX_WORK]
    for ratio in ratios + [FROZEN] * (problem.size <= TINY):
        yield facts | measure(problem, ratio)


def tables(rows: pd.DataFrame) -> Iterator[str]:
    """Each problem's last `ok` estimate, then every estimate."""
    problems = [own.to_dict("records") for _, own in rows.groupby("problem", sort=False)]
    header = ["problem", "weights", "λ", "m", "ratio", "estimate", "error", "perfect", "by volume"]
    yield _markdown(header, [_headline(own) for own in problems])
    yield _markdown(
        ["problem", "λ", *map(_power, [*RATIOS, FROZEN])], [_ladder(own) for own in problems]
    )


def _headline(rows: list[dict]) -> list[str]:
    row = next((row for row in reversed(rows) if row["verdict"] == "ok"), rows[0])
    return [
        row["problem"],
        f"{row['weights']:,}",
        f"{row['truth']:g}",
        str(row["multiplicity"]),
        _power(row["ratio"]),
        _rung(row | {"expected": math.nan}),
        f"{row['llc'] / row['truth'] - 1:+.1%}",
        _rounded(row["expected"], row["stderr"]),
        _with_error(row["volume"], row["volume_error"]),
    ]


def _ladder(rows: list[dict]) -> list[str]:
    ratios = [*RATIOS, FROZEN]
    cells = ("".join(_rung(row) for row in rows if row["ratio"] == x) for x in ratios)
    return [rows[0]["problem"], f"{rows[0]['truth']:g}", *cells]


def _rung(row: dict) -> str:
    expected = _rounded(row["expected"], row["stderr"])
    verdict = "" if row["verdict"] == "ok" else f" `{row['verdict']}`"
    return _with_error(row["llc"], row["stderr"]) + (expected and f" ({expected})") + verdict


def _with_error(value: float, error: float) -> str:
    return "" if math.isnan(value) else f"{_rounded(value, error)} ± {_rounded(error, error)}"


def _rounded(value: float, error: float) -> str:
    """To the error's first digit, or its second if the first is 1."""
    if math.isnan(value + error):
        return ""
    return f"{value:.{max(0, -math.floor(math.log10(error / 2)))}f}"


def _power(ratio: int) -> str:
    return f"1e{round(math.log10(ratio))}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, metavar="CSV", help="print its Markdown tables")
    options = parser.parse_args()
    if options.tables:
        print(*tables(pd.read_csv(options.tables)), sep="\n\n")
        return
    start_backend()
    for index, row in enumerate(row for problem in problems() for row in climb(problem)):
        pd.DataFrame([row]).to_csv(sys.stdout, index=False, header=not index, float_format="%.6g")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
