"""Figure 7: the entry into phase 2b, predicted from α and γ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.hints import sweeping
from citc_jax.analysis.figures.plots import Missing, Plot
from citc_jax.analysis.figures.transitions import OUTCOME_MARKS
from citc_jax.analysis.results import Results
from citc_jax.analysis.stats.fits import CENSORED_FIT, LEAST_SQUARES, fit_entries
from citc_jax.analysis.stats.survival import SKIPPED


def regression_plots(results: Results) -> Iterator[Plot | Missing]:
    """One regression for each set of other training settings."""
    entries = results.transitions[results.transitions["phase"] == "2b"]
    variants = entries["run"].map({run.name: run.variant for run in results.trained})
    number = 0
    for variant, runs in entries.groupby(variants):
        data = runs[(runs["outcome"] != SKIPPED) & (runs["gamma"] < 1)]
        table, predictions = fit_entries(data)
        if len(table):
            number += 1
            yield _plot(str(variant), runs, table, predictions)._replace(number=number)
    if not number:
        settings = results.ranked()[0].settings.task
        alphas = sorted({settings.alpha, round(0.75 * settings.alpha or 0.4, 2)})
        gammas = sorted({settings.gamma, round(0.98 * settings.gamma or 0.9, 3)})
        grid = {"alphas": ",".join(map(str, alphas)), "gammas": ",".join(map(str, gammas))}
        reason = "Figure 7 needs several runs that enter phase 2b, at more than one α or γ."
        yield Missing(reason, sweeping(results, more_seeds=True, stages="train", **grid))


def _plot(variant: str, runs: pd.DataFrame, table: pd.DataFrame, predictions: pd.DataFrame) -> Plot:
    data = runs.assign(
        predicted=predictions[LEAST_SQUARES],
        predicted_censored=predictions[CENSORED_FIT],
        relative_error=runs["step"] / predictions[LEAST_SQUARES] - 1,
    )
    fitted = data.loc[predictions.index].sort_values(["gamma", "alpha"], kind="stable")
    title = "The entry into phase 2b, from α and h = 1 / (1 − γ)" + f": {variant}" * bool(variant)
    figure, (scatter, errors) = style.panels(title, count=2, columns=2, height=3.8)
    _draw_runs(scatter, fitted["predicted"], fitted["step"], fitted["outcome"])
    line = [fitted["predicted"].min(), fitted["predicted"].max()]
    scatter.plot(line, line, color="0.4", lw=1, label="least squares")
    by_prediction = fitted.drop_duplicates("condition")
    marks = by_prediction["predicted"], by_prediction["predicted_censored"]
    scatter.plot(*marks, "_", color=style.GREEN, ms=16, mew=2, label="censored fit")
    scatter.set(xlabel="update predicted by least squares", ylabel="update")
    scatter.set_title(_equation(table.iloc[0]), size="medium")
    _draw_errors(errors, fitted)
    style.add_legend(figure)

    skipped = int((runs["outcome"] == SKIPPED).sum())
    caption = (
        "Least squares, as in the paper, uses only the runs that entered 2b. The censored fit adds "
        f"those that ended first, as lower bounds. Runs that skipped 2b ({skipped}) are in neither."
    )
    if endless := len(runs) - skipped - len(fitted):
        caption += f" Nor are those at γ=1 ({endless}), where h is infinite."
    return Plot(figure, data, caption, {"fits": table.assign(skipped=skipped)})


def _equation(fit: pd.Series) -> str:
    symbols = {"alpha": "α", "effective_horizon": "h"}
    slopes = "".join(f" {fit[t]:+.1f} {symbol}" for t, symbol in symbols.items() if t in fit)
    text = f"{fit['intercept']:.1f}{slopes}".replace(" +", " + ").replace(" -", " − ")
    return f"{text},  R² = {fit['r_squared']:.3f}"


def _draw_errors(axes: Axes, fitted: pd.DataFrame) -> None:
    groups = fitted.groupby(["gamma", "alpha"])
    x = groups.ngroup() + groups["step"].transform(lambda s: style.spread(len(s), 0.3))
    _draw_runs(axes, x, fitted["relative_error"], fitted["outcome"])
    axes.axhline(0, color="0.4", lw=1)
    labels = [f"{gamma:g}\n{alpha:g}" for gamma, alpha in groups.size().index]
    stride = int(np.ceil(len(labels) / 9))
    axes.set_xticks(range(0, len(labels), stride), labels[::stride])
    axes.set(xlabel="γ, and under it α", ylabel="relative error of least squares")
    axes.yaxis.set_major_formatter("{x:+.0%}")


def _draw_runs(axes: Axes, x: pd.Series, y: pd.Series, outcomes: pd.Series) -> None:
    """As in figure 3, but a lower bound points up."""
    for outcome, mark in OUTCOME_MARKS.items():
        if (chosen := outcomes == outcome).any():
            upright = mark | {"marker": mark["marker"].replace(">", "^")}
            axes.plot(x[chosen], y[chosen], ls="", ms=5, **upright)
