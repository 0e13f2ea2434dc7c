"""Figure 3: when runs enter each phase."""

import textwrap
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.hints import sweeping
from citc_jax.analysis.figures.plots import Missing, Plot
from citc_jax.analysis.results import Results
from citc_jax.analysis.stats.survival import CENSORED, ENTERED, OUTCOMES, SKIPPED, entry_statistics

MAX_HEIGHT = 60
"""Of the figure, in inches."""
OUTCOME_MARKS: dict[str, dict[str, Any]] = {
    ENTERED: {"marker": "o", "color": style.BLUE, "alpha": 0.7, "label": "entered"},
    SKIPPED: {"marker": "x", "color": style.BLACK, "label": "skipped for a later phase"},
    CENSORED: {"marker": ">", "color": style.VERMILION, "mfc": "none", "label": "run ended first"},
}


def transition_plots(results: Results) -> Iterator[Plot | Missing]:
    if not results.is_sweep:
        yield Missing("Figure 3 compares seeds.", sweeping(results, stages="train"))
        return
    data = results.transitions
    table = entry_statistics(data, ["condition", "phase"])
    conditions = list(data["condition"].unique())
    height = min(0.55 * len(conditions) + 0.7, MAX_HEIGHT)
    title = "When runs enter each phase, with counts of entered/skipped/censored"
    figure, panels = style.panels(title, len(results.phases), len(results.phases), height)
    planned = results.runs.groupby("condition")["steps"].max()[conditions]
    for axes, phase in zip(panels, results.phases, strict=True):
        _draw_phase(axes, data[data["phase"] == phase], table[table["phase"] == phase], planned)
        style.panel_title(axes, f"phase {phase}")
    panels[0].set_yticks(range(len(conditions)), [textwrap.fill(c, 30) for c in conditions])
    style.add_legend(figure)
    caption = (
        "A mark for each seed. Quartiles allow for the runs that skipped the phase or ended first "
        "(censored), and are left out where too few enter. median_of_entered drops those runs, as "
        "the paper does."
    )
    yield Plot(figure, data, caption, {"statistics": table})


def _draw_phase(axes: Axes, data: pd.DataFrame, table: pd.DataFrame, planned: pd.Series) -> None:
    place = pd.Series(range(len(planned)), planned.index)
    offsets = data.groupby("condition")["step"].transform(lambda s: style.spread(len(s), 0.3))
    y, steps = data["condition"].map(place) + offsets, data["step"].clip(lower=1)
    for outcome, mark in OUTCOME_MARKS.items():
        if (chosen := data["outcome"] == outcome).any():
            axes.plot(steps[chosen], y[chosen], ls="", ms=4.5, **mark)

    rows = table["condition"].map(place)
    upper = table["upper_quartile"].fillna(table["median"])
    lower = table["lower_quartile"]
    axes.barh(rows, upper - lower, 0.7, left=lower, color="0.85", zorder=0, label="quartiles")
    axes.vlines(table["median"], rows - 0.35, rows + 0.35, color=style.BLACK, label="median")
    low, high = steps.min() / 1.5, steps.max() * 1.5
    if (ends := planned[planned.between(low, high)]).size:
        span = place[ends.index] - 0.5, place[ends.index] + 0.5
        axes.vlines(ends, *span, color=style.VERMILION, ls=":", label="end of training")

    axes.set(xscale="log", xlim=(low, high), ylim=(len(place) - 0.5, -0.5), yticks=[])
    axes.set_xlabel("update")
    decades = LogLocator(subs=(1, 3) if high < 300 * low else (1,))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True) if high < 10 * low else decades)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    for row, counts in zip(rows, table[list(OUTCOMES)].to_numpy(), strict=True):
        text = "/".join(map(str, counts))
        axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center", size="small")
