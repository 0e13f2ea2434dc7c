"""The LLC and its verdict at each setting of a calibration."""

import itertools
import textwrap
from collections.abc import Iterator

import pandas as pd

from citc_jax.analysis.estimations import scale_name
from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Plot
from citc_jax.config.estimation import AXES
from citc_jax.config.settings import OFF_THE_GRID
from citc_jax.store.estimates import is_healthy
from citc_jax.store.folder import RunFolder

MAX_CHECKPOINTS = 8
"""Of the figure. The recommendation counts all."""


def calibration_plots(folder: RunFolder) -> Iterator[Plot]:
    """One for each set of the other settings, with every grid that was tried."""
    groups = folder.table("calibration").frame().groupby(OFF_THE_GRID, sort=False)
    for number, (_, table) in enumerate(groups, start=1):
        yield calibration_plot(table)._replace(number=number)


def calibration_plot(table: pd.DataFrame) -> Plot:
    """A panel for each checkpoint and localization, with a line over nβ for each step size."""
    table = table.sort_values(list(AXES), kind="stable")
    first, names = table.iloc[0], table["checkpoint"].unique()
    names = names[:: -(-len(names) // MAX_CHECKPOINTS)]
    localizations = table["localization"].unique()
    title = f"Calibration: {first['protocol']} protocol, {first['sampler']}"
    figure = style.new_figure(title, 2.3 * len(names) + 1.3)
    grid = figure.subplots(len(names), len(localizations), sharex=True, sharey="row", squeeze=False)
    places = itertools.product(names, localizations)
    for axes, (name, localization) in zip(grid.flat, places, strict=True):
        rows = table[(table["checkpoint"] == name) & (table["localization"] == localization)]
        axes.set_prop_cycle(color=style.CYCLE)
        for size, line in rows.groupby("step_size"):
            label = f"step size {size:g}" if table["step_size"].nunique() > 1 else "LLC"
            axes.errorbar("nbeta", "llc", "llc_stderr", data=line, fmt="o-", ms=4, label=label)
        style.mark_verdicts(axes, rows["nbeta"], rows["llc"], rows["verdict"])
        if len(best := rows[rows["recommended"]]):
            ring = {"mfc": "none", "mec": style.BLACK, "ms": 16, "label": "recommended"}
            axes.plot("nbeta", "llc", "o", data=best, **ring)
        axes.axhline(0, color="0.6", lw=0.6)
        axes.set(xscale="log", xlabel="nβ", ylabel=textwrap.fill(scale_name(first), 22))
        axes.set_xticks(table["nbeta"].unique(), [f"{x:g}" for x in table["nbeta"].unique()])
        axes.set_xticks([], minor=True)
        axes.label_outer()
        axes.set_title(
            f"{name[-40:]}\nlocalization {localization:g}", size="small", parse_math=False
        )
    style.add_legend(figure)
    return Plot(figure, table, advice(table))


def advice(table: pd.DataFrame) -> str:
    if table["recommended"].any():
        best = table[table["recommended"]].iloc[0]
        flags = [f"--{name}={best[name]}" for name in ("protocol", "sampler")]
        flags += [f"--{name}={best[name]:g}" for name in AXES]
        return f"Recommended, and {best['verdict']} at every checkpoint: {' '.join(flags)}"
    tried = [own for _, own in table.groupby(list(AXES))]
    failures = [own[~is_healthy(own)] for own in tried if len(own) == max(map(len, tried))]
    rows = min(failures, key=len)
    setting = ", ".join(f"{name}={rows[name].iloc[0]:g}" for name in AXES)
    reasons = "; ".join("at " + rows["checkpoint"] + ", " + rows["note"])
    return f"No setting is healthy at every checkpoint. The nearest is {setting}: {reasons}."
