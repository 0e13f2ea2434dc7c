"""The LLC in each phase, and appendix H's test that it is no linear function of the regret.

A run is the unit: it gives one mean for each phase. Variation between seeds is the spread of those
means, and variation between chains is the error of each. The two are never added or subtracted,
because estimates with one `llc_seed` share their chains' noise.
"""

import numpy as np
import pandas as pd
import scipy

from citc_jax.analysis.figures.style import VERDICT_MARKERS
from citc_jax.analysis.results import IDENTITY
from citc_jax.training.schedule import within_phases
from citc_jax.world.phases import PHASES

VERDICTS = ["ok", *VERDICT_MARKERS]
"""From best to worst."""


def phase_means(estimates: pd.DataFrame) -> pd.DataFrame:
    """A row for each run and phase, from one setting's rows of `Results.estimates`.

    It is the mean of the two estimates nearest the phase's tertiles (section 3.4.3), so a densely
    estimated run counts as any other. Their errors go together, so `chain_stderr` is the mean of
    the two: an upper bound. `change` is the later less the earlier, and `verdict` the worse.
    """
    labelled = estimates[estimates["phase"].isin(PHASES)]
    chosen = pd.Series(True, labelled.index)
    crowded = labelled.groupby(["run", "phase"])["step"].transform("size") > 2
    for _, rows in labelled[crowded].groupby("run"):
        chosen[rows.index] = rows["step"].isin(within_phases(rows))
    rows = labelled[chosen]
    lost = rows["llc"].isna()
    rows = rows.assign(doubtful=rows["verdict"] != "ok", regret=rows["llc_regret"].mask(lost))
    means = rows.groupby([*IDENTITY, "phase"], sort=False).agg(
        llc=("llc", "mean"),
        chain_stderr=("llc_stderr", "mean"),
        change=("llc", lambda pair: pair.iloc[-1] - pair.iloc[0] if len(pair) > 1 else np.nan),
        regret=("regret", "mean"),
        llc_ceiling=("llc_ceiling", "mean"),
        estimates=("step", "size"),
        not_ok=("doubtful", "sum"),
        verdict=("verdict", _worst),
    )
    return means.reset_index()


def seed_statistics(means: pd.DataFrame, transitions: pd.DataFrame) -> pd.DataFrame:
    """For each condition and phase of `phase_means`, the LLC over seeds.

    Every verdict counts in `llc`, and `llc_if_ok` has only the runs whose verdicts are `ok`.
    `skipped` and `censored` count the condition's runs that could have no estimate there.
    """
    keys = ["condition", "phase"]
    groups = means.assign(ok=means["llc"].where(means["verdict"] == "ok")).groupby(keys)
    table = groups.agg(
        runs=("llc", "count"),
        llc=("llc", "mean"),
        seed_sd=("llc", "std"),
        seed_stderr=("llc", "sem"),
        chain_stderr=("chain_stderr", "mean"),
        change=("change", "mean"),
        llc_ceiling=("llc_ceiling", "mean"),
        estimates=("estimates", "sum"),
        not_ok=("not_ok", "sum"),
        llc_if_ok=("ok", "mean"),
    )
    theirs = transitions[transitions["condition"].isin(means["condition"])]
    flags = {outcome: theirs["outcome"] == outcome for outcome in ("skipped", "censored")}
    absent = theirs[keys].assign(**flags).groupby(keys, sort=False).sum()
    counts = dict.fromkeys(["runs", "estimates", "not_ok"], 0)
    table = table.reindex(absent.index).fillna(counts).astype(dict.fromkeys(counts, int))
    return table.join(absent).reset_index()


def slope_differences(means: pd.DataFrame) -> pd.DataFrame:
    """Each run's d: the slope of the LLC in the regret from phase 1 to 2b, less that from 2b to 3.

    It is NaN for a run that lacks a phase. `chain_stderr` is an upper bound.
    """
    llc, regret, error = (
        means.pivot(index="run", columns="phase", values=name).reindex(columns=PHASES)
        for name in ("llc", "regret", "chain_stderr")
    )
    first, second = 1 / (regret["2b"] - regret["1"]), 1 / (regret["3"] - regret["2b"])
    weights = pd.DataFrame({"1": -first, "2b": first + second, "3": -second})
    d = (weights * llc).sum(axis="columns", skipna=False)
    figures = {
        "d": d.where(np.isfinite(d)),
        "chain_stderr": (weights.abs() * error).sum(axis="columns", skipna=False),
    }
    runs = means.groupby(IDENTITY, sort=False).agg(verdict=("verdict", _worst)).reset_index()
    return runs.join(pd.DataFrame(figures), on="run")


def linearity_tests(differences: pd.DataFrame, transitions: pd.DataFrame) -> pd.DataFrame:
    """For each condition, the two-sided t-test that d has mean 0, with a 95% interval."""
    sizes = transitions.groupby("condition")["run"].nunique()
    rows = []
    for condition, runs in differences.dropna(subset="d").groupby("condition", sort=False):
        d, ok = runs["d"], runs["verdict"] == "ok"
        row = {"condition": condition, "runs": len(d), "left_out": sizes[str(condition)] - len(d)}
        row |= {"mean": d.mean(), "seed_sd": d.std(), "chain_stderr": runs["chain_stderr"].mean()}
        rows.append(row | _t_test(d) | {"not_ok": (~ok).sum(), "p_if_ok": _t_test(d[ok])["p"]})
    return pd.DataFrame(rows)


def _t_test(values: pd.Series) -> dict[str, float]:
    figures = [np.nan] * 4
    if values.nunique() > 1:
        test = scipy.stats.ttest_1samp(values, 0)
        figures = [*test.confidence_interval(), test.statistic, test.pvalue]
    return dict(zip(["low", "high", "t", "p"], figures, strict=True))


def _worst(verdicts: pd.Series) -> str:
    """One that is not known counts as the worst."""
    return max(verdicts, key=lambda name: [*VERDICTS, name].index(name))
