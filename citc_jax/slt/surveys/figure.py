"""The figure of the LLC through training."""

import itertools
from typing import TYPE_CHECKING

from citc_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_COLUMNS = ("step", "llc", "llc_stderr", "verdict", "loss")


def plot_track(table: "pd.DataFrame") -> "Figure":
    """The loss, and under it the LLC of each part with two standard errors, against the step.

    An estimate whose verdict is not `ok` has a hollow marker.

    Args:
        table: A frame from `track`.
    """
    from matplotlib.figure import Figure

    from citc_jax.slt.plot import PALETTE

    if missing := [name for name in _COLUMNS if name not in getattr(table, "columns", ())]:
        raise UserError(f"the table has no column {missing[0]!r}: give a frame from track")
    figure = Figure(figsize=(7, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(1, 2))
    losses = table.groupby("step", sort=False)["loss"].mean()
    above.plot(losses.index, losses, color="0.3", marker=".")
    above.set(ylabel="loss", yscale=_scale(losses))

    parts = table.groupby("part", sort=False) if "part" in table else [("", table)]
    styles = itertools.cycle(itertools.product("os^Dv", PALETTE))
    for (part, rows), (marker, colour) in zip(parts, styles, strict=False):
        style = {"color": colour, "marker": marker, "ms": 5}
        below.errorbar(rows["step"], rows["llc"], 2 * rows["llc_stderr"], label=part, **style)
        doubted = rows[rows["verdict"] != "ok"]
        below.plot(doubted["step"], doubted["llc"], ls="", mfc="white", zorder=3, **style)
    if (table["verdict"] != "ok").any():
        below.plot([], [], "o", color="0.3", mfc="white", ms=5, label="verdict not ok")
    if below.get_legend_handles_labels()[0]:
        figure.legend(loc="outside right center", frameon=False)
    below.set(xlabel="training step", ylabel="LLC ± 2 standard errors", yscale=_scale(table["llc"]))
    return figure


def _scale(values: "pd.Series") -> str:
    return "log" if 0 < 30 * values.min() < values.max() else "linear"
