"""Figure 1: the opposing staircases of regret and complexity."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Patch

from citc_jax.analysis.arrows import draw_arrows
from citc_jax.world.phases import PHASES

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
REGRET_COLOUR, LLC_COLOUR = "#D55E00", "#0072B2"
PHASE_COLOURS = {"1": "#56B4E9", "2b": "#F0E442", "3": "#CC79A7"}
SHADE = 0.22


def draw_staircase(
    metrics: pd.DataFrame,
    estimates: pd.DataFrame,
    policies: Mapping[int, Callable[[], dict[str, np.ndarray]]],
    title: str,
) -> Figure:
    """Regret and one setting's LLCs over training, under the arrows of a policy in each phase.

    `policies` gives a loader for the policy file of each step that has one.
    """
    shown = _steps_to_show(metrics, list(policies))
    figure = Figure(figsize=(10, 7.4), layout="constrained")
    figure.suptitle(title)
    grid = figure.add_gridspec(2, max(len(shown), 1), height_ratios=(1, 1.7))
    axes = figure.add_subplot(grid[1, :])

    axes.plot(metrics["step"], metrics["regret"], color=REGRET_COLOUR, lw=2, label="regret")
    axes.set_xscale("symlog", linthresh=10, linscale=0.3)
    axes.set(xlabel="update", xlim=(0, max(metrics["step"].max(), 1)), ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("exact regret", color=REGRET_COLOUR)
    shades = _shade_phases(axes, metrics)
    handles = [*axes.lines, *_draw_estimates(axes, estimates), *shades]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)

    rows = metrics.set_index("step")
    for column, step in enumerate(shown):
        panel = figure.add_subplot(grid[0, column])
        draw_arrows(panel, **policies[step]())
        phase = rows["phase"][step]
        panel.set_title(f"phase {phase}, " * (phase in PHASES) + f"update {step:,}", size="medium")
        point = (step, rows["regret"][step])
        link = ConnectionPatch(
            (0.5, 0), point, panel.transAxes, axes.transData, color="0.6", ls=":"
        )
        figure.add_artist(link).set_in_layout(False)
    return figure


def _steps_to_show(metrics: pd.DataFrame, available: list[int]) -> list[int]:
    """The step nearest to each phase that was reached, or else the first and the last."""
    rows = metrics[metrics["step"].isin(available)].set_index("step")
    reached = [phase for phase in PHASES if (rows["phase"] == phase).any()]
    steps: list[Any] = [
        rows[f"distance_{phase}"][rows["phase"] == phase].idxmin() for phase in reached
    ]
    return sorted({int(step) for step in steps or [*rows.index[:1], *rows.index[-1:]]})


def _shade_phases(axes: Axes, metrics: pd.DataFrame) -> list[Patch]:
    steps = metrics["step"].to_numpy()
    changes = np.flatnonzero(metrics["phase"] != metrics["phase"].shift())
    for start, stop in itertools.pairwise([*changes, len(steps)]):
        if colour := PHASE_COLOURS.get(metrics["phase"].iloc[start]):
            end = steps[min(stop, len(steps) - 1)]
            axes.axvspan(steps[start], end, color=colour, alpha=SHADE, lw=0, zorder=0)
    reached = [phase for phase in PHASES if (metrics["phase"] == phase).any()]
    return [Patch(color=PHASE_COLOURS[p], alpha=SHADE, label=f"phase {p}") for p in reached]


def _draw_estimates(regret_axes: Axes, estimates: pd.DataFrame) -> list:
    """Draws on a second vertical axis, and returns the legend's entries."""
    if estimates.empty:
        hint = "No LLC estimates yet: run `citc estimate`."
        regret_axes.text(0.02, 0.04, hint, transform=regret_axes.transAxes)
        return []
    axes = regret_axes.twinx()
    first = estimates.iloc[0]
    axes.set_ylabel(
        f"LLC, {first['protocol']} scale (α={first['llc_alpha']:g}, γ={first['llc_gamma']:g})",
        color=LLC_COLOUR,
    )
    style: dict[str, Any] = {"data": estimates, "color": LLC_COLOUR}
    label = "LLC ± standard error"
    handles: list = [
        axes.errorbar("step", "llc", "llc_stderr", fmt="o-", capsize=3, label=label, **style)
    ]
    doubtful = estimates[estimates["verdict"] != "ok"]
    if not doubtful.empty:
        verdicts = " or ".join(sorted(set(doubtful["verdict"])))
        hollow: dict[str, Any] = style | {"data": doubtful, "mfc": "white", "zorder": 3}
        handles += axes.plot("step", "llc", "o", label=verdicts, **hollow)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0), high * 1.1 if high > 0 else 0)
    if (estimates["llc_ceiling"] < axes.get_ylim()[1]).any():  # Far off, it would flatten the rest.
        handles += axes.plot("step", "llc_ceiling", "v", alpha=0.45, label="LLC ceiling", **style)
    return handles
