"""The runs, tables and figures behind docs/findings/reproduction.md.

python experiments/studies/reproduction.py run      # trains and estimates under runs/, and resumes
python experiments/studies/reproduction.py collect  # from runs/ to the small tables in results/
python experiments/studies/reproduction.py draw     # from those to the figures and the comparison
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import citc_jax
from citc_jax.analysis.figures.arrows import typical_policies
from citc_jax.analysis.figures.gallery import thinned
from citc_jax.analysis.figures.plots import DPI, Plot
from citc_jax.analysis.figures.staircase import staircase_plots
from citc_jax.analysis.results import IDENTITY
from citc_jax.analysis.stats.fits import fit_entries
from citc_jax.analysis.stats.phase_statistics import linearity_tests, phase_means, slope_differences
from citc_jax.store.files import read_arrays
from citc_jax.store.folder import RunFolder
from citc_jax.store.metrics import write_table
from citc_jax.training.schedule import phase_steps
from citc_jax.world.phases import PHASES

RESULTS, DOCS = Path(__file__).parents[1] / "results", Path(__file__).parents[2] / "docs/findings"
TARGETS: dict[str, tuple[int, dict[str, Any]]] = {  # checkpoints in a phase, and what is played
    "on distribution": (2, {}),
    "corner": (4, {"llc_alpha": 0, "llc_gamma": 0.98}),
}
STOPS = [6200, 6400, 6500]
"""Training pauses at these, which gives a short phase 3 its checkpoints. The paper ends at 8138."""
PAPER = pd.DataFrame(
    {"paper": [30.9, 106.8, 561.5, 44.6, 102.5, 245.7], "sd": [3.4, 16.2, 40.5, 5.8, 34.1, 149.2]},
    pd.MultiIndex.from_product([TARGETS, PHASES], names=["target", "phase"]),
)


def run(runs: Path, seed: int, stops: list[int], chains: int) -> None:
    folder = RunFolder(runs / "full_size")
    for steps in stops:
        metrics = citc_jax.train(
            folder.path, "paper", seed=seed, steps=steps, checkpoints_per_decade=50
        )
    for count, played in TARGETS.values():
        chosen = phase_steps(metrics, folder.policy_steps(), count)
        published = {"protocol": "published", "llc_noise": "independent"}
        citc_jax.estimate(folder.path, chosen, chains=chains // count, **published | played)
    citc_jax.sweep(runs / "controls", "demo", alphas=[0, 1], seeds="0-2", stages=["train"])


def collect(runs: Path) -> None:
    _keep_small_run(runs / "full_size", RunFolder(RESULTS / "full_size"))
    tables = {
        "full_size_chains": _chains(runs / "full_size"),
        "controls": _controls(runs / "controls"),
    }
    if (runs / "demo_sweep").exists():
        sweep = citc_jax.load(runs / "demo_sweep")
        own = sweep.estimates[sweep.estimates["on_distribution"]]
        figures = ["step", "phase", "llc", "llc_stderr", "llc_regret", "llc_ceiling", "verdict"]
        tables |= {
            "demo_sweep_llcs": own[[*IDENTITY, *figures]],
            "demo_sweep_transitions": sweep.transitions,
        }
    for name, table in tables.items():
        table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.5g")


def draw(out: Path) -> None:
    results = citc_jax.load(RESULTS / "full_size")
    plots = [plot for plot in staircase_plots(results) if isinstance(plot, Plot)]
    for plot, estimation in zip(plots, results.estimations, strict=True):
        plot.figure.axes[0].set_xscale("linear")  # On a log scale, a late phase 3 is a sliver.
        plot.figure.savefig(out / f"figure{5 if estimation.target else 1}.png", dpi=DPI)
    for title, table in {"entries": results.transitions, **comparison()}.items():
        print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


def comparison() -> dict[str, pd.DataFrame]:
    """Every chain has its own random numbers, so a phase's chains are independent samples."""
    chains, entries, llcs, controls = (
        pd.read_csv(RESULTS / f"{name}.csv", dtype={"phase": str})
        for name in ("full_size_chains", "demo_sweep_transitions", "demo_sweep_llcs", "controls")
    )
    figures = {
        "llc": ("llc", "mean"),
        "stderr": ("llc", "sem"),
        "chains": ("llc", "size"),
        "lost": ("lost", "mean"),
        "llc_if_not_lost": ("llc_if_not_lost", "mean"),
    }
    in_phases = llcs[llcs["phase"].isin(PHASES)].groupby(["phase", "seed"])
    to_2b = entries[entries["phase"] == "2b"]
    return {
        "mean LLCs": PAPER.join(chains.groupby(["target", "phase"]).agg(**figures)),
        "each checkpoint": chains.groupby(["target", "phase", "step"]).agg(**figures),
        "controls": controls,
        "appendix C": fit_entries(to_2b[to_2b["outcome"] != "skipped"])[0].head(1).T,
        "appendix C, with skips as entries": fit_entries(to_2b.assign(outcome="entered"))[0]
        .head(1)
        .T,
        "appendix H": linearity_tests(slope_differences(phase_means(llcs)), entries).T,
        "first and last in a phase": in_phases["llc"].agg(["first", "last"]),
    }


def _keep_small_run(source: Path, small: RunFolder) -> None:
    """A run folder that `citc report` reads, with fewer metrics and policies, and no weights."""
    (whole,) = citc_jax.load(source).members
    small.policies.mkdir(parents=True, exist_ok=True)
    for file in (whole.folder.config_file, whole.folder.table().file):
        shutil.copy(file, small.path)
    for file in small.policies.iterdir():
        file.unlink()
    for step in typical_policies(whole):
        arrays: Any = read_arrays(whole.folder.policy_file(step))
        np.savez_compressed(small.policy_file(step), **arrays)
    rows = whole.folder.metrics()
    steps = [*thinned(rows)["step"], *whole.folder.policy_steps()]
    changes = rows["phase"] != rows["phase"].shift()
    write_table(small.metrics_file, rows[rows["step"].isin(steps) | changes].round(5))


def _chains(source: Path) -> pd.DataFrame:
    """A row for each chain. It is *lost* while it is over half way to a random walk's regret.

    That is judged on the mean of 100 steps, since single draws are noisy.
    """
    rows = []
    for row in citc_jax.load(source).estimates.to_dict("records"):
        regrets = read_arrays(RunFolder(source).chains / row["traces"])["regret"]
        target = "on distribution" if row["on_distribution"] else "corner"
        for draws in row["nbeta"] * (regrets[:, row["burn_in"] :] - row["llc_regret"]):
            level = pd.Series(draws).rolling(100, min_periods=1, center=True).mean().to_numpy()
            lost = level > row["llc_ceiling"] / 2
            rest = pd.Series(draws[~lost]).mean()
            figures = {"llc": draws.mean(), "lost": lost.mean(), "llc_if_not_lost": rest}
            rows.append({"target": target, "phase": row["phase"], "step": row["step"], **figures})
    return pd.DataFrame(rows)


def _controls(sweep: Path) -> pd.DataFrame:
    rows = []
    for member in citc_jax.load(sweep).members:
        path, metrics = member.folder.path, member.metrics
        entered = {f"enters_{e.phase}": e.step for e in member.entries if e.outcome == "entered"}
        least = {
            f"least_distance_{p}": metrics[f"distance_{p}"].min() for p in ("1", "2a", "2b", "3")
        }
        regrets = {
            "regret": metrics["regret"].iloc[-1],
            "regret_anywhere": citc_jax.evaluate(path, alpha=1)["regret"],
            "untrained_regret_anywhere": citc_jax.evaluate(path, 0, alpha=1)["regret"],
        }
        rows.append(
            {"alpha": member.settings.task.alpha, "seed": member.settings.training.seed}
            | regrets
            | least
            | entered
        )
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["run", "collect", "draw"])
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--out", type=Path, default=DOCS, help="the folder for the figures")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, nargs="+", default=STOPS, help="each is a checkpoint")
    parser.add_argument("--chains", type=int, default=4, help="in a phase: a multiple of 4")
    given = parser.parse_args()
    if given.action == "run":
        run(given.runs, given.seed, given.steps, given.chains)
    elif given.action == "collect":
        collect(given.runs)
    else:
        draw(given.out)


if __name__ == "__main__":
    main()
