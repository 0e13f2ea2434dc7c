"""Weight-refined LLCs and susceptibilities, over training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from citc_jax.analysis.estimations import played_name, scale_name
from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Plot
from citc_jax.store.folder import RunFolder

MAX_MAPS = 6


def refined_plots(folder: RunFolder) -> Iterator[Plot]:
    """One for each setting. Where parts are many, each block's have a panel."""
    for number, (setting, rows) in enumerate(_by_setting(folder, "refined"), start=1):
        many = rows["part"].nunique() > len(style.CYCLE)
        groups = rows.groupby(rows["part"].str.split("/").str[0] if many else lambda _: "")
        title = f"Weight-refined LLCs ({setting})"
        figure, panels = style.panels(title, len(groups), columns=3, height=3.2)
        for axes, (_, group) in zip(panels, groups, strict=True):
            axes.set_prop_cycle(color=style.CYCLE)
            lines = [
                _draw_over_training(axes, line, "llc", str(part))
                for part, line in group.groupby("part", sort=False)
            ]
            axes.legend(handles=lines, fontsize="small", frameon=False)
            axes.set_ylabel("refined LLC")
        _verdict_legend(panels)
        caption = "The LLC of each part, with the other weights held still, ± its standard error."
        yield Plot(figure, rows, caption, number=number)


def susceptibility_plots(folder: RunFolder) -> Iterator[Plot]:
    """One for each setting and part: α and γ over training, above maps of the goals."""
    groups = _by_setting(folder, "susceptibilities", "part")
    for number, (setting, rows) in enumerate(groups, start=1):
        title = f"Susceptibilities of the LLC: weights {rows['part'].iloc[0]} ({setting})"
        figure = style.new_figure(title, 6.4)
        above, below = figure.subfigures(2, 1, height_ratios=(1.1, 1), squeeze=False)[:, 0]
        panels = list(above.subplots(1, 2))
        for axes, (name, symbol) in zip(panels, {"alpha": "α", "gamma": "γ"}.items(), strict=True):
            _draw_over_training(axes, rows[rows["perturbation"] == name], "susceptibility", symbol)
            axes.set_ylabel(f"dλ / d{symbol}")
        _verdict_legend(panels)
        goals = [own for _, own in rows[rows["perturbation"] == "goal"].groupby("step")]
        goals = goals[:: -(-len(goals) // MAX_MAPS)]
        for axes, own in zip(below.subplots(1, len(goals), squeeze=False)[0], goals, strict=True):
            _draw_map(axes, own)
        caption = (
            "The slope of the LLC in α, in γ, and (maps) in a shift of the start distribution "
            "towards the cheese in each cell. A dot marks a slope under twice its standard error."
        )
        yield Plot(figure, rows, caption, number=number)


def _by_setting(folder: RunFolder, name: str, *more: str) -> Iterator[tuple[str, pd.DataFrame]]:
    table = folder.table(name).frame()
    for _, rows in table.groupby(["setting_id", *more], sort=False):
        row = rows.iloc[0].copy()
        row["other_horizon"] = row["horizon"] != folder.settings().task.horizon
        sampler = f"nβ={row['nbeta']:g}, localization {row['localization']:g}"
        yield f"{scale_name(row)}, {played_name(row)}, {sampler}", rows


def _draw_over_training(axes: Axes, rows: pd.DataFrame, column: str, label: str) -> object:
    step, value = rows["step"], rows[column]
    line = axes.errorbar(step, value, rows[f"{column}_stderr"], fmt="o-", ms=4, label=label)
    style.mark_verdicts(axes, step, value, rows["verdict"])
    axes.axhline(0, color="0.6", lw=0.6)
    style.update_axis(axes, 1.2 * step.max())
    axes.set_xlabel("update")
    return line


def _verdict_legend(panels: list[Axes]) -> None:
    lines = [line for axes in panels for line in axes.lines]
    marks = {name: x for x in lines if (name := str(x.get_label())).startswith("verdict")}
    if marks and (figure := panels[0].get_figure(root=True)):
        figure.legend(handles=marks.values(), loc="outside lower center", ncols=5, frameon=False)


def _draw_map(axes: Axes, rows: pd.DataFrame) -> None:
    grid = rows.pivot(index="goal_row", columns="goal_column", values="susceptibility")
    image = axes.pcolormesh(grid.columns, grid.index, grid, cmap="PuOr_r", norm=CenteredNorm())
    axes.figure.colorbar(image, ax=axes, location="bottom", shrink=0.8)
    unsure = rows[~(np.abs(rows["susceptibility"]) > 2 * rows["susceptibility_stderr"])]
    axes.plot("goal_column", "goal_row", ".", data=unsure, color="0.3", ms=2)
    axes.set(aspect="equal", xticks=[], yticks=[])
    axes.invert_yaxis()
    axes.set_title(f"update {rows['step'].iloc[0]:,}: {rows['verdict'].iloc[0]}", size="small")
